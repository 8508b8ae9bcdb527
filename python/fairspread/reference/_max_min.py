"""Max-min: GMM (Gonzalez, 1985) and FMMD-S (Wang, Mathioudakis, Li and Fabbri, 2023)."""

import numpy as np

from .._backends.protocol import Quotas
from .._types import Mask
from ._distances import LazyDistanceMatrix
from ._independent_set import find_independent_set
from ._objectives import compute_max_min
from ._quotas import find_best_row


def gmm(
    matrix: LazyDistanceMatrix,
    start: list[int],
    k: int,
    min_distance: float = 0,
    within: Mask | None = None,
) -> tuple[list[int], list[float]]:
    """Extend `start` farthest-first, until `k` picks or a distance below `min_distance`.

    Returns the picks, and each pick's distance to the nearest earlier pick.
    """
    picks: list[int] = []
    distances: list[float] = []
    min_distances = np.full(len(matrix), np.inf)
    unpicked = np.ones(len(matrix), bool) if within is None else within.copy()
    while len(picks) < k and unpicked.any():
        is_start_row = len(picks) < len(start)
        row = start[len(picks)] if is_start_row else find_best_row(min_distances, unpicked)
        if not is_start_row and min_distances[row] < min_distance:
            break
        picks.append(row)
        distances.append(float(min_distances[row]))
        min_distances, unpicked[row] = np.minimum(min_distances, matrix[row]), False
    return picks, distances


def fmmd_s(
    matrix: LazyDistanceMatrix, quotas: Quotas, fallback: list[int], eps: float, node_limit: int
) -> tuple[list[int], bool]:
    """Decrease a threshold until the group coresets contain a selection of half that diversity.

    Also returns whether every branch and bound finished.
    """
    traversal, distances = gmm(matrix, [0], quotas.k)
    fallback_value = compute_max_min(matrix.get_submatrix(fallback))
    if distances[-1] == 0 or fallback_value == 0:
        return fallback, True
    groups = [quotas.groups == group for group in np.flatnonzero(quotas.high)]
    coresets = [[row for row in traversal if group[row]] for group in groups]
    threshold, all_finished = 2 * distances[-1], True
    # A solution exists at 0.4 of the optimum, and is found unless `node_limit` is reached.
    while threshold >= 0.4 * (1 - eps) * fallback_value:
        coresets = [
            gmm(matrix, coreset, quotas.k, threshold, group)[0]
            for coreset, group in zip(coresets, groups, strict=True)
        ]
        union = sorted(row for coreset in coresets for row in coreset)
        union_quotas = Quotas(quotas.k, quotas.groups[union], quotas.low, quotas.high)
        independent_set, finished = find_independent_set(
            matrix.get_submatrix(union) < threshold / 2, union_quotas, node_limit
        )
        all_finished &= finished
        if independent_set is not None:
            return [union[vertex] for vertex in independent_set], all_finished
        threshold *= 1 - eps
    return fallback, all_finished

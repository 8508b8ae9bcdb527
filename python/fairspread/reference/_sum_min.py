"""Sum-min: the coreset algorithm (after Mahabadi and Trajanovski, 2023).

Sum-min is not monotone, so a selection is completed outside balls around its best picks.
"""

import math
from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np

from .._backends.protocol import Quotas
from .._types import Floats, Mask
from ._distances import LazyDistanceMatrix
from ._max_min import gmm
from ._objectives import compute_nearest_distances, compute_sum_min
from ._quotas import (
    complete_selection,
    compute_deficits,
    count_by_group,
    find_best_row,
    find_extensions,
    is_extendable,
)

_NO_BALL = -1
_MIN_POSITIVE = math.ulp(0)


def complete_greedily(matrix: LazyDistanceMatrix, start: list[int], k: int) -> list[int]:
    """Extend `start` to `k` picks, adding the row that maximizes sum-min."""
    picks = list(start)
    while len(picks) < k:
        values = np.zeros(len(matrix))
        nearest_distances = compute_nearest_distances(matrix.get_submatrix(picks))
        for pick, nearest_distance in zip(picks, nearest_distances, strict=True):
            values += np.minimum(nearest_distance, matrix[pick])
        values += matrix.compute_min_distances(picks)
        unpicked = find_extensions(Quotas.unconstrained(len(matrix), k), picks)
        picks.append(find_best_row(values, unpicked))
    return picks


def solve_coreset(matrix: LazyDistanceMatrix, quotas: Quotas, fallback: list[int]) -> list[int]:
    """Return the best of `fallback` and the completed prefixes of each GMM traversal."""
    groups = [quotas.groups == group for group in np.flatnonzero(quotas.high)]
    completions = (
        complete_outside_balls(matrix, quotas, centers, np.full(len(centers), separation / 2))
        for within in [*groups, None]
        for centers, separation in _iterate_prefixes(matrix, quotas.k, within)
    )
    selections = map(sorted, chain([fallback], completions))
    return max(selections, key=lambda picks: compute_sum_min(matrix.get_submatrix(picks)))


def _iterate_prefixes(
    matrix: LazyDistanceMatrix, k: int, within: Mask | None
) -> Iterator[tuple[list[int], float]]:
    """For each GMM distance, yield the longest prefix separated by half of it, and its max-min."""
    picks, distances = gmm(matrix, [], k, _MIN_POSITIVE, within)
    lengths = {sum(other >= distance / 2 for other in distances) for distance in distances[1:]}
    for length in sorted(lengths):
        yield sorted(picks[:length]), distances[length - 1]


def complete_outside_balls(
    matrix: LazyDistanceMatrix, quotas: Quotas, centers: list[int], radii: Floats
) -> list[int]:
    """Pick the centers of as many open balls as `quotas` allows, and no other row in them."""
    balls = range(len(centers))
    ball_indices = np.full(len(matrix), _NO_BALL)
    for ball in reversed(balls):
        ball_indices[matrix[centers[ball]] < radii[ball]] = ball
    ball_indices[centers] = balls
    row_counts = np.zeros((len(centers), len(quotas.low)), np.int64)  # rows by ball and group
    for ball in balls:
        row_counts[ball] = count_by_group(quotas, ball_indices == ball)
    group_sizes = np.bincount(quotas.groups, minlength=len(quotas.low))

    def get_centers(kept: list[int]) -> list[int]:
        return [centers[ball] for ball in kept]

    def find_deficient_groups(kept: list[int]) -> list[int]:
        outside_counts = group_sizes - row_counts[kept].sum(axis=0)
        deficits = compute_deficits(quotas, get_centers(kept))
        return [int(group) for group in np.flatnonzero(outside_counts < deficits)]

    def is_feasible(kept: list[int]) -> bool:
        picks = get_centers(kept)
        available = count_by_group(quotas, picks) + group_sizes - row_counts[kept].sum(axis=0)
        has_capacity = np.minimum(quotas.high, available).sum() >= quotas.k
        return (
            bool(has_capacity) and is_extendable(quotas, picks) and not find_deficient_groups(kept)
        )

    kept = list(balls)
    while not is_feasible(kept):
        deficient, excluded_counts = find_deficient_groups(kept), row_counts[kept].sum(axis=1)
        if deficient and row_counts[kept, deficient[0]].any():
            excluded_counts = row_counts[kept, deficient[0]]
        del kept[int(np.argmax(excluded_counts / radii[kept]))]
    if len(kept) < 2:
        small_subsets = (list(subset) for size in (2, 1, 0) for subset in combinations(balls, size))
        kept = next(filter(is_feasible, small_subsets))
    allowed = ~np.isin(ball_indices, kept)
    return complete_selection(matrix, quotas, get_centers(kept), allowed)

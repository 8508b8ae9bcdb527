"""Max-sum: greedy pairs (Hassin, Rubinstein and Tamir, 1997) and local search (Abbassi, Mirrokni
and Thakur, 2013)."""

from collections.abc import Callable

import numpy as np

from .._backends.protocol import Quotas
from .._types import Mask
from ._distances import LazyDistanceMatrix
from ._objectives import compute_max_sum
from ._quotas import complete_selection, find_best_row, find_extensions


def complete_greedily(matrix: LazyDistanceMatrix, start: list[int], k: int) -> list[int]:
    """Extend `start` to `k` picks, adding the row with the largest sum of distances to them."""
    picks, distance_sums = list(start), matrix.compute_distance_sums(start)
    while len(picks) < k:
        unpicked = find_extensions(Quotas.unconstrained(len(matrix), k), picks)
        picks.append(find_best_row(distance_sums, unpicked))
        distance_sums += matrix[picks[-1]]
    return picks


def greedy_pairs(matrix: LazyDistanceMatrix, k: int) -> list[int]:
    picks: list[int] = []
    unpicked = np.ones(len(matrix), bool)
    for _ in range(k // 2):
        picks += _find_farthest_pair(matrix, unpicked, lambda _: unpicked)
        unpicked[picks] = False
    return complete_greedily(matrix, picks, k)


def search_locally(matrix: LazyDistanceMatrix, quotas: Quotas, eps: float) -> list[int]:
    """Apply the best swap that satisfies `quotas`, while its relative gain exceeds `eps` / n."""
    pair = _find_farthest_pair(
        matrix, find_extensions(quotas, []), lambda row: find_extensions(quotas, [row])
    )
    picks = complete_selection(matrix, quotas, pair)
    while True:
        picks.sort()
        distance_sums = matrix.compute_distance_sums(picks)
        best_gain = eps / len(matrix) * compute_max_sum(matrix.get_submatrix(picks))
        best_picks = None
        for leaving in picks:
            remaining = [pick for pick in picks if pick != leaving]
            feasible = find_extensions(quotas, remaining)
            gains = distance_sums - matrix[leaving] - distance_sums[leaving]
            entering = find_best_row(gains, feasible)
            if gains[entering] > best_gain:
                best_gain, best_picks = gains[entering], [*remaining, entering]
        if best_picks is None:
            return picks
        picks = best_picks


def _find_farthest_pair(
    matrix: LazyDistanceMatrix, rows: Mask, get_partners: Callable[[int], Mask]
) -> list[int]:
    """Return the first farthest pair i < j with i in `rows` and j in `get_partners(i)`."""
    max_distance, pair = -1.0, []
    for first in np.flatnonzero(rows).tolist():
        distances = np.where(get_partners(first), matrix[first], -1.0)
        distances[: first + 1] = -1.0
        second = int(distances.argmax())
        if distances[second] > max_distance:
            max_distance, pair = distances[second], [first, second]
    return pair

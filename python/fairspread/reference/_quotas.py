"""The constraint that all solvers share: k picks, with a minimum and a maximum for each group."""

import numpy as np

from .._backends.protocol import Quotas
from .._types import Floats, Indices, Mask
from ._distances import LazyDistanceMatrix


def count_by_group(quotas: Quotas, rows: list[int] | Indices | Mask) -> Indices:
    """Return the number of `rows` in each group."""
    return np.bincount(quotas.groups[rows], minlength=len(quotas.low))


def compute_deficits(quotas: Quotas, picks: list[int]) -> Indices:
    """Return the number of picks that each group needs to reach its lower bound."""
    deficits: Indices = np.maximum(quotas.low - count_by_group(quotas, picks), 0)
    return deficits


def is_extendable(quotas: Quotas, picks: list[int]) -> bool:
    """Whether `picks` is a subset of a selection that satisfies `quotas`."""
    within_upper_bounds = (count_by_group(quotas, picks) <= quotas.high).all()
    return bool(
        within_upper_bounds and len(picks) + compute_deficits(quotas, picks).sum() <= quotas.k
    )


def find_extensions(quotas: Quotas, picks: list[int]) -> Mask:
    """Return the mask of the rows whose addition keeps `picks` extendable."""
    if not is_extendable(quotas, picks):
        return np.zeros(len(quotas.groups), bool)
    deficits = compute_deficits(quotas, picks)
    has_spare_pick = len(picks) + deficits.sum() < quotas.k
    is_eligible = count_by_group(quotas, picks) < quotas.high if has_spare_pick else deficits > 0
    rows: Mask = is_eligible[quotas.groups]
    rows[picks] = False
    return rows


def find_best_row(scores: Floats, rows: Mask) -> int:
    """Return the argmax of `scores` over the mask `rows`. Ties go to the lowest index."""
    return int(np.flatnonzero(rows)[scores[rows].argmax()])


def complete_selection(
    matrix: LazyDistanceMatrix, quotas: Quotas, start: list[int], allowed: Mask | None = None
) -> list[int]:
    """Complete `start` farthest-first: groups below their lower bound in order, then any group."""
    picks, min_distances = list(start), matrix.compute_min_distances(start)
    while len(picks) < quotas.k:
        rows = find_extensions(quotas, picks)
        if allowed is not None:
            rows &= allowed
        deficient = np.flatnonzero(compute_deficits(quotas, picks))
        if deficient.size:
            rows &= quotas.groups == deficient[0]
        picks.append(find_best_row(min_distances, rows))
        min_distances = np.minimum(min_distances, matrix[picks[-1]])
    return picks

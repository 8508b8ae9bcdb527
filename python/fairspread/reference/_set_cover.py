"""Greedy set cover (Chvátal, 1979) on a neighbor graph."""

import numpy as np

from .._backends.protocol import CoverTask
from ._quotas import find_best_row, find_extensions


def cover_greedily(task: CoverTask) -> list[int] | None:
    """Add the candidate that covers the most uncovered clients, until there are none."""
    covers = task.ratios.astype(np.float64) <= task.alpha
    picks = task.start.tolist()
    uncovered = np.flatnonzero(task.client_mask)
    while True:
        neighbors = task.neighbors[uncovered]
        uncovered = uncovered[~(covers[uncovered] & np.isin(neighbors, picks)).any(axis=1)]
        if not len(uncovered):
            return sorted(picks)
        gains = np.bincount(task.neighbors[uncovered][covers[uncovered]], minlength=len(covers))
        allowed = find_extensions(task.quotas, picks) & task.candidate_mask & (gains > 0)
        if not allowed.any():
            return None
        picks.append(find_best_row(gains.astype(np.float64), allowed))

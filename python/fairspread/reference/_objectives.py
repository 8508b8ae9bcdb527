"""The objectives, from the distance matrix of two or more picks."""

from collections.abc import Callable

import numpy as np

from .._types import Floats
from ._distances import sum_sequentially


def compute_nearest_distances(table: Floats) -> Floats:
    """Each pick's distance to its nearest other pick. That of a single pick is infinite."""
    nearest: Floats = np.where(np.eye(len(table), dtype=bool), np.inf, table).min(axis=1)
    return nearest


def compute_max_min(table: Floats) -> float:
    return float(compute_nearest_distances(table).min())


def compute_max_sum(table: Floats) -> float:
    return float(sum_sequentially(sum_sequentially(np.triu(table))))


def compute_sum_min(table: Floats) -> float:
    return float(sum_sequentially(compute_nearest_distances(table)))


FORMULAS: dict[str, Callable[[Floats], float]] = {
    "max-min": compute_max_min,
    "max-sum": compute_max_sum,
    "sum-min": compute_sum_min,
}

"""The paper's Algorithms 1 (IFRGenerate) and 2 (OMSGenerate)."""

import numpy as np

from .._backends.protocol import compute_ratios
from .._types import Floats, Indices
from ._distances import LazyDistanceMatrix

OUTSIDE, OVERLAP = -1, -2


def find_centers(
    matrix: LazyDistanceMatrix, radii: Floats, order: Indices, factor: float
) -> list[int]:
    """Visit rows in `order` of radius, and make each uncovered row a center. `factor` is 2α."""
    centers, covered = [], np.zeros(len(matrix), bool)
    for row in order.tolist():
        if not covered[row]:
            centers.append(row)
            covered |= compute_ratios(matrix[row], radii) <= factor
    return centers


def assign_regions(
    matrix: LazyDistanceMatrix, centers: Indices, radii: Floats, alpha: float
) -> Indices:
    """Region i is the closed ball of α times `radii[i]` around `centers[i]`."""
    groups = np.full(len(matrix), OUTSIDE, np.int64)
    for region, (center, radius) in enumerate(zip(centers.tolist(), radii, strict=True)):
        inside = compute_ratios(matrix[center], radius) <= alpha
        groups[inside] = np.where(groups[inside] == OUTSIDE, region, OVERLAP)
    return groups

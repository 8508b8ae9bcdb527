"""Fair radii, from one row's distances at a time."""

import numpy as np

from .._types import Floats


def find_kth_distance(distances: Floats, weights: Floats | None, target_weight: float) -> float:
    """Return the smallest radius whose closed ball contains `target_weight`, or infinity.

    With weights of 1 and a target of ceil(n/k), this is the paper's fair radius.
    """
    if weights is None:
        rank = max(int(np.ceil(target_weight)), 1) - 1
        return float(np.partition(distances, rank)[rank]) if rank < len(distances) else np.inf
    order = np.argsort(distances)
    rank = int(np.searchsorted(weights[order].cumsum(), target_weight))
    return float(distances[order[rank]]) if rank < len(distances) else np.inf

"""The choice between computing all radii and bounding them from a sample.

It depends on the shape of the problem and not on where the rows are stored, and so do the picks.
"""

from .._data.dataset import Dataset
from .provider import ExactRadii, RadiusProvider
from .sampled import SampledRadii

MAX_CLIENT_COUNT = 150_000
"""Up to this many rows with exact radii, the search can take all of them as clients."""
_MAX_EXACT_BALL_SIZE = 400
"""Up to this n/k, the sample would be most of the data."""
_MAX_CLIENT_BALL_SIZE = 1200
"""Up to this n/k, exact radii cost less than the scans that a sample of clients needs."""
_MIN_SAMPLED_ROWS = 20_000
_MAX_BOUNDARY_SIZE = 200
"""A kd-tree visits about (n/k)^(1 - 1/d) rows for each radius."""
_MAX_LOW_DIMENSIONAL_ROWS = 10**7


def are_exact_radii_cheap(data: Dataset, k: int) -> bool:
    n, spec = data.row_count, data.metric_spec
    max_ball_size = _MAX_CLIENT_BALL_SIZE if n <= MAX_CLIENT_COUNT else _MAX_EXACT_BALL_SIZE
    if n <= _MIN_SAMPLED_ROWS + max_ball_size * k:
        return True
    is_tree_cheap = (n / k) ** (1 - 1 / spec.width) <= _MAX_BOUNDARY_SIZE
    return spec.is_low_dimensional and is_tree_cheap and n <= _MAX_LOW_DIMENSIONAL_ROWS


def create_radius_provider(data: Dataset, k: int, seed: int) -> RadiusProvider:
    return ExactRadii(data, k) if are_exact_radii_cheap(data, k) else SampledRadii(data, k, seed)

"""The compiled backend. `protocol.py` documents each method."""

from .._core import DistanceBackend


class CpuBackend(DistanceBackend):
    """A `DistanceBackend` that runs on the host's cores."""

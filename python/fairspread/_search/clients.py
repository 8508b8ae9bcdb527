"""The rows that the local search must cover."""

import functools

import numpy as np

from .._backends.protocol import DistanceBackend, compute_ratios
from .._data.assignment import NearestPicks
from .._data.block import Block
from .._types import Floats, Indices


class Clients:
    """`block.ids` is ascending. A row of weight 0 has an infinite radius."""

    def __init__(
        self,
        backend: DistanceBackend,
        block: Block,
        radii: Floats,
        nearest_picks: NearestPicks | None = None,
    ) -> None:
        self._backend, self.block = backend, block
        self.radii = radii if block.weights is None else np.where(block.weights > 0, radii, np.inf)
        self.nearest_picks = nearest_picks or NearestPicks(backend, block.rows)
        self._nearest_fixed = NearestPicks(backend, block.rows)

    def __len__(self) -> int:
        return len(self.block)

    def merge(self, block: Block, radii: Floats) -> Clients:
        """Add rows. Their `radii` replace any earlier estimates."""
        rows = Block.concatenate([block, self.block])
        first = np.unique(rows.ids, return_index=True)[1]
        return Clients(self._backend, rows[first], np.concatenate([radii, self.radii])[first])

    def compute_ratios(self, picks: Block) -> Floats:
        return compute_ratios(self.nearest_picks.find_nearest(picks)[1], self.radii)

    def get_fixed_distances(self, include: Block) -> Floats:
        """Each client's distance to the nearest included row."""
        return self._nearest_fixed.find_nearest(include)[1]

    @functools.cached_property
    def locality_order(self) -> Indices:
        return sort_by_locality(self._backend, self.block)


def sort_by_locality(backend: DistanceBackend, block: Block) -> Indices:
    """An order in which near rows are adjacent, which keeps the cover matrix's bitsets compact."""
    if len(block) <= 256:
        return np.arange(len(block))
    pivots = block.rows[:: max(32, len(block) // 256)]
    pivots = pivots[np.argsort(backend.find_nearest(pivots, pivots[::8])[0], kind="stable")]
    return np.argsort(backend.estimate_top2(block.rows, pivots, False)[0], kind="stable")

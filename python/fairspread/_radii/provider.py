"""The queries that the search and the certification make of the radii."""

import functools
from abc import ABC, abstractmethod

import numpy as np

from .._backends.protocol import NeighborGraph, compute_ratios
from .._data.block import Block
from .._data.dataset import Dataset
from .._data.sampling import hash_priorities, select_lowest
from .._types import Floats
from .exact import compute_all_radii, extend_to_candidates
from .fairness import RatioThreshold

_ROUNDING_FACTOR = 1 + 2.0**-22
"""Keeps a rescaled float32 ratio an upper bound."""


class RadiusProvider(ABC):
    """No result depends on how the rows are split into blocks."""

    has_all_radii = False
    """Whether exact radii cost nothing more, so that estimates are exact."""

    def __init__(self) -> None:
        self._worst_ratios: dict[bytes, RatioThreshold] = {}

    @abstractmethod
    def get_radii(self, block: Block) -> Floats:
        """The exact radii of these rows."""

    @abstractmethod
    def find_violations(
        self, picks: Block, threshold: RatioThreshold, limit: int, salt: int
    ) -> Block:
        """The rows that violate `threshold`: at most `limit`, by lowest hash priority."""

    def compute_neighbor_graph(self, count: int) -> NeighborGraph | None:
        """The `count` nearest rows of each row, if this provider compares all pairs anyway."""
        return None

    def estimate_radii(self, block: Block) -> Floats:
        """As `get_radii`, but approximate."""
        return self.get_radii(block)

    def estimate_violations(
        self, picks: Block, threshold: RatioThreshold, limit: int, salt: int
    ) -> Block:
        """As `find_violations`, with estimated radii. It may miss rows that are costly to test."""
        return self.find_violations(picks, threshold, limit, salt)

    def measure_fairness(self, picks: Block, likely_worst: Block | None = None) -> RatioThreshold:
        """The worst ratio over all rows, and its row. `likely_worst` affects only the time."""
        key = picks.ids.tobytes()
        if key not in self._worst_ratios:
            self._worst_ratios[key] = self._find_worst_ratio(picks, likely_worst or picks)
        return self._worst_ratios[key]

    @abstractmethod
    def _find_worst_ratio(self, picks: Block, likely_worst: Block) -> RatioThreshold: ...


class ExactRadii(RadiusProvider):
    """Computes all radii once, on first use."""

    has_all_radii = True

    def __init__(self, data: Dataset, k: int) -> None:
        super().__init__()
        self._data, self._k = data, k

    @functools.cached_property
    def _radii(self) -> Floats:
        return compute_all_radii(self._data, self._data.all_rows, self._k)

    def compute_neighbor_graph(self, count: int) -> NeighborGraph:
        data, rows = self._data, self._data.all_rows
        target_weight = data.group_totals.get_target_weight(self._k)
        with data.progress.stage("fair radii", 0.7):
            graph = data.backend.find_neighbor_graph(rows.rows, rows.weights, target_weight, count)
        radii, neighbors, ratios = graph
        self._radii = extend_to_candidates(data, rows, radii.copy())
        is_extended = (self._radii > radii) & (radii > 0)
        factors = radii[is_extended] / self._radii[is_extended] * _ROUNDING_FACTOR
        ratios[is_extended] *= factors[:, None]
        return np.where(is_extended, self._radii, radii), neighbors, ratios

    def get_radii(self, block: Block) -> Floats:
        return self._radii[block.ids]

    def find_violations(
        self, picks: Block, threshold: RatioThreshold, limit: int, salt: int
    ) -> Block:
        rows = self._data.all_rows
        ids = np.flatnonzero(threshold.is_violated(rows.ids, self._compute_ratios(picks)))
        return rows[ids[select_lowest(hash_priorities(ids, salt), limit)]]

    def _find_worst_ratio(self, picks: Block, likely_worst: Block) -> RatioThreshold:
        ratios = self._compute_ratios(picks)
        return RatioThreshold(float(ratios.max()), int(ratios.argmax()))

    def _compute_ratios(self, picks: Block) -> Floats:
        data, weights = self._data, self._data.all_rows.weights
        data.scan_count += 1
        ratios = compute_ratios(data.nearest_picks.find_nearest(picks)[1], self._radii)
        return ratios if weights is None else np.where(weights > 0, ratios, 0)

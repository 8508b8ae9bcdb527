"""The max-min model: an independent set in the conflict graph of the incumbent value."""

import math

import numpy as np

from ..._types import Floats, Indices
from .cliques import CliqueCuts
from .objective import ObjectiveModel


class MaxMinModel(ObjectiveModel):
    """A feasibility model: all distances between picks exceed the incumbent value.

    Distances are only compared and never become coefficients, so HiGHS's tolerances do not apply.
    """

    relative_gap = 0.0
    bisection_steps = 8

    @staticmethod
    def compute_upper_bound(largest_distances: Floats, k: int) -> float:
        return float(np.sort(largest_distances[:, 0])[-k])

    @property
    def upper_bound(self) -> float:
        return math.inf

    def _build_model(self) -> None:
        columns = self._selection.columns
        thresholds = np.full((len(columns), 1), self._incumbent_value)
        self._cliques = CliqueCuts(self._model, self._distances, columns[:, None], thresholds)
        self._uncovered_edges = self._distances <= self._incumbent_value
        np.fill_diagonal(self._uncovered_edges, False)
        if self._selection.instance.is_eager:
            self._add_edge_clique_cover(columns)

    def separate_cuts(self, values: Floats, is_integral: bool) -> bool:
        if is_integral:
            return self._add_edge_clique_cover(self._selection.get_picks(values))
        return self._cliques.separate_cuts(values)

    def _add_edge_clique_cover(self, candidates: Indices) -> bool:
        """Add cliques that cover all conflict edges at `candidates`; return whether any was new."""
        cliques, uncovered = [], self._uncovered_edges
        for candidate in candidates.tolist():
            while uncovered[candidate].any():
                clique = self._cliques.grow_clique(candidate, 0, uncovered[candidate, :, None])
                uncovered[np.ix_(clique, clique)] = False
                cliques.append(clique)
        self._model.add_rows(cliques, upper=1)
        return len(cliques) > 0

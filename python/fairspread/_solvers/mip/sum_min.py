"""The sum-min model: nearest-pick distances, discretised by thresholds."""

import numpy as np

from ..._types import Floats
from .cliques import CliqueCuts
from .objective import ObjectiveModel
from .selection_model import VALUE_TOLERANCE
from .solver import check_deadline

INTERVAL_COUNT = 16
# The number of clients whose balls are used to bound the nearest-pick distances.
_MAX_SAMPLED_CLIENTS = 200


class SumMinModel(ObjectiveModel):
    """Maximises the sum of one column per candidate: its distance to the nearest other pick.

    That column is bounded by a chain of indicators, one per interval between two thresholds. Pair
    cuts make the bound exact inside the last active interval.
    """

    @staticmethod
    def compute_upper_bound(largest_distances: Floats, k: int) -> float:
        return float(np.sort(largest_distances[:, 0])[-k:].sum())

    def _build_model(self) -> None:
        model, y, thresholds = self._model, self._selection.columns, self._compute_thresholds()
        n = len(y)
        self._scaled_thresholds = self._scale_distances(thresholds)
        self._distance_columns = model.add_columns(np.ones(n))
        self._indicators = model.add_columns(np.zeros((n, INTERVAL_COUNT)), upper=1)
        coefficients = np.column_stack([np.ones(n), -np.diff(self._scaled_thresholds)])
        columns = np.column_stack([self._distance_columns, self._indicators])
        model.add_rows(columns, coefficients, upper=0)

        # Precedence rows: each indicator implies the previous one, and the first implies y.
        chains = np.column_stack([y, self._indicators])
        pairs = np.column_stack([chains[:, 1:].ravel(), chains[:, :-1].ravel()])
        model.add_rows(pairs, np.tile([1.0, -1.0], (len(pairs), 1)), upper=0)
        chain_thresholds = np.column_stack([np.full(n, -np.inf), thresholds[:, :-1]])
        self._cliques = CliqueCuts(model, self._distances, chains, chain_thresholds)

    def separate_cuts(self, values: Floats, is_integral: bool) -> bool:
        has_clique_cuts = self._cliques.separate_cuts(values)
        if has_clique_cuts and not is_integral:
            return True
        support = np.flatnonzero(values[self._selection.columns] > VALUE_TOLERANCE).tolist()
        cut_count = sum(self._separate_pair_cuts(i, values, is_integral) for i in support)
        return cut_count > 0 or has_clique_cuts

    def _separate_pair_cuts(self, i: int, values: Floats, is_integral: bool) -> bool:
        """Add violated cuts: if j is selected, i's intervals count only up to distance d(i, j)."""
        thresholds, widths = self._scaled_thresholds[i], np.diff(self._scaled_thresholds[i])
        indicator_values, y = values[self._indicators[i]], self._selection.columns
        distances = self._scale_distances(self._distances[i])
        excess_widths = np.clip(thresholds[1:] - distances[:, None], 0, widths)
        excess_widths[i] = 0
        joint_values = indicator_values + values[y, None] - 1
        bounds = widths @ indicator_values - (excess_widths * joint_values.clip(0)).sum(axis=1)
        tightest = bounds.argmin()
        estimate = values[self._distance_columns[i]]
        if estimate <= bounds[tightest] + self._get_min_violation(is_integral):
            return False
        neighbors = tightest[None]
        cuts = excess_widths[tightest, None] * (joint_values[tightest] > 0)
        if is_integral:  # each neighbor in the same interval would otherwise cost one MIP solve
            intervals = np.searchsorted(thresholds, distances, side="right")
            neighbors = np.flatnonzero((intervals == intervals[tightest]) & (y != i))
            is_active = np.arange(1, INTERVAL_COUNT + 1) == intervals[tightest]
            cuts = excess_widths[neighbors] * is_active
        for j, cut in zip(neighbors, cuts, strict=True):
            columns = [self._distance_columns[i], y[j], *self._indicators[i]]
            self._model.add_row(columns, [1, cut.sum(), *cut - widths], upper=cut.sum())
        return True

    def _compute_thresholds(self) -> Floats:
        """Return, per candidate, its distances at about even steps from 0 to its upper bound."""
        n, cover_matrix = len(self._distances), self._selection.cover_matrix
        bounds = np.full(n, np.inf)
        step = 1 + cover_matrix.shape[1] // _MAX_SAMPLED_CLIENTS
        for ball in cover_matrix.T[::step]:  # each ball contains a pick
            check_deadline(self._model.deadline)
            bounds = np.where(ball, bounds, np.minimum(bounds, self._distances[ball].max(axis=0)))
        thresholds = np.empty((n, INTERVAL_COUNT + 1))
        for i, distances in enumerate(map(np.sort, self._distances)):
            grid = np.linspace(0, min(bounds[i], distances[1 - self._k]), INTERVAL_COUNT + 1)
            thresholds[i] = distances[np.searchsorted(distances, grid, side="right") - 1]
        return thresholds

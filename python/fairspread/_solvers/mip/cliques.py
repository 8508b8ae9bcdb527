"""Clique cuts on the conflict graph of the max-min and sum-min models."""

import numpy as np

from ..._types import Array, Floats, Indices
from .selection_model import VALUE_TOLERANCE
from .solver import HighsModel, check_deadline

# A clique is added as a cut only if its columns sum to more than this.
_MIN_VIOLATED_SUM = 1.05


class CliqueCuts:
    """Greedy separation of clique inequalities over indicator columns.

    `indicators[i, t]` is 1 if candidate i is selected and no other pick is within
    `thresholds[i, t]`, which ascends with t. Indicators of two candidates conflict if their
    distance is within either threshold, so a clique of the conflict graph sums to at most 1.
    Conflicts are tested pairwise; the triangle inequality is not assumed.
    """

    def __init__(
        self, model: HighsModel, distances: Floats, indicators: Indices, thresholds: Floats
    ) -> None:
        self._model, self._distances = model, distances
        self._indicators, self._thresholds = indicators, thresholds

    def separate_cuts(self, values: Floats) -> bool:
        """Add clique inequalities that `values` violates; return whether any was added."""
        indicator_values = values[self._indicators]
        is_seed = -np.diff(indicator_values, append=0) > VALUE_TOLERANCE
        is_seed[:, 0] = indicator_values[:, 0] > VALUE_TOLERANCE
        violated = {}
        for candidate, threshold_index in np.argwhere(is_seed).tolist():
            clique = self.grow_clique(candidate, threshold_index, indicator_values)
            if values[clique].sum() > _MIN_VIOLATED_SUM:
                violated[clique.tobytes()] = clique
        self._model.add_rows(list(violated.values()), upper=1)
        return len(violated) > 0

    def grow_clique(self, candidate: int, threshold_index: int, priorities: Array) -> Indices:
        """Return the columns of a maximal clique that contains the given indicator.

        Members are added by descending `priorities`, then by distance from `candidate`.
        """
        check_deadline(self._model.deadline)
        remaining = np.argsort(self._distances[candidate], kind="stable")
        # Per remaining candidate, the first threshold index that conflicts with all members.
        min_indices = np.zeros(len(remaining), np.int64)
        clique = []
        while True:
            clique.append(self._indicators[candidate, threshold_index])
            distances = self._distances[candidate, remaining]
            conflict_indices = (self._thresholds[remaining] < distances[:, None]).sum(axis=1)
            is_outside = distances > self._thresholds[candidate, threshold_index]
            min_indices = np.maximum(min_indices, conflict_indices * is_outside)
            eligible = (min_indices < self._thresholds.shape[1]) & (remaining != candidate)
            remaining, min_indices = remaining[eligible], min_indices[eligible]
            if not len(remaining):
                return np.sort(clique)
            best = priorities[remaining, min_indices].argmax()
            candidate, threshold_index = remaining[best], min_indices[best]

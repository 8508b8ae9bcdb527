"""The max-sum model: outer approximation, or a linearisation if the objective is not concave."""

import numpy as np

from ..._types import Floats
from .objective import MAX_SCALED_VALUE, SCALED_INCUMBENT, ObjectiveModel
from .selection_model import VALUE_TOLERANCE
from .solver import run_in_thread

# The largest curvature, relative to the incumbent value, at which tangent cuts are used.
_MAX_RELATIVE_CURVATURE = 1e-6


class MaxSumModel(ObjectiveModel):
    """Maximises one column, bounded by tangent cuts or by per-candidate distance sums.

    For a selection vector y and any c, the objective is y'(D - cI)y / 2 + ck / 2. With c the
    curvature of D it is concave, so its tangent planes are upper bounds (after Spiers, Bui and
    Loxton, 2023). A lower c gives tighter cuts, and no built-in metric has a positive c.
    """

    @staticmethod
    def compute_upper_bound(largest_distances: Floats, k: int) -> float:
        return float(np.sort(largest_distances.sum(axis=1))[-k:].sum() / 2)

    def _build_model(self) -> None:
        model, y = self._model, self._selection.columns
        self._objective_column = model.add_columns(np.ones(1), upper=MAX_SCALED_VALUE)
        self._curvature = run_in_thread(lambda: _compute_curvature(self._distances), model.deadline)
        self._uses_tangents = self._curvature <= _MAX_RELATIVE_CURVATURE * self._distance_unit
        if self._uses_tangents:
            return
        self._sum_columns = model.add_columns(np.zeros(len(y)))
        columns = np.append(self._objective_column, self._sum_columns)
        model.add_row(columns, np.append(2, -np.ones(len(y))), upper=0)
        for i, distances in enumerate(self._distances):
            max_sum = self._scale_distances(np.sort(distances)[1 - self._k :]).sum()
            model.add_row([self._sum_columns[i], y[i]], [1, -max_sum], upper=0)
            if self._selection.instance.is_eager:
                self._add_sum_row(i, self._compute_sum_coefficients(i, 0.0))

    def separate_cuts(self, values: Floats, is_integral: bool) -> bool:
        y = values[self._selection.columns]
        y = y.round() if is_integral else y.clip(0)
        estimates = values - self._get_min_violation(is_integral)
        if self._uses_tangents:
            return self._separate_tangent_cut(y, estimates[self._objective_column[0]])
        support = np.flatnonzero(y > VALUE_TOLERANCE).tolist()
        return (
            sum(self._separate_sum_cut(i, y, estimates[self._sum_columns[i]]) for i in support) > 0
        )

    def _separate_tangent_cut(self, y: Floats, estimate: float) -> bool:
        """Add the tangent plane at `y` if it is below `estimate`; return whether it was added."""
        support = np.flatnonzero(y)
        gradient = y[support] @ self._distances[support] - self._curvature * y
        slopes = self._scale_distances(gradient, max_value=np.inf)
        constant = self._curvature / self._distance_unit * SCALED_INCUMBENT * self._k / 2
        quadratic = float(slopes[support] @ y[support]) / 2
        if estimate <= quadratic + constant:
            return False
        offset = constant - quadratic
        columns = np.append(self._objective_column, self._selection.columns)
        coefficients = np.append(1, -np.minimum(slopes, MAX_SCALED_VALUE - offset))
        self._model.add_row(columns, coefficients, upper=offset)
        return True

    def _separate_sum_cut(self, i: int, y: Floats, estimate: float) -> bool:
        """Add the tightest bound on candidate i's distance sum if it is below `estimate`.

        Its threshold is the distance at which the farthest candidates' y sum to (k - 1) y[i].
        """
        distances = self._scale_distances(self._distances[i])
        order = np.argsort(-distances, kind="stable")
        rank = np.searchsorted(y[order].cumsum(), (self._k - 1) * y[i])
        coefficients = self._compute_sum_coefficients(i, distances[order[min(rank, len(y) - 1)]])
        if estimate <= coefficients @ y:
            return False
        self._add_sum_row(i, coefficients)
        return True

    def _compute_sum_coefficients(self, i: int, threshold: float) -> Floats:
        """Coefficients of y in: sum_i <= (k - 1) threshold y_i + Σ max(d_ij - threshold, 0) y_j."""
        coefficients = np.maximum(self._scale_distances(self._distances[i]) - threshold, 0)
        coefficients[i] = (self._k - 1) * threshold
        return coefficients

    def _add_sum_row(self, i: int, coefficients: Floats) -> None:
        columns = np.append(self._sum_columns[i], self._selection.columns)
        self._model.add_row(columns, np.append(1, -coefficients), upper=0)


def _compute_curvature(distances: Floats) -> float:
    """Return an upper bound on x'Dx over the unit vectors x whose entries sum to 0."""
    n, max_distance = len(distances), distances.max()
    centered = distances / max_distance
    centered -= centered.mean(axis=0)
    # The extra 1/n shifts the eigenvalue of the all-ones vector from 0 to -1.
    centered -= centered.mean(axis=1, keepdims=True) + 1 / n
    rounding_error = 8 * n * np.finfo(np.float64).eps
    return float((np.linalg.eigvalsh(centered)[-1] + rounding_error) * max_distance)

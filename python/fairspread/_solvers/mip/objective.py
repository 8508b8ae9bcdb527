"""The base class of the objective models."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ..._types import Floats
from .selection_model import SelectionModel

# HiGHS's tolerances are absolute, near 1e-7. Distances are scaled so that the incumbent value is
# SCALED_INCUMBENT, and clipped, so precision depends on neither the unit nor outliers.
SCALED_INCUMBENT = 1e4
MAX_SCALED_VALUE = 1e6


class ObjectiveModel(ABC):
    """Columns and rows that are feasible for every selection better than `incumbent_value`."""

    relative_gap = 1e-9
    """The incumbent is optimal once the upper bound exceeds it by at most this fraction."""
    bisection_steps = 0
    """Bisection steps on the upper bound, for a model that has no dual bound."""

    def __init__(self, selection: SelectionModel, incumbent_value: float) -> None:
        self._selection, self._model = selection, selection.model
        self._incumbent_value = incumbent_value
        self._k, self._distances = selection.instance.quotas.k, selection.instance.distances
        # Any improvement on 0 is at least the smallest positive distance.
        self._distance_unit = incumbent_value or float(
            self._distances.min(where=self._distances > 0, initial=np.inf)
        )
        self._build_model()

    @staticmethod
    @abstractmethod
    def compute_upper_bound(largest_distances: Floats, k: int) -> float:
        """Return an initial bound from each candidate's k - 1 largest distances, ascending."""

    @abstractmethod
    def _build_model(self) -> None:
        """Add the objective's columns and initial rows."""

    @abstractmethod
    def separate_cuts(self, values: Floats, is_integral: bool) -> bool:
        """Add rows that `values` violates; return whether any was added."""

    @property
    def upper_bound(self) -> float:
        """The model's dual bound in distance units; infinite if clipping may have lowered it."""
        scaled = self._model.dual_bound
        if scaled < SCALED_INCUMBENT / 2:
            return self._incumbent_value
        if scaled >= MAX_SCALED_VALUE / 2:
            return math.inf
        return max(self._incumbent_value, scaled / SCALED_INCUMBENT * self._distance_unit)

    @staticmethod
    def _get_min_violation(is_integral: bool) -> float:
        """Return the smallest violation that yields a cut; larger for fractional solutions."""
        return SCALED_INCUMBENT * (1e-10 if is_integral else 5e-5)

    def _scale_distances(self, distances: Floats, max_value: float = MAX_SCALED_VALUE) -> Floats:
        with np.errstate(over="ignore"):
            return np.minimum(distances / self._distance_unit * SCALED_INCUMBENT, max_value)

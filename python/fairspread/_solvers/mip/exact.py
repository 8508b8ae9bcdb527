"""`method="exact"`: branch and cut, warm-started from the heuristic search."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._backends.protocol import compute_ratios
from ..._data.block import Block
from ..._model.alpha_grid import get_previous_alpha, round_up_alpha
from ..._model.certification import build_fairness_error, certify_selection
from ..._model.objectives import MAX_MIN, MAX_SUM, SUM_MIN, ObjectiveSpec
from ..._model.problem import Problem
from ..._model.results import Selection
from ..._types import Indices
from .max_min import MaxMinModel
from .max_sum import MaxSumModel
from .objective import ObjectiveModel
from .selection_model import DEFAULT_PARAMETERS, MipInstance, MipParameters, SelectionModel
from .solver import SolverError, SolverTimeoutError, check_deadline
from .sum_min import SumMinModel

_OBJECTIVES: dict[ObjectiveSpec, type[ObjectiveModel]] = {
    MAX_MIN: MaxMinModel,
    MAX_SUM: MaxSumModel,
    SUM_MIN: SumMinModel,
}
# Rows per distance computation: bounds the temporaries and the latency of Ctrl-C.
_BLOCK_ROWS = 256
# The fraction of the remaining time that is spent on bisecting the upper bound.
_BISECTION_TIME_FRACTION = 0.2


class ExactSolver:
    """Holds an incumbent and an upper bound, both valid at any point of interruption."""

    def __init__(
        self,
        problem: Problem,
        all_rows: Block,
        alpha: float | None,
        initial_indices: Indices,
        parameters: MipParameters = DEFAULT_PARAMETERS,
    ) -> None:
        self._problem, self._all_rows, self._alpha = problem, all_rows, alpha
        self._parameters = parameters
        self._candidates = all_rows.candidates
        self._objective_type = problem.settings.get_implementation(_OBJECTIVES, "exact")
        self._incumbent = np.searchsorted(self._candidates.ids, initial_indices)

    def solve(self) -> Selection:
        """Return the optimal selection at alpha, or for None at the smallest feasible alpha."""
        problem, alpha = self._problem, self._alpha
        is_proved = timed_out = False
        with problem.data.progress.stage("proving", 0.9):
            self._build_instance()
            try:
                self._find_feasible()
                if self._is_feasible():
                    self._maximize_diversity(alpha or round_up_alpha(self._alpha_max))
                is_proved = True
            except SolverError as error:  # the incumbent and the bound remain valid
                timed_out = isinstance(error, SolverTimeoutError)
        picks = self._candidates[self._incumbent]
        if not self._is_feasible():
            raise build_fairness_error(problem, alpha, picks, proved=is_proved)
        selection = certify_selection(problem, picks, alpha or round_up_alpha(self._alpha_max))
        bound = selection.diversity if is_proved else max(self._upper_bound, selection.diversity)
        return replace(selection, optimal=is_proved, upper_bound=bound, timed_out=timed_out)

    def _build_instance(self) -> None:
        """Compute the distance and ratio matrices, and the initial upper bound."""
        problem, all_rows, candidates = self._problem, self._all_rows, self._candidates
        n, k, clients = len(candidates), problem.k, all_rows.clients
        radii = None if self._alpha == math.inf else problem.radii.get_radii(all_rows)
        distances, largest_distances = np.empty((n, n)), np.empty((n, k - 1))
        client_ratios = np.empty((n, 0 if radii is None else len(clients)))
        for start in range(0, n, _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            block_distances = problem.data.backend.compute_distances(
                candidates.rows[block], all_rows.rows
            )
            distances[block] = block_distances[:, candidates.ids]
            largest_distances[block] = np.sort(distances[block])[:, n - k + 1 :]
            if radii is not None:
                client_ratios[block] = compute_ratios(block_distances, radii)[:, clients.ids]
        include = np.searchsorted(candidates.ids, problem.include.ids)
        quotas, deadline = problem.get_quotas(candidates), problem.settings.deadline
        self._instance = MipInstance(
            quotas, include, distances, client_ratios, deadline, self._parameters
        )
        self._upper_bound = (
            self._objective_type.compute_upper_bound(largest_distances, k) if k > 1 else 0.0
        )

    @property
    def _alpha_max(self) -> float:
        return self._instance.compute_alpha_max(self._incumbent)

    def _is_feasible(self) -> bool:
        return self._alpha_max < math.inf if self._alpha is None else self._alpha_max <= self._alpha

    def _find_feasible(self) -> None:
        """Lower the incumbent's alpha_max to alpha (for None, to its minimum), if feasible."""
        while self._alpha_max > (self._alpha or 1):
            target_alpha = self._alpha or get_previous_alpha(self._alpha_max)
            picks = next(SelectionModel(self._instance, target_alpha).generate_solutions(), None)
            if picks is None:
                return
            self._incumbent = picks

    def _maximize_diversity(self, alpha: float) -> None:
        if self._instance.deadline < math.inf:
            with suppress(SolverTimeoutError):
                self._bisect_upper_bound(alpha)
        gap_factor = 1 + self._objective_type.relative_gap
        while self._compute_diversity(self._incumbent) * gap_factor < self._upper_bound:
            self._improve_incumbent(alpha)

    def _bisect_upper_bound(self, alpha: float) -> None:
        """Tighten the bound that a timeout would report, by bisection on LP feasibility."""
        seconds = self._problem.settings.remaining_seconds * _BISECTION_TIME_FRACTION
        instance = replace(self._instance, deadline=time.monotonic() + seconds)
        lower = self._compute_diversity(self._incumbent)
        for _ in range(self._objective_type.bisection_steps):
            midpoint, selection = (lower + self._upper_bound) / 2, SelectionModel(instance, alpha)
            if selection.solve_relaxation(self._objective_type(selection, midpoint)):
                lower = midpoint
            else:
                self._upper_bound = midpoint

    def _improve_incumbent(self, alpha: float) -> None:
        """Find a better incumbent, or lower the upper bound to the incumbent's value."""
        check_deadline(self._instance.deadline)
        incumbent_value = self._compute_diversity(self._incumbent)
        selection = SelectionModel(self._instance, alpha)
        objective = self._objective_type(selection, incumbent_value)
        try:
            for picks in selection.generate_solutions(objective, warm_start=self._incumbent):
                if self._compute_diversity(picks) > incumbent_value:
                    self._incumbent = picks
                    return
                if objective.upper_bound <= incumbent_value * (1 + objective.relative_gap):
                    return
            self._upper_bound = incumbent_value
        finally:
            self._upper_bound = min(self._upper_bound, objective.upper_bound)

    def _compute_diversity(self, picks: Indices) -> float:
        return self._problem.compute_diversity(self._candidates[picks])

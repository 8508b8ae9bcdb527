"""The constraints that all objectives share: cardinality, `include`, quotas and coverage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._backends.protocol import Quotas
from ..._types import Floats, Indices, Mask
from .solver import HighsModel, SolverError, SolverStatusError

VALUE_TOLERANCE = 1e-4
"""Column values below this are treated as 0."""

_COVER_CUTS_PER_ROUND = 50


@dataclass(frozen=True)
class MipParameters:
    max_eager_size: int = 300
    """Up to this many candidates and clients, adding all rows at once beats lazy separation."""
    create_model: Callable[[float], HighsModel] = HighsModel
    """Returns an empty model with the given deadline."""


DEFAULT_PARAMETERS = MipParameters()


@dataclass(frozen=True)
class MipInstance:
    """A problem as dense matrices. Picks are indices into the candidates."""

    quotas: Quotas
    include: Indices
    distances: Floats
    """Shape (candidates, candidates)."""
    ratios: Floats
    """Distance over fair radius, of shape (candidates, clients). No clients at infinite alpha."""
    deadline: float
    parameters: MipParameters

    @property
    def is_eager(self) -> bool:
        return bool(max(self.ratios.shape) <= self.parameters.max_eager_size)

    def compute_alpha_max(self, picks: Indices) -> float:
        return float(self.ratios[picks].min(axis=0).max(initial=0))


class Separator(Protocol):
    def separate_cuts(self, values: Floats, is_integral: bool) -> bool:
        """Add rows that `values` violates; return whether any was added."""


class SelectionModel:
    """One binary column per candidate, with the quota rows and the cover rows for `alpha`."""

    def __init__(self, instance: MipInstance, alpha: float) -> None:
        self.instance, self._alpha = instance, alpha
        self.cover_matrix: Mask = instance.ratios <= alpha
        self.model = model = instance.parameters.create_model(instance.deadline)
        quotas, n = instance.quotas, len(instance.distances)
        is_included = np.isin(np.arange(n), instance.include)
        # Added first, so that a candidate's index is also its column index.
        self.columns = model.add_columns(np.zeros(n), lower=is_included, upper=1)
        model.add_rows([self.columns], lower=quotas.k, upper=quotas.k)
        if len(quotas.low) > 1:
            groups = [self.columns[quotas.groups == group] for group in range(len(quotas.low))]
            model.add_rows(groups, lower=quotas.low, upper=quotas.high)
        if instance.is_eager:
            self._add_cover_rows(self.cover_matrix.T)

    def separate_cuts(self, values: Floats, is_integral: bool) -> bool:
        """Add the cover rows of the least covered clients, smallest balls first."""
        y = values[self.columns]
        support = np.flatnonzero(y > 0)
        coverage = y[support] @ self.cover_matrix[support]
        violated = np.flatnonzero(coverage < 1 - VALUE_TOLERANCE)
        balls = self.cover_matrix[:, violated].T
        order = np.lexsort((balls.sum(axis=1), coverage[violated]))
        self._add_cover_rows(balls[order[:_COVER_CUTS_PER_ROUND]])
        return len(violated) > 0

    def solve_relaxation(self, *separators: Separator) -> bool:
        """Run the cutting-plane loop on the LP relaxation; return False if it is infeasible."""
        self.model.set_integrality(self.columns, False)
        try:
            while solution := self.model.solve():
                if not self._separate_all_cuts(separators, solution.values, is_integral=False):
                    return True
        except SolverStatusError:  # the relaxation only strengthens the integer model
            return True
        return False

    def generate_solutions(
        self, *separators: Separator, warm_start: Indices | None = None
    ) -> Iterator[Indices]:
        """Yield alpha-fair selections, adding cuts after each solve, until the model is infeasible.

        The rows are incomplete and hold only within a tolerance, so fairness is verified here, and
        the caller must compute the objective value of each selection.
        """
        seen = set()
        while self.solve_relaxation(*separators):
            self.model.set_integrality(self.columns, True)
            if warm_start is not None:
                y = np.isin(self.columns, warm_start).astype(np.float64)
                self.model.set_warm_start(self.columns, y)
            try:
                optimum = self.model.solve()
            except SolverError:
                yield from self._filter_fair(self.model.improving_solutions)
                raise
            if optimum is None:
                return
            solutions = self.model.improving_solutions or [optimum.values]
            yield from self._filter_fair([*solutions, optimum.values])
            for values in solutions:
                self._separate_all_cuts(separators, values, is_integral=True)
            picks = self.get_picks(optimum.values)
            if tuple(picks) in seen:  # within tolerance of its own cuts, so add a no-good cut
                self.model.add_rows([self.columns[picks]], upper=len(picks) - 1)
            seen.add(tuple(picks))

    def get_picks(self, values: Floats) -> Indices:
        return np.flatnonzero(values[self.columns] > 0.5)

    def _filter_fair(self, solutions: list[Floats]) -> list[Indices]:
        """Return the picks of the solutions that satisfy alpha, in reverse order."""
        selections = map(self.get_picks, reversed(solutions))
        return [each for each in selections if self.instance.compute_alpha_max(each) <= self._alpha]

    def _add_cover_rows(self, balls: Mask) -> None:
        self.model.add_rows([self.columns[ball] for ball in balls], lower=1)

    def _separate_all_cuts(
        self, separators: tuple[Separator, ...], values: Floats, is_integral: bool
    ) -> bool:
        return sum(each.separate_cuts(values, is_integral) for each in (self, *separators)) > 0

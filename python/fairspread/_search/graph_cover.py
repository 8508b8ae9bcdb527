"""Fair picks at large k, by set cover on a neighbor graph that the pass for the radii yields."""

import logging
import math

import numpy as np

from .._backends.protocol import CoverGoal, CoverTask, NeighborGraph
from .._data.block import Block
from .._data.sampling import select_lowest
from .._model.alpha_grid import STEPS_PER_UNIT
from .._model.problem import Problem
from .._types import Indices
from .construction import complete_picks
from .parameters import SearchParameters

logger = logging.getLogger("fairspread")

_MIN_COMPLETE_FRACTION = 0.99
"""Of the lists that must hold their row's whole ball, which uneven weights can prevent."""


def create_graph_cover(problem: Problem, parameters: SearchParameters) -> GraphCover | None:
    """None if k is small, or the balls are too large for the graph."""
    n, k = problem.data.row_count, problem.k
    ball_size = math.ceil(n / k)
    count = min(
        parameters.neighbors_per_ball_row * ball_size,
        parameters.max_neighbor_count,
        parameters.max_graph_entries // n,
        n,
    )
    if problem.free_count <= parameters.min_graph_picks or count < min(2 * ball_size, n):
        return None
    graph = problem.radii.compute_neighbor_graph(count)
    if (
        graph is None
        or (graph[2][:, -1] >= 1).mean() + (graph[0] == 0).mean() < _MIN_COMPLETE_FRACTION
    ):
        return None
    return GraphCover(problem, graph, parameters)


class GraphCover:
    def __init__(
        self, problem: Problem, graph: NeighborGraph, parameters: SearchParameters
    ) -> None:
        self._problem, self._graph, self._parameters = problem, graph, parameters
        self._rows = problem.data.all_rows
        self.is_tight = False
        """The last cover took most of the picks."""

    def find_picks(self, alpha: float) -> Block | None:
        cover = self._solve(alpha, CoverGoal.FEASIBLE, self._problem.include.ids)
        return None if cover is None else self._complete_cover(cover, alpha)

    def minimize_alpha(self) -> Block | None:
        """Exponential search for a feasible step of the alpha grid, then bisection."""
        start, failed, step = self._problem.include.ids, STEPS_PER_UNIT - 1, STEPS_PER_UNIT
        while (cover := self._solve(step / STEPS_PER_UNIT, CoverGoal.FEASIBLE, start)) is None:
            if step > 2 * STEPS_PER_UNIT:
                return None
            failed, step = step, step + max(1, step - STEPS_PER_UNIT)
        while step - failed > 1:
            middle = (step + failed) // 2
            trial = self._solve(middle / STEPS_PER_UNIT, CoverGoal.FEASIBLE, start)
            if trial is None:
                failed = middle
            else:
                cover, step = trial, middle
        return self._complete_cover(cover, step / STEPS_PER_UNIT)

    def _complete_cover(self, cover: Indices, alpha: float) -> Block:
        """Adapt `cover` to the objective, and add the remaining picks."""
        is_bottleneck = self._problem.settings.objective.is_bottleneck
        goal = CoverGoal.MAX_MIN_DISTANCE if is_bottleneck else CoverGoal.MIN_SIZE
        improved = self._solve(alpha, goal, cover)
        assert improved is not None
        self.is_tight = 2 * len(cover) > self._problem.k
        picks = self._rows[improved]
        if len(picks) == self._problem.k:
            return picks
        candidates = self._rows.candidates
        if self.is_tight and candidates.groups is None:
            candidates = Block.union([picks, self._select_far_candidates(picks)])
        return complete_picks(self._problem, candidates, np.searchsorted(candidates.ids, improved))

    def _select_far_candidates(self, picks: Block) -> Block:
        """The k candidates that add the most to `picks`. The others are not worth a pass."""
        data, rows = self._problem.data, self._rows
        if self._problem.settings.objective.sums_all_pairs:
            sample = picks.rows[:: max(1, len(picks) // self._parameters.min_graph_picks)]
            scores = np.add(*data.backend.estimate_top2(rows.rows, sample, True)[1:])
        else:
            scores = data.nearest_picks.find_nearest(picks)[1].copy()
        scores[picks.ids] = -np.inf
        eligible = rows.candidates.ids
        return rows[eligible[select_lowest(-scores[eligible], self._problem.k)]]

    def _solve(self, alpha: float, goal: CoverGoal, start: Indices) -> Indices | None:
        problem, rows, settings = self._problem, self._rows, self._problem.settings
        radii, neighbors, ratios = self._graph
        everything = np.ones(len(rows), bool)
        task = CoverTask(
            neighbors=neighbors,
            ratios=ratios,
            radii=radii,
            client_mask=everything if rows.weights is None else rows.weights > 0,
            candidate_mask=everything if rows.candidate_mask is None else rows.candidate_mask,
            quotas=problem.get_quotas(rows),
            alpha=alpha,
            start=start[np.argsort(~np.isin(start, problem.include.ids), kind="stable")],
            fixed_count=len(problem.include),
            goal=goal,
            effort=settings.effort,
            time_limit=settings.remaining_seconds * self._parameters.time_fraction**2,
            seed=settings.seed,
        )
        with problem.data.progress.stage("set cover", 0.2):
            cover = problem.data.solvers.solve_set_cover(task)
        logger.debug(
            "set cover: alpha=%g goal=%s size=%s",
            alpha,
            goal.name,
            None if cover is None else len(cover),
        )
        return cover

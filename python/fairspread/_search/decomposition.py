"""Local search at large k, on subproblems that are solved in parallel.

This is large neighborhood search in the manner of POPMUSIC (Taillard and Voß, 2002). Each round
splits the picks into cells, and frees the inner half of each. The other picks stay fixed, so they
keep their clients covered and separate the subproblems.
"""

import logging
import math
from dataclasses import dataclass

import numpy as np

from .._backends.protocol import DistanceBackend, Quotas, SearchTask
from .._data.assignment import NearestPicks
from .._data.block import Block
from .._data.sampling import hash_priorities, select_lowest
from .._model.problem import Problem
from .._runtime.threads import map_in_threads
from .._types import Indices, Mask
from .clients import Clients
from .parameters import SearchParameters

logger = logging.getLogger("fairspread")


@dataclass(frozen=True)
class _Subproblem:
    """Indices into the picks, the candidates and the clients."""

    free: Indices
    context: Indices
    """Picks of other subproblems and fixed picks that are near enough to matter."""
    candidates: Indices
    clients: Indices
    seed: int


class Decomposition:
    def __init__(
        self,
        problem: Problem,
        candidates: Block,
        clients: Clients,
        alpha: float,
        parameters: SearchParameters,
    ) -> None:
        self._problem, self._alpha, self._parameters = problem, alpha, parameters
        self._candidates, self._clients = candidates, clients
        self._backend = problem.data.backend
        self._candidate_picks = clients.nearest_picks
        if candidates.rows is not clients.block.rows:
            self._candidate_picks = NearestPicks(self._backend, candidates.rows)
        self._serial_backend: DistanceBackend = problem.data.backend_factory(
            problem.data.metric_spec, 1, None
        )

    def improve_picks(self, picks: Block, effort: float, seed: int) -> Block:
        """`picks` are among the candidates and cover the clients, as does the result."""
        problem, parameters, objective = (
            self._problem,
            self._parameters,
            self._problem.settings.objective,
        )
        budget = effort * parameters.subproblem_rounds * len(picks) / 2  # in freed picks
        max_cells = parameters.subproblem_growth if objective.is_bottleneck else len(picks)
        stall_count = 0
        while budget > 0 and stall_count < 1 + effort and problem.settings.remaining_seconds > 0:
            seed += len(picks)
            subproblems = self._create_subproblems(picks, max_cells, seed)
            trial = self._solve_subproblems(picks, subproblems)
            budget -= sum(len(subproblem.free) for subproblem in subproblems) or budget
            logger.debug("decomposition: subproblems=%d", len(subproblems))
            # Subproblems can interfere. A sum over all pairs is too costly to check in each round.
            if objective.sums_all_pairs or problem.compute_score(trial) > problem.compute_score(
                picks
            ):
                picks, stall_count = trial, 0
                max_cells = min(max_cells * parameters.subproblem_growth, len(picks))
            else:
                stall_count += 1
                max_cells = max(1, len(subproblems) // parameters.subproblem_growth)
        return picks

    def _create_subproblems(self, picks: Block, max_cells: int, seed: int) -> list[_Subproblem]:
        problem, backend, parameters = self._problem, self._backend, self._parameters
        is_movable = ~np.isin(picks.ids, problem.include.ids)
        priorities = np.where(is_movable, hash_priorities(picks.ids, seed), np.inf)
        cell_count = math.ceil(problem.free_count / (2 * parameters.subproblem_picks))
        centers = select_lowest(priorities, cell_count)
        ranks = priorities[centers]
        if problem.settings.objective.is_bottleneck:  # center each cell on its closest pair
            nearest = np.where(is_movable, problem.get_pick_distances(picks).nearest, np.inf)
            cells = backend.estimate_top2(picks.rows, picks.rows[centers], False)[0]
            centers = backend.select_k_per_group(nearest, cells, np.ones(cell_count, np.int64))
            ranks = nearest[centers]
        is_active = np.zeros(len(centers), bool)
        is_active[select_lowest(ranks, max_cells)] = True
        center_rows, cell_count = picks.rows[centers], len(centers)
        cells, distances, _ = backend.estimate_top2(picks.rows, center_rows, False)
        sizes = np.bincount(cells[is_movable], minlength=cell_count)
        counts = np.minimum(-(-sizes // 2), 2 * parameters.subproblem_picks) * is_active
        free = backend.select_k_per_group(np.where(is_movable, distances, np.inf), cells, counts)
        owners = np.full(len(picks), cell_count)
        owners[free] = cells[free]

        def split_rows(nearest_picks: NearestPicks) -> list[Indices]:
            nearest_ids = nearest_picks.find_nearest(picks)[0]
            return _split_by_cell(owners[np.searchsorted(picks.ids, nearest_ids)], cell_count)

        members, free_picks = _split_by_cell(cells, cell_count), _split_by_cell(owners, cell_count)
        candidates = clients = split_rows(self._candidate_picks)
        if self._candidate_picks is not self._clients.nearest_picks:
            clients = split_rows(self._clients.nearest_picks)
        active = np.flatnonzero(counts)
        subproblems = []
        for cell in active.tolist():
            center_distances = backend.compute_distances(center_rows[cell : cell + 1], center_rows)[
                0
            ]
            near_cells = select_lowest(center_distances, parameters.neighbor_subproblems)
            context = np.concatenate([members[near] for near in near_cells])
            context = context[owners[context] != cell]
            subproblems.append(
                _Subproblem(free_picks[cell], context, candidates[cell], clients[cell], seed + cell)
            )
        return subproblems

    def _solve_subproblems(self, picks: Block, subproblems: list[_Subproblem]) -> Block:
        is_frozen = np.ones(len(picks), bool)
        for subproblem in subproblems:
            is_frozen[subproblem.free] = False
        with self._problem.data.progress.stage(None, 0.2):
            solutions = map_in_threads(
                lambda subproblem: self._solve_subproblem(picks, is_frozen, subproblem),
                subproblems,
                self._problem.data.thread_count,
            )
        return Block.union([picks[is_frozen], *solutions])

    def _solve_subproblem(self, picks: Block, is_frozen: Mask, subproblem: _Subproblem) -> Block:
        problem, settings, backend = self._problem, self._problem.settings, self._serial_backend
        free, context = picks[subproblem.free], subproblem.context
        if not settings.remaining_seconds:
            return free
        entering = self._candidates[subproblem.candidates]
        is_picked = picks.ids[np.searchsorted(picks.ids[:-1], entering.ids)] == entering.ids
        rows = Block.concatenate([free, entering[~is_picked]])

        clients = self._clients.block.rows[subproblem.clients]
        radii = self._clients.radii[subproblem.clients]
        if len(frozen := context[is_frozen[context]]):
            uncovered = backend.find_uncovered(clients, picks.rows[frozen], radii, self._alpha)[0]
            uncovered = np.union1d(uncovered, np.flatnonzero(radii == 0))
            clients, radii = clients[uncovered], radii[uncovered]

        fixed_weight = 1.0
        if settings.objective.sums_all_pairs:  # a uniform sample stands for all other picks
            size = min(len(picks), 2 * self._parameters.subproblem_picks)
            sample = (np.arange(size) * len(picks) // size + subproblem.seed) % len(picks)
            context = np.setdiff1d(sample, subproblem.free)
            fixed_weight = (len(picks) - len(free)) / max(len(context), 1)
        elif len(context):
            context = context[
                np.unique(backend.estimate_top2(rows.rows, picks.rows[context], False)[0])
            ]
        rows = Block.concatenate([picks[context], rows])

        count = len(context) + len(free)
        quotas = Quotas.unconstrained(len(rows), count)
        if rows.groups is not None:  # each group keeps its number of picks
            group_counts = np.bincount(rows.groups[:count], minlength=len(problem.min_counts))
            quotas = Quotas(count, rows.groups, group_counts, group_counts)
        task = SearchTask(
            candidates=rows.rows,
            quotas=quotas,
            clients=clients,
            radii=radii,
            alpha=self._alpha,
            objective=settings.objective.name,
            start=np.arange(count),
            fixed_count=len(context),
            fixed_weight=fixed_weight,
            optimize_objective=count > 1,
            effort=self._parameters.subproblem_effort,
            time_limit=settings.remaining_seconds * self._parameters.time_fraction,
            seed=subproblem.seed,
        )
        indices, is_feasible = backend.create_solvers().run_local_search(task)
        return rows[indices[len(context) :]] if is_feasible else free


def _split_by_cell(cells: Indices, cell_count: int) -> list[Indices]:
    """The indices in each cell. Those in cell `cell_count` belong to none."""
    indices = np.flatnonzero(cells < cell_count)
    keys = cells[indices].astype(np.min_scalar_type(cell_count))  # NumPy radix-sorts 16-bit keys
    ends = np.bincount(keys, minlength=cell_count).cumsum()
    return np.split(indices[np.argsort(keys, kind="stable")], ends[:-1])

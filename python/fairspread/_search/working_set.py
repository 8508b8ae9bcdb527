"""The restricted problem: some candidates, and some clients with their radii."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from .._backends.protocol import SearchTask, compute_ratios
from .._backends.row_matrix import RowMatrix
from .._data.block import Block
from .._data.sampling import hash_priorities, select_lowest
from .._model.problem import Problem
from .._radii.fairness import RatioThreshold
from .._solvers.farthest_first import traverse_farthest_first
from .._solvers.li_wang import get_triangle_factor
from .._types import Floats
from . import column_generation
from .clients import Clients, sort_by_locality
from .construction import complete_picks, compute_centroids, run_k_means
from .decomposition import Decomposition
from .parameters import SearchParameters

_LIKELY_WORST_COUNT = 24
"""Clients from which the measurement of `alpha_max` starts."""


class WorkingSet:
    def __init__(
        self,
        problem: Problem,
        parameters: SearchParameters,
        needs_clients: bool,
        has_graph: bool = False,
    ) -> None:
        self.problem, self.parameters = problem, parameters
        data, seed, free_count = problem.data, problem.settings.seed, problem.free_count
        self._backend, self._solvers = data.backend, data.solvers
        self.size = max(parameters.candidate_count, parameters.candidates_per_pick * free_count)
        self._client_count = parameters.client_count + parameters.clients_per_pick * free_count
        self.has_all_candidates = data.candidate_count <= 2 * self.size + len(problem.include)
        self.is_decomposed = free_count > parameters.max_global_picks or has_graph
        self._has_exact_radii = needs_clients and problem.radii.has_all_radii
        is_small = has_graph or data.row_count <= 2 * self._client_count
        self._starts_complete = not needs_clients or (self._has_exact_radii and is_small)

        if self.has_all_candidates:
            self._initial_candidates = data.all_candidates
        else:
            sample = column_generation.sample_candidates(problem, self.size, seed)
            self._kept_candidates = sample[::4]
            is_unconstrained = not needs_clients and not problem.has_side_constraints
            if is_unconstrained and data.metric_spec.is_low_dimensional:
                # A farthest-first net has the extreme rows, of which a random sample has few.
                sample = data.take(traverse_farthest_first(data, sample.ids[:1], self.size, 0.0)[0])
                self._kept_candidates = sample[: self.size // 2]
            self._initial_candidates = Block.union([sample, problem.include])
        if not needs_clients:
            self._initial_clients = Clients(self._backend, problem.include[:0], np.empty(0))
        elif self._starts_complete:
            self._initial_clients = self._all_clients
        else:
            count = self._client_count
            if data.metric_spec.is_low_dimensional:
                count = max(count, parameters.low_dimensional_client_count)
            clients = column_generation.sample_clients(problem, count, seed + 1)
            with data.progress.stage(None, 0.3):
                self._initial_clients = Clients(
                    self._backend, clients, problem.radii.estimate_radii(clients)
                )
        self.reset()

    def reset(self) -> None:
        """Restore the initial state, so that later steps do not depend on earlier ones."""
        self.candidates, self.clients = self._initial_candidates, self._initial_clients
        self.has_all_clients = self._starts_complete
        self._salts = itertools.count(self.problem.settings.seed + 2)
        self.uses_estimates = not self._has_exact_radii and bool(len(self.clients))
        """Whether scans use estimated radii, and so may miss violated rows."""
        self.median_log_violation = self.parameters.initial_log_violation

    @property
    def has_time(self) -> bool:
        return self.problem.settings.remaining_seconds > 0

    @functools.cached_property
    def _all_clients(self) -> Clients:
        data = self.problem.data
        radii = self.problem.radii.get_radii(data.all_rows)
        return Clients(self._backend, data.all_rows, radii, data.nearest_picks)

    @property
    def has_completed_clients(self) -> bool:
        return self.has_all_clients and not self._starts_complete

    def complete_clients(self) -> None:
        """Make every row a client if that is affordable, since picks overfit any sample."""
        is_affordable = self.problem.data.row_count <= self.parameters.max_client_count
        if self._has_exact_radii and is_affordable:
            self.clients, self.has_all_clients = self._all_clients, True

    def construct_diverse_picks(self) -> Block:
        candidates = self.candidates
        return complete_picks(
            self.problem, candidates, np.searchsorted(candidates.ids, self.problem.include.ids)
        )

    def construct_central_picks(self) -> Block:
        """Picks near the centroids of the clients, which cover most rows at a low alpha."""
        problem = self.problem
        if problem.k == 1 and self.has_all_clients and not problem.has_side_constraints:
            return self.clients.block[select_lowest(self.clients.radii, 1)]
        if self.has_all_candidates or self.candidates.groups is not None or not problem.free_count:
            return self.construct_diverse_picks()
        centroids = run_k_means(problem, self.clients.block, self.parameters.lloyd_iterations)
        with problem.data.progress.stage("finding candidates", 0.1):
            nearby = column_generation.find_nearby_candidates(problem, centroids, self.size)
        self.candidates = candidates = Block.union([nearby, self._kept_candidates, problem.include])
        nearest = self._backend.estimate_top2(centroids, candidates.rows, False)[0]
        start = np.union1d(nearest, np.searchsorted(candidates.ids, problem.include.ids))
        picks = complete_picks(problem, candidates, start)
        self.candidates = Block.union([candidates, self._find_hubs(picks)])
        return picks

    def measure_alpha(self, picks: Block) -> float:
        """The worst ratio over all rows."""
        with self.problem.data.progress.stage("measuring fairness", 0.3):
            likely_worst = None
            if not self._has_exact_radii:
                indices = select_lowest(-self.clients.compute_ratios(picks), _LIKELY_WORST_COUNT)
                likely_worst = self.clients.block[indices]
            return self.problem.radii.measure_fairness(picks, likely_worst).alpha

    def compute_client_alpha(self, picks: Block) -> float:
        """The worst ratio among the clients, which that of all rows may exceed."""
        return float(self.clients.compute_ratios(picks).max(initial=0))

    def run_local_search(
        self, picks: Block, alpha: float, effort: float, optimize_objective: bool, **hints: Any
    ) -> tuple[Block, bool]:
        """Return new picks, and whether they cover the clients."""
        problem, settings = self.problem, self.problem.settings
        candidates = self.candidates
        if not self.has_all_candidates:
            candidates = Block.union([candidates, picks])
        seed, time_limit = next(self._salts), settings.remaining_seconds
        if not (optimize_objective and self.has_all_clients):  # later steps need time too
            time_limit *= self.parameters.time_fraction
        # A search for coverage that fails spends its whole budget, which a deadline cannot afford.
        is_capped = not optimize_objective and settings.deadline < math.inf
        effort *= min(settings.effort, 1) if is_capped else settings.effort
        if (
            self.is_decomposed
            and optimize_objective
            and not hints
            and self.compute_client_alpha(picks) <= alpha
        ):
            clients = (
                self.clients if alpha < math.inf else Clients(self._backend, picks[:0], np.empty(0))
            )
            decomposition = Decomposition(problem, candidates, clients, alpha, self.parameters)
            return decomposition.improve_picks(picks, effort, seed), True

        client_rows, radii = self._get_open_clients(alpha)
        order = sort_by_locality(self._backend, candidates)
        start = np.argsort(order)[np.searchsorted(candidates.ids, picks.ids)]
        candidates = candidates[order]
        task = SearchTask(
            candidates=candidates.rows,
            quotas=problem.get_quotas(candidates),
            clients=client_rows,
            radii=radii,
            alpha=alpha,
            objective=settings.objective.name,
            start=start[np.argsort(~np.isin(picks.ids, problem.include.ids), kind="stable")],
            fixed_count=len(problem.include),
            optimize_objective=optimize_objective and problem.k > 1,
            effort=effort,
            time_limit=time_limit,
            seed=seed,
            **hints,
        )
        with problem.data.progress.stage(None, 0.5):
            indices, is_feasible = self._solvers.run_local_search(task)
        return Block.union([candidates[indices]]), is_feasible

    def add_violated_clients(self, picks: Block, alpha: float, certify: bool) -> float:
        """Add violated and nearly violated rows as clients, and estimate the number violated.

        With estimated radii, 0 proves the picks fair only if `certify` is set.
        """
        if self.has_all_clients or alpha == math.inf:
            return 0
        radii, limit, salt = self.problem.radii, self._client_count, next(self._salts)
        count, is_proved = 0.0, False
        with self.problem.data.progress.stage(None, 0.5):
            if self.uses_estimates or self._has_exact_radii:
                threshold = RatioThreshold(alpha * math.exp(-self.median_log_violation))
                rows = radii.estimate_violations(picks, threshold, limit, salt)
                count = self._add_clients(rows, radii.estimate_radii(rows), picks, alpha, salt)
                is_proved = self._has_exact_radii and len(rows) < limit
            if not count and not is_proved and (certify or not self.uses_estimates):
                rows = radii.find_violations(picks, RatioThreshold(alpha), limit, salt)
                count = self._add_clients(rows, radii.get_radii(rows), picks, alpha, salt)
                if count:  # the estimates are too coarse, and later certifications cost less
                    self.refine_radii(picks)
                    self.uses_estimates = False
        return count

    def refine_radii(self, picks: Block) -> None:
        """Replace the estimated radii of the clients with the highest ratios by exact ones."""
        if self.uses_estimates:
            ratios = self.clients.compute_ratios(picks)
            rows = self.clients.block[select_lowest(-ratios, self.parameters.refined_client_count)]
            self.clients = self.clients.merge(rows, self.problem.radii.get_radii(rows))

    def add_hard_clients(self, picks: Block) -> None:
        """Add the rows with the highest ratios to `picks`, which were not fitted to the clients."""
        if self.has_all_clients:
            return
        ratios = self.clients.compute_ratios(picks)
        fraction = 0.8 * self._client_count / self.problem.data.row_count
        threshold = RatioThreshold(
            max(1.0, float(np.quantile(ratios, 1 - min(fraction, 1), method="lower")))
        )
        radii = self.problem.radii
        with self.problem.data.progress.stage(None, 0.2):
            rows = radii.estimate_violations(
                picks, threshold, self._client_count, next(self._salts)
            )
            self.clients = self.clients.merge(rows, radii.estimate_radii(rows))

    def generate_candidates(self, picks: Block, alpha: float) -> None:
        if self.has_all_candidates:
            return
        problem, target_points, violated = self.problem, picks.rows[:0], picks[:0]
        if alpha < math.inf:
            clients = self.clients.block
            violated = clients[
                np.flatnonzero(self.clients.compute_ratios(picks) > alpha)[: self.size // 4]
            ]
            clusters = self.clients.nearest_picks.find_nearest(picks)[0]
            is_free = ~np.isin(clusters, problem.include.ids)
            rows = clients.rows if is_free.all() else clients.rows[is_free]
            centroids = compute_centroids(problem.data.metric_spec, rows, clusters[is_free])
            target_points = RowMatrix.concatenate([centroids, violated.rows[: problem.free_count]])
        with problem.data.progress.stage("finding candidates", 0.1):
            generated = column_generation.generate_candidates(
                problem, picks, target_points, self.size, next(self._salts)
            )
        hubs = self._find_hubs(picks) if alpha < math.inf else picks[:0]
        self.candidates = Block.union([generated, violated.candidates, hubs, self._kept_candidates])

    def pick_region_centers(self, picks: Block, alpha: float) -> tuple[Block, bool]:
        """On a metric, the centers of the regions at alpha / 2 cover every client."""
        problem, clients = self.problem, self.clients.block.clients
        if alpha < get_triangle_factor(problem.data, 2) or problem.has_side_constraints:
            return picks, False
        radii = problem.radii.get_radii(clients)  # the proof needs exact radii
        if not self._has_exact_radii:
            self.clients, self.uses_estimates = Clients(self._backend, clients, radii), False
        order = np.argsort(radii, kind="stable")
        centers = clients[self._solvers.find_region_centers(clients.rows, radii, order, alpha)]
        if len(centers) > problem.k:
            return picks, False
        rows = Block.union([centers, picks])
        return complete_picks(problem, rows, np.searchsorted(rows.ids, centers.ids)), True

    def _find_hubs(self, picks: Block) -> Block:
        """The candidates of least radius in each pick's cell, which are near the most rows."""
        data = self.problem.data
        if not self.problem.radii.has_all_radii or data.metric_spec.is_low_dimensional:
            return picks[:0]
        cells = np.searchsorted(picks.ids, data.nearest_picks.find_nearest(picks)[0])
        counts = np.full(
            len(picks), math.ceil(self.parameters.hub_fraction * self.size / len(picks))
        )
        radii = self.problem.radii.get_radii(data.all_rows)
        return data.all_rows[self._backend.select_k_per_group(radii, cells, counts)].candidates

    def _get_open_clients(self, alpha: float) -> tuple[RowMatrix, Floats]:
        """The rows and radii of the clients that the free picks must cover, in locality order."""
        clients, include = self.clients, self.problem.include
        if alpha == math.inf:
            return include.rows[:0], np.empty(0)
        is_open = clients.radii < math.inf
        if len(include):
            is_open &= compute_ratios(clients.get_fixed_distances(include), clients.radii) > alpha
        indices = clients.locality_order[is_open[clients.locality_order]]
        return clients.block.rows[indices], clients.radii[indices]

    def _add_clients(
        self, rows: Block, radii: Floats, picks: Block, alpha: float, salt: int
    ) -> float:
        """Return the estimated number of violated rows, of which `rows` has a sample."""
        if not len(rows):
            return 0
        self.clients = self.clients.merge(rows, radii)
        ratios = compute_ratios(self._backend.find_nearest(rows.rows, picks.rows)[1], radii)
        violations = np.log(ratios[ratios > alpha] / alpha)
        if len(violations) >= self.parameters.min_median_count:
            self.median_log_violation = min(float(np.median(violations)), 0.1)
        is_sample = len(rows) == self._client_count
        return len(violations) / float(hash_priorities(rows.ids, salt).max() if is_sample else 1)

"""Constructive heuristics, which give the local search its first picks."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .._backends.metric_spec import MetricSpec
from .._backends.row_matrix import RowMatrix
from .._data.block import Block
from .._data.sampling import hash_priorities, select_lowest
from .._model.problem import Problem
from .._runtime.errors import InputValueError
from .._solvers.farthest_first import traverse_farthest_first
from .._solvers.li_wang import REGION_METHODS, solve_by_regions
from .._types import Array, Indices


def _has_greedy_solver(problem: Problem) -> bool:
    return problem.settings.objective in REGION_METHODS["greedy"].solvers


def complete_picks(problem: Problem, candidates: Block, start: Indices) -> Block:
    """Extend `start`, which indexes `candidates`, to k diverse picks within the quotas."""
    solvers, rows, objective = problem.data.solvers, candidates.rows, problem.settings.objective
    if len(start) == problem.k:
        indices = start
    elif candidates.groups is not None:
        indices = solvers.complete_selection(rows, problem.get_quotas(candidates), start, None)
    else:
        if not len(start):
            start = select_lowest(hash_priorities(candidates.ids, problem.settings.seed), 1)
        if objective.sums_all_pairs and _has_greedy_solver(problem):
            indices = solvers.complete_greedily(rows, start, problem.k, objective.name)
        else:
            indices = solvers.traverse_farthest_first(rows, start, problem.k, 0.0)[0]
    return candidates[np.sort(indices)]


def generate_baselines(problem: Problem, is_fair: bool) -> Iterator[Block]:
    """The results of `gmm` and of `method="greedy"`, which the search must at least match."""
    data, include = problem.data, problem.include
    if include.candidate_mask is not None or include.groups is not None:
        return
    if not is_fair:
        start = include.ids if len(include) else np.zeros(1, np.int64)
        yield data.take(np.sort(traverse_farthest_first(data, start, problem.k, 0.0)[0]))
    elif problem.radii.has_all_radii and _has_greedy_solver(problem) and not len(include):
        with suppress(InputValueError):  # the distances violate the triangle inequality
            yield solve_by_regions(problem, data.all_rows, "greedy", 1.0)


def run_k_means(problem: Problem, clients: Block, iteration_count: int) -> RowMatrix:
    """Centroids for the free picks, by Lloyd's algorithm with the included rows held fixed."""
    data, fixed = problem.data, problem.include.rows
    priorities = hash_priorities(clients.ids, problem.settings.seed)
    centroids = clients.rows[select_lowest(priorities, problem.free_count)]
    fixed_distances = (
        data.backend.estimate_top2(clients.rows, fixed, False)[1] if len(fixed) else np.inf
    )
    for _ in range(iteration_count):
        clusters, distances, _ = data.backend.estimate_top2(clients.rows, centroids, False)
        is_free = distances < fixed_distances
        means = compute_centroids(data.metric_spec, clients.rows[is_free], clusters[is_free])
        if not len(means):
            break
        centroids = means
    return centroids


def compute_centroids(spec: MetricSpec, rows: RowMatrix, clusters: Indices) -> RowMatrix:
    """The mean of each cluster, near which are the rows that cover the most of it."""
    if not (spec.metric.is_geometric or spec.is_bits) or not len(rows):
        return rows[:0]
    order = np.argsort(clusters, kind="stable")
    _, starts, sizes = np.unique(clusters[order], return_index=True, return_counts=True)

    def sum_rows(members: Indices) -> Array:
        values = rows.values[members]
        if spec.is_bits:
            return np.asarray(np.unpackbits(values.view(np.uint8), axis=1).sum(0, dtype=np.int32))
        return np.asarray(values.sum(axis=0, dtype=np.float64))

    sums = np.array([sum_rows(members) for members in np.split(order, starts[1:])])
    if spec.is_bits:
        return RowMatrix(np.packbits(2 * sums >= sizes[:, None], axis=1).view(np.uint64))
    means = (sums / sizes[:, None]).astype(rows.dtype)
    return RowMatrix(means[np.abs(means).max(axis=1) > 1e-30])  # a zero mean has no direction

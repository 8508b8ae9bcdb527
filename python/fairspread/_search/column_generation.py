"""Heuristic pricing: the rows that enter the working set as candidates."""

import numpy as np

from .._backends.protocol import DistanceBackend
from .._backends.row_matrix import RowMatrix
from .._data.block import Block
from .._data.sampling import hash_priorities, select_lowest
from .._model.problem import Problem
from .._types import Floats, Indices, Mask


def sample_candidates(problem: Problem, size: int, salt: int) -> Block:
    """A random sample from which the quotas can be satisfied."""
    bounds = problem.min_counts, problem.max_counts
    return problem.data.reduce_rows(_sample_candidates, size, salt, *bounds)


def sample_clients(problem: Problem, size: int, salt: int) -> Block:
    return problem.data.reduce_rows(_sample_clients, size, salt)


def generate_candidates(
    problem: Problem, picks: Block, target_points: RowMatrix, size: int, salt: int
) -> Block:
    """For each pick, its best replacements; and the rows nearest each of `target_points`."""
    group_counts = np.bincount(problem.get_quotas(picks).groups, minlength=len(problem.min_counts))
    group_counts *= max(1, size // (8 * problem.k))
    sum_others = problem.settings.objective.sums_all_pairs
    is_free = ~np.isin(picks.ids, problem.include.ids)
    arguments = picks.rows, is_free, target_points, sum_others, group_counts, size, salt
    return problem.data.reduce_rows(_price_rows, *arguments)


def find_nearby_candidates(problem: Problem, target_points: RowMatrix, size: int) -> Block:
    return problem.data.reduce_rows(_select_nearby, target_points, size)


def _select_nearby(backend: DistanceBackend, block: Block, points: RowMatrix, size: int) -> Block:
    block = block.candidates
    return block[_find_nearby(backend, block, points, size)]


def _find_nearby(backend: DistanceBackend, block: Block, points: RowMatrix, size: float) -> Indices:
    """For each of `points`, the nearest rows of its Voronoi cell: about `size` in all."""
    cells, distances, _ = backend.estimate_top2(block.rows, points, False)
    counts = np.full(len(points), max(1, int(size / len(points))))
    return backend.select_k_per_group(distances, cells, counts)


def _sample_candidates(
    backend: DistanceBackend, block: Block, size: int, salt: int, low: Indices, high: Indices
) -> Block:
    block = block.candidates
    priorities = hash_priorities(block.ids, salt)
    indices = select_lowest(priorities, size)
    if block.groups is not None:
        usable = backend.select_k_per_group(priorities, block.groups, high)
        required = backend.select_k_per_group(priorities, block.groups, 4 * low)
        indices = np.concatenate(
            [indices, usable[select_lowest(priorities[usable], size)], required]
        )
    return block[np.unique(indices)]


def _sample_clients(_: DistanceBackend, block: Block, size: int, salt: int) -> Block:
    block = block.clients
    return block[np.sort(select_lowest(hash_priorities(block.ids, salt), size))]


def _price_rows(
    backend: DistanceBackend,
    block: Block,
    picks: RowMatrix,
    is_free: Mask,
    target_points: RowMatrix,
    sum_others: bool,
    group_counts: Indices,
    size: int,
    salt: int,
) -> Block:
    block = block.candidates
    if not len(block):
        return block

    def select_best(scores: Floats, fraction: float) -> Indices:
        counts = is_free * max(1, int(fraction * size / max(1, int(is_free.sum()))))
        return backend.select_k_per_group(scores, cells, counts)

    cells, nearest, others = backend.estimate_top2(block.rows, picks, sum_others)
    priorities = hash_priorities(block.ids, salt)
    indices = [
        select_best(-others, 0.2),  # moves of a pick within its Voronoi cell
        select_best(-(others + nearest if sum_others else nearest), 0.1),
        select_best(nearest * nearest * priorities, 0.4),  # shifts at all scales
    ]
    if not is_free.all():  # the cells of included rows hold candidates too
        indices.append(select_lowest(-(others + nearest if sum_others else nearest), size // 4))
    if block.groups is not None:  # the picks of a rare group need replacements too
        indices.append(backend.select_k_per_group(-others, block.groups, group_counts))
    if len(target_points):
        indices.append(_find_nearby(backend, block, target_points, 0.2 * size))
    return block[np.unique(np.concatenate(indices))]

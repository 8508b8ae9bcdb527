"""The branch and bound that replaces the integer program of FMMD-S.

Vertex sets are bitsets stored in Python integers: bit v represents vertex v.
"""

from collections.abc import Iterator

import numpy as np

from .._backends.protocol import Quotas
from .._types import Mask
from ._quotas import compute_deficits, count_by_group

NODE_LIMIT = 20_000


def find_independent_set(
    conflicts: Mask, quotas: Quotas, node_limit: int
) -> tuple[list[int] | None, bool]:
    """Return an independent set within `quotas` or None, and whether the search finished."""
    neighbors = [_as_bitset(conflict_row) for conflict_row in conflicts]
    groups = [_as_bitset(quotas.groups == group) for group in range(len(quotas.low))]

    def iterate_branches(selected: list[int], candidates: int) -> Iterator[tuple[list[int], int]]:
        missing_count, deficits = quotas.k - len(selected), compute_deficits(quotas, selected)
        deficient = np.flatnonzero(deficits).tolist()
        for full_group in np.flatnonzero(count_by_group(quotas, selected) >= quotas.high):
            candidates &= ~groups[full_group]
        if deficits.sum() == missing_count:
            candidates &= sum(groups[group] for group in deficient)
        if any((candidates & groups[group]).bit_count() < deficits[group] for group in deficient):
            return
        if not _has_enough_cliques(candidates, neighbors, missing_count):
            return
        group_candidates = (candidates & groups[group] for group in deficient)
        branch_vertices = min(group_candidates, key=int.bit_count, default=candidates)
        for vertex in _iterate_vertices(branch_vertices):
            candidates &= ~(1 << vertex)
            yield [*selected, vertex], candidates & ~neighbors[vertex]

    # Depth first, on an explicit stack because k may exceed Python's recursion limit.
    stack, node_count = [iterate_branches([], (1 << len(conflicts)) - 1)], 1
    while stack:
        node = next(stack[-1], None)
        if node is None:
            stack.pop()
            continue
        node_count += 1
        if node_count > node_limit:
            return None, False
        if len(node[0]) == quotas.k:
            return node[0], True
        stack.append(iterate_branches(*node))
    return None, True


def _has_enough_cliques(candidates: int, neighbors: list[int], count: int) -> bool:
    """Whether a greedy clique cover has `count` cliques. A clique supplies at most one pick."""
    for _ in range(count):
        if not candidates:
            return False
        common_neighbors = candidates
        while common_neighbors:
            vertex = _get_lowest_vertex(common_neighbors)
            candidates &= ~(1 << vertex)
            common_neighbors &= candidates & neighbors[vertex]
    return True


def _as_bitset(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _get_lowest_vertex(vertices: int) -> int:
    return (vertices & -vertices).bit_length() - 1


def _iterate_vertices(vertices: int) -> Iterator[int]:
    while vertices:
        yield _get_lowest_vertex(vertices)
        vertices &= vertices - 1

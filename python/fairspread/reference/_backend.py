"""The reference algorithms behind `_backends/protocol.py`, which documents each method."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._backends.metric_spec import MetricSpec
from .._backends.protocol import (
    Annuli,
    CoverTask,
    NeighborGraph,
    Quotas,
    SearchTask,
    compute_ratios,
)
from .._backends.row_matrix import RowMatrix
from .._model.objectives import MAX_SUM, SUM_MIN
from .._runtime.progress import ProgressCallback
from .._types import Floats, Indices, Mask
from . import _max_min, _max_sum, _quotas, _regions, _set_cover, _sum_min, _swap_search
from ._distances import LazyDistanceMatrix, sum_sequentially
from ._independent_set import NODE_LIMIT
from ._radii import find_kth_distance

_GREEDY_COMPLETIONS = {
    MAX_SUM.name: _max_sum.complete_greedily,
    SUM_MIN.name: _sum_min.complete_greedily,
}


class ReferenceBackend:
    """Runs on one thread, whatever `thread_count` is."""

    def __init__(
        self, spec: MetricSpec, thread_count: int, progress_callback: ProgressCallback | None
    ) -> None:
        self._spec, self._progress_callback = spec, progress_callback

    def compute_distances(self, queries: RowMatrix, rows: RowMatrix) -> Floats:
        return np.array(list(self._iterate_distances(queries, rows))).reshape(
            len(queries), len(rows)
        )

    def sum_pair_distances(self, rows: RowMatrix) -> float:
        total = 0.0
        for row, distances in enumerate(self._iterate_distances(rows, rows)):
            total += float(sum_sequentially(np.append(0.0, distances[row + 1 :])))
        return total

    def find_nearest(self, rows: RowMatrix, centers: RowMatrix) -> tuple[Indices, Floats]:
        return self.estimate_top2(rows, centers, sum_others=False)[:2]

    def find_uncovered(
        self, rows: RowMatrix, centers: RowMatrix, radii: Floats, alpha: float
    ) -> tuple[Indices, Floats]:
        distances = self.find_nearest(rows, centers)[1]
        indices = np.flatnonzero(compute_ratios(distances, radii) >= alpha)
        return indices, distances[indices]

    def find_kth_distances(
        self, queries: RowMatrix, rows: RowMatrix, weights: Floats | None, target_weight: float
    ) -> Floats:
        table = self._iterate_distances(queries, rows)
        return np.array([find_kth_distance(row, weights, target_weight) for row in table])

    def find_neighbor_graph(
        self, rows: RowMatrix, weights: Floats | None, target_weight: float, count: int
    ) -> NeighborGraph:
        radii = np.zeros(len(rows))
        indices, ratios = np.zeros((len(rows), count), np.int32), np.zeros((len(rows), count))
        for row, distances in enumerate(self._iterate_distances(rows, rows)):
            radii[row] = find_kth_distance(distances, weights, target_weight)
            indices[row] = np.argsort(distances, stable=True)[:count]
            ratios[row] = compute_ratios(distances[indices[row]], radii[row : row + 1])
        with np.errstate(over="ignore"):
            rounded = ratios.astype(np.float32)
            return (
                radii,
                indices,
                np.nextafter(rounded, np.inf, out=rounded, where=rounded < ratios),
            )

    def count_within(self, queries: RowMatrix, rows: RowMatrix, thresholds: Floats) -> Indices:
        pairs = zip(self._iterate_distances(queries, rows), thresholds, strict=True)
        return np.array([(distances < limit).sum() for distances, limit in pairs], np.int64)

    def search_annulus(
        self,
        queries: RowMatrix,
        rows: RowMatrix,
        weights: Floats | None,
        lower: Floats,
        upper: Floats,
    ) -> Annuli:
        weights = np.ones(len(rows)) if weights is None else weights
        inner_weights, sizes = np.zeros(len(queries)), np.zeros(len(queries), np.int64)
        all_distances: list[float] = []
        all_weights: list[float] = []
        for query, distances in enumerate(self._iterate_distances(queries, rows)):
            inside = (lower[query] <= distances) & (distances <= upper[query])
            annulus: defaultdict[float, float] = defaultdict(float)
            for distance, weight in zip(distances[inside], weights[inside], strict=True):
                annulus[distance] += weight
            inner_weights[query], sizes[query] = (
                weights[distances < lower[query]].sum(),
                len(annulus),
            )
            all_distances += annulus.keys()
            all_weights += annulus.values()
        return inner_weights, sizes, np.array(all_distances), np.array(all_weights)

    def estimate_top2(
        self, rows: RowMatrix, centers: RowMatrix, sum_others: bool
    ) -> tuple[Indices, Floats, Floats]:
        indices, nearest = np.zeros(len(rows), np.int64), np.full(len(rows), np.inf)
        others = np.zeros(len(rows)) if sum_others else nearest.copy()
        for center, distances in enumerate(self._iterate_distances(centers, rows)):
            if center:
                farther = np.maximum(nearest, distances)
                others = others + farther if sum_others else np.minimum(others, farther)
            indices[distances < nearest] = center
            nearest = np.minimum(nearest, distances)
        return indices, nearest, others

    def select_k_per_group(self, scores: Floats, groups: Indices, counts: Indices) -> Indices:
        order = np.lexsort((scores, groups))
        ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        return np.sort(order[ranks < counts[groups[order]]])

    def create_solvers(self) -> ReferenceSolvers:
        return ReferenceSolvers(self._spec)

    def _iterate_distances(self, queries: RowMatrix, rows: RowMatrix) -> Iterator[Floats]:
        matrix = LazyDistanceMatrix(self._spec, rows.values)
        for query, distances in enumerate(matrix.iterate_distances(queries.values)):
            if self._progress_callback is not None:
                self._progress_callback(query / len(queries))
            yield distances


@dataclass(frozen=True)
class ReferenceSolvers:
    spec: MetricSpec
    node_limit: int = NODE_LIMIT
    """Of each branch and bound in FMMD-S."""

    def traverse_farthest_first(
        self, rows: RowMatrix, start: Indices, k: int, min_distance: float
    ) -> tuple[Indices, Floats]:
        picks, distances = _max_min.gmm(self._as_matrix(rows), start.tolist(), k, min_distance)
        return _as_indices(picks), np.array(distances)

    def find_region_centers(
        self, rows: RowMatrix, radii: Floats, order: Indices, factor: float
    ) -> Indices:
        return _as_indices(_regions.find_centers(self._as_matrix(rows), radii, order, factor))

    def assign_regions(
        self, rows: RowMatrix, centers: Indices, radii: Floats, alpha: float
    ) -> Indices:
        return _regions.assign_regions(self._as_matrix(rows), centers, radii, alpha)

    def complete_selection(
        self, rows: RowMatrix, quotas: Quotas, start: Indices, allowed: Mask | None
    ) -> Indices:
        matrix = self._as_matrix(rows)
        return _as_indices(_quotas.complete_selection(matrix, quotas, start.tolist(), allowed))

    def complete_greedily(self, rows: RowMatrix, start: Indices, k: int, objective: str) -> Indices:
        return _as_indices(_GREEDY_COMPLETIONS[objective](self._as_matrix(rows), start.tolist(), k))

    def complete_outside_balls(
        self, rows: RowMatrix, quotas: Quotas, centers: Indices, radii: Floats
    ) -> Indices:
        matrix = self._as_matrix(rows)
        return _as_indices(_sum_min.complete_outside_balls(matrix, quotas, centers.tolist(), radii))

    def select_greedy_pairs(self, rows: RowMatrix, k: int) -> Indices:
        return _as_indices(_max_sum.greedy_pairs(self._as_matrix(rows), k))

    def solve_fmmd_s(
        self, rows: RowMatrix, quotas: Quotas, fallback: Indices, eps: float
    ) -> tuple[Indices, bool]:
        matrix = self._as_matrix(rows)
        picks, finished = _max_min.fmmd_s(matrix, quotas, fallback.tolist(), eps, self.node_limit)
        return _as_indices(picks), finished

    def solve_max_sum_local_search(self, rows: RowMatrix, quotas: Quotas, eps: float) -> Indices:
        return _as_indices(_max_sum.search_locally(self._as_matrix(rows), quotas, eps))

    def solve_sum_min_coreset(self, rows: RowMatrix, quotas: Quotas, fallback: Indices) -> Indices:
        return _as_indices(_sum_min.solve_coreset(self._as_matrix(rows), quotas, fallback.tolist()))

    def solve_set_cover(self, task: CoverTask) -> Indices | None:
        picks = _set_cover.cover_greedily(task)
        return None if picks is None else _as_indices(picks)

    def run_local_search(self, task: SearchTask) -> tuple[Indices, bool]:
        picks, is_feasible = _swap_search.search_swaps(self.spec, task)
        return _as_indices(picks), is_feasible

    def _as_matrix(self, rows: RowMatrix) -> LazyDistanceMatrix:
        return LazyDistanceMatrix(self.spec, rows.values)


def _as_indices(picks: list[int]) -> Indices:
    return np.array(picks, np.int64)

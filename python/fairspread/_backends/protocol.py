"""What a backend implements. `tests/backends/test_contract.py` checks every backend against it.

Backends trust their input. Weights are integers stored as float64, so their sums are exact. Every
distance is that of the metric's float64 formula unless a method is named `estimate_…`, and ties go
to the lowest index.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .._runtime.progress import ProgressCallback
from .._types import Floats, Indices, Mask
from .metric_spec import MetricSpec
from .row_matrix import RowMatrix

type Annuli = tuple[Floats, Indices, Floats, Floats]
"""For each query, the weight inside the annulus's lower radius and the number of distinct distances
in the annulus; then, concatenated over the queries, those distances and the weight at each."""

type NeighborGraph = tuple[Floats, NDArray[np.int32], NDArray[np.float32]]
"""Each row's radius, the indices of its neighbors, and their ratios of distance to that radius."""


@dataclass(frozen=True)
class Quotas:
    """Pick `k` rows, between `low[g]` and `high[g]` of them from each group g. Satisfiable."""

    k: int
    groups: Indices
    low: Indices
    high: Indices

    @classmethod
    def unconstrained(cls, row_count: int, k: int) -> Quotas:
        groups = np.zeros(row_count, np.int64)
        return cls(k, groups, np.zeros(1, np.int64), np.full(1, k, np.int64))


@dataclass(frozen=True)
class SearchTask:
    """Pick among `candidates` so that each of `clients` has a pick within `alpha * radii`."""

    candidates: RowMatrix
    quotas: Quotas
    clients: RowMatrix
    radii: Floats
    alpha: float
    objective: str
    start: Indices
    """The k initial picks, which satisfy the quotas."""
    fixed_count: int
    """The first `fixed_count` entries of `start` stay picked. They count in the objective, but
    cover no client. A bottleneck objective ignores the distances among them."""
    optimize_objective: bool
    """False searches for coverage alone."""
    effort: float
    time_limit: float
    seed: int
    fixed_weight: float = 1.0
    """A hint for a sum over all pairs: each fixed pick stands for this many."""
    improvement_budget: float = 1.0
    """The fraction of `effort` that may be spent once every client is covered."""
    margin_alpha: float = 0.0
    """If positive, a hint: maximize the number of clients that are also covered at this stricter
    alpha, subject to `min_diversity_ratio`."""
    min_diversity_ratio: float = 0.0
    """With `margin_alpha`, the lowest objective value to accept, relative to that of `start`."""


class CoverGoal(IntEnum):
    """A hint on what to optimize once a cover is found."""

    FEASIBLE = 0
    MIN_SIZE = 1
    MAX_MIN_DISTANCE = 2


@dataclass(frozen=True)
class CoverTask:
    """Set cover on a `NeighborGraph`: a row is covered by its neighbors up to ratio `alpha`."""

    neighbors: NDArray[np.int32]
    ratios: NDArray[np.float32]
    radii: Floats
    client_mask: Mask
    candidate_mask: Mask
    quotas: Quotas
    alpha: float
    start: Indices
    """The initial picks, of any number. If they are a solution, the result is one too."""
    fixed_count: int
    """The first `fixed_count` entries of `start` stay picked."""
    goal: CoverGoal
    effort: float
    time_limit: float
    seed: int


class DistanceBackend(Protocol):
    """The passes over the data: all that a device or a storage format has to implement."""

    def compute_distances(self, queries: RowMatrix, rows: RowMatrix) -> Floats:
        """The distance matrix, of shape (len(queries), len(rows))."""

    def sum_pair_distances(self, rows: RowMatrix) -> float:
        """The sum over i of the sum over j > i of their distance. Both sums are sequential."""

    def find_nearest(self, rows: RowMatrix, centers: RowMatrix) -> tuple[Indices, Floats]:
        """For each row, the index of its nearest center and the distance to it."""

    def find_uncovered(
        self, rows: RowMatrix, centers: RowMatrix, radii: Floats, alpha: float
    ) -> tuple[Indices, Floats]:
        """The ascending indices of the rows whose distance to the nearest center is at least
        `alpha * radii`, and those distances."""

    def find_kth_distances(
        self, queries: RowMatrix, rows: RowMatrix, weights: Floats | None, target_weight: float
    ) -> Floats:
        """For each query, the least radius whose closed ball holds `target_weight`.

        If `queries is rows`, a backend can use each distance for both of its rows.
        """

    def find_neighbor_graph(
        self, rows: RowMatrix, weights: Floats | None, target_weight: float, count: int
    ) -> NeighborGraph:
        """The radii of `find_kth_distances(rows, rows, ...)`, and each row's `count` nearest rows.

        The neighbors include the row itself and rows of weight 0, and may be chosen by approximate
        distances. Equal rows have equal neighbors. The ratios ascend in each row. Each is a tight
        upper bound on `compute_ratios`, and is at most 1 exactly if distance <= radius.
        """

    def count_within(self, queries: RowMatrix, rows: RowMatrix, thresholds: Floats) -> Indices:
        """For each query, the number of rows at a distance strictly below its threshold."""

    def search_annulus(
        self,
        queries: RowMatrix,
        rows: RowMatrix,
        weights: Floats | None,
        lower: Floats,
        upper: Floats,
    ) -> Annuli:
        """The rows at distances in [`lower`, `upper`] of each query, in order of appearance."""

    def estimate_top2(
        self, rows: RowMatrix, centers: RowMatrix, sum_others: bool
    ) -> tuple[Indices, Floats, Floats]:
        """For each row: its nearest center, the distance to it, and the distance to the second
        nearest or, with `sum_others`, the sum over all other centers.

        The values are approximate and in an arbitrary unit, but do not depend on the other rows.
        """

    def select_k_per_group(self, scores: Floats, groups: Indices, counts: Indices) -> Indices:
        """The ascending indices of the `counts[g]` lowest scores in each group g."""

    def create_solvers(self) -> Solvers:
        """The solvers for the same metric."""


class Solvers(Protocol):
    """The combinatorial algorithms. They run on the host, on rows that fit in its memory."""

    def traverse_farthest_first(
        self, rows: RowMatrix, start: Indices, k: int, min_distance: float
    ) -> tuple[Indices, Floats]:
        """GMM: `start`, then the farthest unpicked row, until there are `k` or it is nearer than
        `min_distance`. Also each pick's distance to the earlier ones (the first: infinity)."""

    def find_region_centers(
        self, rows: RowMatrix, radii: Floats, order: Indices, factor: float
    ) -> Indices:
        """Visit the rows in `order`. One with no center within `factor * radii` becomes one."""

    def assign_regions(
        self, rows: RowMatrix, centers: Indices, radii: Floats, alpha: float
    ) -> Indices:
        """For each row, the one i whose `centers[i]` is within `alpha * radii[i]` of it;
        -1 if there is none and -2 if there are several."""

    def complete_selection(
        self, rows: RowMatrix, quotas: Quotas, start: Indices, allowed: Mask | None
    ) -> Indices:
        """Complete `start` farthest-first: from the groups below their quota, then from any."""

    def complete_greedily(self, rows: RowMatrix, start: Indices, k: int, objective: str) -> Indices:
        """Complete a non-empty `start`, each time by the row that maximizes `objective`."""

    def complete_outside_balls(
        self, rows: RowMatrix, quotas: Quotas, centers: Indices, radii: Floats
    ) -> Indices:
        """Keep as many of the open balls (ascending `centers`) empty as the quotas allow."""

    def select_greedy_pairs(self, rows: RowMatrix, k: int) -> Indices:
        """The farthest pairs, for max-sum."""

    def solve_fmmd_s(
        self, rows: RowMatrix, quotas: Quotas, fallback: Indices, eps: float
    ) -> tuple[Indices, bool]:
        """FMMD-S, and whether every branch and bound finished within its node limit."""

    def solve_max_sum_local_search(self, rows: RowMatrix, quotas: Quotas, eps: float) -> Indices:
        """Best-swap local search from the farthest pair."""

    def solve_sum_min_coreset(self, rows: RowMatrix, quotas: Quotas, fallback: Indices) -> Indices:
        """The best of `fallback` and `complete_outside_balls` on prefixes of each group's GMM."""

    def solve_set_cover(self, task: CoverTask) -> Indices | None:
        """Ascending picks that cover the clients and extend to k within the quotas, if found."""

    def run_local_search(self, task: SearchTask) -> tuple[Indices, bool]:
        """The best selection found, fixed picks first, and whether it covers every client."""


type BackendFactory = Callable[[MetricSpec, int, ProgressCallback | None], DistanceBackend]
"""Creates the backend for a metric and a thread count. It can be pickled."""


def compute_ratios(distances: Floats, radii: Floats) -> Floats:
    """Distance over radius, where 0/0 is 0. A row is covered when this is at most alpha."""
    ratios = np.zeros(np.broadcast(distances, radii).shape)
    with np.errstate(divide="ignore", over="ignore"):
        np.divide(distances, radii, out=ratios, where=distances > 0)
    return ratios

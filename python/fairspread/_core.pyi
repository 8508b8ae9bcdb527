from ._backends import protocol
from ._backends.metric_spec import MetricSpec
from ._backends.row_matrix import RowMatrix
from ._runtime.progress import ProgressCallback
from ._types import Array, Floats

isa: str
version: str

class PreparedRows:
    """The norms and the packed copy of a `RowMatrix`, which a backend fills in."""

    def __init__(self, values: Array, /) -> None: ...
    @property
    def is_packed(self) -> bool: ...

class DistanceBackend:
    def __init__(
        self, spec: MetricSpec, thread_count: int, progress_callback: ProgressCallback | None, /
    ) -> None: ...

    compute_distances = protocol.DistanceBackend.compute_distances
    sum_pair_distances = protocol.DistanceBackend.sum_pair_distances
    find_nearest = protocol.DistanceBackend.find_nearest
    find_uncovered = protocol.DistanceBackend.find_uncovered
    find_kth_distances = protocol.DistanceBackend.find_kth_distances
    find_neighbor_graph = protocol.DistanceBackend.find_neighbor_graph
    count_within = protocol.DistanceBackend.count_within
    search_annulus = protocol.DistanceBackend.search_annulus
    estimate_top2 = protocol.DistanceBackend.estimate_top2
    select_k_per_group = protocol.DistanceBackend.select_k_per_group
    create_solvers = protocol.DistanceBackend.create_solvers

    def find_close_pairs(self, rows: RowMatrix, limits: Floats) -> Floats:
        """The "int16" values of the pairs that `PairFilter` lists, and infinity for the others."""

    def compute_prefilter_bounds(self, queries: RowMatrix, rows: RowMatrix, kind: str) -> Floats:
        """Scaled reduced distances with their bounds, of shape (len(queries), len(rows), 2, 3).

        The last axis is (lower, value, upper): first for the exact value, bounded from the
        approximate one, then the reverse. `kind` is "tuned", "int16", "float32" or "rounded".
        """

"""The table of metrics, and the encoding in which the backends read rows under each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._runtime.threads import TASK_ENTRIES, map_in_threads, split_rows
from .._types import Array, Indices
from .row_matrix import RowMatrix


@dataclass(frozen=True)
class Metric:
    """The properties of a metric that code outside the backends depends on."""

    name: str
    aliases: tuple[str, ...] = ()
    is_geometric: bool = True
    """Rows are points of a vector space, so centroids and kd-trees apply."""
    normalizes_rows: bool = False
    """Distances are between unit vectors, so a zero row is invalid."""
    power: int = 1
    """The distance is this power of one that obeys the triangle inequality."""


METRICS = {
    metric.name: metric
    for metric in (
        Metric("euclidean", ("euclid", "eu", "e", "l2")),
        Metric("manhattan", ("cityblock", "cblock", "cb", "c", "l1")),
        Metric("cosine", ("cos",), normalizes_rows=True, power=2),
        Metric("angular", normalizes_rows=True),
        Metric("haversine"),
        Metric("jaccard", ("tanimoto", "jacc", "ja", "j"), is_geometric=False),
        Metric("hamming", ("matching", "hamm", "ha", "h"), is_geometric=False),
        Metric("precomputed", is_geometric=False),
    )
}

_MAX_LOW_DIMENSION = 3
_GOLDEN_RATIO_SEQUENCE = np.sort(np.arange(384) * 0.6180339887498949 % 1)


@dataclass(frozen=True)
class ValueSummary:
    low: float
    high: float
    integral: bool
    """All values are integers, and the metric's prefilter can use that."""

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


@dataclass(frozen=True)
class MetricSpec:
    """All that a backend needs to know of a data set besides its rows. It can be pickled."""

    metric: Metric
    width: int
    """The number of columns of X, or of bits."""
    summary: ValueSummary
    packed: bool = False
    """X is a `PackedBits`."""
    matrix: Array | None = None
    """The precomputed distances. An encoded row is then its own index in this matrix."""
    symmetric: bool = True
    """False if the two triangles of `matrix` differ by rounding. The upper one is then read."""
    sample: RowMatrix | None = None
    """The rows at `get_sample_indices`, from which a backend tunes its prefilter."""
    uses_chord: bool = False
    """Cosine distance is replaced by the chord between unit vectors."""

    @property
    def formula(self) -> str:
        """The metric's name, "chord", or "bit-hamming" for Hamming distance on binary rows."""
        summary = self.summary
        is_binary = summary.integral and summary.low >= 0 and summary.high <= 1
        if self.metric.name == "hamming" and is_binary:
            return "bit-hamming"
        return "chord" if self.uses_chord else self.metric.name

    @property
    def is_bits(self) -> bool:
        return self.formula in ("jaccard", "bit-hamming")

    @property
    def is_low_dimensional(self) -> bool:
        """Whether a kd-tree finds all radii in far less than n² time."""
        return self.metric.is_geometric and self.width <= _MAX_LOW_DIMENSION

    def with_triangle_inequality(self) -> MetricSpec:
        """Cosine distance is half the square of the chord, which obeys the inequality."""
        return replace(self, uses_chord=True) if self.metric.name == "cosine" else self

    def encode_rows(self, table: Array, thread_count: int = 1) -> RowMatrix:
        """Row-major float32 and float64 rows pass through without a copy."""
        if self.matrix is not None:
            return RowMatrix(np.ascontiguousarray(table))
        if self.is_bits:
            return RowMatrix(self._pack_words(table, thread_count))
        if self.metric.name == "haversine":
            vectors = np.empty((len(table), 3))
            return RowMatrix(_convert_rows(_to_unit_vectors, table, vectors, 2**16, thread_count))
        dtype = np.dtype(np.float32 if np.can_cast(table.dtype, np.float32) else np.float64)
        if table.dtype == dtype and table.strides[1] == dtype.itemsize and table.flags.aligned:
            return RowMatrix(table)
        floats = np.empty(table.shape, dtype)
        return RowMatrix(_convert_rows(np.copyto, table, floats, TASK_ENTRIES, thread_count))

    def _pack_words(self, table: Array, thread_count: int) -> Array:
        """Bits in 64-bit words, padded with zeros."""
        word_count = -(-self.width // 64)
        if self.packed and table.shape[1] == 8 * word_count and table.flags.c_contiguous:
            return np.require(table.view(np.uint64), requirements="A")

        def pack_rows(output: Array, rows: Array) -> None:
            for part in split_rows(rows):
                bits = rows[part] if self.packed else np.packbits(rows[part] != 0, axis=1)
                output[part, : bits.shape[1]] = bits

        octets = np.zeros((len(table), 8 * word_count), np.uint8)
        return _convert_rows(pack_rows, table, octets, TASK_ENTRIES, thread_count).view(np.uint64)


def get_sample_indices(row_count: int) -> Indices:
    """Up to 384 rows of a low-discrepancy sequence, which no period in the data aligns with."""
    if row_count <= len(_GOLDEN_RATIO_SEQUENCE):
        return np.arange(row_count)
    return (_GOLDEN_RATIO_SEQUENCE * row_count).astype(np.int64)


def _convert_rows(
    convert: Callable[[Array, Array], object],
    table: Array,
    output: Array,
    task_entries: int,
    thread_count: int,
) -> Array:
    """Return `output` after `convert(output[part], table[part])` on all slices of rows."""
    parts = split_rows(table, task_entries)
    map_in_threads(lambda part: convert(output[part], table[part]), parts, thread_count)
    return output


def _to_unit_vectors(output: Array, degrees: Array) -> None:
    """All coordinates of one point give the same vector: at a pole, and modulo 360 degrees."""
    latitude, longitude = degrees.astype(np.float64).T
    is_pole = np.abs(latitude) == 90
    longitude = np.radians(longitude + 360.0 * (longitude <= -180) - 360.0 * (longitude > 180))
    latitude = np.radians(latitude)
    axis_distance = np.where(is_pole, 0, np.cos(latitude))
    output[:, 0] = axis_distance * np.cos(longitude)
    output[:, 1] = axis_distance * np.sin(longitude)
    output[:, 2] = np.sin(latitude)

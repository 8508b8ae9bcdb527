"""The exact formula of each metric: float64, summed in column order, without fused multiply-add."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._backends.metric_spec import MetricSpec
from .._types import Array, Floats, Indices

EARTH_RADIUS_KM = 6371.0088
_UNIT_VECTOR_FORMULAS = ("cosine", "chord", "angular", "haversine")
MAX_CACHED_DISTANCES = 2**24


class LazyDistanceMatrix:
    """A distance matrix whose rows are computed on demand. `matrix[i]` is row i."""

    def __init__(self, spec: MetricSpec, rows: Array) -> None:
        self._spec, self._points = spec, _as_points(spec, rows)
        self._cache: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self._points)

    def __getitem__(self, row: int) -> Floats:
        if row in self._cache:
            return self._cache[row]
        distances = _compute_distances(self._spec, self._points[row], self._points)
        if len(self._cache) * len(self) < MAX_CACHED_DISTANCES:
            distances.flags.writeable = False
            self._cache[row] = distances
        return distances

    def iterate_distances(self, queries: Array) -> Iterator[Floats]:
        """Yield the distances from each query to all rows."""
        for point in _as_points(self._spec, queries):
            yield _compute_distances(self._spec, point, self._points)

    def get_submatrix(self, picks: list[int]) -> Floats:
        """Return the square matrix of distances between `picks`."""
        columns: Indices = np.array(picks)
        return np.array([self[pick][columns] for pick in picks])

    def compute_min_distances(self, picks: Iterable[int]) -> Floats:
        """Return each row's distance to the nearest of `picks`, or infinity without picks."""
        min_distances = np.full(len(self), np.inf)
        for pick in picks:
            np.minimum(min_distances, self[pick], out=min_distances)
        return min_distances

    def compute_distance_sums(self, picks: Iterable[int]) -> Floats:
        """Return each row's sum of distances to `picks`, accumulated in their order."""
        return sum((self[pick] for pick in picks), np.zeros(len(self)))


def sum_sequentially(terms: Floats) -> Floats:
    """Sum the last axis from left to right. `numpy.sum` is pairwise, and rounds differently."""
    return terms.cumsum(axis=-1)[..., -1]


def _as_points(spec: MetricSpec, rows: Array) -> Array:
    if spec.formula == "precomputed":
        return rows[:, 0].astype(np.int64)
    if spec.is_bits:
        return np.unpackbits(np.ascontiguousarray(rows).view(np.uint8), axis=1).view(bool)
    points: Floats = rows.astype(np.float64)
    if spec.formula in _UNIT_VECTOR_FORMULAS:
        if spec.formula != "haversine":
            points /= _compute_common_divisors(points)[:, None]
        points *= 1 / np.sqrt(sum_sequentially(points * points))[:, None]
    return points


def _compute_common_divisors(points: Floats) -> Floats:
    """Return the greatest common divisor of each row's significands, scaled into [1, 2).

    Dividing by it is exact, and rows that are scalar multiples then differ by a power of two.
    """
    significands = np.ldexp(np.frexp(points)[0], 53).astype(np.int64)
    divisors: Floats = 2 * np.frexp(np.gcd.reduce(significands, axis=1))[0]
    return divisors


def _compute_distances(spec: MetricSpec, query: Array, points: Array) -> Floats:
    distances: Floats
    match spec.formula:
        case "euclidean" | "chord":
            distances = np.sqrt(_compute_squared_distances(query, points))
        case "manhattan":
            distances = sum_sequentially(np.abs(query - points))
        case "cosine":
            distances = 0.5 * _compute_squared_distances(query, points)
        case "angular":
            distances = _compute_angles(query, points)
        case "haversine":
            distances = EARTH_RADIUS_KM * _compute_angles(query, points)
        case "hamming" | "bit-hamming":
            distances = (query != points).sum(axis=1) / spec.width
        case "jaccard":
            distances = (query != points).sum(axis=1) / np.maximum((query | points).sum(axis=1), 1)
        case _:
            assert spec.matrix is not None
            distances = _read_entries(spec.matrix, spec.width, query, points)
    return distances


def _compute_squared_distances(query: Floats, points: Floats) -> Floats:
    return sum_sequentially(np.square(query - points))


def _compute_angles(query: Floats, points: Floats) -> Floats:
    sines = np.minimum(1, 0.5 * np.sqrt(_compute_squared_distances(query, points)))
    # NumPy's arcsin rounds differently on different processors; the C library's does not.
    return 2 * np.fromiter(map(math.asin, sines.tolist()), np.float64, len(sines))


def _read_entries(matrix: Array, n: int, index: Indices, indices: Indices) -> Floats:
    """Read upper-triangle entries of `matrix`, which is square or condensed in SciPy's order."""
    distances, off_diagonal = np.zeros(len(indices)), indices != index
    i, j = np.minimum(index, indices[off_diagonal]), np.maximum(index, indices[off_diagonal])
    distances[off_diagonal] = (
        matrix[i, j] if matrix.ndim == 2 else matrix[n * i - i * (i + 3) // 2 + j - 1]
    )
    return distances.clip(0)  # validation accepts negative rounding errors

"""Checks of a precomputed distance matrix, square or condensed, made in place."""

import functools
import math
from typing import Any

import numpy as np

from .._backends.metric_spec import METRICS, MetricSpec, ValueSummary, get_sample_indices
from .._runtime.errors import X_ARGUMENT, Argument, InputValueError, Location, PythonOnly
from .._runtime.threads import map_in_threads, split_rows
from .._types import Array
from .arrays import as_numeric_array, get_location
from .values import Locator, summarize_values

_TILE_SIZE = 256
_MIN_PARALLEL_ROWS = 2048
_NOISE_MARGIN = 16
"""A root of a cancelled sum of squares is off by √eps times the norms. The margin covers the
rounding of long sums, and norms that are larger than the distances."""


def check_distance_matrix(X: Any, thread_count: int) -> MetricSpec:
    metric, matrix = METRICS["precomputed"], as_numeric_array("X", X)
    row_count = _count_points(matrix.shape)
    eps = float(np.finfo(matrix.dtype if matrix.dtype.kind == "f" else float).eps)
    if matrix.dtype not in (np.float32, np.float64) or not matrix.flags.aligned:
        matrix = matrix.astype(np.float64)
    if matrix.size == 0:
        return MetricSpec(metric, row_count, ValueSummary(0, 0, True), matrix=matrix)
    locate = get_location if matrix.ndim == 2 else functools.partial(_locate_condensed, row_count)
    summary = summarize_values(matrix, metric, locate=locate, thread_count=thread_count)
    tolerance = _RoundingTolerance(matrix, eps)
    if summary.low < 0:
        _check_negative_entries(matrix, tolerance, locate)
        summary = ValueSummary(0, max(0, summary.high), summary.integral)
    symmetric = True
    if matrix.ndim == 2:
        _check_diagonal(matrix, tolerance)
        check_band = functools.partial(_check_symmetry, matrix, tolerance)
        thread_count = thread_count if row_count > _MIN_PARALLEL_ROWS else 1
        symmetric = all(map_in_threads(check_band, range(0, row_count, _TILE_SIZE), thread_count))
    return MetricSpec(metric, row_count, summary, matrix=matrix, symmetric=symmetric)


class _RoundingTolerance:
    """The errors that can be attributed to rounding. No large entry widens them."""

    def __init__(self, matrix: Array, eps: float) -> None:
        self._matrix = matrix
        # A float64 matrix may have been computed in float32.
        float32_eps = float(np.finfo(np.float32).eps)
        self.relative = max(math.sqrt(eps), _NOISE_MARGIN * float32_eps)
        self._relative_at_zero = math.sqrt(max(eps, float32_eps))

    @functools.cached_property
    def _scale(self) -> float:
        """The lower quartile of the distinct distances in a sample.

        Distinct, since a code for "unreachable" can fill most of a matrix.
        """
        indices = get_sample_indices(len(self._matrix))
        if self._matrix.ndim == 1:
            sample = self._matrix[indices]
        else:
            square = self._matrix[np.ix_(indices, indices)]
            sample = np.minimum(square, square.T)[np.triu_indices(len(indices), 1)]
        distinct = np.unique(sample[sample > 0])
        return float(distinct[len(distinct) // 4]) if len(distinct) else 1.0

    @property
    def max_negative(self) -> float:
        return self._relative_at_zero * self._scale

    @property
    def max_zero(self) -> float:
        """The largest value that a distance of 0 can be rounded to."""
        return min(_NOISE_MARGIN * self._relative_at_zero, 0.1) * self._scale


def _count_points(shape: tuple[int, ...]) -> int:
    if len(shape) == 1:
        n = (1 + math.isqrt(1 + 8 * shape[0])) // 2
        if n * (n - 1) // 2 != shape[0]:
            raise InputValueError(
                t"A condensed {X_ARGUMENT} has n(n-1)/2 entries, such as {n * (n - 1) // 2} or "
                t"{n * (n + 1) // 2}, not {shape[0]}; make it with scipy.spatial.distance.pdist."
            )
        return n
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        raise InputValueError(
            t"{Argument('metric', 'precomputed')} needs a square or condensed matrix, not shape "
            t"{shape}; for coordinates, choose another metric."
        )
    return shape[0]


def _locate_condensed(row_count: int, index: Array, first_entry: int) -> Location:
    entry, rows = first_entry + int(index[0]), np.arange(row_count - 1)
    starts = rows * (2 * row_count - rows - 1) // 2
    row = int(np.searchsorted(starts, entry, "right")) - 1
    return Location(row, row + 1 + entry - int(starts[row]))


def _check_negative_entries(matrix: Array, tolerance: _RoundingTolerance, locate: Locator) -> None:
    """Negative entries that pass are read as 0."""
    for part in split_rows(matrix):
        for index in np.argwhere(matrix[part] < -tolerance.max_negative)[:1]:
            raise InputValueError(
                t"{X_ARGUMENT} has the negative distance {matrix[part][tuple(index)]} at "
                t"{locate(index, part.start)}{PythonOnly('; if that is rounding, pass X.clip(0)')}."
            )


def _check_diagonal(matrix: Array, tolerance: _RoundingTolerance) -> None:
    diagonal = matrix.diagonal()
    if diagonal.any():
        for row in np.flatnonzero(diagonal > tolerance.max_zero)[:1].tolist():
            raise InputValueError(
                t"{X_ARGUMENT} must have a zero diagonal, but {Location(row)} has {diagonal[row]}; "
                t"pass distances, not similarities."
            )


def _check_symmetry(matrix: Array, tolerance: _RoundingTolerance, top: int) -> bool:
    """Check the band of rows from `top`, and return whether it is symmetric to the last bit."""
    is_exact = True
    for left in range(top, len(matrix), _TILE_SIZE):
        upper = matrix[top : top + _TILE_SIZE, left : left + _TILE_SIZE]
        lower = matrix[left : left + _TILE_SIZE, top : top + _TILE_SIZE].T
        if np.array_equal(upper, lower):
            continue
        is_exact, larger = False, np.maximum(upper, lower)
        differs = np.abs(upper - lower) > tolerance.relative * larger
        for row, column in np.argwhere(differs & (larger > tolerance.max_zero))[:1].tolist():
            i, j = top + row, left + column
            raise InputValueError(
                t"{X_ARGUMENT} is not symmetric: {Location(i, j)} has {matrix[i, j]}, but "
                t"{Location(j, i)} has {matrix[j, i]}"
                t"{PythonOnly('; pass (X + X.T) / 2 to use their mean')}."
            )
    return is_exact

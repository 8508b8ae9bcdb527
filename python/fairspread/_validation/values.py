"""One pass over the values of X, which rejects invalid ones and finds their range."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from .._backends.metric_spec import Metric, MetricSpec, ValueSummary
from .._runtime.errors import X_ARGUMENT, Argument, InputValueError, Location, PythonOnly
from .._runtime.threads import TASK_ENTRIES, map_in_threads, split_rows
from .._types import Array
from .arrays import get_location

# Squares of values within these bounds neither overflow nor underflow in float64.
MAX_MAGNITUDE, MIN_MAGNITUDE = 1e140, 1e-140
_COORDINATE_LIMITS = {"latitude": 90, "longitude": 360}

type Locator = Callable[[Array, int], Location]
"""Maps an index in a block, and the block's first row, to a location in X."""


def merge_summaries(summaries: Iterable[ValueSummary]) -> ValueSummary:
    return functools.reduce(
        lambda a, b: ValueSummary(
            min(a.low, b.low), max(a.high, b.high), a.integral and b.integral
        ),
        summaries,
    )


def summarize_values(
    table: Array,
    metric: Metric,
    first_row: int = 0,
    locate: Locator = get_location,
    thread_count: int = 1,
) -> ValueSummary:
    def summarize_part(part: slice) -> ValueSummary:
        return _summarize_rows(table[part], metric, first_row + part.start, locate)

    parts = split_rows(table, TASK_ENTRIES)
    return merge_summaries(map_in_threads(summarize_part, parts, thread_count))


def build_metric_spec(metric: Metric, width: int, summary: ValueSummary) -> MetricSpec:
    """The spec of a table whose values have this `summary`."""
    if metric.name == "euclidean" and 0 < summary.magnitude < MIN_MAGNITUDE:
        raise InputValueError(
            t"All values of {X_ARGUMENT} are within ±{MIN_MAGNITUDE:g}; scale {X_ARGUMENT} up."
        )
    return MetricSpec(metric, width, summary)


def _summarize_rows(table: Array, metric: Metric, first_row: int, locate: Locator) -> ValueSummary:
    summaries = []
    integral = not (metric.normalizes_rows or metric.name == "haversine")
    for part in split_rows(table):
        block, offset = table[part], first_row + part.start
        low, high = float(block.min()), float(block.max())
        if not -MAX_MAGNITUDE <= low <= high <= MAX_MAGNITUDE:
            raise _build_range_error(block, offset, locate)
        integral = integral and (block.dtype.kind != "f" or bool((block == np.rint(block)).all()))
        if metric.name == "jaccard" and not (integral and low >= 0 and high <= 1):
            raise _build_non_binary_error(block, offset)
        summaries.append(ValueSummary(low, high, integral))
    if metric.normalizes_rows:
        _check_nonzero_rows(table, metric, first_row)
    elif metric.name == "haversine":
        _check_coordinates(table, first_row)
    return merge_summaries(summaries)


def _build_range_error(block: Array, first_row: int, locate: Locator) -> InputValueError:
    index = np.argwhere(~(np.abs(block.astype(np.longdouble)) <= MAX_MAGNITUDE))[0]
    value, location = block[tuple(index)], locate(index, first_row)
    if np.isnan(value):
        problem = t"has a missing value (NaN) at {location}; fill it or drop the row"
    elif np.isinf(value):
        problem = t"has an infinite value at {location}; replace it or drop the row"
    else:
        problem = t"holds {value} at {location}, beyond ±{MAX_MAGNITUDE:g}; scale {X_ARGUMENT} down"
    return InputValueError(t"{X_ARGUMENT} {problem}.")


def _build_non_binary_error(block: Array, first_row: int) -> InputValueError:
    index = np.argwhere((block != 0) & (block != 1))[0]
    remedies = PythonOnly(
        " For the presence of counts, pass X > 0. For packed bytes, pass PackedBits(X, n_bits)."
    )
    return InputValueError(
        t"{X_ARGUMENT} holds {block[tuple(index)]} at {get_location(index, first_row)}, but "
        t"Jaccard (Tanimoto) distances and packed bits take only 0 and 1.{remedies}"
    )


def _check_nonzero_rows(block: Array, metric: Metric, first_row: int) -> None:
    zero_rows = np.flatnonzero(np.abs(block[:, 0], dtype=np.float64) < MIN_MAGNITUDE)
    if zero_rows.size:
        zero_rows = zero_rows[
            np.abs(block[zero_rows], dtype=np.float64).max(axis=1) < MIN_MAGNITUDE
        ]
    if zero_rows.size:
        raise InputValueError(
            t"{X_ARGUMENT} is zero (below {MIN_MAGNITUDE:g}) all along "
            t"{get_location(zero_rows[0], first_row)}, so it has no direction for "
            t"{Argument('metric', metric.name)}; drop the row or use another metric."
        )


def _check_coordinates(block: Array, first_row: int) -> None:
    if block.shape[1] != 2:
        raise InputValueError(
            t"{Argument('metric', 'haversine')} needs two columns, latitude then longitude in "
            t"degrees, but {X_ARGUMENT} has {block.shape[1]}."
        )
    for (name, limit), values in zip(_COORDINATE_LIMITS.items(), block.T, strict=True):
        for row in np.flatnonzero(np.abs(values, dtype=np.float64) > limit)[:1]:
            raise InputValueError(
                t"{X_ARGUMENT} has {name} {values[row]} at {get_location(row, first_row)}, beyond "
                t"±{limit}; the columns must be latitude then longitude, in degrees."
            )

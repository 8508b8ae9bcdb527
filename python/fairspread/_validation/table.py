"""The checks of X as a whole, for each form that it can take."""

from typing import Any

import numpy as np

from .._backends.metric_spec import Metric, MetricSpec, ValueSummary
from .._runtime.errors import Argument, InputValueError
from .._types import Array
from .arrays import as_table
from .bits import PackedBits
from .frames import get_column_names, is_longitude_first
from .precomputed import check_distance_matrix
from .values import build_metric_spec, summarize_values


def check_table(X: Any, metric: Metric, thread_count: int) -> tuple[Array, MetricSpec]:
    """Return the rows of X, ready for `MetricSpec.encode_rows`, and that spec."""
    if isinstance(X, PackedBits):
        if metric.name not in ("jaccard", "hamming"):
            raise InputValueError(
                t"Packed bits need {Argument('metric', 'jaccard')} or "
                t"{Argument('metric', 'hamming')}, not {metric.name!r}."
            )
        return X.array, MetricSpec(metric, X.n_bits, ValueSummary(0, 1, True), packed=True)
    if metric.name == "precomputed":
        spec = check_distance_matrix(X, thread_count)
        return np.arange(spec.width)[:, None], spec
    table = order_columns(as_table(X), get_column_names(X), metric)
    summary = summarize_values(table, metric, thread_count=thread_count)
    return table, build_metric_spec(metric, table.shape[1], summary)


def order_columns(table: Array, column_names: Any, metric: Metric) -> Array:
    """A view of `table` with its columns in the order in which `metric` reads them."""
    is_reversed = metric.name == "haversine" and is_longitude_first(column_names)
    return table[:, ::-1] if is_reversed else table

"""What the column names and the index of a data frame say about its meaning."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._runtime.errors import X_ARGUMENT, Argument, InputValueError, PythonOnly
from .arrays import get_library_name

_AXIS_WORDS = {
    "lat": "latitude",
    "latitude": "latitude",
    "lon": "longitude",
    "lng": "longitude",
    "long": "longitude",
    "longitude": "longitude",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def get_column_names(X: Any) -> list[Any]:
    """The names of the columns of a pandas, Polars or Arrow table; otherwise none."""
    if get_library_name(X) in ("pandas", "polars"):
        return list(getattr(X, "columns", ()))
    return list(getattr(X, "column_names", ()))


def get_geographic_axis(column_name: object) -> str | None:
    """Return "latitude" or "longitude" if the name, such as `pickup_lng`, has a word for one."""
    axes = {_AXIS_WORDS.get(word.lower()) for word in _WORD.findall(str(column_name))} - {None}
    return axes.pop() if len(axes) == 1 else None


def is_longitude_first(column_names: Iterable[Any]) -> bool:
    """Whether the names of two columns put the longitude before the latitude."""
    names = [str(name) for name in column_names]
    if len(names) != 2:
        return False
    first, second = map(get_geographic_axis, names)
    # In GIS data x is the longitude, but elsewhere it is just the first column.
    if (first and first == second) or [name.lower() for name in names] == ["x", "y"]:
        raise InputValueError(
            t"{X_ARGUMENT} has the columns {names[0]!r} and {names[1]!r}, of which either could be "
            t"the latitude; name them 'latitude' and 'longitude'."
        )
    return first == "longitude" or second == "latitude"


def check_index_alignment(X: Any, **row_attributes: Any) -> None:
    """Reject pandas objects that would be paired differently by position and by label."""
    labeled = [
        (Argument(name), value.index)
        for name, value in {"X": X, **row_attributes}.items()
        if get_library_name(value) == "pandas"
        and hasattr(value, "loc")
        and (name != "candidates" or getattr(value, "dtype", None) in (bool, "boolean"))
    ]
    for argument, index in labeled[1:]:
        reference, expected = labeled[0]
        if len(index) != len(expected) or index.equals(expected):
            continue
        # A default index beside other labels, as after reset_index, identifies no row.
        if any(map(_is_default_index, (index, expected))) and not index.isin(expected).all():
            continue
        remedy = PythonOnly(
            f" Pass {argument}.loc[{reference}.index] to pair them by label, or "
            f"{argument}.to_numpy() to pair them by position."
        )
        raise InputValueError(
            t"{argument} has a different index from {reference}, or another order.{remedy}"
        )


def _is_default_index(index: Any) -> bool:
    return bool(index.dtype.kind in "iu" and (index == np.arange(len(index))).all())

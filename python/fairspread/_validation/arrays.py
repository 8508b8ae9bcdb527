"""Conversion of array-likes to NumPy arrays of real numbers."""

import functools
import numbers
import sys
from typing import Any

import numpy as np

from .._runtime.errors import (
    X_ARGUMENT,
    Argument,
    InputTypeError,
    InputValueError,
    Location,
    Message,
)
from .._types import Array, Indices
from .options import MAX_COLUMNS, MAX_ROWS, describe_subject

_KNOWN_LIBRARIES = ("pandas", "polars", "torch", "dask", "scipy", "rdkit")


def get_library_name(value: object) -> str:
    """The one of `_KNOWN_LIBRARIES` that defines the type of `value` or a base of it, or ""."""
    return _get_library_of_type(type(value).__mro__)


@functools.lru_cache(64)
def _get_library_of_type(bases: tuple[type, ...]) -> str:
    packages = (base.__module__.partition(".")[0] for base in bases)
    return next((package for package in packages if package in _KNOWN_LIBRARIES), "")


def as_numeric_array(name: Message, value: Any, first_row: int = 0) -> Array:
    """`value` as a boolean, integer or float array, without a copy where it already is one."""
    library, subject = get_library_name(value), describe_subject(name)
    if library == "dask":
        raise InputTypeError(
            t"{subject} is a Dask collection, which only select, frontier and gmm take, with a "
            t"Dask array as X. If it fits in memory, pass {subject}.compute()."
        )
    if hasattr(value, "toarray") or getattr(value, "is_sparse", False) is True:
        raise InputTypeError(
            t"{subject} is sparse; pass a dense array, such as {subject}.toarray()."
        )
    if library == "polars" and hasattr(value, "collect"):
        raise InputTypeError(t"{subject} is a lazy frame; pass {subject}.collect().")
    check_unmasked(name, value, first_row)
    if library == "torch":
        value = _convert_tensor(subject, value)
    elif library in ("pandas", "polars") and hasattr(value, "columns"):
        value = _convert_frame(subject, value)
    elif isinstance(value, list | tuple) and value and _needs_conversion(value[0]):
        return _stack_rows(subject, value, first_row)
    try:
        array = np.asarray(value)
    except ValueError, TypeError, RuntimeError:  # ragged rows, or tensors that NumPy cannot read
        if not isinstance(value, list | tuple):
            raise
        return _stack_rows(subject, value, first_row)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise InputTypeError(
            t"{subject} is complex; pass the real and imaginary parts as separate columns."
        )
    if array.ndim == 0 or array.dtype.kind not in "OUST":
        found = type(value).__name__ if array.ndim == 0 else f"dtype {array.dtype}"
        raise InputTypeError(
            t"{subject} must be an array of numbers, not {found}; convert it first."
        )
    objects = np.asarray(value, dtype=object)
    if objects.ndim == 1 and any(map(_is_vector, objects)):
        return _stack_rows(subject, objects, first_row)
    return _convert_objects(subject, objects, first_row)


def as_table(X: Any, first_row: int = 0) -> Array:
    """X with one row for each point."""
    table = as_numeric_array("X", X, first_row)
    if table.ndim == 1:
        table = table[:, None]
    check_shape(table.shape)
    return table


def as_indices(name: str, value: Any, row_count: int, *, allow_repeats: bool = False) -> Indices:
    """Row indices, in the order given."""
    if type(value) is int and 0 <= value < row_count:  # the checks below are a fifth of a tiny call
        return np.array([value], np.int64)
    argument = Argument(name)
    array = np.atleast_1d(
        as_numeric_array(name, sorted(value) if isinstance(value, set) else value)
    )
    if array.dtype.kind == "b":
        raise InputTypeError(
            t"{argument} takes row indices, not a mask; pass np.flatnonzero(mask)."
        )
    if array.ndim != 1:
        raise InputValueError(
            t"{argument} must be a flat list of row indices, not shape {array.shape}."
        )
    invalid = ~((array >= 0) & (array < row_count) & (array == np.round(array)))
    if invalid.any():
        raise InputValueError(
            t"{argument} holds {array[invalid][0]}, which is not a row index; use integers from 0 "
            t"to {row_count - 1}."
        )
    indices = array.astype(np.int64)
    if not allow_repeats:
        ordered = np.sort(indices)
        for row in ordered[1:][ordered[1:] == ordered[:-1]][:1].tolist():
            raise InputValueError(
                t"{argument} holds {Location(row)} more than once; list each row once."
            )
    return indices


def check_unmasked(name: Message, value: Any, first_row: int = 0) -> None:
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
        location = get_location(np.argwhere(np.ma.getmaskarray(value))[0], first_row)
        raise InputValueError(
            t"{describe_subject(name)} has a masked entry at {location}; fill it or drop the row."
        )


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputValueError(
            t"{X_ARGUMENT} must have shape (n, d), not {shape}; reshape it to a row per point."
        )
    if 0 in shape:
        raise InputValueError(t"{X_ARGUMENT} is empty: its shape is {shape}.")
    if shape[0] > MAX_ROWS or shape[1] > MAX_COLUMNS:
        raise InputValueError(
            t"{X_ARGUMENT} has shape {shape}; the limits are {MAX_ROWS:,} rows and "
            t"{MAX_COLUMNS:,} columns."
        )


def check_length(name: str, shape: tuple[int, ...], row_count: int) -> None:
    if shape != (row_count,):
        raise InputValueError(
            t"{Argument(name)} must have one entry for each of the {row_count} rows, not shape "
            t"{shape}."
        )


def get_location(index: Any, first_row: int = 0) -> Location:
    """The location in the input of `index`, in a block that starts at `first_row`."""
    row, *columns = [*np.atleast_1d(index).tolist()] or [0]
    return Location(first_row + row, *columns[:1])


def is_missing(item: Any) -> bool:
    """Whether `item` is None, or a scalar that does not equal itself: NaN, NaT or pandas' NA."""
    if item is None or type(item).__name__ == "NAType":
        return True
    return not _is_vector(item) and bool(item != item)


def _convert_tensor(subject: Message, tensor: Any) -> Any:
    if tensor.device.type != "cpu":
        raise InputTypeError(t"{subject} is on {tensor.device}; pass {subject}.cpu().")
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
    return (tensor.float() if is_narrow else tensor).detach().numpy()


def _convert_frame(subject: Message, frame: Any) -> Array:
    """Column by column, so that an error can name the column and mixed dtypes stay numeric."""
    is_pandas = get_library_name(frame) == "pandas"
    if is_pandas and all(isinstance(t, np.dtype) and t.kind == "f" for t in frame.dtypes):
        return np.asarray(frame)
    columns = frame.items() if is_pandas else zip(frame.columns, frame, strict=True)
    arrays = [as_numeric_array(t"column {label!r} of {subject}", cells) for label, cells in columns]
    return np.column_stack(arrays) if arrays else np.empty((len(frame), 0))


def _needs_conversion(item: Any) -> bool:
    """Whether NumPy would read this row slowly, or lose its mask."""
    return get_library_name(item) in ("torch", "rdkit") or hasattr(type(item), "mask")


def _is_vector(item: Any) -> bool:
    is_sized = hasattr(item, "__len__") and not isinstance(item, str | bytes | dict | set)
    return is_sized and getattr(item, "ndim", 1) > 0


def _stack_rows(subject: Message, items: Any, first_row: int) -> Array:
    """A sequence of rows, each in any container, as one array."""
    rows: list[Array] = []
    for row, item in enumerate(items, first_row):
        if is_missing(item):
            raise _build_missing_error(subject, Location(row))
        rows.append(_convert_row(subject, item, row))
        if rows[-1].shape != rows[0].shape:
            raise InputValueError(
                t"{subject} has rows of different lengths: row {first_row} has {rows[0].size} "
                t"entries and {Location(row)} has {rows[-1].size}."
            )
    stacked = np.stack(rows)
    if stacked.dtype.kind in "biuf":
        return stacked
    return _convert_objects(subject, stacked.astype(object), first_row)


def _convert_row(subject: Message, item: Any, row: int) -> Array:
    library = get_library_name(item)
    if library == "torch":
        return np.asarray(_convert_tensor(subject, item))
    if library == "rdkit" and hasattr(item, "ToBitString"):
        check_shape((1, len(item)))
        return np.asarray(np.frombuffer(item.ToBitString().encode(), np.uint8) == ord("1"))
    if isinstance(item, list | tuple):
        entries = [
            _convert_row(subject, entry, row) if _needs_conversion(entry) else entry
            for entry in item
        ]
        item = np.fromiter((e[()] if isinstance(e, np.ndarray) else e for e in entries), object)
    elif isinstance(item, np.ndarray):
        check_unmasked(subject, item[None], row)
    return np.asarray(item)


def _convert_objects(subject: Message, objects: Array, first_row: int) -> Array:
    for index, item in np.ndenumerate(objects):
        is_number = isinstance(item, numbers.Number | np.bool_)
        if is_number and not isinstance(item, complex | np.complexfloating):
            if isinstance(item, int) and abs(item) > sys.float_info.max:
                raise InputValueError(
                    t"{subject} has a number beyond float64 at {get_location(index, first_row)}; "
                    t"scale {subject} down."
                )
        elif is_missing(item):
            raise _build_missing_error(subject, get_location(index, first_row))
        else:
            raise InputTypeError(
                t"{subject} holds {item!r} at {get_location(index, first_row)}, which is not a "
                t"number; drop that column or encode it as numbers."
            )
    return objects.astype(np.float64)


def _build_missing_error(subject: Message, location: Location) -> InputValueError:
    return InputValueError(t"{subject} has a missing value at {location}; fill it or drop the row.")

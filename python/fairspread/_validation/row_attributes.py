"""Weights, candidates and group labels, checked for all rows or for a range of them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._runtime.errors import Argument, InputTypeError, InputValueError
from .._types import Array, Floats, Indices, Mask
from .arrays import (
    as_indices,
    as_numeric_array,
    check_length,
    check_unmasked,
    get_library_name,
    get_location,
    is_missing,
)


@dataclass(frozen=True)
class GroupTotals:
    """Totals for each group. Without groups, all rows form one."""

    labels: list[Hashable]
    weight: Floats
    min_weight: Floats
    """A lower bound on each true weight, of which `weight` is an upper bound."""
    candidate_count: Indices

    @staticmethod
    def merge(parts: Sequence[GroupTotals]) -> GroupTotals:
        """The totals of several ranges of rows that have the same `labels`."""
        columns = zip(*((p.weight, p.min_weight, p.candidate_count) for p in parts), strict=True)
        return GroupTotals(parts[0].labels, *(np.sum(column, axis=0) for column in columns))

    def get_target_weight(self, k: int) -> float:
        """The weight in a fair radius. A ball with exactly 1/k of the true weight reaches it."""
        return float(-(-int(self.min_weight.sum()) // k))


@dataclass(frozen=True)
class RowAttributes:
    """The attributes of consecutive rows. None means that all rows have the same value."""

    row_count: int
    weights: Array | None
    candidate_mask: Mask | None
    groups: Indices | None
    """Indices into `labels`."""
    labels: list[Hashable]
    min_weights: Floats | None = None
    """Set by `to_fixed_point`."""

    @classmethod
    def from_arguments(
        cls, rows: range, sample_weight: Any, candidates: Any, groups: Any
    ) -> RowAttributes:
        count, first_row = len(rows), rows.start
        weights = None if sample_weight is None else as_weights(sample_weight, count, first_row)
        mask = None if candidates is None else as_candidate_mask(candidates, count)
        labels, codes = ([None], None) if groups is None else as_groups(groups, count, first_row)
        return cls(count, weights, mask, codes, [*labels])

    @property
    def max_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.max())

    def to_fixed_point(self, max_weight: float, total_row_count: int) -> RowAttributes:
        """Scale the weights to integers, of which any `total_row_count` sum exactly in float64.

        A fractional weight, such as `w / w.sum()`, carries a rounding error. It becomes an
        interval, so that sums which are equal before rounding still compare as equal.
        """
        if self.weights is None:
            return self
        if max_weight == 0:
            raise InputValueError(
                t"{Argument('sample_weight')} is zero for every row; give some row a positive "
                t"weight."
            )
        exponent = 52 - total_row_count.bit_length() - math.frexp(max_weight)[1]
        scaled = np.ldexp(self.weights.astype(np.float64), exponent)
        eps = float(np.finfo(self.weights.dtype).eps)
        # From 2 / eps, every float is an integer, whether or not it was rounded.
        is_exact = (self.weights == np.rint(self.weights)) & (self.weights < 2 / eps)
        error = np.where(is_exact, 0, 4 * eps * scaled)
        upper = np.maximum(np.ceil(scaled + error), self.weights > 0)
        return replace(self, weights=upper, min_weights=np.floor(scaled - error))

    def renumber_groups(self, label_indices: Mapping[Hashable, int]) -> RowAttributes:
        """Use the labels of all rows, which are the keys of `label_indices`, in order."""
        if self.groups is None:
            return self
        codes = np.array([label_indices[label] for label in self.labels], np.int64)
        return replace(self, groups=codes[self.groups], labels=[*label_indices])

    def compute_totals(self) -> GroupTotals:
        def sum_by_group(values: Array | None) -> Floats:
            if self.groups is None:
                return np.array([self.row_count if values is None else values.sum()], np.float64)
            return np.bincount(self.groups, values, len(self.labels)).astype(np.float64)

        counts = sum_by_group(self.candidate_mask).astype(np.int64)
        return GroupTotals(
            self.labels, sum_by_group(self.weights), sum_by_group(self.min_weights), counts
        )


def as_weights(sample_weight: Any, row_count: int, first_row: int = 0) -> Array:
    """The weights in float64, or in float32 if they were rounded to that."""
    weights = as_numeric_array("sample_weight", sample_weight, first_row)
    check_length("sample_weight", weights.shape, row_count)
    weights = weights.astype(np.float32 if weights.dtype == np.float32 else np.float64)
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise InputValueError(
            t"{Argument('sample_weight')} is {weights[row]} at {get_location(row, first_row)}; "
            t"weights must be finite and not negative."
        )
    return weights


def as_candidate_mask(candidates: Any, row_count: int) -> Mask:
    candidates = list(candidates) if type(candidates) is set else candidates
    values = as_numeric_array("candidates", candidates)
    if values.dtype.kind == "b":
        check_length("candidates", values.shape, row_count)
        return values
    if values.shape == (row_count,) and row_count > 2 and ((values == 0) | (values == 1)).all():
        raise InputValueError(
            t"{Argument('candidates')} holds only 0 and 1, which could be a mask or row indices; "
            t"for a mask, pass candidates.astype(bool)."
        )
    mask = np.zeros(row_count, bool)
    mask[as_indices("candidates", values, row_count, allow_repeats=True)] = True
    return mask


def as_groups(groups: Any, row_count: int, first_row: int = 0) -> tuple[list[Hashable], Indices]:
    """The distinct labels in order of first appearance, and each row's index among them."""
    argument = Argument("groups")
    if get_library_name(groups) == "dask":
        as_numeric_array("groups", groups)
    check_unmasked("groups", groups, first_row)
    if isinstance(groups, list | tuple):  # NumPy would convert [1, "a"] to strings
        column: Array = np.fromiter(groups, object, len(groups))
    else:
        column = np.asarray(groups)
        if column.dtype.kind in "Mm" and get_library_name(groups) in ("pandas", "polars"):
            column = np.fromiter(groups, object, len(groups))  # the frame's own timestamp type
    check_length("groups", column.shape, row_count)
    if column.dtype.kind in "biuf":
        values, first_rows, codes = np.unique(column, return_index=True, return_inverse=True)
        order = np.argsort(first_rows)
        labels, codes = values[order].tolist(), np.argsort(order)[codes]
    else:
        indices: dict[Hashable, int] = {}
        items = column if column.dtype.kind in "Mm" else column.tolist()
        try:
            codes = np.array([indices.setdefault(item, len(indices)) for item in items], np.int64)
        except TypeError as error:
            raise InputTypeError(
                t"{argument} must hold one label for each row ({error})."
            ) from error
        labels = list(indices)
    for code, label in enumerate(labels):
        if is_missing(label):
            location = get_location(np.argmax(codes == code), first_row)
            raise InputValueError(
                t"{argument} has a missing label at {location}; give that row a label."
            )
    return labels, codes

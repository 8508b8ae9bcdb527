"""Checks that group quotas, candidates and included rows can be satisfied together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._runtime.errors import Argument, InputTypeError, InputValueError, abbreviate
from .._types import Indices
from .arrays import get_library_name
from .options import check_integer
from .row_attributes import GroupTotals

_QUOTAS, _INCLUDE, _CANDIDATES = map(Argument, ("quotas", "include", "candidates"))
_MAX_LABELS_LISTED = 8


def check_groups_have_quotas(groups: object, quotas: object) -> None:
    if (groups is None) != (quotas is None):
        given, missing = ("quotas", "groups") if groups is None else ("groups", "quotas")
        raise InputValueError(
            t"{Argument(given)} needs {Argument(missing)}: pass both, or neither."
        )


def compute_group_bounds(
    quotas: Any, totals: GroupTotals, k: int, included_groups: Indices
) -> tuple[Indices, Indices]:
    """The minimum and maximum number of picks in each group."""
    low, high = _parse_quotas(quotas, totals, k)
    included, available = np.bincount(included_groups, minlength=len(low)), totals.candidate_count
    k_argument = Argument("k", k)
    if len(included_groups) > k:
        raise InputValueError(
            t"{_INCLUDE} has {len(included_groups)} rows, more than {k_argument}; they count "
            t"toward k."
        )
    if available.sum() < k:
        raise InputValueError(
            t"{_CANDIDATES} allows {available.sum()} rows, fewer than {k_argument}; allow more, or "
            t"lower k."
        )
    for group in np.flatnonzero(low > available)[:1]:
        raise InputValueError(
            t"{_QUOTAS} asks for at least {low[group]} from group {totals.labels[group]!r}, which "
            t"has only {available[group]} candidates; lower that quota."
        )
    for group in np.flatnonzero(included > high)[:1]:
        raise InputValueError(
            t"{_INCLUDE} has {included[group]} rows of group {totals.labels[group]!r}, but "
            t"{_QUOTAS} allows at most {high[group]}; include fewer, or raise that quota."
        )
    low, high = np.maximum(low, included), np.minimum(high, available)
    if low.sum() > k:
        subject = t"{_QUOTAS} and {_INCLUDE} together" if len(included_groups) else t"{_QUOTAS}"
        raise InputValueError(
            t"{subject} need at least {low.sum()} picks, more than {k_argument}; ask for fewer, or "
            t"raise k."
        )
    if high.sum() < k:
        raise InputValueError(
            t"{_QUOTAS} allow at most {high.sum()} picks among the candidates, fewer than "
            t"{k_argument}; raise an upper bound, or lower k."
        )
    return low, high


def _parse_quotas(quotas: Any, totals: GroupTotals, k: int) -> tuple[Indices, Indices]:
    low = np.zeros(len(totals.labels), np.int64)
    high = np.full(len(totals.labels), k, np.int64)
    if quotas is None:
        return low, high
    if isinstance(quotas, str) and quotas == "proportional":
        # Opposite ends of the weight intervals, so that an integral quota survives rounding.
        min_total, max_total = int(totals.min_weight.sum()), int(totals.weight.sum())
        low[:] = [k * int(weight) // min_total for weight in totals.weight]
        high[:] = [-(-k * int(weight) // max_total) for weight in totals.min_weight]
        return low, high
    if not isinstance(quotas, Mapping) and get_library_name(quotas) != "pandas":
        raise (InputValueError if isinstance(quotas, str) else InputTypeError)(
            t"{_QUOTAS} must be 'proportional' or {{label: count or (low, high)}}, not {quotas!r}."
        )
    groups = {label: group for group, label in enumerate(totals.labels)}
    for label, quota in quotas.items():
        if label not in groups:
            listed = ", ".join(map(abbreviate, totals.labels[:_MAX_LABELS_LISTED]))
            raise InputValueError(
                t"{_QUOTAS} names {label!r}, but the labels in {Argument('groups')} are "
                t"{listed}{', …' * (len(groups) > _MAX_LABELS_LISTED)}."
            )
        subject = t"{_QUOTAS}[{label!r}]"
        bounds = quota if isinstance(quota, tuple | list | np.ndarray) else (quota, quota)
        if len(bounds) != 2:
            raise InputValueError(t"{subject} must be a count or (low, high), not {quota!r}.")
        minimum = check_integer(subject, bounds[0])
        maximum = check_integer(t"the upper bound of {subject}", bounds[1], minimum)
        low[groups[label]], high[groups[label]] = min(minimum, 2**31), min(maximum, k)
    return low, high

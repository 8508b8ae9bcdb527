"""The row limit of the HiGHS methods. Checking it does not import highspy."""

from string.templatelib import Template

from ..._runtime.errors import X_ARGUMENT, Argument, InputValueError, PythonOnly

MAX_ROWS = 5_000


def check_exact_size(row_count: int) -> None:
    remedy = t"{Argument('method', 'search')}"
    _check_row_count(row_count, t"{Argument('method', 'exact')}", remedy)


def check_lp_size(row_count: int) -> None:
    remedy = t"{PythonOnly('sum_min_coreset, or ')}{Argument('method', 'paper')}"
    _check_row_count(row_count, t"The sum-min LP", remedy)


def _check_row_count(row_count: int, method: Template, remedy: Template) -> None:
    if row_count > MAX_ROWS:
        raise InputValueError(
            t"{method} stores all pairwise distances and accepts at most {MAX_ROWS:,} rows, but "
            t"{X_ARGUMENT} has {row_count:,}; use {remedy}."
        )

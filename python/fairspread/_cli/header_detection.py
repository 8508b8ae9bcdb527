"""From the raw cells of a text file or a sheet to a table with named columns."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from .cell_types import classify_cell, is_data
from .errors import UsageError
from .table import Table

HEAD_ROW_COUNT = 50  # the separator and the header are detected from this many rows

type Head = Sequence[tuple[int, Sequence[str]]]  # the first non-blank rows, with line numbers
_TOTAL_LABEL = re.compile(r"\s*((grand |sub)?totals?|sum|summe|gesamt)\W*", re.IGNORECASE)


def find_first_line(name: str, head: Head, args: Namespace) -> int:
    """Return the line on which the table starts. It is the header, unless --no-header is given."""
    if not head:
        raise UsageError(f"{name} has no rows.")
    if args.header is False:  # numpy.savetxt writes comments above its rows
        return next((line for line, row in head if not row[0].startswith("#")), head[0][0])
    start = _count_title_rows(head) if args.skip_lines is None else 0
    line = head[start][0]
    if not (args.header or _is_header(head[start:])):
        raise UsageError(
            f"{name}, line {line} holds values, so it may not be a header; pass --no-header if it "
            "is data, --header if it names the columns, or --skip-lines N if it is a title."
        )
    return line


def _count_title_rows(head: Head) -> int:
    """Count the rows above the last header that has more cells than each row before it."""
    start, max_width = 0, 0
    for index, (_, row) in enumerate(head[:-1]):
        cells = [cell for cell in row if cell.strip()]
        # A data row with one invalid cell resembles a header with numbers, hence the factor 2.
        min_width = 2 * max_width if any(map(is_data, cells)) else max_width
        if len(cells) > min_width and _is_header(head[index:]):
            start = index
        elif sum(map(is_data, cells)) > 1:
            break  # a row of data, which must never be skipped
        max_width = max(max_width, len(cells))
    return start


def _is_header(head: Head) -> bool:
    """Return whether the first row has no values, or has a word above a column of values."""
    first, *body = (row for _, row in head)
    if list(first) == ["", *map(str, range(len(first) - 1))]:  # pandas' default column names
        return True
    if not any(map(is_data, first)):
        return any(classify_cell(cell) == "text" for cell in first)
    columns = zip(first, *body, strict=False)
    return any(classify_cell(top) == "text" and all(map(is_data, rest)) for top, *rest in columns)


def build_table(
    name: str, grid: pl.DataFrame, get_line: Callable[[int], int], args: Namespace
) -> Table:
    """Drop blank rows and unnamed blank columns. `get_line` maps a row of `grid` to its line."""
    has_header = args.header is not False
    blank_rows = _is_blank(grid.to_series(0)).arg_true()
    for column in grid:
        if len(blank_rows):
            blank_rows = blank_rows.filter(_is_blank(column.gather(blank_rows)))
    rows = np.delete(np.arange(grid.height), blank_rows.to_numpy())[has_header:]
    if not len(rows):
        raise UsageError(f"{name} has a header but no rows.")
    body = grid[rows] if len(blank_rows) else grid.slice(has_header)
    titles = [(cell or "").strip() if has_header else "" for cell in grid.row(0)]
    columns = [
        column.alias(title or f"{'unnamed' if has_header else 'column'}_{number}")
        for number, (title, column) in enumerate(zip(titles, body, strict=True), 1)
        if title or not _is_blank(column).all()
    ]
    [(title, count)] = Counter(column.name for column in columns).most_common(1)
    if count > 1:
        raise UsageError(f"{name} has {count} columns named {title!r}; give each its own name.")
    cells = pl.DataFrame(columns)
    table = Table(name, cells, lambda row: f"line {get_line(int(rows[row]))}", get_line(0))
    return replace(table, decimal_comma=args.decimal == "comma")


def check_totals_row(table: Table) -> None:
    """Refuse a last row of totals, which would be picked as the farthest row."""
    if len(table) > 2 and any(_TOTAL_LABEL.fullmatch(cell or "") for cell in table.cells.row(-1)):
        for values in (table.cast_numbers(name).to_numpy() for name in table.cells.columns):
            if values[-1] and np.isclose(values[:-1].sum(), values[-1], rtol=1e-3, atol=0):
                location = table.locate_row(len(table) - 1)
                raise UsageError(f"{table.name}, {location} holds totals; delete it.")


def _is_blank(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().fill_null("") == ""

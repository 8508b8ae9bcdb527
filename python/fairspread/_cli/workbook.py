"""Excel workbooks."""

import datetime
import math
import re
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import chain
from typing import IO, Any
from zipfile import ZipFile

import polars as pl

from .._runtime.extras import require_extra
from .cell_types import is_data
from .errors import UsageError
from .header_detection import HEAD_ROW_COUNT, build_table, find_first_line
from .table import Table, fold_name, format_names

with require_extra("cli", "An xlsx file"):
    from openpyxl import Workbook, load_workbook  # type: ignore[import-untyped]
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE  # type: ignore[import-untyped]

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS, _MAX_DIGITS = 2**20, 2**14, 2**15 - 1, 15


def read_workbook(file: str, args: Namespace) -> Table:
    try:
        # openpyxl warns of styles and extensions that it skips, which hold no values.
        with warnings.catch_warnings(action="ignore"):
            cells = dict(_read_cells(file, args))
    except UsageError, MemoryError:
        raise
    except Exception as error:  # the zip, zlib and XML layers raise many types
        raise UsageError(f"{file} cannot be read as an xlsx workbook: {error}") from error
    lines = sorted({line for line, _ in cells})
    columns = range(1, max((column for _, column in cells), default=0) + 1)
    head = [(line, [cells.get((line, c), "") for c in columns]) for line in lines[:HEAD_ROW_COUNT]]
    lines = lines[lines.index(find_first_line(file, head, args)) :]
    data = {str(column): [cells.get((line, column)) for line in lines] for column in columns}
    grid = pl.DataFrame(data, dict.fromkeys(data, pl.String))
    return build_table(file, grid, lines.__getitem__, args)


def write_workbook(frame: pl.DataFrame, stream: IO[bytes]) -> None:
    if frame.height >= _MAX_ROWS or frame.width > _MAX_COLUMNS:
        raise UsageError("The output is too large for a sheet; write .csv or .parquet.")
    book = Workbook()
    for line, row in enumerate([frame.columns, *frame.iter_rows()], 1):
        for column, value in enumerate(row, 1):
            _set_cell(book.active.cell(line, column), value)
    book.save(stream)


def _read_cells(file: str, args: Namespace) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the (line, column) and the text of each cell that has a value or a formula."""
    # openpyxl reads either the formulas or their stored values, so the file is opened twice.
    with (
        closing(load_workbook(file, read_only=True)) as formulas,
        closing(load_workbook(file, read_only=True, data_only=True)) as values,
        ZipFile(file) as archive,
    ):
        # XlsxWriter stores 0 as the value of each formula, and sets this flag.
        is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        title = _choose_sheet(file, formulas, args.sheet)
        cells = (_iterate_cells(book[title], args.skip_lines) for book in (formulas, values))
        for formula, cell in zip(*cells, strict=True):
            has_value = cell.data_type == "str" or cell.value not in (None, 0 if is_stale else None)
            if formula.data_type == "f" and not has_value:
                cause = f"cell {cell.coordinate} has a formula with no stored value"
                raise UsageError(f"{file}, {cause}; recalculate and save it in a spreadsheet.")
            if (text := _format_cell(cell, args.decimal)).strip():
                yield (cell.row, cell.column), text


def _iterate_cells(sheet: Any, skip_lines: int | None = None) -> Iterator[Any]:
    sheet.reset_dimensions()  # the declared dimensions include empty cells that have a style
    return chain.from_iterable(sheet.iter_rows(min_row=(skip_lines or 0) + 1))


def _choose_sheet(file: str, book: Any, title: str | None) -> str:
    def is_match(sheet: Any) -> bool:
        if title is not None:
            return fold_name(sheet.title) == fold_name(title)
        cells = _iterate_cells(sheet) if sheet.sheet_state == "visible" else ()
        return any(cell.data_type == "f" or is_data(str(cell.value)) for cell in cells)

    sheets = list(filter(is_match, book.worksheets)) or ([] if title else book.worksheets[:1])
    if len(sheets) != 1:
        raise UsageError(f"{file} has the sheets {format_names(book.sheetnames)}; pass --sheet.")
    return str(sheets[0].title)


def _format_cell(cell: Any, decimal: str | None) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):  # Excel stores a date as that day's midnight
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float) and decimal == "comma":
        return str(value).replace(".", ",")
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # as for a postcode
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def _set_cell(cell: Any, value: Any) -> None:
    """Store `value` with its own type if a sheet can hold it exactly, and otherwise as text."""
    text = str(value)
    if len(text) > _MAX_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text):
        raise UsageError(f"A sheet cannot hold the text {text[:40]!r}; write .csv or .parquet.")
    # Explicit types, or openpyxl would round floats to 16 digits and store =1+1 as a formula.
    if type(value) in (int, float, Decimal):
        is_exact = type(value) is float or len(Decimal(value).as_tuple().digits) <= _MAX_DIGITS
        cell.value, cell.data_type = text, "n" if is_exact and math.isfinite(value) else "s"
    elif isinstance(value, str) or getattr(value, "tzinfo", None):
        cell.value, cell.data_type = text, "s"
    else:
        cell.value = value

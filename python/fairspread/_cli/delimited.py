"""CSV and TSV. Polars parses the cells; the csv module, which counts lines, detects the layout."""

import csv
import io
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl

from .cell_types import is_data
from .errors import UsageError
from .header_detection import HEAD_ROW_COUNT, Head, build_table, find_first_line
from .table import Table

_SEPARATORS = "\t;|,"  # the comma is the most common one inside cells, so it loses a tie
_HEAD_LENGTH = 2**20
_DECIMAL_NUMBER = r"^\s*[+-]?\d*[.,]\d+([eE][+-]?\d+)?\s*$"
_AMBIGUOUS_NUMBER = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"


def read_delimited(file: str, args: Namespace) -> Table:
    name = "standard input" if file == "-" else file
    text = _read_text(name, file, args.encoding)
    separator = args.separator or _detect_separator(text, args)
    if separator == " ":  # aligned columns, and the comment mark before a numpy.savetxt header
        comment = "" if args.header is False else "|^# +"
        text = re.sub(rf'(?m)("[^"]*")|^ +| +$|(?<= ) +{comment}', r"\1", text)
    elif args.quotes is not False and '"' in text and f'{separator} "' in text:
        text = re.sub(rf'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", text)
    first_line = find_first_line(name, _read_head(text, separator, args), args)
    try:
        grid = pl.read_csv(
            text.encode(),
            has_header=False,
            infer_schema=False,
            separator=separator,
            quote_char=None if args.quotes is False else '"',
            skip_lines=first_line - 1,
        )
    except pl.exceptions.PolarsError as error:
        raise UsageError(name + _explain_parse_error(text, separator, first_line, args)) from error

    def get_line(row: int) -> int:
        line_breaks = (column.str.count_matches("\n").sum() for column in grid.head(row))
        return first_line + row + int(sum(line_breaks))

    table = replace(build_table(name, grid, get_line, args), separator=separator)
    if separator == " ":  # refuse a short row, whose cells may be in the wrong columns
        table.parse_labels(table.cells.columns[-1])
    elif args.quotes is None and '"' in text:
        _check_multiline_cells(table)
    if args.decimal is None and (separator == ";" or (separator != "," and "," in text)):
        table = replace(table, decimal_comma=_detect_decimal_comma(table))
    return table


def _read_text(name: str, file: str, encoding: str | None) -> str:
    """Decode the file, with universal newlines."""
    content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    except (LookupError, UnicodeError) as error:
        if b"\0\0\0" in content:
            raise UsageError(f"{name} is binary; use text, .parquet, .xlsx or .npy.") from error
        remedy = "name its encoding, such as --encoding cp1252 or --encoding utf-16"
        raise UsageError(f"{name} is not {encoding or 'UTF-8'} text; {remedy}.") from error


def _read_records(text: str, separator: str, args: Namespace) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-blank row, with the line on which it starts."""
    csv.field_size_limit(2**31 - 1)
    skipped_count = args.skip_lines or 0
    lines = (line.replace("\0", "") for line in islice(io.StringIO(text), skipped_count, None))
    quote = None if args.quotes is False else '"'
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    start = 1
    for row in reader:
        if any(cell.strip() for cell in row):
            yield skipped_count + start, row
        start = reader.line_num + 1


def _read_head(text: str, separator: str, args: Namespace) -> Head:
    end = text.find("\n", _HEAD_LENGTH) + 1 or None
    return list(islice(_read_records(text[:end], separator, args), HEAD_ROW_COUNT))


def _detect_separator(text: str, args: Namespace) -> str:
    """Return the separator that splits the most rows into an equal number of cells."""
    heads = {separator: _read_head(text, separator, args) for separator in _SEPARATORS}
    widths = Counter((s, len(row)) for s in heads for _, row in heads[s] if len(row) > 1)
    [((separator, _), row_count)] = widths.most_common(1) or [((",", 1), 0)]
    head = heads[separator]
    # Spaces also occur in text, so they separate cells only where they separate numbers.
    last_row = head[-1][1] if head else []
    is_number = [is_data(word) for word in separator.join(last_row).split()]
    if sum(is_number) > 1 and (2 * row_count < len(head) or (all(is_number) and separator == ",")):
        return " "
    return separator if row_count >= min(2, len(head)) else ","


def _detect_decimal_comma(table: Table) -> bool:
    """Return whether the cells prove that the decimal mark is a comma: 12,5 does, 1,250 not."""
    example = None
    for column in map(table.get_column, table.cells.columns):
        decimals = column.filter(column.str.contains(_DECIMAL_NUMBER))
        example = example or decimals.first()
        for cell in decimals.filter(~decimals.str.contains(_AMBIGUOUS_NUMBER)).head(1):
            return "," in cell  # a later cell with the other mark fails to parse
    if example and table.separator == ";":  # locales that use ; write one thousand as 1.000
        remedy = "pass --decimal point or --decimal comma"
        raise UsageError(f"{table.name} holds the ambiguous number {example!r}; {remedy}.")
    return False


def _check_multiline_cells(table: Table) -> None:
    """Refuse a cell that contains rows: two stray quotes merge them, and the CSV stays valid."""
    boundary = rf"[{re.escape(table.separator)}\n]"
    remedy = "it spans lines. If they are rows, pass --no-quotes; if not, pass --quotes"
    for name in table.cells.columns:
        column = table.get_column(name).fill_null("")
        if (has_rows := column.str.contains("\n", literal=True)).any():
            has_rows &= column.str.contains(rf"^[^\[]*{boundary} *-?[0-9.,]+ *{boundary}")
            has_rows &= column.str.count_matches(table.separator, literal=True) > 0
            table.check_cells(name, ~has_rows.to_numpy(), remedy)


def _explain_parse_error(text: str, separator: str, first_line: int, args: Namespace) -> str:
    """Return why Polars refused `text`, with the line number that Polars omits."""
    records = (item for item in _read_records(text, separator, args) if item[0] >= first_line)
    width = len(next(records)[1])
    for line, row in records:
        if len(row) > width:
            return (
                f", line {line} has {len(row)} cells, but line {first_line} has {width}; quote "
                f"each cell that holds {separator!r}, or pass --separator or --skip-lines."
            )
    lines = enumerate(text.split("\n"), 1)
    location = next((f", line {number}" for number, line in lines if line.count('"') % 2), "")
    return f'{location} has a stray quote; write it as "" in a quoted cell, or pass --no-quotes.'

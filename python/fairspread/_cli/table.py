"""Cells as they were read, and their conversion to numbers, labels or flags."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from .._types import Array, Indices, Mask
from .cell_types import classify_cell
from .errors import UsageError

_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], True)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "no", "n"], False)


@dataclass(frozen=True)
class Table:
    """Rows in memory. The cells of a text file or a sheet are strings, so that 007 stays 007."""

    name: str
    cells: pl.DataFrame
    locate_row: Callable[[int], str] = "row {}".format
    first_line: int | None = None  # where the table starts, in a text file or a sheet
    separator: str = ","
    decimal_comma: bool = False
    _number_cache: dict[str, pl.Series] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return self.cells.height

    @property
    def preview(self) -> Table:
        return self

    def iterate_chunks(self, column: str) -> Iterable[Table]:
        return [self]

    def map_chunks(self, parse: Callable[[Table], Array], columns: Sequence[str]) -> Any:
        return parse(self)

    def get_rows(self, indices: Indices) -> pl.DataFrame:
        return self.cells[indices]

    def get_column(self, name: str) -> pl.Series:
        """Return the column unnamed: Polars treats a name such as * or ^a$ as a pattern."""
        column = self.cells[name].alias("")
        return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column

    def find_column(self, name: str) -> str:
        """Return the column that matches `name`, ignoring case and surrounding whitespace."""
        names = self.cells.columns
        matches = [name] if name in names else [n for n in names if fold_name(n) == fold_name(name)]
        if len(matches) != 1:
            raise UsageError(f"{self.name} has no column {name!r}; it has {format_names(names)}.")
        return matches[0]

    def cast_numbers(self, name: str) -> pl.Series:
        """Return the column as floats, with a null for each cell that is not a number."""
        column = self.get_column(name)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column if column.dtype == pl.Float32 else column.cast(pl.Float64)
        if name not in self._number_cache:
            text = column if column.dtype == pl.String else self.get_text(name)
            if self.decimal_comma:  # swapped, so that the thousands separator in 1.234 is refused
                text = text.str.replace_many([",", "."], [".", ","])
            numbers = text.cast(pl.Float64, strict=False)
            if numbers.has_nulls():
                numbers = text.str.strip_chars().cast(pl.Float64, strict=False)
            self._number_cache[name] = numbers.rechunk()
        return self._number_cache[name]

    def get_text(self, name: str) -> pl.Series:
        column = self.get_column(name)
        if column.dtype.is_nested() or column.dtype == pl.Duration:
            raise UsageError(f"{self.name}, column {name!r} has the unusable type {column.dtype}.")
        column = column.bin.encode("hex") if column.dtype == pl.Binary else column
        column = column.fill_nan(None) if column.dtype.is_float() else column
        return column.cast(pl.String).str.strip_chars().fill_null("").str.normalize("NFC")

    def parse_matrix(self, names: Sequence[str]) -> Array:
        """Stack these columns. A column of vectors contributes one column per entry."""
        parts = map_columns(self._parse_feature, names)
        if any(part.ndim == 2 for part in parts):
            return np.column_stack(parts) if len(parts) > 1 else parts[0]
        # Polars transposes in cache-sized blocks, and on all cores.
        return pl.DataFrame(parts, orient="col").to_numpy(order="c")

    def parse_numbers(self, name: str) -> Array:
        numbers = self.cast_numbers(name).to_numpy()  # a null becomes NaN
        example = "-1234,5" if self.decimal_comma else "-1234.5"
        remedy = f"write a number like {example}, or see --columns, --decimal and --skip-lines"
        self.check_cells(name, np.isfinite(numbers), remedy)
        return numbers

    def parse_labels(self, name: str) -> Array:
        text = self.get_text(name)
        self.check_cells(name, (text != "").to_numpy(), "give the row a label")
        return text.to_numpy()

    def parse_flags(self, name: str) -> Mask:
        text = self.get_text(name).str.to_lowercase()
        is_valid = text.is_in(list(_FLAGS)).to_numpy()
        self.check_cells(name, is_valid, "write yes or no, true or false, or 1 or 0")
        return text.replace_strict(_FLAGS).to_numpy()

    def check_cells(self, name: str, is_valid: Mask, remedy: str) -> None:
        """Raise UsageError for the first cell of column `name` where `is_valid` is False."""
        if not is_valid.all():
            row = int(is_valid.argmin())
            cell = self.get_column(name)[row : row + 1].to_list()[0]
            text = "" if cell is None else str(cell).strip()
            content = f"holds {text[:40]!r}" if text else "is empty"
            location = f"{self.name}, {self.locate_row(row)}, column {name!r}"
            raise UsageError(f"{location} {content}; {remedy}.")

    def _parse_feature(self, name: str) -> Array:
        column = self.get_column(name)
        if is_vector(column):
            return self._parse_vectors(name, column)
        # Row 0 selects the parser, which then validates every cell.
        cell_type = classify_cell(column[0] or "") if column.dtype == pl.String else None
        if cell_type == "vector":
            text = column.str.replace_all(r"np\.\w+\(|array\(|tensor\(|dtype=[\w.]+", "")
            text = text.str.replace_many(["true", "false"], ["1", "0"], ascii_case_insensitive=True)
            entries = text.str.extract_all(r"[^\s,;|\[\](){}]+")
            return self._parse_vectors(name, entries.cast(pl.List(pl.Float64), strict=False))
        return self.parse_flags(name) if cell_type == "boolean" else self.parse_numbers(name)

    def _parse_vectors(self, name: str, column: pl.Series) -> Array:
        lengths = (column.arr if column.dtype == pl.Array else column.list).len().fill_null(0)
        width = max(lengths[0], 1)
        remedy = f"expected a vector of {width} numbers, or other features in --columns"
        self.check_cells(name, (lengths == width).to_numpy(), remedy)
        entries = column.explode()
        if entries.dtype.is_decimal() or entries.has_nulls():
            entries = entries.cast(pl.Float64)
        return entries.to_numpy().reshape(-1, width)  # the library refuses the NaN of a null


def map_columns[T](function: Callable[[str], T], names: Iterable[str]) -> list[T]:
    """Polars processes a column on one thread, without the GIL, so columns run in parallel."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, names))


def is_vector(column: pl.Series) -> bool:
    inner = getattr(column.dtype, "inner", pl.Null)  # of a List or an Array
    return inner.is_numeric() or inner == pl.Boolean


def fold_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def format_names(names: Iterable[str], limit: int = 10) -> str:
    """Join the first `limit` names. `repr` escapes their terminal control codes."""
    quoted = [repr(name) for name in names]
    suffix = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + suffix

"""Writing tables, JSON and plots."""

import io
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import fairspread as fs

from .._runtime.extras import require_extra
from . import write_stdout
from .cell_types import classify_cell
from .errors import UsageError
from .features import infer_column_type
from .request import Request
from .table import Table

_SUFFIXES = {"-o": (".csv", ".tsv", ".parquet", ".xlsx"), "--plot": (".png", ".svg", ".pdf")}
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Duration)
# Leading apostrophes are part of the pattern so that escaping is reversible.
_FORMULA_START = r"'*(\s*[=+\-@]|[\t\r])"


def check_output_path(option: str, path: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before the search runs, a path that could not be written after it."""
    input_stats = [input_path.stat() for input_path in inputs if input_path.exists()]
    with suppress(OSError):  # `- < sites.csv` names an input too
        input_stats.append(os.fstat(0))
    if path.exists() and any(os.path.samestat(path.stat(), stat) for stat in input_stats):
        raise UsageError(f"{option} {path} would replace an input; choose another name.")
    if path.suffix.lower() not in _SUFFIXES[option]:
        raise UsageError(f"{option} {path} must end in one of {', '.join(_SUFFIXES[option])}.")
    if (path.exists() and not path.is_file()) or not os.access(path.resolve().parent, os.W_OK):
        raise UsageError(f"{option} {path} must be a regular file in a writable directory.")
    if option == "--plot":
        with require_extra("plot", "--plot"):
            import matplotlib  # noqa: F401


def write_table(
    frame: pl.DataFrame, path: Path | None, request: Request | None = None, raw: bool = False
) -> None:
    """Write to `path`, or to standard output. `request` is the origin of the rows, if any."""
    separator = request.preview.separator if request and request.preview else ","
    escape = str if raw else _escape_formula
    if path is None:
        write_stdout(_flatten_columns(frame, escape).write_csv(separator=separator))
        return
    suffix, stream = path.suffix.lower(), io.BytesIO()
    if suffix == ".parquet":
        _convert_numbers(frame, request).write_parquet(stream)
    elif suffix == ".xlsx":
        from .workbook import write_workbook

        write_workbook(_flatten_columns(_convert_numbers(frame, request)), stream)
    else:
        separator = "\t" if suffix == ".tsv" else ";" if separator == ";" else ","
        _flatten_columns(frame, escape).write_csv(stream, separator=separator)
    _replace_file(path, stream.getvalue())


def plot_selection(request: Request, picks: Any, path: Path, k: int | None = None) -> None:
    X = request.X
    if X.shape[1:] == (len(request.features),) and len(request.features) <= 2:
        X = pl.DataFrame(np.asarray(X, np.float64), request.features, orient="row")  # axis labels
    write_plot(lambda ax: fs.plot_selection(X, picks, k, ax=ax, **request.options), path)


def write_plot(draw: Callable[[Any], object], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, stream = Figure(figsize=(7.5, 5.6), layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(stream, format=path.suffix[1:].lower(), dpi=150)
    _replace_file(path, stream.getvalue())


def write_json(result: dict[str, Any] | list[dict[str, Any]]) -> None:
    for record in result if isinstance(result, list) else [result]:
        record |= {key: None for key in record if record[key] == math.inf}  # JSON has no infinity
    write_stdout(json.dumps(result, allow_nan=False) + "\n")


def unescape_formula(text: str) -> str:
    return re.sub(rf"^'(?={_FORMULA_START})", "", text)


def _escape_formula(text: str) -> str:
    is_formula = re.match(_FORMULA_START, text) and classify_cell(text) not in ("number", "vector")
    return f"'{text}" if is_formula else text


def _replace_file(path: Path, content: bytes) -> None:
    """Replace `path` atomically, so that a failed write leaves the previous file intact."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".fairspread-", dir=target.parent) as directory:
            temporary_path = Path(directory, path.name)
            temporary_path.write_bytes(content)
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _convert_numbers(frame: pl.DataFrame, request: Request | None) -> pl.DataFrame:
    """Convert the numeric columns of a text file or a sheet to numbers, where that is lossless."""
    if not (request and (table := request.preview) and table.first_line):
        return frame
    columns = frame.to_dict()
    for name in table.cells.columns:
        if name == request.roles.get("id") or infer_column_type(table, name) != "number":
            continue
        text, numbers = table.get_text(name), table.cast_numbers(name)
        integers = text.cast(pl.Int64, strict=False)
        numbers = integers if integers.null_count() == (text == "").sum() else numbers
        formatted = numbers.cast(pl.String).fill_null("").str.strip_suffix(".0")
        # Only in a column that was used as numbers is 1.10 known to mean the same as 1.1.
        is_used = name in (*request.features, request.roles.get("weight"))
        if is_used or formatted.equals(text.str.replace(",", ".").str.strip_suffix(".0")):
            columns[name] = numbers.gather(frame[request.index_column])
    return pl.DataFrame(columns)


def _flatten_columns(frame: pl.DataFrame, escape: Callable[[str], str] = str) -> pl.DataFrame:
    """Convert lists to JSON and bytes to hexadecimal, and apply `escape` to all text."""
    columns = {}
    for name in frame.columns:
        column = Table("", frame).get_column(name)
        if column.dtype.is_nested() or column.dtype in _TEXT_TYPES:
            texts = [v if v is None else escape(_format_value(v)) for v in column.to_list()]
            column = pl.Series(texts, dtype=pl.String)
        columns[escape(name)] = column
    return pl.DataFrame(columns)


def _format_value(value: object) -> str:
    if isinstance(value, (list, dict)):
        return json.dumps(value, default=_format_value, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)

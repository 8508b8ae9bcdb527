"""Which reader a FILE needs."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._types import Array
from .delimited import read_delimited
from .errors import UsageError
from .parquet import PARQUET_SUFFIXES, ParquetDataset, is_dataset, read_parquet
from .table import Table

_TEXT_OPTIONS = ("encoding", "separator", "quotes")
READER_OPTIONS = (*_TEXT_OPTIONS, "skip_lines", "header", "decimal", "sheet")
_UNSUPPORTED_SUFFIXES = ".arrow .feather .xls .ods .numbers .npz .pkl .json .jsonl .gz .zip"

type Source = Table | ParquetDataset  # `preview` holds the first rows, or all, in memory


def open_source(file: str, args: Namespace) -> Source | Array:
    """Open FILE. A .npy file has no column names, so it stays an array."""
    suffix = Path(file).suffix.lower()
    if is_dataset(file) or (suffix in PARQUET_SUFFIXES and args.scheduler):
        reject_options(args, READER_OPTIONS, "Parquet files")
        return ParquetDataset(file)
    if args.scheduler:
        raise UsageError("--scheduler needs Parquet files, which its workers can read in chunks.")
    if suffix in (*PARQUET_SUFFIXES, ".npy"):
        reject_options(args, READER_OPTIONS, f"a {suffix} file")
        return _map_array(file) if suffix == ".npy" else read_parquet(Path(file))
    if suffix in (".xlsx", ".xlsm"):
        from .workbook import read_workbook

        reject_options(args, _TEXT_OPTIONS, "a workbook")
        return read_workbook(file, args)
    if suffix in _UNSUPPORTED_SUFFIXES.split():
        raise UsageError(f"{suffix} files are not supported; use CSV, TSV, Parquet, xlsx or .npy.")
    if file == "-" and sys.stdin.isatty():
        raise UsageError("FILE is -, but nothing is piped to standard input.")
    reject_options(args, ["sheet"], "a text file")
    return read_delimited(file, args)


def reject_options(args: Namespace, options: Sequence[str], file_type: str) -> None:
    for option in options:
        if (value := getattr(args, option)) is not None:
            flag = f"--{'no-' if value is False else ''}{option.replace('_', '-')}"
            raise UsageError(f"{flag} does not apply to {file_type}; remove it.")


def _map_array(file: str) -> Array:
    try:
        array = np.lib.format.open_memmap(file, mode="r")  # never unpickles
    except Exception as error:  # NumPy's header parser raises many types
        raise UsageError(f"{file} cannot be read as a .npy file of numbers: {error}") from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise UsageError(f"{file} is not a table of real numbers: {array.dtype}, {array.shape}.")
    return array

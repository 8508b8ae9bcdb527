"""One Parquet file as a table, and a dataset of many as lazy Dask arrays."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._runtime.extras import require_extra
from .._types import Array, Indices
from .errors import UsageError
from .table import Table

PARQUET_SUFFIXES = (".parquet", ".pq")
_FILE_NAME = re.compile(r"(?i).*\.(parq.*|pq)|[^.]*")  # Hive's files have no suffix
_CHUNK_BYTES = 2**27
_PREVIEW_ROW_COUNT = 1000


def read_parquet(path: Path, rows: range | None = None, columns: Sequence[str] = ()) -> Table:
    with _scan_file(path) as scan:
        scan = scan.select(columns) if columns else scan
        cells = (scan.slice(rows.start, len(rows)) if rows else scan).collect()
    if cells.is_empty():
        raise UsageError(f"{path} has no rows.")
    return Table(str(path), cells, lambda row: f"row {rows[row] if rows else row}")


def is_dataset(file: str) -> bool:
    return Path(file).is_dir() or (not Path(file).exists() and glob.has_magic(file))


def list_files(file: str) -> list[Path]:
    """Return the paths that FILE denotes, in natural order: part-2 precedes part-10."""
    if not is_dataset(file):
        return [] if file == "-" else [Path(file)]
    is_directory = Path(file).is_dir()
    pattern = f"{glob.escape(file)}/**/*" if is_directory else file
    root = Path(file) if is_directory else Path(re.split(r"[^/]*[*?[]", file)[0])
    # As in pyarrow, names below the root that start with _ or . are not part of the dataset.
    paths = [path for path in map(Path, glob.glob(pattern, recursive=True)) if path.is_file()]
    paths = [path for path in paths if "/_" not in f"/{path.relative_to(root)}"]
    paths = [path for path in paths if _FILE_NAME.fullmatch(path.name)]
    if not paths:
        raise UsageError(f"{file} {'holds' if is_directory else 'matches'} no Parquet file.")
    return sorted(paths, key=_get_natural_key)


class ParquetDataset:
    """Files with the same schema, as one table."""

    def __init__(self, name: str) -> None:
        row_counts, expected_schema = {}, None
        for path in map(Path.absolute, list_files(name)):
            with _scan_file(path) as scan:
                schema = list(scan.collect_schema().items())
                row_counts[path] = scan.select(pl.len()).collect().item()
            if schema != (expected_schema := expected_schema or schema):
                raise UsageError(f"{path} does not have the columns and types of the first file.")
        first_path = next((path for path in row_counts if row_counts[path]), path)
        self.preview = replace(read_parquet(first_path, range(_PREVIEW_ROW_COUNT)), name=name)
        row_bytes = self.preview.cells.estimated_size() / len(self.preview)
        step = max(1, int(_CHUNK_BYTES / max(row_bytes, 8)))
        # A worker receives only a path and a range of rows, and reads them itself.
        self._chunks = [
            (path, range(start, min(start + step, row_count)))
            for path, row_count in row_counts.items()
            for start in range(0, row_count, step)
        ]
        self._offsets = np.cumsum([0, *(len(rows) for _, rows in self._chunks)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def iterate_chunks(self, column: str) -> Iterator[Table]:
        return (read_parquet(*chunk, [column]) for chunk in self._chunks)

    def map_chunks(self, parse: Callable[[Table], Array], columns: Sequence[str]) -> Any:
        """Return a Dask array of `parse(chunk)`, where a chunk has only `columns`."""
        with require_extra("dask", "A set of Parquet files"):
            da, dask = import_module("dask.array"), import_module("dask")
        meta = parse(self.preview)[:0]
        shape = meta.shape[1:]

        @dask.delayed(pure=True)  # type: ignore[untyped-decorator]
        def parse_chunk(path: Path, rows: range) -> Array:
            array = parse(read_parquet(path, rows, columns))
            if array.shape[1:] != shape:
                raise UsageError(f"{path} has rows of shape {array.shape[1:]}; expected {shape}.")
            return array

        blocks = [(parse_chunk(path, rows), (len(rows), *shape)) for path, rows in self._chunks]
        return da.concatenate([da.from_delayed(*block, meta=meta) for block in blocks])

    def get_rows(self, indices: Indices) -> pl.DataFrame:
        chunk_indices = np.searchsorted(self._offsets, indices, side="right") - 1
        parts: list[pl.DataFrame] = [
            read_parquet(*self._chunks[i]).get_rows(indices[chunk_indices == i] - self._offsets[i])
            for i in np.unique(chunk_indices)
        ]
        return pl.concat(parts)


@contextmanager
def _scan_file(path: Path) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UsageError(f"{path} cannot be read as Parquet: {error}") from error


def _get_natural_key(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]

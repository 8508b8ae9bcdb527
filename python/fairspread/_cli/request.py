"""The library's arguments, from a file and the options that name its columns."""

from argparse import Namespace
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
import polars as pl

from .. import PackedBits
from .._runtime.errors import Location
from .._types import Indices
from .._validation.options import check_metric
from .errors import UsageError
from .features import choose_features, find_coordinates
from .header_detection import check_totals_row
from .sources import Source, open_source, reject_options
from .table import Table, fold_name

_ROLES = ("id", "weight", "candidates", "group")
_FLOAT64_NOISE = 1e-14  # the relative rounding error of a value written with 15 digits


@dataclass(frozen=True)
class Request:
    X: Any
    options: dict[str, Any]  # keyword arguments for the library's functions
    source: Any  # a Source, or the array of a .npy file
    features: list[str]
    roles: dict[str, str]  # the column that each of --id, --weight, --candidates and --group names

    @property
    def preview(self) -> Table | None:
        return None if isinstance(self.source, np.ndarray) else self.source.preview

    @property
    def index_column(self) -> str:
        """`row`, unless the table has a column of that name."""
        names = {name.casefold() for name in self.preview.cells.columns} if self.preview else set()
        choices = ["row", *(f"row_{number}" for number in range(1, len(names) + 1))]
        return next(name for name in choices if name not in names)

    def get_rows(self, indices: Indices) -> pl.DataFrame:
        """Return the rows at these ascending indices unchanged, after a column of the indices."""
        cells = pl.DataFrame()
        if self.preview:
            cells = self.source.get_rows(indices)
        elif self.features:
            values = self.source[indices].reshape(len(indices), -1)
            values = values.astype(values.dtype.newbyteorder("="))
            cells = pl.DataFrame(values, self.features, orient="row")
        return pl.DataFrame([pl.Series(self.index_column, indices), *cells])

    def format_location(self, location: Location) -> str:
        """Describe an entry of X by its line and column name, where the file has them."""
        if not self.preview or location.row >= len(self.source):
            return str(location)
        has_name = location.column is not None and self.X.shape[1] == len(self.features)
        column = f", column {self.features[location.column or 0]!r}" if has_name else ""
        return self.preview.locate_row(location.row) + column


def read_request(args: Namespace) -> Request:
    default_metric = "euclidean" if args.standardize else None  # None depends on the features
    metric = check_metric(args.metric).name if args.metric else default_metric
    if args.standardize and metric in ("haversine", "jaccard", "hamming", "precomputed"):
        raise UsageError(f"--standardize does not apply to --metric {metric}; remove it.")
    options = {"metric": metric or "euclidean", "n_jobs": args.n_jobs, "progress": args.progress}
    source = open_source(args.file, args)

    if isinstance(source, np.ndarray):
        reject_options(args, ("columns", *_ROLES), "a .npy file, whose columns have no names")
        width = 0 if metric == "precomputed" else source.size // len(source)
        features = [f"column_{number}" for number in range(1, width + 1)]
        return Request(_transform_features(source, args), options, source, features, {})

    table = source.preview
    if table.first_line:
        check_totals_row(table)
    roles = {r: table.find_column(name) for r in _ROLES if (name := getattr(args, r)) is not None}
    available = [name for name in table.cells.columns if name not in roles.values()]
    features = choose_features(source, args.columns, available, metric)
    coordinates = find_coordinates(features) if len(features) == 2 else None
    if coordinates and metric in (None, "haversine"):
        features, options["metric"] = coordinates, "haversine"
    X = source.map_chunks(methodcaller("parse_matrix", features), features)
    if name := roles.get("weight"):
        options["sample_weight"] = source.map_chunks(methodcaller("parse_numbers", name), [name])
    if name := roles.get("candidates"):
        options["candidates"] = source.map_chunks(methodcaller("parse_flags", name), [name])
    if name := roles.get("group"):
        _check_group_labels(source, name)
        options["groups"] = source.map_chunks(methodcaller("parse_labels", name), [name])
    return Request(_transform_features(X, args), options, source, features, roles)


def _check_group_labels(source: Source, name: str) -> None:
    spellings: dict[str, str] = {}
    for chunk in source.iterate_chunks(name):
        for label in chunk.get_text(name).unique(maintain_order=True):
            if (first := spellings.setdefault(fold_name(label).rstrip("."), label)) != label:
                raise UsageError(f"--group has both {first!r} and {label!r}; merge or rename them.")


def _transform_features(X: Any, args: Namespace) -> Any:
    if args.packed_bits is not None:
        if not isinstance(X, np.ndarray) or X.dtype != np.uint8:
            raise UsageError("--packed-bits needs one .npy file or Parquet list column of uint8.")
        return PackedBits(X, args.packed_bits or 8 * X.shape[-1])
    return _standardize(X) if args.standardize else X


def _standardize(X: Any) -> Any:
    low, high = np.asarray(np.stack([X.min(axis=0), X.max(axis=0)])).astype(np.float64)
    if not np.isfinite([low, high]).all():
        return X  # the library reports the location of the value
    noise = max(_FLOAT64_NOISE, 2 * np.finfo(X.dtype).eps if X.dtype.kind == "f" else 0)
    # Division by a power of two is exact, and keeps the squares from overflow and underflow.
    scale = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])
    is_constant = high / scale - low / scale <= noise * np.maximum(-low, high) / scale
    X = X / scale
    mean, deviation = np.asarray(np.stack([X.mean(axis=0), X.std(axis=0)]))  # one Dask pass
    return (X - mean) / np.where(is_constant, np.inf, deviation)

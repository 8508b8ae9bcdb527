"""Row indices, from a list on the command line or from a file of picks."""

import json
import re
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .errors import UsageError
from .output import unescape_formula
from .parquet import PARQUET_SUFFIXES
from .request import Request
from .sources import READER_OPTIONS, open_source
from .table import Table, fold_name

_ARRAY_OPTIONS = ("metric", "standardize", "packed_bits")
_TABLE_OPTIONS = (*_ARRAY_OPTIONS, "columns", "id", "weight", "candidates")


def apply_recorded_options(args: Namespace) -> None:
    """Set the options that were not given to the values recorded in a JSON file of picks."""
    record = _read_json(args.picks) if str(args.picks).lower().endswith(".json") else {}
    for name in _ARRAY_OPTIONS if args.file.lower().endswith(".npy") else _TABLE_OPTIONS:
        if getattr(args, name) is None:
            setattr(args, name, record.get(name))


def read_picks(picks: str, request: Request) -> Any:
    if re.fullmatch(r"\s*-?\d+(\s*,\s*-?\d+)*\s*", picks):
        return [int(index) for index in picks.split(",")]
    table = _open_picks(picks, request)
    if not isinstance(table, Table):
        return table
    names = table.cells.columns
    columns = {fold_name(form): name for name in names for form in (unescape_formula(name), name)}
    id_column = columns.get(fold_name(request.roles.get("id", "")))
    index_column = columns.get(request.index_column)
    if id_column is not None:
        matches = _match_ids(table, id_column, request)
        table.check_cells(id_column, np.array([*map(bool, matches)]), "FILE has no such id")
        if all(len(rows) == 1 for rows in matches):
            return [rows[0] for rows in matches]
        # An id that several rows have is resolved by the recorded index, if that is one of them.
        indices = table.parse_numbers(index_column) if index_column else [None] * len(table)
        is_resolved = [index in rows for index, rows in zip(indices, matches, strict=True)]
        table.check_cells(id_column, np.array(is_resolved), "--id has duplicates in FILE")
    if index_column is None:
        raise UsageError(f"{picks} has no column {request.index_column!r}, and no --id column.")
    return _read_indices(table, index_column, request)


def _match_ids(table: Table, name: str, request: Request) -> list[list[int]]:
    """Return the rows of FILE that have each pick's id, which may or may not be escaped."""
    forms = [{label, unescape_formula(label)} for label in table.parse_labels(name)]
    rows_by_id, offset = defaultdict(list), 0
    for chunk in request.source.iterate_chunks(request.roles["id"]):
        ids = chunk.get_text(request.roles["id"])
        for row in ids.is_in(list(set().union(*forms))).arg_true():
            rows_by_id[ids[row]].append(offset + row)
        offset += len(chunk)
    return [[row for label in labels for row in rows_by_id[label]] for labels in forms]


def _read_indices(table: Table, index_column: str, request: Request) -> Any:
    """Return the recorded indices, if FILE still has the picks' features at them."""
    indices = table.parse_numbers(index_column)
    is_valid = (indices % 1 == 0) & (indices >= 0) & (indices < len(request.source))
    table.check_cells(index_column, is_valid, "FILE has no such row")
    if names := [name for name in request.features if name in table.cells]:
        unique, inverse = np.unique(indices.astype(np.int64), return_inverse=True)
        # Either table may have decimal commas.
        to_point = pl.col(pl.String).str.replace(r"^([^,.]*),([^,.\])}]*)$", "$1.$2")
        actual, expected = (
            replace(table, cells=cells.with_columns(to_point)).parse_matrix(names)
            for cells in (table.cells, request.get_rows(unique)[inverse])
        )
        remedy = "that row of FILE has other values. If FILE has changed, match picks with --id"
        is_equal = np.isclose(actual, expected, rtol=1e-6, atol=0).all(axis=1)
        table.check_cells(index_column, is_equal, remedy)
    return indices.astype(np.int64)


def _open_picks(picks: str, request: Request) -> Any:
    suffix = Path(picks).suffix.lower()
    if suffix == ".json":
        record = _read_json(picks)
        if "ids" in record and record.get("id") == request.roles.get("id"):
            cells = {request.index_column: record["indices"], record["id"]: record["ids"]}
            return Table(picks, pl.DataFrame(cells), "pick {}".format)
        if record.get("row_count") not in (None, request.X.shape[0]):
            raise UsageError(f"{picks} is for another row count; match a table of picks by --id.")
        return record["indices"]
    options: dict[str, Any] = dict.fromkeys([*READER_OPTIONS, "scheduler"])
    if suffix not in (*PARQUET_SUFFIXES, ".npy"):
        options |= {"header": True, "decimal": "point"}
        options["quotes"] = None if suffix in (".xlsx", ".xlsm") else True
    try:
        return open_source(picks, Namespace(**options))
    except UsageError as error:
        raise UsageError(f"{error} (Options apply to FILE only: edit this file.)") from error


def _read_json(picks: str) -> dict[str, Any]:
    try:
        record = json.loads(Path(picks).read_bytes())
        return {**record, "indices": list(record["indices"])}
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{picks} is not the output of select --json.") from error

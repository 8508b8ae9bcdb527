"""The commands that read a file. Each calls one function of the library and writes its result."""

import sys
import unicodedata
from argparse import Namespace
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import fairspread as fs

from .._runtime.errors import InputError
from .._runtime.extras import require_extra
from . import output, summary, write_stdout
from .errors import UsageError, format_error
from .parquet import is_dataset, list_files
from .picks import apply_recorded_options, read_picks
from .request import Request, read_request
from .table import Table


def run_command(args: Namespace) -> int:
    """Read FILE and run `args.command` on it. Return the exit status."""
    _check_paths(args)
    apply_recorded_options(args)
    commands = {"select": _run_select, "evaluate": _run_evaluate, "frontier": _run_frontier}
    with require_extra("dask", "--scheduler"):
        client = import_module("distributed").Client(args.scheduler) if args.scheduler else None
    with client or nullcontext():
        request = read_request(args)
        status, lines = 0, list(summary.describe_input(request))
        try:
            if args.command == "compare":
                comparison = fs.compare(request.X, args.k, **request.options)
                write_stdout(f"{comparison}\n")
                status = int(not comparison.agree)
            else:
                lines += commands[args.command](args, request) or []
        except InputError as error:
            raise UsageError(format_error(error, request.format_location)) from error
    print(*lines, sep="\n", file=sys.stderr)  # last, so that a failure prints one line only
    return status


def _run_select(args: Namespace, request: Request) -> list[str]:
    options = _build_search_options(args, request)
    selection = fs.select(request.X, args.k, alpha=args.alpha, method=args.method, **options)
    rows = request.get_rows(selection.indices)
    if args.plot:
        output.plot_selection(request, selection, args.plot)
    if args.output or not args.json:
        output.write_table(rows, args.output, request, args.raw)
    if args.json:
        record = _build_record(selection, request, args)
        if "id" in request.roles:
            record["ids"] = Table(args.file, rows).get_text(record["id"]).to_list()
        output.write_json(record)
    return list(summary.describe_result(request, selection, args.k))


def _run_evaluate(args: Namespace, request: Request) -> None:
    picks = read_picks(args.picks, request)
    audit = fs.evaluate(request.X, picks, args.k, **request.options)
    k, n = args.k or len(picks), len(audit.ratios)
    if args.plot:
        output.plot_selection(request, picks, args.plot, k)
    if args.output:
        columns = {"row": np.arange(n), "nearest_pick": audit.assignment, "ratio": audit.ratios}
        output.write_table(pl.DataFrame(columns), args.output)
    if args.json:
        names = ("alpha_max", "worst_row", "max_min", "max_sum", "sum_min")
        record = {"indices": sorted(map(int, picks))} | {key: getattr(audit, key) for key in names}
        output.write_json(record | {"columns": request.features})
    else:
        details = "\n".join(summary.describe_result(request, audit, k))
        write_stdout(f"{len(picks):,} picks among {n:,} rows.\n{details}\n")


def _run_frontier(args: Namespace, request: Request) -> None:
    options = _build_search_options(args, request)
    frontier = fs.frontier(request.X, args.k, alphas=args.alphas, **options)
    records = [_build_record(selection, request, args) for selection in frontier]
    if args.plot:
        output.write_plot(frontier.plot, args.plot)
    if args.output:
        columns = ["alpha", "alpha_max", "diversity", "indices", "timed_out"]
        output.write_table(pl.DataFrame(records).select(columns), args.output)
    if args.json:
        output.write_json(records)
    else:
        timed_out = any(selection.timed_out for selection in frontier)
        write_stdout(f"{frontier}\n" + (f"{summary.TIMEOUT_MESSAGE}\n" if timed_out else ""))


def _check_paths(args: Namespace) -> None:
    is_search = args.command == "select" and args.method == "search" and not args.plot
    if (is_dataset(args.file) or args.scheduler) and not (is_search or args.command == "frontier"):
        raise UsageError("Only frontier and select --method search (no --plot) read a Parquet set.")
    if args.file == args.picks == "-":
        raise UsageError("Only one of FILE and PICKS can be standard input.")
    if args.output and Path(args.file).resolve() in args.output.resolve().parents:
        raise UsageError(f"-o {args.output} would become part of the input; write it elsewhere.")
    inputs = [*list_files(args.file), *([Path(args.picks)] if args.picks else [])]
    for option, path in (("-o", args.output), ("--plot", args.plot)):
        if path is not None:
            output.check_output_path(option, path, inputs)


def _build_search_options(args: Namespace, request: Request) -> dict[str, Any]:
    quotas = args.quotas
    if quotas is not None and args.group is None:
        raise UsageError("--quotas needs --group, the column that holds each row's group.")
    if isinstance(quotas, dict):  # normalized as the table's labels are
        quotas = {unicodedata.normalize("NFC", label): quota for label, quota in quotas.items()}
    return request.options | {
        "objective": args.objective,
        "include": None if args.picks is None else read_picks(args.picks, request),
        "quotas": None if args.group is None else quotas or "proportional",
        "effort": args.effort,
        "time_limit": args.time_limit,
        "random_state": args.random_state,
    }


def _build_record(selection: fs.Selection, request: Request, args: Namespace) -> dict[str, Any]:
    names = ("diversity", "alpha_max", "alpha", "worst_row", "objective", "metric", "timed_out")
    options = request.roles | {"standardize": args.standardize, "packed_bits": args.packed_bits}
    record = {"indices": selection.indices.tolist()} | {n: getattr(selection, n) for n in names}
    record |= {"columns": request.features, "row_count": request.X.shape[0]}
    return record | {name: value for name, value in options.items() if value is not None}

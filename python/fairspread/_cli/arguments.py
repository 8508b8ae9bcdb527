"""The commands and their options."""

import csv
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from pathlib import Path
from typing import NoReturn, get_args

from .. import __version__
from .._api.selection import Method
from .._backends.metric_spec import METRICS
from .._model.objectives import Objective


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fairspread: error: {message} (see {self.prog} --help)\n")


def build_parser() -> ArgumentParser:
    root = _Parser(
        prog="fairspread",
        description="Pick k diverse rows so that every row still has a pick nearby.",
        epilog="example: fairspread select sites.csv -k 20 --metric haversine -o picks.csv",
    )
    root.add_argument("--version", action="version", version=f"fairspread {__version__}")
    commands = root.add_subparsers(dest="command", required=True, title="commands")

    def add_command(name: str, purpose: str) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    select = add_command("select", "pick k rows of a table")
    _add_input_options(select)
    add = select.add_argument
    alpha_help = "the largest ratio of pick distance to fair radius: 1 or more, inf or auto"
    add("--alpha", type=_parse_alpha, default="auto", help=f"{alpha_help} (default)")
    add("--method", choices=get_args(Method), default="search", help="default: search")
    add("--raw", action="store_true", help="do not escape formulas in CSV and TSV output")
    _add_search_options(select)
    _add_output_options(select, "the picked rows")

    evaluate = add_command("evaluate", "measure how fair and diverse some picks are")
    _add_input_options(evaluate, k="the k that sets the fair radii (default: the number of picks)")
    evaluate.add_argument("picks", metavar="PICKS", help="select's output, or indices such as 0,4")
    _add_output_options(evaluate, "each row's nearest pick and ratio")

    frontier = add_command("frontier", "show what fairness costs in diversity")
    _add_input_options(frontier)
    frontier.add_argument("--alphas", type=_parse_alphas, metavar="A,B", help="such as 1,1.5,inf")
    _add_search_options(frontier)
    _add_output_options(frontier, "the alphas and their picks")

    _add_input_options(add_command("compare", "check the compiled kernels against the reference"))
    add_command("demo", "compare fair picks with plain farthest-first on generated data")
    root.set_defaults(picks=None, group=None, scheduler=None, output=None, plot=None)
    return root


def _add_input_options(command: ArgumentParser, k: str | None = None) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="CSV, TSV, xlsx, .npy, Parquet (file, directory, glob) or -")
    add("-k", type=int, required=k is None, help=k or "how many rows to pick")
    metrics = ", ".join(METRICS)
    add("--metric", help=f"{metrics} (default: haversine for lat and lon, else euclidean)")
    add("--packed-bits", type=int, nargs="?", const=0, metavar="BITS", help="8 bits per byte")
    add("--n-jobs", type=int, metavar="N", help="threads (default: all usable cores)")
    add("--progress", action=BooleanOptionalAction, help="default: for long runs in a terminal")

    add = command.add_argument_group("columns").add_argument
    add("--columns", type=_parse_list, metavar="A,B", help="the features, by name or as 'x*'")
    add("--standardize", action=BooleanOptionalAction, help="scale to mean 0 and variance 1")
    add("--id", metavar="COLUMN", help="names the rows, and is not a feature")
    add("--weight", metavar="COLUMN", help="each row's weight, such as its population")
    add("--candidates", metavar="COLUMN", help="yes or no: whether the row may be picked")

    add = command.add_argument_group("reading CSV, TSV and xlsx").add_argument
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--separator", type=_parse_separator, metavar="CHAR", help="default: tab ; | , or spaces")
    add("--decimal", choices=["point", "comma"], help="the decimal mark, if it is ambiguous")
    add("--quotes", action=BooleanOptionalAction, help='whether " encloses cells')
    add("--skip-lines", type=_parse_count, metavar="N", help="the table starts after N lines")
    add("--header", action=BooleanOptionalAction, help="whether the first line names the columns")
    add("--sheet", metavar="NAME", help="the sheet to read, if there are several")


def _add_search_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("the search").add_argument
    add("--objective", choices=get_args(Objective), default="max-min", help="default: max-min")
    add("--include", dest="picks", help="rows to keep: indices, or a file that select wrote")
    add("--group", metavar="COLUMN", help="each row's group, for --quotas")
    add("--quotas", type=_parse_quotas, help="such as east=3,west=1:4 (default: proportional)")
    add("--effort", type=float, default=1.0, help="scales the search's budget (default: 1)")
    add("--time-limit", type=float, metavar="SECONDS", help="ends the improvement early")
    add("--random-state", "--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--scheduler", metavar="ADDRESS", help="the Dask scheduler that reads the Parquet files")


def _add_output_options(command: ArgumentParser, content: str) -> None:
    add = command.add_argument_group("output").add_argument
    formats = ".csv, .tsv, .parquet or .xlsx"
    add("-o", "--output", type=Path, metavar="OUT", help=f"write {content} as {formats}")
    add("--plot", type=Path, metavar="PNG", help="draw the result as .png, .svg or .pdf")
    add("--json", action="store_true", help="print the result as JSON")


def _parse_list(text: str) -> list[str]:
    """Split at commas, except inside double quotes."""
    items = [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]
    if not items or not all(items):
        raise ArgumentTypeError(f"{text!r} has an empty item")
    return items


def _parse_alpha(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number such as 1.5, or inf") from None


def _parse_alphas(text: str) -> list[float | str]:
    return [_parse_alpha(item) for item in _parse_list(text)]


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a non-negative integer")
    return int(text)


def _parse_separator(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character.encode()) != 1 or character in '"\r\n':
        raise ArgumentTypeError(f"{text!r} is not 'tab' or one character such as ';'")
    return character


def _parse_quotas(text: str) -> str | dict[str, tuple[int, int]]:
    if text == "proportional":
        return text
    quotas = {}
    for item in _parse_list(text):
        match = re.fullmatch(r"(.+?)\s*=\s*(\d+)(?::(\d+))?", item)
        if not match:
            raise ArgumentTypeError(f"{item!r} is not LABEL=COUNT or LABEL=LOW:HIGH")
        label, low, high = match.groups()
        if label in quotas:
            raise ArgumentTypeError(f"{label!r} is listed twice")
        quotas[label] = int(low), int(high or low)
    return quotas

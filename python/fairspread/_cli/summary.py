"""The text summary of the input and the result."""

from collections.abc import Iterator

import numpy as np

from .. import Audit, Selection
from .._model.objectives import OBJECTIVES
from .request import Request
from .table import format_names

TIMEOUT_MESSAGE = "The time limit ended the search early."


def describe_input(request: Request) -> Iterator[str]:
    table, metric = request.preview, request.options["metric"]
    if table is None:
        yield f"Columns: all of an array of shape {request.source.shape}; metric: {metric}."
        return
    if (table.first_line or 1) > 1:
        yield f"The table starts on line {table.first_line}."
    roles = "".join(f"; {role}: {name!r}" for role, name in request.roles.items())
    decimal = " (with decimal commas)" if table.decimal_comma else ""
    yield f"Columns: {format_names(request.features)}{decimal}{roles}; metric: {metric}."
    used = {*request.features, *request.roles.values()}
    if unused := [name for name in table.cells.columns if name not in used]:
        yield f"Not used: {format_names(unused, 30)}."


def describe_result(request: Request, result: Selection | Audit, k: int) -> Iterator[str]:
    """Describe diversity and fairness. `k` is the one that sets the fair radii."""
    if isinstance(result, Selection):
        yield f"Picked {k:,} of {request.X.shape[0]:,} rows."
        values = {result.objective: result.diversity}
    else:
        values = {"max-min": result.max_min, "max-sum": result.max_sum, "sum-min": result.sum_min}
    unit = {"haversine": " km", "angular": " radians"}.get(request.options["metric"], "")
    for objective, value in values.items():
        yield f"Diversity ({objective}): {value:.6g}{unit}, {OBJECTIVES[objective].description}."
    yield from _describe_fairness(request, result, k)
    if isinstance(result, Selection) and result.optimal:
        yield f"No selection at alpha {result.alpha:g} is more diverse."
    if isinstance(result, Selection) and result.timed_out:
        yield TIMEOUT_MESSAGE


def _describe_fairness(request: Request, result: Selection | Audit, k: int) -> Iterator[str]:
    if result.alpha_max is None:
        yield "Fairness was not measured, as --alpha is inf; `fairspread evaluate` measures it."
        return
    total = "the weight" if "weight" in request.roles else "the rows"
    bound = np.ceil(round(result.alpha_max * 1000, 9)) / 1000  # rounded up, to stay a bound
    claim = f"Every row has a pick within {bound:g} times the distance to its nearest 1/{k} of"
    failure = "A row with fair radius 0 has no pick at distance 0."
    yield f"alpha_max: {bound:g}. " + (f"{claim} {total}." if np.isfinite(bound) else failure)
    name = request.roles.get("id")
    label = f" ({str(request.get_rows(np.array([result.worst_row]))[name][0])!r})" if name else ""
    yield f"Worst served: row {result.worst_row}{label}, counting from 0."

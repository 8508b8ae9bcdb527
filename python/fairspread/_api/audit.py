"""Exact radii, regions and audits."""

from typing import Any

import numpy as np

from .._data.block import Block
from .._data.dataset import Dataset
from .._model.objectives import MAX_MIN, MAX_SUM, SUM_MIN, PickDistances
from .._model.results import Audit, Regions, Selection, Solution, Traversal
from .._radii.exact import compute_all_radii
from .._radii.fairness import assign_with_ratios
from .._runtime.errors import Argument, InputValueError
from .._solvers.li_wang import compute_regions
from .._types import Floats
from .._validation import options
from .._validation.arrays import as_indices
from .datasets import open_local_dataset


def evaluate(
    X: Any,
    indices: Any,
    k: int | None = None,
    *,
    metric: str | None = None,
    sample_weight: Any = None,
    candidates: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Audit:
    """Measure the fairness and diversity of any selection, exactly.

    `indices` are row indices, or a result that has them. `k` sets the radii, and is by
    default the number of picks. `metric` is by default that of a `Selection`, and otherwise
    "euclidean". The other parameters are those of `select`.
    """
    metric = resolve_metric(metric, indices)
    attributes = {"sample_weight": sample_weight, "candidates": candidates}
    with open_local_dataset("evaluate", X, metric, n_jobs, progress, **attributes) as data:
        picks = take_picks(data, "indices", indices)
        k = options.check_pick_count(len(picks) if k is None else k, data.row_count)
        radii = compute_all_radii(data, data.all_rows, k)
        assignment, ratios = assign_with_ratios(data.backend, data.all_rows, radii, picks)
        distances = PickDistances(data.backend, picks.rows)
        values = (spec.compute_value(distances) for spec in (MAX_MIN, MAX_SUM, SUM_MIN))
        return Audit(float(ratios.max()), int(ratios.argmax()), ratios, assignment, *values)


def fair_radii(
    X: Any,
    k: int,
    *,
    metric: str = "euclidean",
    sample_weight: Any = None,
    candidates: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """Each row's exact distance to its ceil(n/k)-th nearest row, itself included.

    The parameters are those of `select`.
    """
    attributes = {"sample_weight": sample_weight, "candidates": candidates}
    with open_local_dataset("fair_radii", X, metric, n_jobs, progress, **attributes) as data:
        return compute_all_radii(data, data.all_rows, options.check_pick_count(k, data.row_count))


def fair_regions(
    X: Any,
    k: int,
    alpha: float = 1,
    *,
    metric: str = "euclidean",
    sample_weight: Any = None,
    candidates: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Regions:
    """The paper's Algorithms 1 and 2: at most k disjoint balls, with quotas.

    Every alpha-fair selection has a pick in each ball, and any that has is 3 alpha-fair. The
    result's `groups` and `quotas` can be passed to the solvers.
    """
    alpha = options.check_positive("alpha", options.check_alpha(alpha))
    attributes = {"sample_weight": sample_weight, "candidates": candidates}
    with open_local_dataset("fair_regions", X, metric, n_jobs, progress, **attributes) as data:
        k = options.check_pick_count(k, data.row_count)
        radii = compute_all_radii(data, data.all_rows, k)
        return compute_regions(data, data.all_rows, k, alpha, radii)


def resolve_metric(metric: str | None, picks: Any) -> str:
    """`metric` if it is given, or else the one under which `picks` were selected."""
    if metric is not None:
        return metric
    return picks.metric if isinstance(picks, Selection) else "euclidean"


def take_picks(data: Dataset, name: str, picks: Any) -> Block:
    """The rows of the argument `name`, which holds row indices or a result that has them."""
    if isinstance(picks, Selection | Solution | Traversal):
        picks = picks.indices
    ids = np.sort(as_indices(name, picks, data.row_count))
    if not len(ids):
        raise InputValueError(t"{Argument(name)} is empty; pass at least one row index.")
    return data.take(ids)

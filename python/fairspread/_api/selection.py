"""`select` and `frontier`."""

import math
from collections.abc import Iterable
from typing import Any, Literal, get_args

from .._data.dataset import Dataset
from .._data.gathered import GatheredDataset
from .._data.local import LocalDataset
from .._model.objectives import Objective
from .._model.problem import Problem, Settings
from .._model.results import FairnessError, Frontier, Selection
from .._radii.factory import are_exact_radii_cheap
from .._radii.provider import ExactRadii
from .._runtime.errors import Argument, InputTypeError, InputValueError
from .._search.alpha_search import search_selection, trace_frontier
from .._solvers.li_wang import select_by_regions
from .._solvers.mip.limits import check_exact_size, check_lp_size
from .._validation import options
from .._validation.constraints import check_groups_have_quotas
from .datasets import open_dataset, open_local_dataset

Method = Literal["search", "exact", "greedy", "paper", "paper-lp"]


def select(
    X: Any,
    k: int,
    *,
    objective: Objective = "max-min",
    alpha: float | str = "auto",
    metric: str = "euclidean",
    method: Method = "search",
    include: Any = None,
    candidates: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    quotas: Any = None,
    effort: float = 1.0,
    time_limit: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """Pick k rows that are far apart, so that every row still has a pick nearby.

    A row's fair radius is the distance to its ceil(n/k)-th nearest row, itself included. A
    selection is alpha-fair when every row has a pick within alpha times its radius.

    Parameters
    ----------
    X : array-like of shape (n, d), PackedBits or Dask array
        The points. A 1-D input is n points on a line. Never modified.
    k : int
        How many rows to pick.
    objective : {"max-min", "max-sum", "sum-min"}
        What to maximize: the smallest distance between picks, the sum over all pairs, or the
        sum of each pick's distance to its nearest other pick.
    alpha : float or "auto"
        A number from 1 up is met, or FairnessError is raised. "auto" takes the lowest of 1,
        1.05, 1.1, ... that is reached. `math.inf` drops fairness.
    metric : str
        "euclidean", "manhattan", "cosine", "angular", "haversine" (latitude and longitude in
        degrees, giving km), "jaccard", "hamming" or "precomputed" (square or condensed).
    method : {"search", "exact", "greedy", "paper", "paper-lp"}
        "search" meets alpha. "exact" also proves optimality, on small inputs. "greedy" is
        2 alpha-fair. "paper" is Li and Wang's 3 alpha-fair pipeline, and "paper-lp" its
        variant for sum-min.
    include : row indices, optional
        Rows that must be picked. They count toward k.
    candidates : mask or row indices, optional
        The rows that may be picked. All rows are still covered.
    sample_weight : array-like of shape (n,), optional
        A row of weight w counts as w people.
    groups, quotas : optional
        A label for each row, and `{label: count or (low, high)}` or "proportional".
    effort : float
        Scales the search's budget, which is counted in work so that results repeat.
    time_limit : float, optional
        Seconds after which improvement ends. A first selection and its check always finish.
    random_state : int, numpy.random.Generator or None
    n_jobs : int, optional
        Threads; by default all usable cores. The result does not depend on it.
    progress : bool, optional
        Show a bar; by default only for long work in a terminal or a notebook.

    Raises
    ------
    FairnessError
        If `alpha` was not reached. It carries the fairest selection found.
    """
    options.check_choice("method", method, get_args(Method))
    target = options.check_alpha_or_auto(alpha)
    settings = Settings.from_arguments(objective, effort, time_limit, random_state)
    check_groups_have_quotas(groups, quotas)
    attributes = {"sample_weight": sample_weight, "candidates": candidates, "groups": groups}
    if method == "search":
        with open_dataset(X, metric, n_jobs, progress, **attributes) as dataset:
            return search_selection(
                _create_problem(dataset, k, settings, include, quotas, target), target
            )
    if method != "exact":
        constraints = {"include": include, "candidates": candidates, "groups": groups}
        budget = {"time_limit": time_limit, "effort": None if effort == 1 else effort}
        _check_not_given(method, constraints | budget)
    caller = t"{Argument('method', method)}"
    with open_local_dataset(caller, X, metric, n_jobs, progress, **attributes) as data:
        problem = Problem(
            data, k, settings, include, quotas, lambda data, k, _: ExactRadii(data, k)
        )
        if method == "exact":
            return _select_exactly(problem, data, target)
        if method == "paper-lp":
            check_lp_size(data.row_count)
        return select_by_regions(problem, method, target or 1.0)


def frontier(
    X: Any,
    k: int,
    objective: Objective = "max-min",
    alphas: Iterable[float] | None = None,
    *,
    metric: str = "euclidean",
    include: Any = None,
    candidates: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    quotas: Any = None,
    effort: float = 1.0,
    time_limit: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Frontier:
    """What fairness costs: selections from the fairest to the most diverse.

    Diversity never falls along the result. By default the alphas run from the one that
    `alpha="auto"` reaches to infinity; each of `alphas` is guaranteed, as in `select`, whose
    other parameters this shares.
    """
    targets = None
    if alphas is not None:
        argument = Argument("alphas")
        if not isinstance(alphas, Iterable) or isinstance(alphas, str):
            raise InputTypeError(t"{argument} must be a list of numbers, not {alphas!r}.")
        targets = sorted({options.check_alpha(alpha, t"each of {argument}") for alpha in alphas})
        if not targets:
            raise InputValueError(t"{argument} is empty; list some values, or pass None.")
    settings = Settings.from_arguments(objective, effort, time_limit, random_state)
    check_groups_have_quotas(groups, quotas)
    attributes = {"sample_weight": sample_weight, "candidates": candidates, "groups": groups}
    with open_dataset(X, metric, n_jobs, progress, **attributes) as data:
        return trace_frontier(_create_problem(data, k, settings, include, quotas, None), targets)


def _create_problem(
    data: Dataset, k: int, settings: Settings, include: Any, quotas: Any, alpha: float | None
) -> Problem:
    k = options.check_pick_count(k, data.row_count)
    if data.resident_block is None and alpha != math.inf and are_exact_radii_cheap(data, k):
        data = GatheredDataset(data)
    return Problem(data, k, settings, include, quotas)


def _select_exactly(problem: Problem, data: LocalDataset, alpha: float | None) -> Selection:
    """The search's selection is the exact solver's first incumbent."""
    from .._solvers.mip.exact import ExactSolver

    check_exact_size(data.row_count)
    with data.progress.stage("first selection", 0.1):
        try:
            start = search_selection(problem, alpha)
        except FairnessError as error:
            start = error.best
    return ExactSolver(problem, data.all_rows, alpha, start.indices).solve()


def _check_not_given(method: str, arguments: dict[str, object]) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputValueError(
                t"{Argument('method', method)} does not support {Argument(name)}; drop it, or use "
                t"{Argument('method', 'search')}."
            )

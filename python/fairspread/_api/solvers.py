"""The diversity solvers without a fairness constraint."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends.protocol import DistanceBackend, Quotas
from .._backends.row_matrix import RowMatrix
from .._model.certification import check_side_constraints
from .._model.objectives import MAX_MIN, MAX_SUM, SUM_MIN, ObjectiveSpec
from .._model.problem import Problem, Settings
from .._model.results import Solution, Traversal
from .._runtime.errors import Argument, InputValueError
from .._solvers.farthest_first import traverse_farthest_first
from .._solvers.li_wang import DEFAULT_EPS, solve_fmmd_s
from .._types import NO_ROWS, Indices
from .._validation import options
from .._validation.arrays import as_indices
from .._validation.constraints import check_groups_have_quotas
from .datasets import open_dataset, open_local_dataset


def gmm(
    X: Any,
    k: int,
    start: Any = 0,
    *,
    min_distance: float | None = None,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Traversal:
    """Gonzalez's farthest-first traversal, within a factor 2 of the best max-min.

    `start` is a row index or a list of them, which count toward k. The traversal stops
    early when the farthest row is nearer than `min_distance`.
    """
    threshold = (
        0.0 if min_distance is None else options.check_non_negative("min_distance", min_distance)
    )
    with open_dataset(X, metric, n_jobs, progress) as data:
        k = options.check_pick_count(k, data.row_count)
        start = as_indices("start", start, data.row_count)
        if not 1 <= len(start) <= k:
            raise InputValueError(
                t"{Argument('start')} must have from 1 to {Argument('k', k)} rows, not "
                t"{len(start)}."
            )
        with data.progress.stage("farthest-first", 1):
            return Traversal(*traverse_farthest_first(data, start, k, threshold))


def fmmd_s(
    X: Any,
    k: int,
    groups: Any = None,
    quotas: Any = None,
    *,
    eps: float = DEFAULT_EPS,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Max-min under group quotas, within a factor 5 / (1 - eps) (Wang et al., SDM 2023)."""
    eps = options.check_positive("eps", eps, upper_bound=1)

    def solve(backend: DistanceBackend, rows: RowMatrix, bounds: Quotas) -> Indices:
        fallback = _satisfy_quotas(backend, rows, bounds)
        return solve_fmmd_s(backend.create_solvers(), rows, bounds, fallback, eps)

    return _run_solver("fmmd_s", solve, MAX_MIN, X, k, groups, quotas, metric, n_jobs, progress)


def max_sum_local_search(
    X: Any,
    k: int,
    groups: Any = None,
    quotas: Any = None,
    *,
    eps: float = DEFAULT_EPS,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Max-sum under group quotas, within a factor 2 + eps (Abbassi et al., KDD 2013)."""
    eps = options.check_positive("eps", eps)

    def solve(backend: DistanceBackend, rows: RowMatrix, bounds: Quotas) -> Indices:
        return backend.create_solvers().solve_max_sum_local_search(rows, bounds, eps)

    return _run_solver(
        "max_sum_local_search", solve, MAX_SUM, X, k, groups, quotas, metric, n_jobs, progress
    )


def sum_min_coreset(
    X: Any,
    k: int,
    groups: Any = None,
    quotas: Any = None,
    *,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Sum-min under group quotas, after Mahabadi and Trajanovski (NeurIPS 2023)."""

    def solve(backend: DistanceBackend, rows: RowMatrix, bounds: Quotas) -> Indices:
        fallback = _satisfy_quotas(backend, rows, bounds)
        return backend.create_solvers().solve_sum_min_coreset(rows, bounds, fallback)

    return _run_solver(
        "sum_min_coreset", solve, SUM_MIN, X, k, groups, quotas, metric, n_jobs, progress
    )


def sum_min_lp(
    X: Any,
    k: int,
    groups: Any = None,
    quotas: Any = None,
    *,
    metric: str = "euclidean",
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Sum-min under group quotas by LP rounding, after Bhaskara et al. (NeurIPS 2016)."""
    from .._solvers.mip.sum_min_lp import round_lp

    seed = options.check_random_state(random_state)

    def solve(backend: DistanceBackend, rows: RowMatrix, bounds: Quotas) -> Indices:
        return round_lp(backend, rows, bounds, seed)

    return _run_solver("sum_min_lp", solve, SUM_MIN, X, k, groups, quotas, metric, n_jobs, progress)


def greedy_pairs(
    X: Any,
    k: int,
    *,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Max-sum by farthest pairs, within a factor 2 (Hassin, Rubinstein and Tamir, 1997)."""

    def solve(backend: DistanceBackend, rows: RowMatrix, bounds: Quotas) -> Indices:
        return backend.create_solvers().select_greedy_pairs(rows, bounds.k)

    return _run_solver("greedy_pairs", solve, MAX_SUM, X, k, None, None, metric, n_jobs, progress)


def _run_solver(
    name: str,
    solve: Callable[[DistanceBackend, RowMatrix, Quotas], Indices],
    objective: ObjectiveSpec,
    X: Any,
    k: int,
    groups: Any,
    quotas: Any,
    metric: str,
    n_jobs: int | None,
    progress: bool | None,
) -> Solution:
    check_groups_have_quotas(groups, quotas)
    with open_local_dataset(name, X, metric, n_jobs, progress, groups=groups) as data:
        problem = Problem(data, k, Settings(objective), quotas=quotas)
        if problem.k in (1, data.row_count):
            solve = _satisfy_quotas
        with data.progress.stage(name, 1):
            bounds = problem.get_quotas(data.all_rows)
            indices = solve(data.triangle_backend, data.all_rows.rows, bounds)
        picks = data.all_rows[np.sort(indices)]
        check_side_constraints(problem, picks)
        return Solution(picks.ids, problem.compute_diversity(picks))


def _satisfy_quotas(backend: DistanceBackend, rows: RowMatrix, bounds: Quotas) -> Indices:
    return backend.create_solvers().complete_selection(rows, bounds, NO_ROWS, None)

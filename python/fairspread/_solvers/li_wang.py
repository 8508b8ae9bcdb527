"""Li and Wang's pipeline, and the greedy method that shares its regions."""

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._backends.protocol import Quotas, Solvers
from .._backends.row_matrix import RowMatrix
from .._data.block import Block
from .._data.dataset import Dataset
from .._model.certification import certify_selection
from .._model.objectives import MAX_MIN, MAX_SUM, SUM_MIN, ObjectiveSpec
from .._model.problem import Problem
from .._model.results import Regions, Selection
from .._runtime.errors import X_ARGUMENT, Argument, InputValueError, Location, Message
from .._types import NO_ROWS, Floats, Indices

DEFAULT_EPS = 0.05
_ROUNDING_FACTOR = 1 + 1e-12
"""Without it, rounding makes the regions of a collinear grid overlap."""
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__))


def get_triangle_factor(data: Dataset, factor: int) -> int:
    """What a factor from the triangle inequality becomes under the data's metric."""
    return int(factor**data.metric_spec.metric.power)


def compute_regions(data: Dataset, all_rows: Block, k: int, alpha: float, radii: Floats) -> Regions:
    """The paper's Algorithms 1 and 2."""
    order = np.argsort(radii, kind="stable")
    if all_rows.weights is not None:
        order = order[all_rows.weights[order] > 0]
    factor = get_triangle_factor(data, 2) * alpha * _ROUNDING_FACTOR
    centers = data.solvers.find_region_centers(all_rows.rows, radii, order, factor)
    count = len(centers)
    if count > k:
        raise _build_non_metric_error(f"there are {count} regions for {k} picks")
    groups = data.solvers.assign_regions(all_rows.rows, centers, radii[centers], alpha)
    if groups.min() < -1:
        raise _build_non_metric_error(t"{Location(int(groups.argmin()))} is in two regions")
    outside_count, *sizes = np.bincount(groups + 1, minlength=count + 1).tolist()
    quotas = {region: (1, min(size, k - count + 1)) for region, size in enumerate(sizes)}
    if outside_count:
        quotas[-1] = (0, min(outside_count, k - count))
    return Regions(centers, alpha * radii[centers], groups, quotas)


def convert_to_quotas(regions: Regions, k: int) -> Quotas:
    """The regions in order, then the rows outside them as one more group."""
    count = len(regions.centers)
    bounds = [regions.quotas.get(label, (0, 0)) for label in [*range(count), -1]]
    low, high = (np.array(column, np.int64) for column in zip(*bounds, strict=True))
    return Quotas(k, np.where(regions.groups < 0, count, regions.groups), low, high)


def solve_fmmd_s(
    solvers: Solvers, rows: RowMatrix, quotas: Quotas, fallback: Indices, eps: float
) -> Indices:
    indices, finished = solvers.solve_fmmd_s(rows, quotas, fallback, eps)
    if not finished:
        warnings.warn(
            "FMMD-S reached its limit of branch-and-bound nodes at a threshold. The picks satisfy "
            "their quotas, but the approximation factor is not proved for them.",
            RuntimeWarning,
            skip_file_prefixes=(_PACKAGE_DIRECTORY,),
        )
    return indices


@dataclass(frozen=True)
class _QuotaProblem:
    """The problem that remains once the regions have replaced the fairness constraint."""

    problem: Problem
    rows: RowMatrix
    quotas: Quotas
    start: Indices
    """The centers of the regions, or any one row if there are none."""
    solvers: Solvers
    """For distances that obey the triangle inequality."""

    def solve_farthest_first(self) -> Indices:
        return self.solvers.traverse_farthest_first(self.rows, self.start, self.quotas.k, 0.0)[0]

    def solve_greedily(self) -> Indices:
        solvers, objective = self.problem.data.solvers, self.problem.settings.objective
        return solvers.complete_greedily(self.rows, self.start, self.quotas.k, objective.name)

    def solve_fmmd_s(self) -> Indices:
        fallback = self.solve_farthest_first()
        return solve_fmmd_s(self.solvers, self.rows, self.quotas, fallback, DEFAULT_EPS)

    def solve_local_search(self) -> Indices:
        return self.solvers.solve_max_sum_local_search(self.rows, self.quotas, DEFAULT_EPS)

    def solve_coreset(self) -> Indices:
        return self.solvers.solve_sum_min_coreset(
            self.rows, self.quotas, self.solve_farthest_first()
        )

    def solve_lp_rounding(self) -> Indices:
        from .mip.sum_min_lp import round_lp

        backend, seed = self.problem.data.triangle_backend, self.problem.settings.seed
        return round_lp(backend, self.rows, self.quotas, seed)


@dataclass(frozen=True)
class RegionMethod:
    alpha_factor: int
    """The result is fair at this multiple of alpha."""
    solvers: dict[ObjectiveSpec, Callable[[_QuotaProblem], Indices]]


REGION_METHODS = {
    "greedy": RegionMethod(
        2,
        {
            MAX_MIN: _QuotaProblem.solve_farthest_first,
            MAX_SUM: _QuotaProblem.solve_greedily,
            SUM_MIN: _QuotaProblem.solve_greedily,
        },
    ),
    "paper": RegionMethod(
        3,
        {
            MAX_MIN: _QuotaProblem.solve_fmmd_s,
            MAX_SUM: _QuotaProblem.solve_local_search,
            SUM_MIN: _QuotaProblem.solve_coreset,
        },
    ),
    "paper-lp": RegionMethod(3, {SUM_MIN: _QuotaProblem.solve_lp_rounding}),
}


def solve_by_regions(problem: Problem, all_rows: Block, method: str, alpha: float) -> Block:
    data, k = problem.data, problem.k
    solve = problem.settings.get_implementation(REGION_METHODS[method].solvers, method)
    centers, quotas = NO_ROWS, Quotas.unconstrained(data.row_count, k)
    if alpha < math.inf:
        regions = compute_regions(data, all_rows, k, alpha, problem.radii.get_radii(all_rows))
        centers, quotas = regions.centers, convert_to_quotas(regions, k)
    indices = centers if len(centers) else np.zeros(1, np.int64)
    if k == data.row_count:
        indices = all_rows.ids
    elif k > 1:
        solvers = data.triangle_backend.create_solvers()
        with data.progress.stage("selecting", 0.9):
            indices = solve(_QuotaProblem(problem, all_rows.rows, quotas, indices, solvers))
    return all_rows[np.sort(indices)]


def select_by_regions(problem: Problem, method: str, alpha: float) -> Selection:
    data = problem.data
    picks = solve_by_regions(problem, data.all_rows, method, alpha)
    guaranteed = get_triangle_factor(data, REGION_METHODS[method].alpha_factor) * alpha
    if alpha < math.inf:
        worst = problem.radii.measure_fairness(picks)
        if worst.alpha > guaranteed * _ROUNDING_FACTOR**2:
            raise _build_non_metric_error(t"{Location(worst.row)} has ratio {worst.alpha:.6g}")
        guaranteed = max(guaranteed, worst.alpha)
    return certify_selection(problem, picks, guaranteed)


def _build_non_metric_error(evidence: Message) -> InputValueError:
    return InputValueError(
        t"The distances in {X_ARGUMENT} violate the triangle inequality ({evidence}), which "
        t"regions require; use {Argument('method', 'search')} or {Argument('method', 'exact')}."
    )

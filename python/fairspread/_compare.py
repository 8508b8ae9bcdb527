"""Each compiled kernel beside its reference, on the caller's own data."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._api.datasets import active_backend, open_local_dataset
from ._backends.protocol import DistanceBackend, Quotas, SearchTask, Solvers
from ._data.local import LocalDataset
from ._model.objectives import MAX_MIN, MAX_SUM, SUM_MIN
from ._radii.exact import compute_all_radii
from ._radii.fairness import find_worst_ratio
from ._runtime.errors import X_ARGUMENT, InputValueError
from ._solvers.li_wang import DEFAULT_EPS, compute_regions, convert_to_quotas
from ._types import NO_ROWS, Floats
from ._validation.options import check_pick_count
from .reference._backend import ReferenceBackend
from .reference._distances import MAX_CACHED_DISTANCES

# The reference handles about 10^8 coordinates a second, and a distance costs about two more.
MAX_COORDINATE_OPERATIONS = 2 * 10**9
# The time of its solvers is at least quadratic in k.
MAX_SOLVER_PICKS = 128
# Its greedy_pairs reads all distances k/2 times, so they must fit in its cache.
MAX_ROWS_FOR_PAIRS = math.isqrt(MAX_CACHED_DISTANCES)


@dataclass(frozen=True)
class Check:
    """One kernel's row of the table."""

    kernel: str
    agree: bool
    compiled_seconds: float
    reference_seconds: float


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It prints as a table."""

    checks: tuple[Check, ...]
    skipped: tuple[str, ...]
    """What was left out, and why."""

    @property
    def agree(self) -> bool:
        """Whether every kernel that was run agrees with its reference."""
        return all(check.agree for check in self.checks)

    def __repr__(self) -> str:
        lines = [f"{'kernel':<24}{'agree':>6}{'compiled':>14}{'reference':>14}{'speed-up':>10}"]
        for check in self.checks:
            compiled, reference = check.compiled_seconds, check.reference_seconds
            lines.append(
                f"{check.kernel:<24}{'yes' if check.agree else 'NO':>6}{compiled * 1e3:>11,.2f} ms"
                f"{reference * 1e3:>11,.2f} ms{reference / max(compiled, 1e-9):>9,.1f}×"
            )
        return "\n".join([*lines, *(f"Skipped {note}" for note in self.skipped)])


def compare(
    X: Any,
    k: int,
    *,
    metric: str = "euclidean",
    sample_weight: Any = None,
    candidates: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Run every compiled kernel and its plain-Python reference on X, and time both.

    Kernels agree when their results are equal to the bit. There are two exceptions: `estimate_top2`
    is approximate, and the two searches are different algorithms, which agree when
    each meets its guarantees.

    The reference is slow, so X may have about 10,000 rows of 16 columns, or 1,500 of 768.
    Solvers that would still take very long are skipped, and the result says so. The parameters
    are those of `select`.
    """
    arguments = "compare", X, metric, n_jobs
    attributes = {"sample_weight": sample_weight, "candidates": candidates}
    with (
        open_local_dataset(*arguments, progress, **attributes) as compiled,
        active_backend.set(ReferenceBackend),
        open_local_dataset(*arguments, False, **attributes) as reference,
    ):
        runner = _ComparisonRunner(compiled, reference, check_pick_count(k, compiled.row_count))
        _check_size(compiled)
        runner.run_checks()
        return Comparison(tuple(runner.checks), tuple(runner.skipped))


def _check_size(data: LocalDataset) -> None:
    columns = data.metric_spec.width if data.metric_spec.matrix is None else 2
    max_rows = math.isqrt(MAX_COORDINATE_OPERATIONS // (columns + 2))
    if data.row_count > max_rows:
        raise InputValueError(
            t"{X_ARGUMENT} has {data.row_count:,} rows, on which the reference would be very slow; "
            t"pass a sample of at most {max_rows:,} of them."
        )


def _are_identical(compiled: Any, reference: Any) -> bool:
    if isinstance(compiled, tuple):
        return all(map(_are_identical, compiled, reference, strict=True))
    return np.array_equal(compiled, reference)


def _are_proportional(*results: Any) -> bool:
    """Whether two results of `estimate_top2`, each in its own unit, approximately match."""
    estimate, exact = (np.array(result[1:]) / (np.max(result[1:]) or 1) for result in results)
    return np.allclose(estimate, exact, rtol=0, atol=0.05)


class _ComparisonRunner:
    """Both backends get the same input for each kernel, so one disagreement causes no others."""

    def __init__(self, compiled: LocalDataset, reference: LocalDataset, k: int) -> None:
        self.data, self.reference, self.k = compiled, reference, k
        self.checks: list[Check] = []
        self.skipped: list[str] = []

    def run_checks(self) -> None:
        radii = self._check("fair_radii", lambda d: compute_all_radii(d, d.all_rows, self.k))
        self._check_distances(radii)
        quotas = self._check_regions(radii)
        if self.k in (1, self.data.row_count):
            self.skipped.append("the solvers and the search: k=1 and k=n do not need them.")
        elif self.k > MAX_SOLVER_PICKS:
            self.skipped.append(f"the solvers and the search: too slow for k > {MAX_SOLVER_PICKS}.")
        else:
            for name, solve in self._list_solvers(quotas):
                self._check_solver(name, solve)
            self._check_search(radii)

    def _check(
        self,
        kernel: str,
        call: Callable[[LocalDataset], Any],
        agree: Callable[[Any, Any], bool] = _are_identical,
    ) -> Any:
        """Add a row to the table, and return the reference's result."""
        results, seconds = [], []
        with self.data.progress.stage(kernel, 0.1):
            for data in (self.data, self.reference):
                start_time = time.perf_counter()
                results.append(call(data))
                seconds.append(time.perf_counter() - start_time)
        self.checks.append(Check(kernel, agree(*results), *seconds))
        return results[-1]

    def _check_method(
        self,
        method: Callable[..., Any],
        *arguments: Any,
        agree: Callable[[Any, Any], bool] = _are_identical,
    ) -> Any:
        name = method.__name__
        return self._check(name, lambda data: getattr(data.backend, name)(*arguments), agree)

    def _check_distances(self, radii: Floats) -> None:
        rows, weights = self.data.all_rows.rows, self.data.all_rows.weights
        start, check = np.zeros(1, np.int64), self._check_method
        ids, _ = self._check(
            "gmm", lambda d: d.solvers.traverse_farthest_first(rows, start, self.k, 0)
        )
        picks, upper = rows[ids[:MAX_SOLVER_PICKS]], radii[ids[:MAX_SOLVER_PICKS]]
        check(DistanceBackend.compute_distances, picks, rows)
        nearest, distances = check(DistanceBackend.find_nearest, rows, picks)
        check(DistanceBackend.find_uncovered, rows, picks, radii, 1.0)
        check(DistanceBackend.select_k_per_group, distances, nearest, np.full(len(picks), 3))
        check(DistanceBackend.sum_pair_distances, picks)
        check(DistanceBackend.search_annulus, picks, rows, weights, upper / 2, upper)
        check(DistanceBackend.estimate_top2, rows, picks, True, agree=_are_proportional)

    def _check_regions(self, radii: Floats) -> Quotas:
        """Check the regions, and return the quotas that they define."""
        try:
            regions = self._check(
                "fair_regions",
                lambda data: compute_regions(data, data.all_rows, self.k, 1.0, radii),
                lambda a, b: _are_identical((a.centers, a.groups), (b.centers, b.groups)),
            )
        except InputValueError:
            self.skipped.append("fair_regions: the distances violate the triangle inequality.")
            return Quotas.unconstrained(self.data.row_count, self.k)
        return convert_to_quotas(regions, self.k)

    def _list_solvers(self, quotas: Quotas) -> Iterator[tuple[str, Callable[[Solvers], Any]]]:
        rows, k, eps = self.data.all_rows.rows, self.k, DEFAULT_EPS
        fallback = self.data.solvers.complete_selection(rows, quotas, NO_ROWS, None)
        centers, start = np.sort(fallback), fallback[:1]
        radii = (
            self.data.triangle_backend.find_kth_distances(rows[centers], rows[centers], None, 2) / 2
        )
        balls = centers[radii > 0], radii[radii > 0]
        yield "complete_selection", lambda s: s.complete_selection(rows, quotas, NO_ROWS, None)
        yield f"greedy {MAX_SUM.name}", lambda s: s.complete_greedily(rows, start, k, MAX_SUM.name)
        yield f"greedy {SUM_MIN.name}", lambda s: s.complete_greedily(rows, start, k, SUM_MIN.name)
        if self.data.row_count <= MAX_ROWS_FOR_PAIRS:
            yield "greedy_pairs", lambda s: s.select_greedy_pairs(rows, k)
        else:
            self.skipped.append(f"greedy_pairs: too slow for over {MAX_ROWS_FOR_PAIRS:,} rows.")
        yield "fmmd_s", lambda s: s.solve_fmmd_s(rows, quotas, fallback, eps)[0]
        yield "max_sum_local_search", lambda s: s.solve_max_sum_local_search(rows, quotas, eps)
        yield "complete_outside_balls", lambda s: s.complete_outside_balls(rows, quotas, *balls)
        yield "sum_min_coreset", lambda s: s.solve_sum_min_coreset(rows, quotas, fallback)

    def _check_solver(self, name: str, solve: Callable[[Solvers], Any]) -> None:
        self._check(name, lambda data: np.sort(solve(data.triangle_backend.create_solvers())))

    def _check_search(self, radii: Floats) -> None:
        all_rows, k = self.data.all_rows, self.k
        candidates, clients = all_rows.candidates, all_rows.clients
        if len(candidates) <= k:
            self.skipped.append("the search: there are no more than k candidates.")
            return
        task = SearchTask(
            candidates=candidates.rows,
            quotas=Quotas.unconstrained(len(candidates), k),
            clients=clients.rows,
            radii=radii[clients.ids],
            alpha=1.5,
            objective=MAX_MIN.name,
            start=np.arange(k),
            fixed_count=0,
            optimize_objective=True,
            effort=0.25,
            time_limit=math.inf,
            seed=0,
        )

        def is_valid(result: tuple[Any, bool]) -> bool:
            """k distinct picks, which are fair if and only if the search reports so."""
            picks, is_feasible = candidates[np.unique(result[0])], result[1]
            worst = find_worst_ratio(self.reference.backend, all_rows, radii, picks)
            return len(picks) == k and is_feasible == (worst.alpha <= task.alpha)

        self._check(
            "search",
            lambda data: data.solvers.run_local_search(task),
            lambda *results: all(map(is_valid, results)),
        )

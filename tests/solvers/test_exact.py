"""`method="exact"` against brute force, and its behavior on timeouts and solver failures."""

import functools
import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest
from scipy.spatial.distance import cdist, squareform

import fairspread as fs
from common import (
    DISTRIBUTIONS,
    METRICS,
    OBJECTIVES,
    assert_is_selection,
    compute_alpha_max,
    compute_distance_matrix,
    compute_diversity,
    compute_optimum,
    compute_radii,
    make_metric_data,
    make_points,
    make_small_instance,
)
from fairspread._backends.cpu import CpuBackend
from fairspread._data.local import LocalDataset
from fairspread._model.problem import Problem, Settings
from fairspread._runtime.errors import InputValueError
from fairspread._runtime.progress import Progress
from fairspread._solvers.mip.exact import ExactSolver
from fairspread._solvers.mip.limits import MAX_ROWS
from fairspread._solvers.mip.selection_model import MipParameters
from fairspread._solvers.mip.solver import HighsModel, SolverTimeoutError
from fairspread._validation.options import check_metric

TWO_SQUARES = [[0, 0], [1, 0], [0, 1], [1, 1], [9, 0], [10, 0], [9, 1], [10, 1]]
each_objective = pytest.mark.parametrize("objective", OBJECTIVES)


each_eager_size = pytest.mark.parametrize("max_eager_size", [300, 0], ids=["eager", "lazy"])
FAILURE_STATUSES = [
    name
    for name in highspy.HighsModelStatus.__members__
    if name
    not in ("kOptimal", "kInfeasible", "kUnboundedOrInfeasible", "kTimeLimit", "kMemoryLimit")
]


def select_from_first_rows(
    X, k, objective, alpha=None, metric="euclidean", method="exact", time_limit=None, **parameters
):
    """Start from rows 0 to k - 1: the search is nearly always optimal on inputs of this size."""
    assert method == "exact"
    data = LocalDataset(X, check_metric(metric), CpuBackend, 1, Progress())
    problem = Problem(data, k, Settings.from_arguments(objective, 1.0, time_limit, 0))
    return ExactSolver(
        problem, data.all_rows, alpha, np.arange(k), MipParameters(**parameters)
    ).solve()


def make_failing_model_factory(status_name, should_fail):
    """Return a model factory whose runs report the status when `should_fail(highs)` is true."""

    class FailingHighs(highspy.Highs):
        def run(self):
            self.has_failed = should_fail(self)
            return highspy.HighsStatus.kError if self.has_failed else super().run()

        def getModelStatus(self):
            status = getattr(highspy.HighsModelStatus, status_name)
            return status if self.has_failed else super().getModelStatus()

    return lambda deadline: HighsModel(deadline, FailingHighs())


def make_tight_clusters(seed, width):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(4, 2))[rng.integers(0, 4, 12)] + rng.normal(size=(12, 2)) * width


def assert_exact(X, metric, D, k, objective, alpha, select=select_from_first_rows, **parameters):
    optimum = compute_optimum(D, k, objective, alpha)
    options = {"objective": objective, "alpha": alpha, "metric": metric, "method": "exact"}
    if optimum is None:
        with pytest.raises(fs.FairnessError) as caught:
            select(X, k, **options, **parameters)
        assert caught.value.proved
        assert caught.value.best.alpha_max > alpha
        return
    picked = select(X, k, **options, **parameters)
    assert_is_selection(picked.indices, len(D), k)
    assert compute_alpha_max(D, compute_radii(D, k), picked.indices) <= alpha
    assert compute_diversity(D, picked.indices, objective) == pytest.approx(
        optimum, rel=1e-9, abs=0
    )
    assert picked.upper_bound == picked.diversity == pytest.approx(optimum, rel=1e-9, abs=0)
    assert (picked.optimal, picked.timed_out, picked.alpha) == (True, False, alpha)
    assert (picked.alpha_max is None) == (alpha == math.inf)


@each_objective
def test_equals_brute_force(objective):
    for seed in range(30):
        X, metric, D, k = make_small_instance(seed, largest=12)
        assert_exact(X, metric, D, k, objective, (1, 1, 1.3, math.inf)[seed % 4], fs.select)


@each_objective
@each_eager_size
def test_equals_brute_force_from_suboptimal_incumbent(objective, max_eager_size):
    for seed in range(30, 50):
        X, metric, D, k = make_small_instance(seed, largest=12)
        assert_exact(
            X,
            metric,
            D,
            k,
            objective,
            (1, 1, 1.3, math.inf)[seed % 4],
            max_eager_size=max_eager_size,
        )


@each_objective
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(metric, objective):
    X = make_metric_data(metric, "normal", 10, 6, seed=1)
    # At a round alpha, SciPy's last bit could decide which rows are covered.
    assert_exact(X, metric, compute_distance_matrix(X, metric), 3, objective, 1.0137)


@each_objective
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_optimal_at_any_scale(kind, objective):
    for seed, (scale, alpha) in enumerate([(1e-30, 1), (1e30, math.inf)]):
        X = make_points(kind, 10, 2, seed) * scale
        assert_exact(X, "euclidean", cdist(X, X), 4, objective, alpha)


@each_objective
def test_optimal_on_near_ties(objective):
    for seed in range(3):
        D = squareform(1 + 1e-6 * np.random.default_rng(seed).random(28))
        assert_exact(D, "precomputed", D, 3, objective, math.inf)


@each_objective
@each_eager_size
def test_optimal_without_triangle_inequality(objective, max_eager_size):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        D = squareform(rng.random(45) ** 4 if seed % 2 else rng.choice([0.0, 1, 2, 50], 45))
        assert_exact(
            D,
            "precomputed",
            D,
            2 + seed % 4,
            objective,
            (1, 2.5, math.inf)[seed % 3],
            max_eager_size=max_eager_size,
        )


@each_objective
def test_optimal_with_more_candidates_than_thresholds(objective):
    X = make_points("uniform", 40, 3)
    assert_exact(X, "euclidean", cdist(X, X), 3, objective, 1.1)


@each_objective
@pytest.mark.parametrize("k", [1, 2, 5])
def test_all_rows_equal(library, objective, k):
    assert_exact(np.ones((5, 2)), "euclidean", np.zeros((5, 5)), k, objective, 1, library.select)


@each_objective
def test_proves_infeasibility(library, objective):
    with pytest.raises(
        fs.FairnessError, match=r"No selection of 3 rows exists at alpha=1\.41"
    ) as e:
        library.select(TWO_SQUARES, 3, objective=objective, alpha=1.41, method="exact")
    assert e.value.proved
    assert e.value.alpha == math.sqrt(2)


@each_objective
def test_auto_returns_smallest_feasible_alpha(objective):
    alphas = set()
    for seed in range(8):
        X = TWO_SQUARES + np.random.default_rng(seed).normal(size=(8, 2)) * seed / 20
        D = cdist(X, X)
        radii = compute_radii(D, 3)
        min_alpha = min(compute_alpha_max(D, radii, s) for s in itertools.combinations(range(8), 3))
        alpha = next(step / 20 for step in itertools.count(20) if step / 20 >= min_alpha)
        picked = select_from_first_rows(X, 3, objective)
        assert picked.alpha == alpha
        assert picked.diversity == pytest.approx(compute_optimum(D, 3, objective, alpha), rel=1e-9)
        alphas.add(alpha)
    assert len(alphas) > 2


@each_objective
@pytest.mark.parametrize("seconds", [1e-9, 0.4])
def test_timeout_returns_incumbent_and_upper_bound(objective, seconds):
    X = make_points("normal", 400, 20)
    options = {"objective": objective, "alpha": 2, "effort": 0.1}
    picked = fs.select(X, 20, method="exact", time_limit=seconds, **options)
    assert (picked.optimal, picked.timed_out) == (False, True)
    assert picked.alpha_max <= 2
    assert picked.diversity < picked.upper_bound < math.inf
    assert fs.select(X, 20, **options).diversity <= picked.upper_bound


@each_objective
def test_upper_bound_is_valid_after_timeout_at_any_solve(objective):
    X = make_points("normal", 12, 3, seed=2)
    optimum = compute_optimum(cdist(X, X), 4, objective)
    bounds = []

    class LimitedModel(HighsModel):
        def solve(self):
            if next(solve_counter) >= max_solves:
                raise SolverTimeoutError
            return super().solve()

    for max_solves in (0, 1, 2, 4, 8, 16, 32, 1000):  # noqa: B007
        solve_counter = itertools.count()
        picked = select_from_first_rows(
            X, 4, objective, math.inf, time_limit=99, create_model=LimitedModel
        )
        assert picked.upper_bound >= optimum * (1 - 1e-9)
        assert picked.optimal != picked.timed_out
        bounds.append(picked.upper_bound)
    assert bounds == sorted(bounds, reverse=True)
    assert len(set(bounds)) > 2


def test_timeout_does_not_prove_infeasibility():
    with pytest.raises(fs.FairnessError, match="time_limit") as caught:
        fs.select(TWO_SQUARES, 3, alpha=1, method="exact", time_limit=1e-9)
    assert not caught.value.proved


@pytest.mark.parametrize(("seed", "width", "k"), [(14, 1e-7, 5), (10, 1e-9, 9), (3, 1e-8, 6)])
def test_sum_min_is_optimal_on_tight_clusters(seed, width, k):
    X = make_tight_clusters(seed, width)
    for select in (select_from_first_rows, functools.partial(fs.select, effort=0.01)):
        assert_exact(X, "euclidean", cdist(X, X), k, "sum-min", math.inf, select)


@each_objective
@pytest.mark.parametrize("width", [1e-4, 1e-6, 1e-8, 1e-10, 1e-13])
def test_optimal_at_any_cluster_width(objective, width):
    X = make_tight_clusters(0, width)[:9]
    for k in (3, 5):
        assert_exact(X, "euclidean", cdist(X, X), k, objective, math.inf)


@pytest.mark.parametrize("status_name", FAILURE_STATUSES)
def test_failed_solve_is_retried(status_name):
    X, failures = make_points("normal", 8, 2), itertools.cycle([True, True, False])
    create_model = make_failing_model_factory(status_name, lambda _: next(failures))
    assert_exact(X, "euclidean", cdist(X, X), 3, "sum-min", 1.3, create_model=create_model)


@each_objective
def test_optimal_when_every_relaxation_fails(objective):
    def is_relaxation(highs):
        return highspy.HighsVarType.kInteger not in highs.getLp().integrality_

    X, create_model = (
        make_points("normal", 8, 2),
        make_failing_model_factory("kNotset", is_relaxation),
    )
    assert_exact(X, "euclidean", cdist(X, X), 3, objective, 1.3, create_model=create_model)


@each_objective
def test_persistent_failure_returns_incumbent_without_claiming_optimality(objective):
    X = make_points("normal", 8, 2)
    create_model = make_failing_model_factory("kSolveError", lambda _: True)
    picked = select_from_first_rows(X, 3, objective, math.inf, create_model=create_model)
    assert (picked.indices.tolist(), picked.optimal, picked.timed_out) == ([0, 1, 2], False, False)
    assert picked.upper_bound >= compute_optimum(cdist(X, X), 3, objective)
    with pytest.raises(fs.FairnessError) as caught:
        select_from_first_rows(TWO_SQUARES, 3, objective, 1.0, create_model=create_model)
    assert not caught.value.proved


def test_row_count_at_limit_is_accepted():
    picked = fs.select(np.arange(MAX_ROWS), 2, alpha=math.inf, method="exact", effort=0.01)
    assert (picked.indices.tolist(), picked.optimal) == ([0, MAX_ROWS - 1], True)


def test_row_count_above_limit_is_refused_before_search():
    # The search would not finish at this effort.
    with pytest.raises(InputValueError, match=r"5,000 rows, but X has 5,001.*method='search'"):
        fs.select(np.arange(MAX_ROWS + 1), 10, objective="sum-min", method="exact", effort=1e6)


def test_keyboard_interrupt_stops_solver_and_next_call_works(run_python):
    process = run_python("""
        import os, signal, threading, time
        import fairspread as fs
        from common import make_points

        def interrupt_long_solve():
            while True:
                for thread in threading.enumerate():
                    if thread.name == "fairspread-highs" and thread.is_alive():
                        thread.join(0.3)
                        if thread.is_alive():
                            return os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.01)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt_long_solve, daemon=True).start()
        try:
            fs.select(make_points("uniform", 200, 8), 20, objective="max-sum", method="exact")
        except KeyboardInterrupt:
            print(fs.select([0, 1, 3, 7, 15], 3, method="exact").indices)
    """)
    assert (process.stdout, process.stderr) == ("[1 3 4]\n", "")


def test_concurrent_calls_match_sequential_calls(capfd):
    X = make_points("normal", 14, 3)

    def select_indices(objective):
        return fs.select(X, 4, objective=objective, method="exact").indices.tolist()

    with ThreadPoolExecutor(6) as pool:
        assert (
            list(pool.map(select_indices, OBJECTIVES * 2))
            == list(map(select_indices, OBJECTIVES)) * 2
        )
    assert capfd.readouterr() == ("", "")


def test_works_after_fork_and_with_other_highs_instances(run_python):
    process = run_python("""
        import os, sys
        import fairspread as fs
        from common import make_points

        assert "highspy" not in sys.modules
        import highspy

        other_highs = highspy.Highs()
        other_highs.silent()
        other_highs.setOptionValue("threads", 2)
        other_highs.maximize(other_highs.addBinary())

        def select_max_sum():
            return fs.select(make_points("normal", 14, 3), 4, objective="max-sum", method="exact")

        expected = select_max_sum().diversity
        if os.fork() == 0:
            os._exit(select_max_sum().diversity != expected)
        print(os.wait()[1])
    """)
    assert process.stdout == "0\n"

"""Large k, time limits and degenerate inputs.

The rows are seeded float64 samples, from the standard normal distribution unless stated otherwise.
"""

import functools
import math

import numpy as np
import pytest

import checks
import fairspread as fs
import oracles
from harness import OBJECTIVES, Measurement, choose_by_tier, compute_ratio, time_best, time_once
from thread_scaling import record_thread_scaling

SIZE_DIVISOR = choose_by_tier(1000, 50, 1)


def generate_normal(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


def check_with_exact_radii(X, k, selection):
    radii = fs.fair_radii(X, k)
    checks.check_radii(X, k, radii)
    checks.check_selection(X, k, selection, radii=radii)


@pytest.mark.parametrize("objective", choose_by_tier(OBJECTIVES[:1], OBJECTIVES[:1], OBJECTIVES))
@pytest.mark.parametrize(
    "n", choose_by_tier([200], [5000], [20_000, 100_000, 1_000_000]), ids="{}rows".format
)
def test_tenth_of_rows(bench, n, objective):
    """Two columns and k = n/10.

    The growth is the time relative to that for a tenth of the rows and of the picks.
    """
    X, options = generate_normal(n, 2), {"objective": objective}
    small_selection, small_time = time_best(lambda: fs.select(X[: n // 10], n // 100, **options))
    check_with_exact_radii(X[: n // 10], n // 100, small_selection)
    selection, elapsed = bench.time_best(lambda: fs.select(X, n // 10, **options))
    check_with_exact_radii(X, n // 10, selection)
    bench.record_row(
        {"n": n, "k": n // 10, "objective": objective, "alpha": selection.alpha}
        | {"diversity": selection.diversity, "time": elapsed}
        | {"growth": compute_ratio(elapsed, small_time, maximum=15)}
    )


@pytest.mark.parametrize(
    ("n", "k", "effort", "time_limit"),
    [
        pytest.param(
            choose_by_tier(200, 5000, 5000), choose_by_tier(5, 100, 100), 10, 2, id="effort"
        ),
        pytest.param(
            *choose_by_tier((200, 20), (5000, 500), (100_000, 10_000)), 1, 1, id="large_k"
        ),
    ],
)
def test_time_limit(bench, n, k, effort, time_limit):
    """`time_limit` on two columns, against a default call without a limit.

    The target time is 1.2 times the limit, plus one `evaluate` of the result.
    """
    X, time_limit = generate_normal(n, 2), time_limit / choose_by_tier(20, 1, 1)
    options = {"effort": effort, "time_limit": time_limit}
    selection, elapsed = bench.time_once(lambda: fs.select(X, k, **options))
    check_with_exact_radii(X, k, selection)
    _, audit_time = time_once(lambda: fs.evaluate(X, selection))
    default, default_time = time_once(lambda: fs.select(X, k))
    check_with_exact_radii(X, k, default)
    bench.record_row(
        {"n": n, "k": k, "effort": effort, "time limit": Measurement(time_limit, "s")}
        | {"time": elapsed.with_target(maximum=1.2 * time_limit + audit_time)}
        | {"evaluate": audit_time, "alpha": selection.alpha, "diversity": selection.diversity}
        | {"default time": default_time, "default alpha": default.alpha}
        | {"default diversity": default.diversity}
    )


def test_zero_column(bench):
    """Three columns against the same rows with a fourth column of zeros, at k = 10.

    The distances are equal, but the algorithm for the radii may depend on the number of columns.
    """
    X = generate_normal(1_000_000 // SIZE_DIVISOR, 3)
    padded = np.column_stack([X, np.zeros(len(X))])
    (selection, elapsed), (padded_selection, padded_time) = bench.time_interleaved(
        lambda: fs.select(X, 10), lambda: fs.select(padded, 10), round_count=2
    )
    checks.check_selection(X, 10, selection)
    checks.check_selection(padded, 10, padded_selection)
    bench.record_row(
        {"n": len(X), "3 columns": elapsed, "alpha": selection.alpha}
        | {"4 columns": padded_time, "alpha with 4": padded_selection.alpha}
        | {"time ratio": compute_ratio(elapsed, padded_time, maximum=1)}
    )


@pytest.mark.parametrize("distribution", ["duplicates", "cauchy"])
def test_greedy_lower_bound(bench, distribution):
    """The default search against `method="greedy"`, and at `alpha=inf` against `gmm`.

    The duplicates are drawn from 1,000 points in three columns with Zipf frequencies. The Cauchy
    sample has two columns.
    """
    rng = np.random.default_rng(0)
    if distribution == "duplicates":
        frequencies = 1 / np.arange(1, 1001) ** 2
        n, k, alpha = choose_by_tier(500, 50_000, 50_000), choose_by_tier(20, 250, 250), "auto"
        X = rng.normal(size=(1000, 3))[rng.choice(1000, n, p=frequencies / frequencies.sum())]
        baseline, call = "greedy", lambda: fs.select(X, k, method="greedy")
    else:
        n, k, alpha = 1_000_000 // SIZE_DIVISOR, choose_by_tier(10, 100, 1000), math.inf
        X = rng.standard_cauchy((n, 2))
        baseline, call = "gmm", lambda: fs.gmm(X, k)
    baseline_result, baseline_time = time_once(call)
    baseline_diversity = oracles.compute_diversity(X, baseline_result.indices, "max-min")
    selection, elapsed = bench.time_once(lambda: fs.select(X, k, alpha=alpha))
    checks.check_selection(X, k, selection)
    bench.record_row(
        {"data": distribution, "n": n, "k": k, "alpha": selection.alpha, "time": elapsed}
        | {"distinct picks": Measurement(len(np.unique(X[selection.indices], axis=0)), minimum=k)}
        | {"diversity": Measurement(selection.diversity, minimum=baseline_diversity * (1 - 1e-9))}
        | {"baseline": f"{baseline}, {baseline_time}"}
    )


def test_tenth_of_rows_thread_scaling(bench):
    """Two columns and k = n/10, on 1, 2, 4, … threads.

    The picks must be equal. The serial fraction is the Karp–Flatt metric.
    """
    X = generate_normal(choose_by_tier(200, 5000, 1_000_000), 2)
    k = len(X) // 10
    call = functools.partial(fs.select, X, k)
    check_with_exact_radii(X, k, record_thread_scaling(bench, call, {"n": len(X), "k": k}))

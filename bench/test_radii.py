"""Exact radii.

Each baseline is timed on a slice of the query rows, which is extrapolated to n and added to its
setup time.
"""

import pytest

import baselines
import checks
import data
import fairspread as fs
import machine
from harness import Measurement, choose_by_tier, limit_cases

DISTRIBUTIONS = ("clustered", "uniform", "tied")
DIMENSIONS = (2, 8, 32, 128, 768)
# Every distribution at k = 50; the extreme values of k rotate through the distributions.
GRID = [(d, distribution, 50) for distribution in DISTRIBUTIONS for d in DIMENSIONS] + [
    (d, DISTRIBUTIONS[(index + offset) % 3], k)
    for offset, k in enumerate((2, 1000))
    for index, d in enumerate(DIMENSIONS)
]


def measure_radii(bench, X, k, metric="euclidean"):
    """Return the time of `fair_radii`, and those of the exact and the inexact baselines."""
    radii, elapsed = bench.time_best(lambda: fs.fair_radii(X, k, metric=metric))
    checks.check_radii(X, k, radii, metric)
    exact = baselines.time_radii(X, k, metric)
    return (
        elapsed,
        exact,
        {name: exact.pop(name) for name in baselines.INEXACT_BASELINES if name in exact},
    )


@pytest.mark.parametrize(("d", "distribution", "k"), sorted(limit_cases(GRID, quick=5)))
def test_euclidean(bench, d, distribution, k):
    """Euclidean radii against exact and inexact baselines.

    The GEMM bound is the time of this machine's float32 matrix product over half the pairs; more
    than 100% of its throughput takes integer arithmetic or skipped pairs.
    """
    n = choose_by_tier(300, 10_000, 50_000)
    elapsed, exact, inexact = measure_radii(
        bench, data.generate_points(distribution, n, d, "float64"), k
    )
    min_speedups = (3, 1.5) if d == 768 and not machine.has_integer_dot_products() else (4, 2)
    gemm_fraction = Measurement(
        machine.estimate_gemm_time(n * n / 2, d) / elapsed, "%", minimum=0.8
    )
    bench.record_row(
        {"n": n, "d": d, "data": distribution, "k": k, "time": elapsed}
        | baselines.compare_times(elapsed, exact, min_speedups[0], "exact baseline")
        | baselines.compare_times(elapsed, inexact, min_speedups[1], "inexact baseline")
        | {"of GEMM bound": gemm_fraction if d >= 128 else None}
    )


@pytest.mark.parametrize(
    ("d", "distribution", "k", "scale"),
    limit_cases(
        [
            (2, "clustered", 50, 1),
            (3, "uniform", 50, 1),
            (3, "tied", 50, 1),
            (2, "uniform", 2, 1),
            (3, "clustered", 1000, 1),
            (2, "clustered", 100, 10),
        ],
        quick=2,
    ),
)
def test_few_dimensions(bench, d, distribution, k, scale):
    """Many rows in two or three dimensions."""
    n = scale * choose_by_tier(300, 100_000, 100_000)
    elapsed, exact, inexact = measure_radii(
        bench, data.generate_points(distribution, n, d, "float64"), k
    )
    case = {"n": n, "d": d, "data": distribution, "k": k, "time": elapsed}
    bench.record_row(case | baselines.compare_times(elapsed, exact | inexact, 10))


@pytest.mark.parametrize(
    ("metric", "d"),
    [
        ("manhattan", 32),
        ("cosine", 128),
        ("angular", 128),
        ("haversine", 2),
        ("jaccard", 2048),
        ("hamming", 2048),
        ("precomputed", 8),
    ],
)
def test_metrics(bench, metric, d):
    """The other metrics at k = 50, against exact baselines.

    For cosine, angular and haversine the baselines normalize the rows and use Euclidean methods.
    """
    n = choose_by_tier(300, 4_000, 10_000 if metric == "precomputed" else 50_000)
    if metric in ("jaccard", "hamming"):
        X = data.generate_fingerprints(n, d)
    else:
        X = data.convert_for_metric(data.generate_points("clustered", n, d, "float64"), metric)
    elapsed, exact, _ = measure_radii(bench, X, 50, metric)
    case = {"metric": metric, "n": n, "columns": X.shape[1], "time": elapsed}
    bench.record_row(case | baselines.compare_times(elapsed, exact, 4))

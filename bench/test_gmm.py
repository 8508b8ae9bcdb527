"""Farthest-first.

fpsample and RDKit have one thread by design. The NumPy loop is timed on 20 picks and extrapolated.
"""

import pytest

import baselines
import checks
import data
import fairspread as fs
from harness import choose_by_tier, limit_cases

ROW_COUNT = choose_by_tier(500, 20_000, 100_000)


def measure_traversal(bench, X, k, metric, target_baseline, min_speedup):
    k = min(k, ROW_COUNT // 10)
    result, elapsed = bench.time_best(lambda: fs.gmm(X, k, metric=metric))
    checks.check_traversal(X, k, result, metric)
    times = baselines.time_traversals(X, k, metric)
    case = {"n": ROW_COUNT, "columns": X.shape[1], "k": k, "time": elapsed}
    return case | baselines.compare_times(
        elapsed, times, min_speedup if target_baseline in times else None
    )


@pytest.mark.parametrize("distribution", limit_cases(["clustered", "uniform", "tied"], quick=1))
@pytest.mark.parametrize(
    ("d", "k", "target_baseline", "min_speedup"),
    [(3, 1000, "fpsample", 2), (128, 100, "NumPy loop", 4)],
)
def test_points(bench, distribution, d, k, target_baseline, min_speedup):
    """`gmm` on float32 points."""
    bench.record_row(
        {"data": distribution}
        | measure_traversal(
            bench,
            data.generate_points(distribution, ROW_COUNT, d),
            k,
            "euclidean",
            target_baseline,
            min_speedup,
        )
    )


def test_fingerprints(bench):
    """`gmm` on fingerprints, against RDKit's `MaxMinPicker`."""
    pytest.importorskip("rdkit")
    bench.record_row(
        measure_traversal(bench, data.generate_fingerprints(ROW_COUNT), 1000, "jaccard", "RDKit", 2)
    )

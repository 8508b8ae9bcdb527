"""The compiled kernels at the size limits, on parallel rows and on huge values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fairspread as fs
from common import (
    OBJECTIVES,
    assert_is_selection,
    compute_distance_matrix,
    compute_diversity,
    compute_optimum,
    compute_radii,
)
from fairspread import reference

MAX_COLUMNS = 2**20


@pytest.mark.parametrize(
    ("metric", "column_count"),
    [("euclidean", MAX_COLUMNS // 2 + 1)]
    + [(name, MAX_COLUMNS) for name in ("euclidean", "manhattan", "cosine", "hamming", "jaccard")],
)
def test_column_limit(metric, column_count):
    X = np.random.default_rng(0).random((5, column_count), np.float32)
    X = {"hamming": np.floor(3 * X), "jaccard": X < 0.5}.get(metric, X)
    D = compute_distance_matrix(X, metric)
    assert_allclose(fs.fair_radii(X, 2, metric=metric), compute_radii(D, 2), rtol=1e-9)
    assert D[0].argmax() in fs.gmm(X, 2, 0, metric=metric).indices
    selection = fs.select(X, 3, metric=metric, effort=0.01)
    assert_is_selection(selection.indices, 5, 3)
    assert selection.diversity == pytest.approx(compute_diversity(D, selection.indices, "max-min"))


def make_parallel_rows(direction_count, row_count, column_count, dtype):
    """Return rows that are exact multiples of a few directions, and each row's direction."""
    rng = np.random.default_rng(column_count)
    directions = rng.integers(-999, 1000, (direction_count, column_count))
    labels = np.arange(row_count) % direction_count
    factors = rng.integers(1, 9999, row_count) * 2.0 ** rng.integers(-40, 40, row_count)
    return (directions[labels] * factors[:, None]).astype(dtype), labels


def test_parallel_rows_are_not_diverse(library):
    X = [[1, 1]] * 2 + [[3, 3]] * 2 + [[1, 0], [0, 1]]
    assert library.select(X, 3, metric="cosine").diversity == pytest.approx(1 - 0.5**0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("column_count", [2, 3, 7, 40])
@pytest.mark.parametrize("metric", ["cosine", "angular"])
def test_multiples_have_distance_zero(metric, column_count, dtype):
    X, labels = make_parallel_rows(6, 300, column_count, dtype)
    assert not fs.fair_radii(X, 6, metric=metric).any()
    assert_array_equal(np.sort(labels[fs.gmm(X, 6, 0, metric=metric).indices]), np.arange(6))
    assert fs.evaluate(X, np.arange(6), metric=metric).alpha_max == 0

    X, _ = make_parallel_rows(100, 200, column_count, dtype)
    radii = fs.fair_radii(X, 9, metric=metric)
    assert_array_equal(radii, reference.fair_radii(X, 9, metric=metric))
    assert_array_equal(radii[:100], radii[100:])
    assert_allclose(radii, compute_radii(compute_distance_matrix(X, metric), 9), rtol=1e-9)


def make_outlier_data(metric, row_count, magnitude, outlier_count=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 16))
    X[5, 0] = magnitude
    X[6 : 5 + outlier_count] *= magnitude / 8
    if metric == "precomputed":
        X = compute_distance_matrix(X)
    return X.astype(np.float32 if magnitude < 1e38 else np.float64)


@pytest.mark.parametrize("magnitude", [1e6, 1e20, 1e37, 1e139])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "precomputed"])
def test_huge_values_keep_exact_results(metric, magnitude):
    X = make_outlier_data(metric, 300, magnitude)
    assert_array_equal(
        fs.fair_radii(X, 9, metric=metric), reference.fair_radii(X, 9, metric=metric)
    )
    assert_array_equal(
        fs.gmm(X, 20, 0, metric=metric).indices, reference.gmm(X, 20, 0, metric=metric).indices
    )
    actual, expected = (lib.evaluate(X, [0, 5, 6, 9], metric=metric) for lib in (fs, reference))
    assert_array_equal(actual.ratios, expected.ratios)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed"])
@pytest.mark.parametrize(("k", "outlier_count"), [(5, 1), (3, 5)])
def test_search_is_optimal_with_huge_values(k, outlier_count, metric, objective):
    X = make_outlier_data(metric, 14, 1e100, outlier_count)
    expected = compute_optimum(compute_distance_matrix(X, metric), k, objective)
    selection = fs.select(X, k, metric=metric, objective=objective, alpha=np.inf)
    assert selection.diversity == pytest.approx(expected)


def test_huge_value_does_not_increase_peak_memory(run_python):
    code = """
        import resource, numpy as np, fairspread as fs
        X = np.random.default_rng(0).normal(size=(6000, 16))
        for X[5, 0] in (1.0, 1e20, 1e139):
            fs.fair_radii(X, 20)
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """
    baseline, *peaks = map(int, run_python(code).stdout.split())
    assert max(peaks) < 1.3 * baseline

"""Fair radii against SciPy, on shapes and data that reach each path of the compiled kernel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import fairspread as fs
from common import DISTRIBUTIONS, compute_distance_matrix, compute_radii, make_points


def assert_radii_exact(X, k_values, weights=None):
    """Assert that the Euclidean radii of up to 300 rows are bitwise equal to SciPy's."""
    rows = np.unique(np.linspace(0, len(X) - 1, 300).astype(int))
    distances = cdist(X[rows].astype(float), X.astype(float))
    order = np.argsort(distances, axis=1)
    row_weights = np.ones(len(X), int) if weights is None else weights
    cumulative_weights = row_weights[order].cumsum(axis=1)
    sorted_distances = np.take_along_axis(distances, order, axis=1)
    for k in k_values:
        ranks = (cumulative_weights * k >= cumulative_weights[0, -1]).argmax(axis=1)
        expected = sorted_distances[np.arange(len(rows)), ranks]
        radii = fs.fair_radii(X, k, sample_weight=weights)
        assert radii.dtype == np.float64
        assert_array_equal(radii[rows], expected, err_msg=f"k={k}")


@pytest.mark.parametrize("n", [1, 2, 3, 17, 33])
def test_every_k(library, n):
    X = make_points("duplicates", n, 3, seed=n)
    for k in range(1, n + 1):
        assert_array_equal(library.fair_radii(X, k), compute_radii(cdist(X, X), k))


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize("d", [1, 2, 3, 4, 11, 12, 95, 96, 130])
@pytest.mark.parametrize("n", [250, 701])
def test_hundreds_of_rows(n, d, kind):
    assert_radii_exact(make_points(kind, n, d, seed=d), [1, 2, 9, n // 3, n - 1, n])


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize("d", [2, 7, 24, 100])
def test_thousands_of_rows(d, kind):
    assert_radii_exact(make_points(kind, 4099, d, seed=d), [2, 50, 1000])


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize("d", [3, 8, 33, 128])
def test_float32_is_measured_in_float64(d, kind):
    assert_radii_exact(make_points(kind, 1100, d).astype(np.float32), [1, 12, 400])


@pytest.mark.parametrize("d", [2, 6, 20, 100])
def test_sorted_rows(d):
    X = make_points("clusters", 2500, d)
    assert_radii_exact(X[np.argsort(X[:, 0])], [3, 40])


@pytest.mark.parametrize("d", [2, 6, 20, 100])
@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_extreme_scales(d, scale):
    assert_radii_exact(make_points("normal", 600, d) * scale, [7])


@pytest.mark.parametrize("d", [2, 6, 20, 100])
def test_columns_of_very_different_scale(d):
    assert_radii_exact(make_points("grid", 900, d) * np.geomspace(1e-6, 1e6, d) + 1e7, [2, 30])


def test_all_distances_equal():
    assert_radii_exact(np.eye(400), [1, 7, 400])


WEIGHT_GENERATORS = {
    "small-integers": lambda rng, n: rng.integers(1, 5, n),
    "mostly-zero": lambda rng, n: rng.integers(1, 9, n) * (rng.random(n) < 0.1),
    "heavy-tailed": lambda rng, n: np.minimum(rng.pareto(0.6, n), 1e8).astype(int) + 1,
    "one-dominant": lambda rng, n: np.where(np.arange(n) == n // 3, 10**9, 1),
}


@pytest.mark.parametrize("weight_kind", WEIGHT_GENERATORS)
@pytest.mark.parametrize("kind", ["clusters", "grid"])
@pytest.mark.parametrize(("n", "d"), [(90, 2), (3000, 2), (1300, 7), (3000, 20), (900, 100)])
def test_weights(n, d, kind, weight_kind):
    weights = WEIGHT_GENERATORS[weight_kind](np.random.default_rng(d), n)
    assert_radii_exact(make_points(kind, n, d), [1, 2, 25, n], weights)


@pytest.mark.parametrize("d", [2, 20])
def test_integer_weights_match_repeated_rows(library, d):
    X, weights = make_points("clusters", 200, d), np.random.default_rng(0).integers(1, 6, 200)
    for k in (1, 7, 60):
        weighted = library.fair_radii(X, k, sample_weight=weights)
        assert_array_equal(
            weighted.repeat(weights), library.fair_radii(X.repeat(weights, axis=0), k)
        )


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 7, 1e-300, 1e300])
def test_uniform_weights_match_no_weights(library, weight):
    X = make_points("normal", 60, 3)
    for k in (1, 6, 7, 60):
        weighted = library.fair_radii(X, k, sample_weight=np.full(60, weight))
        assert_array_equal(weighted, library.fair_radii(X, k))


@pytest.mark.parametrize("d", [2, 20])
def test_radius_is_at_least_the_distance_to_the_nearest_candidate(library, d):
    X, candidate_mask = make_points("clusters", 500, d), np.arange(500) % 40 == 0
    D = compute_distance_matrix(X)
    expected = compute_radii(D, 100, candidates=candidate_mask)
    assert (expected > compute_radii(D, 100)).any()
    assert_array_equal(library.fair_radii(X, 100, candidates=candidate_mask), expected)
    assert_array_equal(
        library.fair_radii(X, 100, candidates=np.flatnonzero(candidate_mask)), expected
    )


@pytest.mark.parametrize("weight_kind", [None, "heavy-tailed"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "jaccard"])
def test_pivot_pruning_does_not_change_the_radii(metric, weight_kind):
    """Clusters both smaller and larger than n / k rows, with outliers between them."""
    rng, n, d = np.random.default_rng(0), 3000, 24
    centers = rng.normal(size=(14, d))[rng.choice(14, n, p=np.arange(1, 15) / 105)]
    X = centers + rng.normal(size=(n, d)) * rng.choice([0.03, 0.1, 1], (n, 1), p=[0.7, 0.27, 0.03])
    X = np.tile(X, 4) + rng.normal(size=(n, 4 * d)) / 20 > 0 if metric == "jaccard" else X
    weights = weight_kind and WEIGHT_GENERATORS[weight_kind](rng, n).clip(max=50)
    expected = compute_radii(compute_distance_matrix(X, metric), 40, weights)
    radii = fs.fair_radii(X, 40, metric=metric, sample_weight=weights)
    np.testing.assert_allclose(radii, expected, rtol=1e-11)


@pytest.mark.parametrize("size", [110, 149, 150, 151])
def test_cluster_size_near_the_target_weight(size):
    """For `size` >= n / k = 150 a fair ball lies in one cluster; otherwise it spans several."""
    rng, n = np.random.default_rng(size), 3000
    X = rng.normal(size=(n, 12)) + rng.normal(size=(30, 12))[rng.permutation(n) // size] * 20
    assert_array_equal(fs.fair_radii(X, 20), compute_radii(cdist(X, X), 20))

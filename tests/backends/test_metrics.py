"""Every metric against SciPy or a direct formula, and the invariances that they share."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import fairspread as fs
from common import (
    DISTRIBUTIONS,
    METRICS,
    OBJECTIVES,
    assert_is_selection,
    compute_distance_matrix,
    compute_diversity,
    compute_radii,
    compute_ratios,
    make_metric_data,
    make_points,
)


def assert_close(actual, expected, metric):
    """On the sphere, both values have the absolute error of a rounded unit vector."""
    absolute_tolerance = {"cosine": 1e-14, "angular": 1e-14, "haversine": 1e-10}.get(metric, 0)
    assert_allclose(actual, expected, rtol=1e-12, atol=absolute_tolerance)


@pytest.mark.parametrize("metric", METRICS[1:])
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize(("n", "d"), [(60, 2), (500, 3), (450, 8), (400, 30), (350, 130)])
def test_radii(n, d, kind, metric):
    X = make_metric_data(metric, kind, n, d, seed=d)
    D = compute_distance_matrix(X, metric)
    weights = np.arange(n) % 7 * (1 + 500 * (np.arange(n) % 97 == 1))
    for k in (1, 2, 11, n):
        assert_close(fs.fair_radii(X, k, metric=metric), compute_radii(D, k), metric)
    weighted = fs.fair_radii(X, 9, metric=metric, sample_weight=weights)
    assert_close(weighted, compute_radii(D, 9, weights), metric)


@pytest.mark.parametrize("metric", METRICS[1:])
@pytest.mark.parametrize(("kind", "d"), [("grid", 3), ("clusters", 20)])
def test_radii_of_thousands_of_float32_rows(kind, d, metric):
    X = make_metric_data(metric, kind, 2100, d).astype(np.float32)
    D = compute_distance_matrix(X, metric)
    for k in (3, 200):
        assert_close(fs.fair_radii(X, k, metric=metric), compute_radii(D, k), metric)


@pytest.mark.parametrize("metric", METRICS)
def test_audit(library, metric):
    X, picks = make_metric_data(metric, "normal", 320, 14), [301, 5, 77, 140, 9, 222]
    D, weights = compute_distance_matrix(X, metric), np.arange(320) % 3
    audit = library.evaluate(X, picks, k=10, metric=metric, sample_weight=weights)
    expected = compute_ratios(D, compute_radii(D, 10, weights), picks, weights)
    assert_allclose(audit.ratios, expected, rtol=1e-11, atol=1e-13)
    assert audit.alpha_max == audit.ratios.max() == audit.ratios[audit.worst_row]
    assert_array_equal(audit.assignment, np.sort(picks)[D[:, np.sort(picks)].argmin(axis=1)])
    values = [compute_diversity(D, picks, objective) for objective in OBJECTIVES]
    assert_close([audit.max_min, audit.max_sum, audit.sum_min], values, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("method", ["search", "greedy", "paper"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_selection_fields_match_the_audit(objective, method, metric):
    X = make_metric_data(metric, "clusters", 130, 16)
    picked = fs.select(X, 6, objective=objective, method=method, metric=metric)
    audit = fs.evaluate(X, picked, metric=metric)
    assert_is_selection(picked.indices, 130, 6)
    assert picked.alpha_max == audit.alpha_max <= picked.alpha * (1 + 1e-12)
    assert picked.diversity == getattr(audit, objective.replace("-", "_"))
    assert_array_equal(picked.assignment, audit.assignment)
    assert (picked.objective, picked.metric) == (objective, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["clusters", "grid"])
def test_permuting_rows_permutes_the_radii(kind, metric):
    X, order = make_metric_data(metric, kind, 800, 13), np.random.default_rng(1).permutation(800)
    permuted = X[np.ix_(order, order)] if metric == "precomputed" else X[order]
    radii = fs.fair_radii(X, 15, metric=metric)
    assert_array_equal(fs.fair_radii(permuted, 15, metric=metric), radii[order])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed", "cosine", "angular"])
@pytest.mark.parametrize("method", ["search", "greedy", "paper"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_scaling_by_a_power_of_two_preserves_the_picks(objective, method, metric):
    X = make_metric_data(metric, "clusters", 120, 5)
    options = {"objective": objective, "method": method, "metric": metric}
    unscaled = fs.select(X, 7, **options)
    for scale in (2.0**-200, 2.0**30):
        scaled = fs.select(X * scale, 7, **options)
        assert_array_equal(scaled.indices, unscaled.indices)
        assert scaled.alpha_max == unscaled.alpha_max
        factor = 1 if metric in ("cosine", "angular") else scale
        assert scaled.diversity == unscaled.diversity * factor


@pytest.mark.parametrize("kind", ["clusters", "grid"])
@pytest.mark.parametrize(
    "compute_matrix", [pdist, lambda X: cdist(X, X)], ids=["condensed", "square"]
)
def test_precomputed_matrix_matches_its_points(library, compute_matrix, kind):
    X = make_points(kind, 330, 4)
    D = compute_matrix(X)
    assert_array_equal(library.fair_radii(D, 8, metric="precomputed"), library.fair_radii(X, 8))
    for objective in OBJECTIVES:
        picked = library.select(X, 8, method="paper", objective=objective)
        from_matrix = library.select(
            D, 8, method="paper", objective=objective, metric="precomputed"
        )
        assert_array_equal(from_matrix.indices, picked.indices)
    audits = library.evaluate(X, picked), library.evaluate(D, picked, metric="precomputed")
    for field, value in vars(audits[0]).items():
        assert_array_equal(getattr(audits[1], field), value)


@pytest.mark.parametrize("n", [40, 500])
def test_only_the_upper_triangle_of_a_rounded_matrix_is_read(library, n):
    D = compute_distance_matrix(make_points("normal", n, 3))
    noisy = D + np.tril(np.full_like(D, 1e-13))
    for k in (1, 6, n):
        assert_array_equal(library.fair_radii(noisy, k, metric="precomputed"), compute_radii(D, k))


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
@pytest.mark.parametrize("bit_count", [1, 7, 64, 65, 167, 512, 2048])
def test_packed_bits(library, bit_count, metric):
    rng = np.random.default_rng(bit_count)
    X = rng.random((340, bit_count)) < rng.random((340, 1)) * 0.3
    expected = compute_radii(compute_distance_matrix(X, metric), 9)
    little_endian = fs.PackedBits(np.packbits(X, axis=1, bitorder="little"), bit_count)
    for encoded in (X, fs.pack_bits(X), little_endian):
        assert_close(library.fair_radii(encoded, 9, metric=metric), expected, metric)


@pytest.mark.parametrize("metric", ["cosine", "angular"])
def test_opposite_and_equal_directions(library, metric):
    X = np.array([[0.1, 0.2, 0.3]]) * [[1], [4], [-1]]
    distances = library.gmm(X, 3, metric=metric).distances
    assert distances[1] == pytest.approx(2 if metric == "cosine" else math.pi)
    assert distances[2] == 0


@pytest.mark.parametrize(
    ("alias", "metric"),
    [("cityblock", "manhattan"), ("tanimoto", "jaccard"), ("L2", "euclidean"), ("cos", "cosine")],
)
def test_aliases(alias, metric):
    X = make_metric_data(metric, "normal", 30, 9)
    assert_array_equal(fs.fair_radii(X, 4, metric=alias), fs.fair_radii(X, 4, metric=metric))
    assert fs.select(X, 4, metric=alias, method="greedy").metric == metric

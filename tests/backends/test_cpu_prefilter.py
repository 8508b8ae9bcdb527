"""The prefilter's error bound, and the reuse of prepared rows."""

import os
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from common import DISTRIBUTIONS, make_metric_data, make_points
from fairspread import _core
from fairspread._backends.cpu import CpuBackend
from fairspread._backends.metric_spec import METRICS, get_sample_indices
from fairspread._validation.table import check_table

PREFILTER_KINDS = {
    "euclidean": ("int16", "float32", "rounded"),
    "cosine": ("int16", "float32", "rounded"),
    "haversine": ("int16", "float32", "rounded"),
    "manhattan": ("float32", "rounded"),
    "jaccard": ("tuned", "rounded"),
    "hamming": ("tuned",),
    "precomputed": ("tuned",),
}


def prepare_data(X, metric="euclidean"):
    table, spec = check_table(X, METRICS[metric], 1)
    rows = spec.encode_rows(table)
    return replace(spec, sample=rows[get_sample_indices(len(rows))]), rows


def assert_bounds_hold(X, metric):
    spec, rows = prepare_data(X, metric)
    backend = CpuBackend(spec, 1, None)
    for kind in PREFILTER_KINDS[metric]:
        lower, value, upper = backend.compute_prefilter_bounds(rows, rows, kind).T
        assert (lower <= value).all(), kind
        assert (value <= upper).all(), kind


@pytest.mark.parametrize("column_count", [1, 7, 300])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("metric", PREFILTER_KINDS)
def test_bound_holds_for_each_distribution(metric, distribution, column_count):
    X = make_metric_data(metric, distribution, 70, column_count, seed=column_count)
    assert_bounds_hold(X, metric)
    assert_bounds_hold(X.astype(np.float32), metric)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_bound_holds_at_extreme_scales(metric, seed):
    rng = np.random.default_rng(seed)
    dtype, max_exponent = (np.float32, 17) if seed % 2 else (np.float64, 65)
    X = make_points(DISTRIBUTIONS[seed % 5], 70, int(rng.integers(1, 200)), seed)
    X *= 10.0 ** rng.integers(-max_exponent, max_exponent)
    row_count = seed % 4 * 9
    X[:row_count] *= 10.0 ** rng.integers(-max_exponent, max_exponent, (row_count, 1))
    assert_bounds_hold(X.astype(dtype), metric)


@pytest.mark.parametrize("high", [2, 100, 700, 2**20, 2**40])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_bound_holds_for_integers(metric, high):
    assert_bounds_hold(np.random.default_rng(0).integers(1, high + 1, (70, 8)), metric)


@pytest.mark.parametrize("outlier", [0, 1e20, 1e139])
@pytest.mark.parametrize("kind", PREFILTER_KINDS["euclidean"])
def test_bound_is_tight_beside_an_outlier(kind, outlier):
    X = make_points("normal", 70, 16)
    X[0, 0] = outlier
    spec, rows = prepare_data(X)
    bounds = CpuBackend(spec, 1, None).compute_prefilter_bounds(rows, rows, kind)
    lower, _, upper = bounds[1:10, 10:, 0].T
    assert (upper < 1.01 * lower).all()


def make_sparse_bits(row_count, column_count):
    """Return rows with 2% of their bits set, but for an empty, a full and a half-full row."""
    densities = np.full((row_count, 1), 0.02)
    densities[:3, 0] = 0, 1, 0.5
    return np.random.default_rng(column_count).random((row_count, column_count)) < densities


@pytest.mark.parametrize("column_count", [256, 1001, 5000])
@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_bound_holds_for_sparse_bits(metric, column_count):
    assert_bounds_hold(make_sparse_bits(300, column_count), metric)


def assert_close_pairs_are_listed(X, metric):
    """Return the fraction of the pairs that is listed."""
    spec, rows = prepare_data(X, metric)
    backend = CpuBackend(spec, 1, None)
    values = backend.compute_prefilter_bounds(rows, rows, "int16")[..., 1, 1]
    limits = np.sort(values)[:, 2]
    listed_values = backend.find_close_pairs(rows, limits)
    is_listed = np.isfinite(listed_values)
    assert is_listed[values <= np.maximum.outer(limits, limits)].all()
    assert_array_equal(listed_values[is_listed], values[is_listed])
    return is_listed.mean()


@pytest.mark.parametrize("column_count", [48, 131, 900])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_lower_bound_keeps_close_pairs(metric, distribution, column_count):
    assert_close_pairs_are_listed(make_points(distribution, 250, column_count), metric)


@pytest.mark.parametrize("seed", range(30))
def test_lower_bound_is_tight_for_aligned_rounding_errors(seed):
    """Few distinct columns make the errors parallel to the rows, and the 16-bit sums largest."""
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.normal(size=(250, 2 + seed % 3)), rng.integers(24, 300), axis=1)
    X *= 10.0 ** rng.integers(-60, 60)
    X[:seed] *= 10.0 ** rng.integers(-30, 3, (seed, 1))
    assert assert_close_pairs_are_listed(X, "euclidean") < 0.2


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("distribution", ["normal", "grid", "duplicates", "outliers", "sparse"])
def test_listed_pairs_give_exact_radii_and_neighbors(distribution, is_weighted):
    # With fewer rows or columns, `find_kth_distances` would filter whole tiles.
    row_count, rank, count = 16_100 if distribution == "sparse" else 5200, 12, 30
    if distribution == "sparse":
        spec, rows = prepare_data(make_sparse_bits(row_count, 320), "jaccard")
    else:
        spec, rows = prepare_data(make_points(distribution, row_count, 300))
    weights = np.arange(row_count) % 3 + 1 if is_weighted else np.ones(row_count, int)
    backend = CpuBackend(spec, 3, None)
    D = backend.compute_distances(rows[::41], rows)
    expected = np.sort(D.repeat(weights, axis=1))[:, rank - 1]
    arguments = (weights * 1.0 if is_weighted else None, rank)
    radii = backend.find_kth_distances(rows, rows, *arguments)
    assert_array_equal(radii[::41], expected)
    assert_array_equal(backend.find_kth_distances(rows[:1100], rows, *arguments), radii[:1100])
    graph = backend.find_neighbor_graph(rows, *arguments, count)
    assert_array_equal(graph[0], radii)
    distances = np.take_along_axis(D, graph[1][::41], axis=1)
    assert_allclose(np.sort(distances), np.sort(D)[:, :count], rtol=1e-3)
    serial_graph = CpuBackend(spec, 1, None).find_neighbor_graph(rows, *arguments, count)
    for array, serial_array in zip(graph, serial_graph, strict=True):
        assert_array_equal(array, serial_array)


@pytest.mark.parametrize("column_count", [2, 40])
def test_repeated_scans_keep_the_packed_copy(column_count):
    X = make_points("outliers", 5000, column_count)
    spec, rows = prepare_data(X)
    prepared = rows.get_prepared(_core.PreparedRows)
    for scan in range(4):
        centers = np.arange(scan, 5000, 500)
        indices, distances = CpuBackend(spec, 2, None).find_nearest(rows, rows[centers])
        assert_array_equal(indices, cdist(X, X[centers]).argmin(axis=1))
        assert_allclose(distances, cdist(X, X[centers]).min(axis=1))
        assert prepared.is_packed == (scan > 0)


def test_rows_are_prepared_again_for_another_metric():
    X = make_points("normal", 500, 8)
    _, rows = prepare_data(X)
    for metric in ("cosine", "cosine", "euclidean", "euclidean", "cosine"):
        backend = CpuBackend(prepare_data(X, metric)[0], 1, None)
        expected = cdist(X, X[:5], metric).min(axis=1)
        assert_allclose(backend.find_nearest(rows, rows[:5])[1], expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_backend_with_workers_is_usable_after_fork():
    spec, rows = prepare_data(make_points("normal", 3000, 24))
    backend = CpuBackend(spec, 4, None)
    expected = backend.find_kth_distances(rows, rows, None, 50)
    if (process_id := os.fork()) == 0:
        status = 1
        try:
            radii = backend.find_kth_distances(rows, rows, None, 50)
            del backend
            status = int(not np.array_equal(radii, expected))
        finally:
            os._exit(status)
    assert os.waitpid(process_id, 0)[1] == 0

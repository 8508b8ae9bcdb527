"""Farthest-first against a traversal of SciPy's distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fairspread as fs
from common import DISTRIBUTIONS, compute_distance_matrix, make_metric_data, make_points


def traverse_farthest_first(X, k, start=(0,)):
    picks, distances, min_distances = [], [], np.full(len(X), np.inf)
    for step in range(k):
        picks.append(start[step] if step < len(start) else min_distances.argmax())
        distances.append(min_distances[picks[-1]])
        min_distances = np.minimum(min_distances, cdist(X[picks[-1:]], X)[0])
        min_distances[picks[-1]] = -1
    return picks, distances


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(1, 2, 1), (70, 1, 70), (500, 3, 500), (9000, 2, 450), (8100, 7, 330), (3000, 130, 40)],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_picks_and_distances(dtype, n, d, k, kind):
    X = make_points(kind, n, d).astype(dtype)
    actual, (picks, distances) = fs.gmm(X, k), traverse_farthest_first(X.astype(float), k)
    assert_array_equal(actual.indices, picks)
    assert_array_equal(actual.distances, distances)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "angular", "haversine", "jaccard"])
@pytest.mark.parametrize("d", [3, 70])
def test_each_pick_is_the_farthest_under_other_metrics(d, metric):
    X = make_metric_data(metric, "clusters", 900, d)
    D, actual = compute_distance_matrix(X, metric), fs.gmm(X, 60, metric=metric)
    min_distances = np.minimum.accumulate(D[actual.indices])[:-1]
    assert_allclose(actual.distances[1:], min_distances.max(axis=1), atol=1e-10)
    assert_allclose(
        actual.distances[1:], min_distances[np.arange(59), actual.indices[1:]], atol=1e-10
    )


@pytest.mark.parametrize("start", [[17], [40, 3, 4], list(range(12))])
def test_start_rows_come_first_in_the_order_given(library, start):
    X = make_points("duplicates", 400, 3)
    actual, (picks, distances) = library.gmm(X, 12, start), traverse_farthest_first(X, 12, start)
    assert_array_equal(actual.indices, picks)
    assert_array_equal(actual.distances, distances)


def test_min_distance_keeps_a_row_at_exactly_that_distance(library):
    X = make_points("normal", 400, 3)
    untruncated = library.gmm(X, 50)
    threshold = untruncated.distances[20]
    assert_array_equal(library.gmm(X, 50, min_distance=threshold).indices, untruncated.indices[:21])
    assert_array_equal(
        library.gmm(X, 50, min_distance=threshold * (1 + 1e-15)).indices, untruncated.indices[:20]
    )


def test_min_distance_does_not_drop_start_rows(library):
    assert library.gmm([0, 1, 2, 50, 51], 5, [1, 0], min_distance=10).indices.tolist() == [1, 0, 4]


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("metric", "d"), [("euclidean", 1), ("manhattan", 4), ("angular", 3), ("haversine", 2)]
)
def test_full_traversal_in_low_dimensions(metric, d, kind):
    X = make_metric_data(metric, kind, 450, d)
    expected = fs.reference.gmm(X, 450, [7, 449, 3], metric=metric)
    actual = fs.gmm(X, 450, [7, 449, 3], metric=metric)
    assert_array_equal(actual.indices, expected.indices)
    assert_array_equal(actual.distances, expected.distances)
    threshold = actual.distances[200]
    truncated = fs.gmm(X, 450, [7, 449, 3], metric=metric, min_distance=threshold)
    assert len(truncated.indices) == 3 + (actual.distances[3:] >= threshold).sum()


def test_reduced_distances_that_round_to_one_distance_are_tied():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 500)
    X = np.vstack([[0, 0], 1.1 * np.column_stack([np.cos(angles), np.sin(angles)])])
    assert_array_equal(fs.gmm(X, 100).indices, traverse_farthest_first(X, 100)[0])


@pytest.mark.parametrize(("metric", "d"), [("manhattan", 5), ("cosine", 5), ("jaccard", 40)])
def test_pivot_pruning_does_not_change_the_traversal(metric, d):
    X = make_metric_data(metric, "clusters", 9000, d)
    actual, expected = (
        library.gmm(X, 350, [5, 1], metric=metric) for library in (fs, fs.reference)
    )
    assert_array_equal(actual.indices, expected.indices)

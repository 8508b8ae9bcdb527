"""The `DistanceBackend` protocol, checked on every backend against SciPy's distances."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from common import METRICS, compute_distance_matrix, make_metric_data
from fairspread._backends.cpu import CpuBackend
from fairspread._backends.protocol import compute_ratios
from fairspread._data.local import LocalDataset
from fairspread._runtime.progress import Progress
from fairspread._validation.options import check_metric
from fairspread.reference._backend import ReferenceBackend

BACKENDS = [CpuBackend, ReferenceBackend]
ROW_COUNT, CENTER_COUNT = 150, 7
WEIGHTS = np.arange(ROW_COUNT) % 4 * 1.0


@pytest.fixture(params=BACKENDS, ids=lambda factory: factory.__name__)
def factory(request):
    return request.param


@pytest.fixture(
    params=[(m, d) for m in METRICS for d in ("clusters", "grid", "outliers")], ids="-".join
)
def case(request, factory):
    """A backend, its rows, and its own distance matrix, which must match SciPy's."""
    metric, distribution = request.param
    X = make_metric_data(metric, distribution, ROW_COUNT, 24)
    data = LocalDataset(X, check_metric(metric), factory, 2, Progress())
    rows = data.all_rows.rows
    D = data.backend.compute_distances(rows, rows)
    assert_allclose(D, compute_distance_matrix(X, metric), rtol=1e-9, atol=1e-7)
    return data.backend, rows, D


def test_distances_are_symmetric_and_survive_pickling(case):
    backend, rows, D = case
    assert_array_equal(D, D.T)
    assert_array_equal(
        backend.compute_distances(pickle.loads(pickle.dumps(rows))[3:9], rows), D[3:9]
    )


def test_sum_pair_distances(case):
    backend, rows, D = case
    assert backend.sum_pair_distances(rows) == np.triu(D).cumsum(axis=1)[:, -1].cumsum()[-1]


def test_find_nearest(case):
    backend, rows, D = case
    indices, distances = backend.find_nearest(rows, rows[:CENTER_COUNT])
    assert_array_equal(distances, D[:CENTER_COUNT].min(axis=0))
    assert_array_equal(indices, D[:CENTER_COUNT].argmin(axis=0))


def test_find_uncovered_is_exact_at_the_boundary(case):
    backend, rows, D = case
    distances = D[:CENTER_COUNT].min(axis=0)
    # Halving is exact, so some ratios equal 2 and some are just below it.
    factors = np.resize([0, 0.9, 1, 1 + 1e-15, 1 + 1e-6, 1.1, 1e9], ROW_COUNT)
    expected = np.flatnonzero((factors <= 1) & (distances > 0))
    indices, found = backend.find_uncovered(rows, rows[:CENTER_COUNT], distances / 2 * factors, 2.0)
    assert_array_equal(indices, expected)
    assert_array_equal(found, distances[expected])
    assert not len(backend.find_uncovered(rows, rows[:3], np.full(ROW_COUNT, np.inf), 1.0)[0])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_find_kth_distances(case, weights):
    backend, rows, D = case
    repeated = np.sort(D if weights is None else D.repeat(weights.astype(int), axis=1))
    for rank in (1, 2, 40, repeated.shape[1]):
        assert_array_equal(
            backend.find_kth_distances(rows, rows, weights, rank), repeated[:, rank - 1]
        )
        assert_array_equal(
            backend.find_kth_distances(rows[:5], rows, weights, rank), repeated[:5, rank - 1]
        )


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(("rank", "count"), [(1, 1), (2, 5), (12, 30), (40, 9), (40, ROW_COUNT)])
def test_find_neighbor_graph(case, weights, rank, count):
    backend, rows, D = case
    radii, indices, ratios = backend.find_neighbor_graph(rows, weights, rank, count)
    repeated = np.sort(D if weights is None else D.repeat(weights.astype(int), axis=1))
    assert_array_equal(radii, repeated[:, rank - 1])
    assert (indices.dtype, ratios.dtype) == (np.int32, np.float32)
    assert (np.diff(np.sort(indices)) > 0).all()
    assert_array_equal(ratios, np.sort(ratios))
    distances = np.take_along_axis(D, indices, axis=1)
    tolerance = 2e-3 * np.median(D, axis=1, keepdims=True)
    assert (np.sort(distances) <= 1.002 * np.sort(D)[:, :count] + tolerance).all()
    assert_array_equal(ratios <= 1, distances <= radii[:, None])
    assert (ratios >= compute_ratios(distances, radii[:, None])).all()
    assert (ratios <= compute_ratios(1.002 * distances + tolerance, radii[:, None])).all()
    first_occurrences = (D == 0).argmax(axis=1)
    assert_array_equal(indices, indices[first_occurrences])


@pytest.mark.parametrize("rank", [0, 10, ROW_COUNT])
def test_count_within_excludes_the_threshold(case, rank):
    backend, rows, D = case
    at_row = np.pad(np.sort(D), ((0, 0), (0, 1)), constant_values=np.inf)[:, rank].copy()
    for thresholds in (at_row, np.nextafter(at_row, np.inf)):
        expected = (thresholds[:, None] > D).sum(axis=1)
        assert_array_equal(backend.count_within(rows, rows, thresholds), expected)


@pytest.mark.parametrize("ranks", [(10, 30), (0, ROW_COUNT), (ROW_COUNT, ROW_COUNT)])
def test_search_annulus(case, ranks):
    backend, rows, D = case
    lower, upper = np.pad(np.sort(D), ((0, 0), (0, 1)), constant_values=np.inf).T[list(ranks)]
    inner, sizes, distances, weights = backend.search_annulus(rows, rows, WEIGHTS + 1, lower, upper)
    assert_array_equal(inner, (lower[:, None] > D) @ (WEIGHTS + 1))
    for query, part in enumerate(np.split(np.arange(sizes.sum()), sizes.cumsum()[:-1])):
        inside = (lower[query] <= D[query]) & (D[query] <= upper[query])
        expected = np.sort(D[query, inside].repeat((WEIGHTS[inside] + 1).astype(int)))
        assert_array_equal(np.sort(distances[part].repeat(weights[part].astype(int))), expected)


@pytest.mark.parametrize("sum_others", [False, True])
def test_estimate_top2_does_not_depend_on_other_rows(case, sum_others):
    backend, rows, _ = case
    whole = backend.estimate_top2(rows, rows[:CENTER_COUNT], sum_others)
    part = backend.estimate_top2(rows[50:70], rows[:CENTER_COUNT], sum_others)
    assert_array_equal(np.array(whole)[:, 50:70], part)


@pytest.mark.parametrize("size", [50, 100_000])
def test_select_k_per_group(factory, size):
    backend = LocalDataset(np.zeros(1), check_metric("l2"), factory, 3, Progress()).backend
    generator, counts = np.random.default_rng(0), np.array([3, 0, 20, 1])
    scores, groups = generator.integers(900, size=size) / 2, generator.integers(4, size=size)
    ranked = [sorted(np.flatnonzero(groups == group), key=scores.__getitem__) for group in range(4)]
    expected = sorted(i for row, count in zip(ranked, counts, strict=True) for i in row[:count])
    assert backend.select_k_per_group(scores, groups, counts).tolist() == expected

"""The kd-tree algorithms, checked to the bit against the full distance matrix."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from common import make_metric_data
from fairspread._backends.cpu import CpuBackend
from fairspread._backends.protocol import Quotas, compute_ratios
from fairspread._data.local import LocalDataset
from fairspread._runtime.progress import Progress
from fairspread._validation.options import check_metric

ROW_COUNT, CENTER_COUNT = 2000, 1500
DISTRIBUTIONS = ("clusters", "grid", "duplicates", "outliers", "lattice", "geometric")
LAYOUTS = [
    ("euclidean", 1),
    ("euclidean", 2),
    ("manhattan", 3),
    ("cosine", 2),
    ("haversine", 2),
]


def make_rows(metric, distribution, width):
    generator = np.random.default_rng(0)
    match distribution:
        case "lattice":  # many distances are equal, or differ only in their last bits
            return generator.integers(1, 70, (ROW_COUNT, width)) * 0.1
        case "geometric":  # sorted, and on every scale
            return np.geomspace(1e-30, 80, ROW_COUNT)[:, None] * generator.choice(
                [-1, 1], (ROW_COUNT, width)
            )
    return make_metric_data(metric, distribution, ROW_COUNT, width)


@pytest.fixture(
    scope="module",
    params=[(*layout, d) for layout in LAYOUTS for d in DISTRIBUTIONS],
    ids=lambda parameters: "-".join(map(str, parameters)),
)
def case(request):
    """A backend, its rows, and their distance matrix."""
    metric, width, distribution = request.param
    X = make_rows(metric, distribution, width)
    data = LocalDataset(X, check_metric(metric), CpuBackend, 3, Progress())
    rows = data.all_rows.rows
    return data.backend, rows, data.backend.compute_distances(rows, rows)


def test_find_nearest(case):
    backend, rows, D = case
    indices, distances = backend.find_nearest(rows, rows[:CENTER_COUNT])
    assert_array_equal(indices, D[:, :CENTER_COUNT].argmin(axis=1))
    assert_array_equal(distances, D[:, :CENTER_COUNT].min(axis=1))


def test_find_uncovered_is_exact_at_the_boundary(case):
    backend, rows, D = case
    distances = D[:, :CENTER_COUNT].min(axis=1)
    factors = np.resize([0, 0.9, 1, 1 + 1e-15, 1 + 1e-6, 1.1, 1e9], ROW_COUNT)
    expected = np.flatnonzero((factors <= 1) & (distances > 0))
    indices, found = backend.find_uncovered(rows, rows[:CENTER_COUNT], distances / 2 * factors, 2.0)
    assert_array_equal(indices, expected)
    assert_array_equal(found, distances[expected])


def test_estimate_top2_is_exact_for_any_number_of_rows(case):
    backend, rows, D = case
    for part in (slice(-600, None), slice(-3, None)):
        indices, *distances = backend.estimate_top2(rows[part], rows[:CENTER_COUNT], False)
        assert_array_equal(indices, D[part, :CENTER_COUNT].argmin(axis=1))
        assert_array_equal(distances, np.sort(D[part, :CENTER_COUNT])[:, :2].T)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_find_neighbor_graph(case, is_weighted):
    backend, rows, D = case
    weights = np.arange(ROW_COUNT) % 3 * 1.0 if is_weighted else None
    radii, indices, ratios = backend.find_neighbor_graph(rows, weights, 4, 4)
    assert_array_equal(radii, backend.find_kth_distances(rows, rows, weights, 4))
    D, radii, indices, ratios = D[::7], radii[::7, None], indices[::7], ratios[::7]
    assert_array_equal(indices, np.argsort(D, stable=True)[:, :4])
    expected = compute_ratios(np.take_along_axis(D, indices, axis=1), radii)
    assert (ratios >= expected).all()
    assert (np.nextafter(ratios, -1) < expected).all()


@pytest.mark.parametrize("start_size", [1, CENTER_COUNT])
def test_traverse_farthest_first(case, start_size):
    backend, rows, D = case
    start, k = np.arange(start_size)[::-1], start_size + 200
    picks, distances = backend.create_solvers().traverse_farthest_first(rows, start, k, 0)
    nearest, expected = np.full(ROW_COUNT, np.inf), []
    for step in range(k):
        pick = start[step] if step < start_size else nearest.argmax()
        expected.append((pick, nearest[pick]))
        nearest = np.minimum(nearest, D[pick])
        nearest[pick] = -1
    assert_array_equal(np.column_stack([picks, distances]), expected)


def test_sum_pair_distances(case):
    backend, rows, D = case
    row_sums = np.triu(D[:700, :700]).cumsum(axis=1)[:, -1]
    assert backend.sum_pair_distances(rows[:700]) == row_sums.cumsum()[-1]


@pytest.mark.parametrize(("start_size", "k"), [(1, 130), (200, 230), (3, 12)])
@pytest.mark.parametrize("objective", ["max-sum", "sum-min"])
def test_complete_greedily(case, objective, start_size, k):
    backend, rows, D = case
    rows, D = rows[:500], D[:500, :500]
    expected = np.random.default_rng(0).permutation(500)[:start_size].tolist()
    picks = backend.create_solvers().complete_greedily(rows, np.array(expected), k, objective)
    while len(expected) < k:
        terms = D[expected]
        if objective == "sum-min":
            nearest = (terms[:, expected] + np.diag(np.full(len(expected), np.inf))).min(axis=1)
            terms = np.vstack([np.minimum(terms, nearest[:, None]), terms.min(axis=0)])
        values = terms.cumsum(axis=0)[-1]
        values[expected] = -np.inf
        expected.append(values.argmax())
    assert_array_equal(picks, expected)


@pytest.mark.parametrize("start_size", [0, 100])
def test_complete_selection_with_many_picks_per_group(case, start_size):
    backend, rows, D = case
    groups, allowed = np.arange(ROW_COUNT) % 3, np.arange(ROW_COUNT) % 7 > 0
    quotas = Quotas(400, groups, np.array([0, 90, 50]), np.array([60, 120, 400]))
    expected = list(range(start_size))
    picks = backend.create_solvers().complete_selection(
        rows, quotas, np.arange(start_size), allowed
    )
    nearest = np.where(allowed, D[expected].min(axis=0, initial=np.inf), -1)
    while len(expected) < quotas.k:
        nearest[expected] = -1
        counts = np.bincount(groups[expected], minlength=3)
        deficient = np.flatnonzero(counts < quotas.low)
        eligible = groups == deficient[0] if deficient.size else (counts < quotas.high)[groups]
        expected.append(np.where(eligible, nearest, -1).argmax())
        nearest = np.minimum(nearest, D[expected[-1]])
    assert_array_equal(picks, expected)

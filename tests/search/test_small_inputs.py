"""The fair search, on inputs that fit in its working set."""

import math
import pickle

import numpy as np
import pytest

import fairspread as fs
from common import (
    DISTRIBUTIONS,
    METRICS,
    OBJECTIVES,
    assert_is_selection,
    compute_alpha_max,
    compute_distance_matrix,
    compute_diversity,
    compute_optimum,
    compute_radii,
    enumerate_selections,
    make_metric_data,
    make_points,
    make_random_quotas,
    make_small_instance,
)


def assert_guarantees_hold(picked, D, k):
    assert_is_selection(picked.indices, len(D), k)
    assert picked.diversity == pytest.approx(compute_diversity(D, picked.indices, picked.objective))
    assert picked.alpha_max == pytest.approx(
        compute_alpha_max(D, compute_radii(D, k), picked.indices)
    )
    assert picked.alpha_max <= picked.alpha
    min_distances = D[:, picked.indices].min(axis=1)
    assert D[np.arange(len(D)), picked.assignment] == pytest.approx(min_distances, abs=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_tiny_inputs_reach_the_optimum_or_are_infeasible(seed):
    X, metric, D, k = make_small_instance(seed)
    objective, alpha = OBJECTIVES[seed % 3], (1, 1.2, 2, math.inf)[seed // 3 % 4]
    optimum = compute_optimum(D, k, objective, alpha)
    if optimum is None:
        with pytest.raises(fs.FairnessError):
            fs.select(X, k, objective=objective, alpha=alpha, metric=metric)
    else:
        picked = fs.select(X, k, objective=objective, alpha=alpha, metric=metric)
        assert tuple(picked.indices) in enumerate_selections(D, k, alpha)
        assert picked.diversity == pytest.approx(optimum)


@pytest.mark.parametrize("seed", range(24))
def test_guarantees_hold_for_every_metric(library, seed):
    metric, kind, objective = METRICS[seed % 8], DISTRIBUTIONS[seed % 4], OBJECTIVES[seed % 3]
    n, k = (300, 3 + seed) if library is fs else (40, 2 + seed // 4)
    X = make_metric_data(metric, kind, n, 2 + seed % 7, seed)
    picked = library.select(X, k, objective=objective, metric=metric, effort=0.05)
    assert_guarantees_hold(picked, compute_distance_matrix(X, metric).round(14), k)


@pytest.mark.parametrize("seed", range(21))
def test_incremental_state_equals_a_rebuild_after_every_swap(seed, monkeypatch):
    """With FAIRSPREAD_AUDIT set, the kernel raises at the first mismatch."""
    X, k = make_points(DISTRIBUTIONS[seed % 7], 120, 2 + seed % 5, seed), 2 + seed
    groups, quotas = make_random_quotas(120, k, seed) if seed % 2 else (None, None)
    options = {"objective": OBJECTIVES[seed % 3], "groups": groups, "quotas": quotas}
    monkeypatch.setenv("FAIRSPREAD_AUDIT", "1")
    assert_guarantees_hold(fs.select(X, k, effort=0.05, **options), compute_distance_matrix(X), k)


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize(("metric", "alpha"), [("euclidean", 2), ("cosine", 4)])
def test_guaranteed_alpha_is_met_with_a_minimal_budget(kind, metric, alpha):
    X = make_points(kind, 500, 2)
    for minimal_budget in ({"effort": 1e-9}, {"time_limit": 1e-9}):
        assert fs.select(X, 37, alpha=alpha, metric=metric, **minimal_budget).alpha_max <= alpha


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_matrix_may_violate_the_triangle_inequality(objective):
    D = np.triu(np.random.default_rng(0).random((80, 80)) ** 4, 1)
    D += D.T
    picked = fs.select(D, 6, objective=objective, metric="precomputed", effort=0.1)
    assert_guarantees_hold(picked, D, 6)


def make_square_clusters(square_count, seed=0):
    """Return well-separated unit squares with a cluster of 30 rows at each corner.

    With k = 2 * square_count - 1, one square has a single pick. The rows at the opposite corner
    have a distance of about sqrt(2) to it, and a radius of about 1.
    """
    corners = [[10 * i + x, y] for i in range(square_count) for x in (0, 1) for y in (0, 1)]
    return np.tile(corners, (30, 1)) + make_points("normal", 120 * square_count, 2, seed) / 30


def test_fairness_error_suggests_a_feasible_alpha():
    X = make_square_clusters(4)
    with pytest.raises(
        fs.FairnessError, match=r"Ask for alpha=1\.\d+ or alpha='auto'"
    ) as error_info:
        fs.select(X, 7, alpha=1, effort=0.1)
    error = pickle.loads(pickle.dumps(error_info.value))
    assert not error.proved
    assert_guarantees_hold(error.best, compute_distance_matrix(X), 7)
    assert 1 < fs.select(X, 7, alpha=error.alpha, effort=0.1).alpha_max <= error.alpha


@pytest.mark.parametrize("seed", range(12))
def test_alpha_reported_by_fairness_error_is_met(seed):
    X, k = make_square_clusters(4 + seed, seed), 2 * (4 + seed) - 1
    with pytest.raises(fs.FairnessError) as error_info:
        fs.select(X, k, alpha=1, effort=0.02)
    reported_alpha = error_info.value.alpha
    assert fs.select(X, k, alpha=reported_alpha, effort=0.02).alpha_max <= reported_alpha


def test_infinite_alpha_skips_the_fairness_measurement():
    picked = fs.select(make_points("normal", 200, 3), 5, alpha=math.inf, effort=0.05)
    assert (picked.alpha, picked.alpha_max, picked.worst_row) == (math.inf, None, None)


def test_time_limit_stops_a_search_with_unbounded_effort():
    X = make_points("normal", 400, 10)
    picked = fs.select(X, 20, effort=1e9, time_limit=0.2)
    assert picked.timed_out
    assert_guarantees_hold(picked, compute_distance_matrix(X), 20)
    assert not fs.select(X, 20, effort=0.01, time_limit=1e6).timed_out


def test_random_state_determines_the_picks():
    X = make_points("uniform", 500, 6)
    picks = [tuple(fs.select(X, 25, effort=0.01, random_state=s).indices) for s in (0, 1, 0)]
    assert picks[0] == picks[2] != picks[1]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_frontier_diversity_increases_with_alpha(library, objective):
    n, k = (300, 12) if library is fs else (40, 4)
    X = make_points("clusters", n, 3)
    frontier = library.frontier(X, k, objective, effort=0.05)
    for picked in frontier:
        assert_guarantees_hold(picked, compute_distance_matrix(X), k)
    alphas, diversities = [p.alpha for p in frontier], [p.diversity for p in frontier]
    assert alphas == sorted(set(alphas)) and alphas[-1] == math.inf
    assert diversities == sorted(diversities) and diversities[0] < diversities[-1]


def test_frontier_accepts_alphas_in_any_order():
    frontier = fs.frontier([0, 1, 3, 7, 15], 3, alphas=[math.inf, 1, 1.5])
    assert [(p.alpha, p.diversity) for p in frontier] == [(1, 6), (1.5, 7), (math.inf, 7)]


@pytest.mark.parametrize("seed", range(3))
def test_sum_min_leaves_one_pick_in_every_cluster_but_one(seed):
    """The nearest distance is about 14 for the only pick in a cluster, and otherwise at most 3."""
    rng = np.random.default_rng(seed)
    cluster = np.arange(1200) % 12
    X = np.hstack([10 * np.eye(12)[cluster], rng.normal(0, 0.3, (1200, 20))])
    picked = fs.select(X, 60, objective="sum-min", alpha=math.inf, random_state=seed)
    assert sorted(np.bincount(cluster[picked.indices]))[:11] == [1] * 11

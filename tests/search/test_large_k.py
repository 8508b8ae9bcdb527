"""Set cover on the neighbor graph, and decomposition into subproblems."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist, pdist

import fairspread as fs
from common import (
    DISTRIBUTIONS,
    METRICS,
    OBJECTIVES,
    assert_confirmed_by_audit,
    assert_is_selection,
    make_metric_data,
    make_points,
    satisfies_quotas,
)
from fairspread._api.datasets import active_backend, open_dataset
from fairspread._backends.protocol import CoverGoal, CoverTask, Quotas
from fairspread._data.assignment import NearestPicks
from fairspread.reference._backend import ReferenceBackend

N, K, QUICK = 3200, 400, {"effort": 0.1}


def solve_cover(X, k, alpha, goal):
    with open_dataset(X, "euclidean", 2, False) as data:
        n, rows = len(X), data.all_rows.rows
        radii, neighbors, ratios = data.backend.find_neighbor_graph(rows, None, 3, n)
        mask, quotas, start = np.ones(n, bool), Quotas.unconstrained(n, k), np.empty(0, np.int64)
        task = CoverTask(
            neighbors, ratios, radii, mask, mask, quotas, alpha, start, 0, goal, 0.02, math.inf, 0
        )
        return data.solvers.solve_set_cover(task)


@pytest.mark.parametrize("seed", range(12))
def test_set_cover_matches_enumeration(seed):
    X = make_points("uniform", 13, 2, seed)
    D = cdist(X, X)
    covers = np.sort(D)[:, [2]] >= D
    subsets = (s for size in range(2, 9) for s in itertools.combinations(range(13), size))
    solutions = [list(subset) for subset in subsets if covers[:, subset].any(axis=1).all()]
    size = len(solutions[0])
    assert solve_cover(X, size - 1, 1.0, CoverGoal.FEASIBLE) is None
    assert solve_cover(X, 13, 1.0, CoverGoal.MIN_SIZE).tolist() in [
        solution for solution in solutions if len(solution) == size
    ]
    best = max(pdist(X[solution]).min() for solution in solutions if len(solution) <= size + 1)
    spread = solve_cover(X, size + 1, 1.0, CoverGoal.MAX_MIN_DISTANCE)
    assert spread.tolist() in solutions
    assert pdist(X[spread]).min() == best
    with active_backend.set(ReferenceBackend):
        assert covers[:, solve_cover(X, 13, 1.0, CoverGoal.FEASIBLE)].any(axis=1).all()


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(metric):
    X = make_metric_data(metric, "clusters", N, 24)
    objective = OBJECTIVES[METRICS.index(metric) % 3]
    picked = fs.select(X, K, objective=objective, metric=metric, **QUICK)
    assert_is_selection(picked.indices, N, K)
    assert_confirmed_by_audit(X, picked)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_result_is_independent_of_the_thread_count(distribution, objective):
    X = make_points(distribution, N, 2)
    first, second = (fs.select(X, K, objective=objective, n_jobs=n, **QUICK) for n in (1, 5))
    assert_array_equal(first.indices, second.indices)
    assert_is_selection(first.indices, N, K)
    assert_confirmed_by_audit(X, first)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("constraints", range(1, 16))
def test_side_constraints(constraints, objective):
    X, rows = make_points("normal", N, 3), np.arange(N)
    radii = {
        "sample_weight": rows % 4 if constraints & 1 else None,
        "candidates": rows % 5 != 1 if constraints & 2 else None,
    }
    include = rows[:250:5] if constraints & 4 else None
    groups, quotas = (rows % 3, {0: (60, 90), 1: 200}) if constraints & 8 else (None, None)
    options = {"include": include, "groups": groups, "quotas": quotas, "objective": objective}
    picked = fs.select(X, K, **options, **radii, **QUICK)
    assert_is_selection(picked.indices, N, K)
    assert include is None or np.isin(include, picked.indices).all()
    assert groups is None or satisfies_quotas(picked.indices, groups, quotas)
    assert not constraints & 2 or radii["candidates"][picked.indices].all()
    assert picked.alpha <= 1.4
    assert_confirmed_by_audit(X, picked, **radii)


def test_radii_that_reach_a_candidate_do_not_raise_alpha():
    X, candidates = make_points("uniform", N, 2), np.arange(N) % 5 < 2
    picked = fs.select(X, 600, candidates=candidates, **QUICK)
    assert picked.alpha <= 1.15
    assert_confirmed_by_audit(X, picked, candidates=candidates)


def test_alpha_of_an_error_is_met_when_requested():
    X = make_points("uniform", 2 * N, 2)
    with pytest.raises(fs.FairnessError) as caught:
        fs.select(X, K, alpha=1, **QUICK)
    assert_confirmed_by_audit(X, fs.select(X, K, alpha=caught.value.alpha, **QUICK))


def test_frontier_is_monotone():
    X = make_points("normal", N, 2)
    frontier = fs.frontier(X, K, alphas=[1.2, 1.6, math.inf], **QUICK)
    for picked in frontier:
        assert_confirmed_by_audit(X, picked)
    assert frontier[0].diversity < frontier[1].diversity < frontier[2].diversity


def test_incremental_assignment_matches_scipy():
    X, generator = make_points("grid", 500, 3), np.random.default_rng(0)
    ids = np.arange(40)
    with open_dataset(X, "euclidean", 2, False) as data:
        nearest_picks = NearestPicks(data.backend, data.all_rows.rows)
        for _ in range(30):
            ids = np.union1d(generator.permutation(ids)[3:], generator.integers(500, size=3))
            nearest, distances = nearest_picks.find_nearest(data.take(ids))
            assert_array_equal(nearest, ids[cdist(X, X[ids]).argmin(axis=1)])
            assert_array_equal(distances, cdist(X, X[ids]).min(axis=1))

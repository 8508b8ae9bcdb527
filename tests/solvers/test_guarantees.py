"""The documented approximation and fairness factors, against exhaustive enumeration."""

import functools
import math

import numpy as np
import pytest

import fairspread as fs
from common import (
    OBJECTIVES,
    assert_is_selection,
    compute_alpha_max,
    compute_distance_matrix,
    compute_diversity,
    compute_optimum,
    compute_radii,
    enumerate_selections,
    make_points,
    make_random_quotas,
    make_small_instance,
    satisfies_quotas,
)

TOLERANCE_FACTOR = 1 + 1e-11
EPS = 0.05
FAIRNESS_FACTORS = {"greedy": 2, "paper": 3}
APPROXIMATION_FACTORS = {
    ("greedy", "max-min"): 2,
    ("paper", "max-min"): 5 / (1 - EPS),
    ("paper", "max-sum"): 2 + EPS,
}


@functools.cache
def compute_region_constrained_optimum(seed, alpha, objective):
    """Return an upper bound on the alpha-fair optimum, defined even if `alpha` is infeasible."""
    X, metric, D, k = make_small_instance(seed)
    regions = fs.reference.fair_regions(X, k, alpha, metric=metric)
    return compute_optimum(D, k, objective, groups=regions.groups, quotas=regions.quotas)


@pytest.mark.parametrize("alpha", [1, 1.5])
@pytest.mark.parametrize("method", FAIRNESS_FACTORS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_fairness_and_approximation(objective, method, alpha):
    for seed in range(120):
        X, metric, D, k = make_small_instance(seed)
        picked = fs.select(X, k, objective=objective, method=method, alpha=alpha, metric=metric)
        assert_is_selection(picked.indices, len(D), k)
        assert picked.alpha == FAIRNESS_FACTORS[method] * alpha
        assert picked.alpha_max == compute_alpha_max(D, compute_radii(D, k), picked.indices)
        assert picked.alpha_max <= picked.alpha * TOLERANCE_FACTOR
        optimum = compute_region_constrained_optimum(seed, alpha, objective)
        assert picked.diversity <= optimum * TOLERANCE_FACTOR
        if (method, objective) in APPROXIMATION_FACTORS:
            assert (
                picked.diversity * APPROXIMATION_FACTORS[method, objective] * TOLERANCE_FACTOR
                >= optimum
            )


@pytest.mark.parametrize("method", FAIRNESS_FACTORS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_fairness_with_weights(objective, method):
    for seed in range(60):
        X, metric, D, k = make_small_instance(seed, largest=30)
        weights = np.random.default_rng(seed).choice([0, 1, 2, 30], len(D))
        weights[-1] = 1
        options = {"objective": objective, "method": method, "metric": metric}
        picked = fs.select(X, k, sample_weight=weights, **options)
        assert picked.alpha_max == compute_alpha_max(
            D, compute_radii(D, k, weights), picked.indices, weights
        )
        assert picked.alpha_max <= FAIRNESS_FACTORS[method] * TOLERANCE_FACTOR


@pytest.mark.parametrize("method", FAIRNESS_FACTORS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_cosine_meets_the_squared_fairness_factor(objective, method):
    for seed in range(40):
        X, k = make_points("normal", 20, 2, seed), 2 + seed % 8
        picked = fs.select(X, k, objective=objective, method=method, metric="cosine")
        D = compute_distance_matrix(X, "cosine")
        np.fill_diagonal(D, 0)
        assert picked.alpha == FAIRNESS_FACTORS[method] ** 2
        assert compute_alpha_max(D, compute_radii(D, k), picked.indices) <= picked.alpha


@pytest.mark.parametrize(("solver", "objective"), [("gmm", "max-min"), ("greedy_pairs", "max-sum")])
def test_baselines_are_two_approximations(solver, objective):
    for seed in range(120):
        X, metric, D, k = make_small_instance(seed)
        picks = getattr(fs, solver)(X, k, metric=metric).indices
        assert 2 * compute_diversity(D, picks, objective) * TOLERANCE_FACTOR >= compute_optimum(
            D, k, objective
        )


@pytest.mark.parametrize(
    ("solver", "objective"), [("fmmd_s", "max-min"), ("max_sum_local_search", "max-sum")]
)
def test_approximation_factors_hold_under_any_quotas(solver, objective):
    for seed in range(150):
        X, metric, D, k = make_small_instance(seed)
        groups, quotas = make_random_quotas(len(D), k, seed)
        solution = getattr(fs, solver)(X, k, groups, quotas, metric=metric)
        optimum = compute_optimum(D, k, objective, groups=groups, quotas=quotas)
        assert (
            solution.diversity * APPROXIMATION_FACTORS["paper", objective] * TOLERANCE_FACTOR
            >= optimum
        )


@pytest.mark.parametrize("method", FAIRNESS_FACTORS)
def test_infinite_alpha_skips_the_fairness_measurement(library, method):
    picked = library.select(make_points("normal", 30, 2), 5, method=method, alpha=math.inf)
    assert_is_selection(picked.indices, 30, 5)
    assert (picked.alpha, picked.alpha_max, picked.worst_row) == (math.inf, None, None)


def test_reference_search_finds_a_fair_selection_if_one_exists():
    outcomes = set()
    for seed in range(45):
        X, metric, D, k = make_small_instance(seed)
        groups, quotas = make_random_quotas(len(D), k, seed)
        constraints = {"groups": groups, "quotas": quotas}
        feasible_selections = enumerate_selections(D, k, **constraints)
        constraints["include"] = feasible_selections[seed % len(feasible_selections)][: seed % 2]
        fair_selections = enumerate_selections(D, k, 1, **constraints)
        options = {"objective": OBJECTIVES[seed % 3], "alpha": 1, "metric": metric, "effort": 0.2}
        if fair_selections:
            assert (
                tuple(fs.reference.select(X, k, **options, **constraints).indices)
                in fair_selections
            )
        else:
            with pytest.raises(fs.FairnessError) as error_info:
                fs.reference.select(X, k, **options, **constraints)
            assert satisfies_quotas(error_info.value.best.indices, groups, quotas)
        outcomes.add(bool(fair_selections))
    assert outcomes == {True, False}

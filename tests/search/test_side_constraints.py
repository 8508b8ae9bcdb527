"""`include`, `candidates`, `sample_weight` and `quotas` combined, against brute force."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import fairspread as fs
from common import (
    OBJECTIVES,
    compute_alpha_max,
    compute_distance_matrix,
    compute_diversity,
    compute_radii,
    enumerate_selections,
    make_points,
    make_random_quotas,
    make_small_instance,
)

SEEDS = range(96)  # each of the 16 combinations, twice with each objective
POINTS_1D = [0, 1, 3, 7, 15]


@dataclass(frozen=True)
class Case:
    X: np.ndarray
    D: np.ndarray
    k: int
    options: dict
    alpha_max: dict
    """Maps each selection that satisfies the side constraints to its `alpha_max`."""

    @property
    def min_alpha(self):
        return min(self.alpha_max.values())

    def compute_optimum(self, alpha):
        fair_selections = (
            picks for picks, alpha_max in self.alpha_max.items() if alpha_max <= alpha
        )
        return max(
            compute_diversity(self.D, picks, self.options["objective"]) for picks in fair_selections
        )

    def assert_valid(self, picked):
        picks = tuple(picked.indices.tolist())
        assert picks in self.alpha_max
        assert self.alpha_max[picks] <= picked.alpha
        assert picked.alpha_max in (self.alpha_max[picks], None)
        value = compute_diversity(self.D, picks, picked.objective)
        assert picked.diversity == pytest.approx(value, rel=1e-12)


@functools.cache
def make_random_case(seed):
    """The low four bits of `seed` select the side constraints, which are jointly feasible."""
    if seed // 16 % 2:  # ties, duplicates and extreme k
        X, metric, D, k = make_small_instance(seed, largest=12)
    else:  # small radii, which make the fairness constraints tight
        X, metric, k = make_points("clusters", 12, 2, seed), "euclidean", 3 + seed // 32
        D = compute_distance_matrix(X)
    n, rng = len(D), np.random.default_rng(seed)
    groups, quotas = make_random_quotas(n, k, seed) if seed & 1 else (None, None)
    # Drawing `include` from the least diverse selection makes it conflict with fairness.
    feasible_picks = min(
        enumerate_selections(D, k, groups=groups, quotas=quotas),
        key=lambda s: compute_diversity(D, s, "max-sum"),
    )
    include = (
        rng.permutation(feasible_picks)[: rng.integers(k // 2, k + 1)].tolist() if seed & 2 else []
    )
    candidates = (rng.random(n) < 0.5) | np.isin(np.arange(n), feasible_picks) if seed & 4 else None
    weights = rng.choice([0, 1, 2, 9], n) + (np.arange(n) == 0) if seed & 8 else None

    constraints = {"include": include, "candidates": candidates, "groups": groups, "quotas": quotas}
    radii = compute_radii(D, k, weights, candidates)
    alpha_max = {
        s: compute_alpha_max(D, radii, s, weights)
        for s in enumerate_selections(D, k, **constraints)
    }
    options = constraints | {
        "sample_weight": weights,
        "metric": metric,
        "objective": OBJECTIVES[seed % 3],
    }
    return Case(X, D, k, options, alpha_max)


@pytest.mark.parametrize("method", ["exact", "search"])
@pytest.mark.parametrize("seed", SEEDS)
def test_alpha_is_met_whenever_it_is_feasible(seed, method):
    case = make_random_case(seed)
    for alpha in {1, max(1, case.min_alpha), math.inf}:
        select = functools.partial(fs.select, case.X, case.k, alpha=alpha, method=method)
        if case.min_alpha > alpha:
            with pytest.raises(fs.FairnessError) as error_info:
                select(**case.options)
            case.assert_valid(error_info.value.best)
            assert error_info.value.proved or method == "search"
            continue
        picked = select(**case.options)
        case.assert_valid(picked)
        assert picked.alpha == alpha
        if method == "exact":
            assert picked.optimal
            assert picked.diversity == pytest.approx(case.compute_optimum(alpha), rel=1e-9)


@pytest.mark.parametrize("method", ["exact", "search"])
@pytest.mark.parametrize("seed", SEEDS)
def test_auto_selects_the_minimum_feasible_alpha(seed, method):
    case = make_random_case(seed)
    if case.min_alpha == math.inf:
        with pytest.raises(fs.FairnessError, match=r"any finite alpha.*row \d+"):
            fs.select(case.X, case.k, method=method, **case.options)
        return
    picked = fs.select(case.X, case.k, method=method, **case.options)
    case.assert_valid(picked)
    assert picked.alpha == next(s / 20 for s in itertools.count(20) if s / 20 >= case.min_alpha)
    if method == "exact":
        assert picked.diversity == pytest.approx(case.compute_optimum(picked.alpha), rel=1e-9)


def test_cases_include_infeasible_alphas():
    min_alphas = np.array([make_random_case(seed).min_alpha for seed in SEEDS])
    assert (min_alphas <= 1).sum() >= 10
    assert ((min_alphas > 1) & (min_alphas < math.inf)).sum() >= 5
    assert (min_alphas == math.inf).any()


@pytest.mark.parametrize("seed", SEEDS[:48])
def test_frontier_satisfies_every_constraint(seed):
    case = make_random_case(seed)
    alphas = [math.inf] if case.min_alpha == math.inf else None
    frontier = fs.frontier(case.X, case.k, alphas=alphas, **case.options)
    for picked in frontier:
        case.assert_valid(picked)
    diversities = [picked.diversity for picked in frontier]
    assert diversities == sorted(diversities)


@pytest.mark.parametrize("method", ["exact", "search"])
def test_include_can_make_alpha_infeasible(library, method):
    with pytest.raises(fs.FairnessError) as error_info:
        library.select(POINTS_1D, 2, include=[3, 4], alpha=1, method=method)
    assert error_info.value.best.indices.tolist() == [3, 4]
    assert error_info.value.alpha == 3


@pytest.mark.parametrize(
    "call",
    [fs.select, functools.partial(fs.select, method="exact"), fs.frontier],
    ids=["search", "exact", "frontier"],
)
@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"include": [0, 1, 2, 3]}, "include has 4 rows, more than k=3"),
        ({"candidates": [0, 4]}, "candidates allows 2 rows, fewer than k=3"),
        (
            {"include": [4], "candidates": [0, 1, 2]},
            "include has row 4, which candidates excludes",
        ),
        ({"quotas": {"a": 3}}, "at least 3 from group 'a', which has only 2"),
        ({"quotas": {"a": 2}, "candidates": [1, 2, 3]}, "group 'a', which has only 1.*candidates"),
        ({"quotas": {"a": 2, "b": 2}}, "quotas need at least 4 picks, more than k=3"),
        ({"quotas": {"a": 1, "b": 1, "c": 0}}, "quotas allow at most 2 picks"),
        ({"quotas": {"a": (0, 1)}, "include": [0, 1]}, "include has 2 rows of group 'a'"),
        ({"quotas": {"a": 2}, "include": [2, 4]}, "quotas and include together need at least 4"),
        ({"quotas": {"z": 1}}, "quotas names 'z'"),
    ],
)
def test_error_names_the_conflicting_constraints(call, constraints, message):
    groups = list("aabbc") if "quotas" in constraints else None
    with pytest.raises(ValueError, match=message) as error_info:
        call(POINTS_1D, 3, groups=groups, **constraints)
    assert not isinstance(error_info.value, fs.FairnessError)

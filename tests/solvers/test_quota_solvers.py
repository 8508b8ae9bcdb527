"""The paper's solvers under arbitrary quotas. test_guarantees.py tests their factors."""

import itertools

import numpy as np
import pytest

import fairspread as fs
from common import (
    assert_is_selection,
    compute_distance_matrix,
    compute_diversity,
    compute_optimum,
    make_points,
    make_random_quotas,
    make_small_instance,
    satisfies_quotas,
)
from fairspread._api.datasets import active_backend
from fairspread._backends.protocol import Quotas
from fairspread.reference._backend import ReferenceBackend, ReferenceSolvers
from fairspread.reference._independent_set import NODE_LIMIT, find_independent_set

SOLVER_OBJECTIVES = {
    "fmmd_s": "max-min",
    "max_sum_local_search": "max-sum",
    "sum_min_coreset": "sum-min",
}


@pytest.mark.parametrize("solver", SOLVER_OBJECTIVES)
def test_picks_satisfy_the_quotas_and_diversity_is_correct(library, solver):
    for seed in range(80):
        X, metric, D, k = make_small_instance(seed, largest=16)
        groups, quotas = make_random_quotas(len(D), k, seed)
        solution = getattr(library, solver)(X, k, groups, quotas, metric=metric)
        assert_is_selection(solution.indices, len(D), k)
        assert satisfies_quotas(solution.indices, groups, quotas)
        assert solution.diversity == pytest.approx(
            compute_diversity(D, solution.indices, SOLVER_OBJECTIVES[solver])
        )


@pytest.mark.parametrize("solver", [*SOLVER_OBJECTIVES, "greedy_pairs"])
@pytest.mark.parametrize("k", [1, 2, 5, 9])
def test_identical_rows(library, k, solver):
    solution = getattr(library, solver)(np.ones((9, 2)), k)
    assert_is_selection(solution.indices, 9, k)
    assert solution.diversity == 0


@pytest.mark.parametrize("solver", SOLVER_OBJECTIVES)
def test_solvers_accept_the_output_of_fair_regions(library, solver):
    X = make_points("clusters", 200, 2)
    regions = library.fair_regions(X, 12)
    solution = getattr(library, solver)(X, 12, regions.groups, regions.quotas)
    assert set(regions.groups[solution.indices]) >= set(range(len(regions.centers)))
    assert library.evaluate(X, solution).alpha_max <= 3


@pytest.mark.parametrize("solver", SOLVER_OBJECTIVES)
def test_proportional_quotas(library, solver):
    groups = np.repeat(["a", "b", "c"], [50, 35, 15])
    solution = getattr(library, solver)(make_points("normal", 100, 3), 10, groups, "proportional")
    assert satisfies_quotas(solution.indices, groups, {"a": 5, "b": (3, 4), "c": (1, 2)})


def test_no_feasible_swap_exceeds_the_local_search_threshold(library):
    for seed in range(30):
        X, metric, D, k = make_small_instance(seed, largest=20)
        groups, quotas = make_random_quotas(len(D), k, seed)
        solution = library.max_sum_local_search(X, k, groups, quotas, eps=0.01, metric=metric)
        picks = set(solution.indices.tolist())
        for leaving, entering in itertools.product(picks, set(range(len(D))) - picks):
            swapped = picks ^ {leaving, entering}
            if satisfies_quotas(swapped, groups, quotas):
                limit = solution.diversity * (1 + 0.01 / len(D) + 1e-12)
                assert compute_diversity(D, swapped, "max-sum") <= limit


def test_local_search_is_optimal_for_two_picks(library):
    for seed in range(30):
        X, metric, D, _ = make_small_instance(seed)
        groups, quotas = make_random_quotas(len(D), 2, seed)
        solution = library.max_sum_local_search(X, 2, groups, quotas, metric=metric)
        assert solution.diversity == compute_optimum(D, 2, "max-sum", groups=groups, quotas=quotas)


def test_greedy_pairs_selects_the_farthest_remaining_pair(library):
    X = [5, 0, 9, 1, 20, 6, 12]
    assert library.greedy_pairs(X, 4).indices.tolist() == [1, 3, 4, 6]
    # For odd k, the last pick has the largest sum of distances to the others.
    X = [[0, 0], [20, 0], [10, 1], [10, 4]]
    assert library.greedy_pairs(X, 3).indices.tolist() == [0, 1, 3]


@pytest.mark.parametrize("objective", ["max-sum", "sum-min"])
def test_greedy_adds_the_row_that_maximizes_the_objective(library, objective):
    X = make_points("clusters", 50, 3)
    D, picks = compute_distance_matrix(X), library.fair_regions(X, 8).centers.tolist()
    while len(picks) < 8:
        unpicked = (row for row in range(50) if row not in picks)
        picks.append(max(unpicked, key=lambda row: compute_diversity(D, [*picks, row], objective)))
    picked = library.select(X, 8, method="greedy", objective=objective)
    assert picked.indices.tolist() == sorted(picks)


def test_coreset_is_no_worse_than_farthest_first(library):
    for seed in range(40):
        X, metric, D, k = make_small_instance(seed, largest=30)
        gmm_value = compute_diversity(D, library.gmm(X, k, metric=metric).indices, "sum-min")
        assert library.sum_min_coreset(X, k, metric=metric).diversity >= gmm_value * (1 - 1e-12)


def test_branch_and_bound_finds_an_independent_set_if_one_exists():
    outcomes = set()
    for seed in range(150):
        rng = np.random.default_rng(seed)
        conflicts = np.triu(rng.random((9, 9)) < 0.35, 1)
        conflicts |= conflicts.T
        groups, low, high = np.arange(9) % 3, rng.integers(0, 2, 3), rng.integers(2, 4, 3)
        bounds = dict(enumerate(zip(low, high, strict=True)))
        solutions = [
            list(subset)
            for subset in itertools.combinations(range(9), 4)
            if satisfies_quotas(subset, groups, bounds)
            and not conflicts[np.ix_(subset, subset)].any()
        ]
        solution, finished = find_independent_set(
            conflicts, Quotas(4, groups, low, high), NODE_LIMIT
        )
        assert finished
        assert sorted(solution) in solutions if solutions else solution is None
        outcomes.add(bool(solutions))
    assert outcomes == {True, False}


def test_fmmd_s_warns_at_its_node_limit():
    class LimitedBackend(ReferenceBackend):
        def create_solvers(self):
            return ReferenceSolvers(super().create_solvers().spec, node_limit=3)

    with active_backend.set(LimitedBackend), pytest.warns(RuntimeWarning, match="is not proved"):
        solution = fs.fmmd_s(make_points("normal", 40, 2), 6)
    assert_is_selection(solution.indices, 40, 6)

"""Inputs on which a working set, a fixed start or included rows could mislead the search."""

import itertools
import math

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import fairspread as fs
from common import OBJECTIVES, assert_confirmed_by_audit, make_points


def test_heavily_duplicated_rows_give_distinct_picks():
    generator, frequencies = np.random.default_rng(0), 1 / np.arange(1, 1001) ** 2
    points = generator.normal(size=(1000, 3))
    X = points[generator.choice(1000, 50_000, p=frequencies / frequencies.sum())]
    picked, greedy = fs.select(X, 250), fs.select(X, 250, method="greedy")
    assert greedy.alpha_max <= picked.alpha
    assert pdist(X[picked.indices]).min() >= greedy.diversity > 0


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("k", [50, 1200])
def test_unconstrained_search_is_no_worse_than_gmm(k, objective):
    X = np.random.default_rng(0).standard_cauchy((100_000, 2))
    picked = fs.select(X, k, objective=objective, alpha=math.inf, effort=0.1)
    audit = fs.evaluate(X, fs.gmm(X, k), k=10_000)
    assert picked.diversity >= getattr(audit, objective.replace("-", "_"))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("distribution", ["outliers", "duplicates", "clusters"])
def test_search_is_no_worse_than_greedy(distribution, objective):
    X = make_points(distribution, 20_000, 2)
    greedy = fs.select(X, 40, objective=objective, method="greedy")
    picked = fs.select(X, 40, objective=objective, alpha=greedy.alpha_max + 1, effort=0.01)
    assert picked.diversity >= greedy.diversity


@pytest.mark.parametrize("alpha", [1.5, math.inf])
def test_close_included_pair_does_not_limit_the_other_picks(library, alpha):
    X = make_points("uniform", 300, 2)
    X[1] = X[0] + 1e-3
    expected = library.select(X, 9, include=[0], alpha=alpha).diversity
    picked = library.select(X, 10, include=[0, 1], alpha=alpha)
    assert picked.diversity == pytest.approx(math.sqrt(2) * 1e-3)
    assert pdist(X[picked.indices[1:]]).min() >= 0.85 * expected


def test_seeds_vary_tied_selections():
    X = np.eye(6)[list(itertools.product(range(6), repeat=3))].reshape(216, 18)
    selections = [fs.select(X, 4, random_state=seed) for seed in range(6)]
    assert [picked.diversity for picked in selections] == [math.sqrt(6)] * 6
    assert len({tuple(picked.indices) for picked in selections}) >= 5


@pytest.mark.parametrize("k", [20, 2000])
def test_expired_time_limit_returns_certified_picks(k):
    X = make_points("normal", 20_000, 2)
    picked = fs.select(X, k, effort=10, time_limit=1e-9)
    assert picked.timed_out
    assert picked.alpha <= 2
    assert_confirmed_by_audit(X, picked)

"""Sum-min by LP rounding: the LP itself, the rounding, and the guarantees of the result."""

import math

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist, squareform

import fairspread as fs
from common import (
    DISTRIBUTIONS,
    assert_is_selection,
    compute_alpha_max,
    compute_diversity,
    compute_optimum,
    compute_radii,
    make_points,
    make_random_quotas,
    make_small_instance,
    satisfies_quotas,
)
from fairspread import reference
from fairspread._backends.protocol import Quotas
from fairspread._runtime.errors import InputValueError
from fairspread._solvers.mip.limits import MAX_ROWS
from fairspread._solvers.mip.sum_min_lp import RADIUS_RATIO, PackingLp, round_dependently


def solve_full_lp(D, quotas):
    """Solve the LP with all columns and rows in SciPy."""
    radius_grid = np.append(0, D.max() * RADIUS_RATIO ** np.arange(-500.0, 1))
    rounded = radius_grid[np.searchsorted(radius_grid, D, side="right") - 1]
    balls = [(i, radius) for i, row in enumerate(rounded) for radius in np.unique(row)]
    centers, radii = map(np.array, zip(*balls, strict=True))
    center_rows = centers == np.arange(len(D))[:, None]
    group_rows = 1.0 * (quotas.groups[centers] == np.arange(len(quotas.low))[:, None])
    rows = np.vstack([center_rows, D[:, centers] < radii / 2, group_rows, -group_rows])
    upper_bounds = np.concatenate([np.ones(2 * len(D)), quotas.high, -quotas.low])
    return (
        -linprog(-radii / D.max(), rows, upper_bounds, [np.ones(len(radii))], [quotas.k]).fun
        * D.max()
    )


@pytest.mark.parametrize("kind", ["normal", "clusters", "grid", "duplicates"])
def test_row_and_column_generation_matches_full_lp(kind):
    X = make_points(kind, 60, 2)
    quotas = Quotas(7, np.arange(60) % 3, np.array([3, 0, 1]), np.array([7, 1, 7]))
    balls, values = PackingLp(cdist(X, X), quotas).solve()
    assert balls.radii @ values == pytest.approx(solve_full_lp(cdist(X, X), quotas), rel=1e-5)


def test_lp_value_bounds_optimum():
    for seed in range(20):
        _, _, D, k = make_small_instance(seed)
        balls, values = PackingLp(D, Quotas.unconstrained(len(D), k)).solve()
        assert RADIUS_RATIO * balls.radii @ values >= compute_optimum(D, k, "sum-min") * (1 - 1e-6)


def test_rounding_preserves_means_and_sums():
    values = np.array([0.2, 0.5, 0.6, 1.0, 0.3, 0.7, 0.45, 0.25])
    centers, groups = np.array([0, 0, 1, 2, 3, 3, 4, 5]), np.array([0, 0, 1, 0, 1, 1, 0, 1])
    generator = np.random.default_rng(0)
    draws = np.array([round_dependently(values, centers, groups, generator) for _ in range(4000)])
    np.testing.assert_allclose(draws.mean(axis=0), values, atol=0.03)
    assert set(draws.sum(axis=1)) == {4}
    assert set(draws[:, groups == 0].sum(axis=1)) == {2, 3}
    assert set(draws[:, centers == 0].sum(axis=1)) == {0, 1}
    assert set(draws[:, centers == 3].sum(axis=1)) == {1}


@pytest.mark.parametrize("seed", range(30))
def test_satisfies_quotas_on_both_backends(seed):
    X, metric, D, k = make_small_instance(seed, largest=12)
    groups, quotas = make_random_quotas(len(D), k, seed)
    actual = fs.sum_min_lp(X, k, groups, quotas, metric=metric, random_state=seed)
    assert_is_selection(actual.indices, len(D), k)
    assert satisfies_quotas(actual.indices, groups, quotas)
    assert actual.diversity == pytest.approx(compute_diversity(D, actual.indices, "sum-min"))
    optimum = compute_optimum(D, k, "sum-min", groups=groups, quotas=quotas)
    assert optimum / 2 <= actual.diversity <= optimum * (1 + 1e-12)
    expected = reference.sum_min_lp(X, k, groups, quotas, metric=metric, random_state=seed)
    assert expected.indices.tolist() == actual.indices.tolist()


@pytest.mark.parametrize("alpha", [1, 1.5])
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_paper_lp_is_3_alpha_fair_on_both_backends(kind, alpha):
    X = make_points(kind, 60, 2)
    D = cdist(X, X)
    options = {"objective": "sum-min", "method": "paper-lp", "alpha": alpha}
    picked = fs.select(X, 8, **options)
    assert_is_selection(picked.indices, 60, 8)
    assert picked.alpha == 3 * alpha
    assert compute_alpha_max(D, compute_radii(D, 8), picked.indices) <= 3 * alpha * (1 + 1e-12)
    assert reference.select(X, 8, **options).indices.tolist() == picked.indices.tolist()


@pytest.mark.parametrize(("X", "optimum"), [([5] * 6, 0), ([2, 2, 2, 7, 7], 5)])
def test_fewer_distinct_points_than_k(library, X, optimum):
    actual = library.sum_min_lp(X, 3)
    assert_is_selection(actual.indices, len(X), 3)
    assert actual.diversity == optimum


def test_satisfies_quotas_without_triangle_inequality(library):
    for seed in range(5):
        D = squareform(np.random.default_rng(seed).choice([0.0, 1, 2, 50], 66))
        groups, quotas = make_random_quotas(12, 5, seed)
        actual = library.sum_min_lp(D, 5, groups, quotas, metric="precomputed")
        assert_is_selection(actual.indices, 12, 5)
        assert satisfies_quotas(actual.indices, groups, quotas)


def test_picks_are_invariant_to_power_of_two_scaling():
    X = make_points("clusters", 80, 3)
    actual, scaled = fs.sum_min_lp(X, 9), fs.sum_min_lp(X * 2.0**-70, 9)
    assert scaled.indices.tolist() == actual.indices.tolist()
    assert scaled.diversity == math.ldexp(actual.diversity, -70)


def test_row_count_at_limit_is_accepted():
    X = np.arange(MAX_ROWS) % 2
    assert fs.sum_min_lp(X, 2).diversity == 2


def test_row_count_above_limit_is_refused():
    X = np.arange(MAX_ROWS + 1)
    with pytest.raises(InputValueError, match=r"at most 5,000 rows.*sum_min_coreset"):
        fs.sum_min_lp(X, 10)
    with pytest.raises(InputValueError, match=r"at most 5,000 rows.*method='paper'"):
        fs.select(X, 10, objective="sum-min", method="paper-lp")

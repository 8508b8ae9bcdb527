"""Algorithms 1 and 2, and the two lemmas about them."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fairspread as fs
from common import (
    METRICS,
    compute_alpha_max,
    compute_distance_matrix,
    compute_radii,
    make_metric_data,
    make_points,
    make_small_instance,
    satisfies_quotas,
)

TOLERANCE_FACTOR = 1 + 1e-11


@pytest.mark.parametrize("alpha", [1, 1.2, 2])
def test_regions_are_at_most_k_disjoint_balls_that_cover_at_twice_alpha(library, alpha):
    for seed in range(100):
        X, metric, D, k = make_small_instance(seed, largest=40)
        regions, radii = library.fair_regions(X, k, alpha, metric=metric), compute_radii(D, k)
        centers = regions.centers
        inside = D[centers] <= alpha * radii[centers, None] * TOLERANCE_FACTOR
        assert 1 <= len(centers) <= k
        assert inside.sum(axis=0).max() == 1
        assert_array_equal(regions.groups, np.where(inside.any(axis=0), inside.argmax(axis=0), -1))
        assert_array_equal(regions.radii, alpha * radii[centers])
        assert (np.diff(regions.radii) >= 0).all()
        assert compute_alpha_max(D, radii, centers) <= 2 * alpha * TOLERANCE_FACTOR


@pytest.mark.parametrize("alpha", [1, 1.5])
def test_quotas_are_necessary_for_alpha_and_sufficient_for_three_alpha(alpha):
    for seed in range(100):
        X, metric, D, k = make_small_instance(seed)
        regions, radii = fs.fair_regions(X, k, alpha, metric=metric), compute_radii(D, k)
        for picks in itertools.combinations(range(len(D)), k):
            hits_every_region = set(regions.groups[list(picks)]) >= set(range(len(regions.centers)))
            assert satisfies_quotas(picks, regions.groups, regions.quotas) == hits_every_region
            alpha_max = compute_alpha_max(D, radii, picks)
            assert (
                alpha_max <= 3 * alpha * TOLERANCE_FACTOR
                if hits_every_region
                else alpha_max > alpha
            )


@pytest.mark.parametrize("metric", METRICS)
def test_every_region_contains_the_target_weight(metric):
    X = make_metric_data(metric, "clusters", 400, 6)
    regions = fs.fair_regions(X, 25, metric=metric)
    assert np.bincount(regions.groups + 1)[1:].min() >= 400 / 25
    assert_array_equal(regions.groups[regions.centers], np.arange(len(regions.centers)))


def test_rounding_does_not_make_the_regions_of_a_collinear_grid_overlap(library):
    for step, k in itertools.product([0.1, 0.3, 1 / 7], [4, 10, 20]):
        X = np.arange(60)[:, None] * step * np.array([1, 2, 3])
        regions = library.fair_regions(X, k)
        inside = compute_distance_matrix(X)[regions.centers] <= regions.radii[:, None]
        assert inside.sum(axis=0).max() == 1


def test_zero_weight_row_is_never_a_center(library):
    X, weights = make_points("clusters", 80, 2), np.ones(80, int)
    weights[library.fair_regions(X, 10).centers] = 0
    regions = library.fair_regions(X, 10, sample_weight=weights)
    assert weights[regions.centers].all()
    assert np.bincount(regions.groups + 1, weights)[1:].min() >= weights.sum() / 10


@pytest.mark.parametrize("method", ["greedy", "paper"])
def test_matrix_that_violates_the_triangle_inequality_is_rejected(library, method):
    with pytest.raises(ValueError, match=r"triangle inequality.*method='search'"):
        library.select([1, 9, 1], 2, metric="precomputed", method=method)

"""Assertions against `oracles`, on a sample of rows where all rows would take too long."""

import json
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

import oracles


def _sample_rows(X):
    """Return as many rows as can be compared with all others in about a tenth of a second."""
    row_count = max(4, 10**8 // (len(X) * max(X.shape[1], 32)))
    return np.random.default_rng(0).permutation(len(X))[:row_count]


def _compute_weighted_ratios(distances, rows, radii, sample_weight):
    if sample_weight is not None:
        distances[sample_weight[rows] == 0] = 0
    return oracles.compute_ratios(distances, radii)


def _compute_sample_ratios(X, picks, rows, metric, sample_weight, candidates=None):
    radii = oracles.compute_radii(X, len(picks), rows, metric, sample_weight, candidates)
    distances = oracles.compute_distances(X, rows, picks, metric).min(axis=1)
    return _compute_weighted_ratios(distances, rows, radii, sample_weight)


def check_radii(X, k, radii, metric="euclidean", **constraints):
    rows = _sample_rows(X)
    tolerance = 1e-9 if metric in oracles.SPHERICAL_METRICS else 1e-12
    expected = oracles.compute_radii(X, k, rows, metric, **constraints)
    assert_allclose(radii[rows], expected, rtol=tolerance)


def check_alpha_max(
    X, picks, result, metric="euclidean", sample_weight=None, candidates=None, radii=None
):
    """Assert that `result.worst_row` has the ratio `result.alpha_max`, and no checked row more.

    If the exact `radii` are given, every row is checked.
    """
    if radii is None:
        rows = np.union1d(_sample_rows(X), [result.worst_row])
        ratios = _compute_sample_ratios(X, picks, rows, metric, sample_weight, candidates)
    else:
        rows, distances = np.arange(len(X)), oracles.compute_nearest_distances(X, picks, metric)
        ratios = _compute_weighted_ratios(distances, rows, radii, sample_weight)
    assert_allclose([ratios.max(), *ratios[rows == result.worst_row]], result.alpha_max, rtol=1e-9)


def check_alpha_bound(X, picks, alpha, metric="euclidean", sample_weight=None):
    """Assert that no checked row has a ratio above `alpha`."""
    ratios = _compute_sample_ratios(X, picks, _sample_rows(X), metric, sample_weight)
    assert ratios.max() <= alpha * (1 + 1e-9)


def check_regions(X, k, regions, metric="euclidean", **constraints):
    """Assert that at most k balls have their centers' fair radii, and hold their labeled rows."""
    assert len(regions.centers) <= k
    checked = slice(len(_sample_rows(X)))
    centers, radii = regions.centers[checked], regions.radii[checked]
    assert_allclose(radii, oracles.compute_radii(X, k, centers, metric, **constraints), rtol=1e-9)
    for region, distances in enumerate(oracles.compute_distances(X, centers, metric=metric)):
        is_inside = regions.groups == region
        assert distances[is_inside].max() <= radii[region] * (1 + 1e-9)
        assert distances[~is_inside].min(initial=np.inf) >= radii[region] * (1 - 1e-9)


def check_selection(X, k, selection, include=(), groups=None, quotas=None, **options):
    """Assert that `selection` reports correct values, and meets its alpha and its constraints."""
    picks, metric = np.asarray(selection.indices), options.pop("metric", selection.metric)
    assert len(picks) == k
    expected = oracles.compute_diversity(X, picks, selection.objective, metric)
    assert_allclose(selection.diversity, expected, rtol=1e-9)
    assert np.isin(include, picks).all()
    if "candidates" in options:
        assert options["candidates"][picks].all()
    if quotas == "proportional":
        check_proportional_quotas(picks, groups, options.get("sample_weight"))
    if selection.alpha_max is None:
        assert selection.alpha == np.inf
    else:
        assert selection.alpha_max <= selection.alpha * (1 + 1e-11)
        check_alpha_max(X, picks, selection, metric, **options)


def parse_command_output(output):
    """Return the command's JSON with the attributes of a library result; null is infinity."""

    def decode_result(fields):
        if fields.get("alpha", 1) is None:
            fields["alpha"] = np.inf
        if fields["worst_row"] is not None and fields["alpha_max"] is None:
            fields["alpha_max"] = np.inf
        return SimpleNamespace(**fields)

    return json.loads(output, object_hook=lambda f: decode_result(f) if "worst_row" in f else f)


def check_proportional_quotas(picks, groups, weights=None):
    totals = np.bincount(groups, weights)
    counts = np.bincount(groups[picks], minlength=len(totals))
    assert (abs(counts - len(picks) * totals / totals.sum()) < 1).all()


def check_traversal(X, k, traversal, metric="euclidean"):
    """Assert each pick's distance to the earlier picks, and that no checked row is farther."""
    picks = traversal.indices
    assert len(np.unique(picks)) == k
    pick_distances = oracles.compute_distances(X, picks, picks, metric)
    to_earlier_picks = np.where(np.tri(k, k, -1, bool), pick_distances, np.inf)
    assert_allclose(traversal.distances, to_earlier_picks.min(axis=1), rtol=1e-9)
    rows = np.random.default_rng(0).permutation(len(X))[: 10**8 // (k * max(X.shape[1], 32))]
    nearest = np.minimum.accumulate(oracles.compute_distances(X, rows, picks, metric), axis=1)
    assert (nearest.max(axis=0)[:-1] <= traversal.distances[1:] * (1 + 1e-9)).all()

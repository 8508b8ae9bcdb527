"""Confidence bounds, sampling, and exact radii of streamed data."""

import math

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binom

import fairspread as fs
from common import make_points
from fairspread._api.datasets import open_dataset
from fairspread._backends.row_matrix import RowMatrix
from fairspread._data.sampling import hash_priorities, sample_by_weight, sample_candidates
from fairspread._radii.confidence_bounds import CertifiedBounds, RowBounds, Sample, find_safe_rank
from fairspread._radii.fairness import RatioThreshold
from fairspread._radii.sampled import SampledRadii
from fairspread._radii.streamed import StreamingParameters, stream_radii


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_sample_is_independent_of_the_callers_random_stream(seed):
    generator = np.random.default_rng(seed)
    rows = generator.choice(40_000, 4000)
    X = generator.normal(size=(40_000, 4))
    X[rows] += 8
    picked = fs.select(X, 5, alpha=1.2, random_state=seed, effort=0.1)
    assert picked.alpha_max == fs.evaluate(X, picked).alpha_max <= 1.2


@pytest.mark.parametrize("weights", [None, np.arange(6000) % 4])
@pytest.mark.parametrize("bin_count", [4, 256])
def test_streamed_radii_are_exact_with_a_misleading_sample(weights, bin_count):
    X, ids = make_points("clusters", 6000, 5), np.arange(0, 6000, 7)
    parameters = StreamingParameters(
        sample_hits=128, max_distances=2**17, max_queries=300, bin_count=bin_count
    )
    expected = fs.fair_radii(X, 7, sample_weight=weights)[ids]
    with open_dataset(da.from_array(X), "euclidean", 2, False, sample_weight=weights) as data:
        for sample in (X[:900], X[:900] * 50, X[X[:, 0].argsort()[:900]], X[:3]):
            radii = stream_radii(
                data, data.take(ids), 7, Sample(RowMatrix(sample), 1 / 7, None, False), parameters
            )
            assert radii.tolist() == expected.tolist()


@pytest.mark.parametrize(("kind", "width"), [("normal", 64), ("clusters", 64), ("clusters", 4)])
def test_counts_are_exact_with_pruning_and_low_precision(kind, width):
    X = make_points(kind, 5000, width)
    with open_dataset(X, "euclidean", 2, False) as data:
        queries, rows = RowMatrix(X[:2000]), RowMatrix(X[2000:])
        thresholds = data.backend.find_kth_distances(queries, rows, None, 20)
        assert set(data.backend.count_within(queries, rows, thresholds)) == {19}
        thresholds *= 1 + 1e-9
        counts = data.backend.count_within(queries, rows, thresholds)
    assert counts.tolist() == (cdist(X[:2000], X[2000:]) < thresholds[:, None]).sum(1).tolist()


@pytest.mark.parametrize("size", [1, 100, 4800, 10**6])
@pytest.mark.parametrize("fraction", [0.001, 0.02, 0.5, 0.99])
def test_safe_rank_is_valid_and_nearly_tight(size, fraction):
    rank = find_safe_rank(size, fraction, 1e-16)
    assert binom.cdf(rank - 1, size, fraction) <= 1e-16
    assert binom.cdf(rank + 2 + math.sqrt(size * fraction), size, fraction) > 1e-16


def test_sample_follows_the_weights():
    with open_dataset(np.arange(4.0), "euclidean", 1, False, sample_weight=[0, 1, 3, 6]) as data:
        sample = sample_by_weight(data, 20_000, np.random.default_rng(0)).ids
    assert np.bincount(sample) / 20_000 == pytest.approx([0, 0.1, 0.3, 0.6], abs=0.015)


def test_hash_priority_depends_only_on_the_row():
    priorities = hash_priorities(np.arange(10_000), 5)
    assert np.array_equal(priorities[7000:], hash_priorities(np.arange(7000, 10_000), 5))
    assert np.histogram(priorities, 4, (0, 1))[0] == pytest.approx(2500, abs=200)


@pytest.mark.parametrize("thickness", [3e-6, 1e-5, 1e-4, 3e-4])
def test_weighted_radii_with_most_rows_near_the_boundary(thickness):
    """Tens of thousands of distances stay in one interval."""
    generator, n = np.random.default_rng(0), 60_000
    X = generator.normal(size=(n, 12))
    X *= generator.normal(1, thickness, (n, 1)) / np.linalg.norm(X, axis=1, keepdims=True)
    X[:5] *= 1e-7
    weights = generator.integers(1, 9, n).astype(float)
    target = weights.sum() // 3
    with open_dataset(X, "euclidean", 2, False) as data:
        radii = data.backend.find_kth_distances(RowMatrix(X[:5]), RowMatrix(X), weights, target)
    for radius, distances in zip(radii, cdist(X[:5], X), strict=True):
        assert weights[distances < radius].sum() < target <= weights[distances <= radius].sum()


def test_candidate_sample_is_independent_of_chunking():
    X, mask = make_points("normal", 5000, 4), np.arange(5000) % 3 == 0
    samples = []
    for table in (X, da.from_array(X, (700, 4))):
        with open_dataset(table, "euclidean", 1, False, candidates=mask) as data:
            samples.append(sample_candidates(data, 100).ids.tolist())
    assert samples[0] == samples[1]
    assert mask[samples[0]].all()
    assert len(set(samples[0])) == 100


ROW_COUNT, K = 12_000, 5
ATTRIBUTES = {
    "plain": lambda X: {},
    "weights": lambda X: {"sample_weight": np.arange(len(X)) % 4 * (1 + 9 * (X[:, 1] > 0))},
    "candidates": lambda X: {"candidates": X[:, 0] >= np.quantile(X[:, 0], 0.8)},
}


def make_case(kind, attributes="plain"):
    """Return X, its row attributes, picks, exact radii and the ratios to the picks."""
    X = make_points("normal" if kind == "tied" else kind, ROW_COUNT, 4)
    X = np.round(X) if kind == "tied" else X
    options = ATTRIBUTES[attributes](X)
    picks = np.flatnonzero(options.get("candidates", np.ones(ROW_COUNT)))[:K]
    radii = fs.fair_radii(X, K, **options)
    has_weight = options.get("sample_weight", 1) > 0
    return X, options, picks, radii, cdist(X, X[picks]).min(axis=1) / radii * has_weight


@pytest.mark.parametrize("attributes", ATTRIBUTES)
@pytest.mark.parametrize("kind", ["normal", "clusters", "tied"])
def test_certified_queries_match_exact_radii(kind, attributes):
    X, options, pick_ids, radii, ratios = make_case(kind, attributes)
    with open_dataset(X, "euclidean", 1, False, **options) as data:
        provider, picks = SampledRadii(data, K, 0), data.take(pick_ids)
        for factor, limit in [(1.001, 50), (0.9701, ROW_COUNT), (0.5001, 50)]:
            alpha = factor * ratios.max()
            rows = provider.find_violations(picks, RatioThreshold(alpha), limit, 3)
            expected = np.flatnonzero(ratios > alpha)
            expected = expected[hash_priorities(expected, 3).argsort()[:limit]]
            assert rows.ids.tolist() == expected.tolist()
            assert provider.estimate_radii(rows).tolist() == radii[expected].tolist()
        for measuring in (provider, SampledRadii(data, K, 1)):
            worst = measuring.measure_fairness(picks)
            assert (worst.alpha, worst.row) == (pytest.approx(ratios.max()), ratios.argmax())


@pytest.mark.parametrize("factor", [0.5, 0.8, 0.98, 1.0001, 1.05, math.inf])
def test_certified_bounds_do_not_exceed_the_radii(factor):
    X, _, _, radii, _ = make_case("normal")
    with open_dataset(X, "euclidean", 1, False) as data:
        draws = sample_by_weight(data, 3000, np.random.default_rng(0)).rows
        refiner = CertifiedBounds(Sample(draws, 1 / K, None, False), ROW_COUNT)
        bounds = RowBounds.create_empty(ROW_COUNT)
        refiner.refine_bounds(data.backend, data.take(np.arange(ROW_COUNT)), bounds, factor * radii)
    assert (bounds.radii <= radii).all()
    assert (bounds.radii >= min(factor, 0.75) * radii).all()


@pytest.mark.parametrize("attributes", ATTRIBUTES)
def test_estimates_are_close_and_overlook_no_clear_violation(attributes):
    X, options, pick_ids, radii, ratios = make_case("normal", attributes)
    alpha = np.quantile(ratios, 0.95)
    with open_dataset(X, "euclidean", 1, False, **options) as data:
        provider, ids = SampledRadii(data, K, 0), np.arange(0, ROW_COUNT, 9)
        rows, scan_count = data.take(ids), data.scan_count
        assert provider.estimate_radii(rows) == pytest.approx(radii[ids], rel=0.12)
        found = provider.estimate_violations(data.take(pick_ids), RatioThreshold(alpha), 4000, 0)
        assert data.scan_count == scan_count + 1
    assert set(np.flatnonzero(ratios > 1.12 * alpha)) <= set(found.ids)
    assert ratios[found.ids].min() > alpha / 1.12


@pytest.mark.parametrize("weight_ratio", [0.8, 0.9, 1.05])
def test_estimates_at_a_cluster_with_about_the_target_weight(weight_ratio):
    X, size = make_points("normal", ROW_COUNT, 4), round(weight_ratio * ROW_COUNT / K)
    X[:size] = X[:size] / 10 + 100
    with open_dataset(X, "euclidean", 1, False) as data:
        estimates = SampledRadii(data, K, 0).estimate_radii(data.take(np.arange(200)))
    assert np.median(estimates < 10) == (weight_ratio >= 1)


@pytest.mark.parametrize("seed", range(3))
def test_estimates_never_require_more_than_k_picks(seed):
    k = 30
    X = (
        make_points("normal", 400 * (k + 1), 4)
        + 100 * (np.arange(400 * (k + 1)) % (k + 1))[:, None]
    )
    with open_dataset(X, "euclidean", 1, False) as data:
        estimates = SampledRadii(data, k, seed).estimate_radii(data.take(np.arange(k + 1)))
    assert 0 < (estimates < 50).sum() <= k * 2 // 3


@pytest.mark.parametrize("attributes", ATTRIBUTES)
def test_estimates_are_independent_of_chunking(attributes):
    X, options, pick_ids, _, ratios = make_case("clusters", attributes)
    results = []
    for table in (X, da.from_array(X, (1700, 4))):
        with open_dataset(table, "euclidean", 1, False, **options) as data:
            provider, picks, result = SampledRadii(data, K, 0), data.take(pick_ids), []
            for salt, quantile in enumerate([0.5, 0.99, 0.9]):
                threshold = RatioThreshold(np.quantile(ratios, quantile))
                rows = provider.estimate_violations(picks, threshold, 100, salt)
                result += [rows.ids.tolist(), provider.estimate_radii(rows).tolist()]
            results.append([*result, provider.estimate_radii(data.take(np.arange(2000))).tolist()])
    assert results[0] == results[1]
    assert 50 <= len(results[0][0]) <= 100


@pytest.mark.parametrize("slack", [1.005, 1.5])
def test_certification_and_measurement_take_four_passes(slack):
    X, _, pick_ids, _, ratios = make_case("normal")
    with open_dataset(da.from_array(X, (3000, 4)), "euclidean", 1, False) as data:
        provider, picks = SampledRadii(data, K, 0), data.take(pick_ids)
        alpha = slack * ratios.max()
        provider.estimate_violations(picks, RatioThreshold(0.98 * alpha), 4000, 0)
        scan_count = data.scan_count
        assert not provider.find_violations(picks, RatioThreshold(alpha), 4000, 0)
        assert provider.measure_fairness(picks).row == ratios.argmax()
        assert data.scan_count <= scan_count + 4

"""The search on a working set with sampled radii. Small parameters make small inputs large."""

import logging
import math
import tracemalloc

import numpy as np
import pytest

import fairspread as fs
from common import (
    METRICS,
    OBJECTIVES,
    assert_confirmed_by_audit,
    make_metric_data,
    make_points,
    satisfies_quotas,
)
from fairspread._api.datasets import active_backend, open_dataset
from fairspread._model.problem import Problem, Settings
from fairspread._radii.sampled import SampledRadii
from fairspread._search.alpha_search import search_selection, trace_frontier
from fairspread._search.parameters import SearchParameters
from fairspread.reference._backend import ReferenceBackend

N = 6000
PARAMETERS = SearchParameters(
    candidate_count=200, client_count=200, low_dimensional_client_count=300
)


def select_sampled(
    X,
    k,
    alpha=None,
    *,
    objective="max-min",
    metric="euclidean",
    time_limit=None,
    include=None,
    quotas=None,
    provider=SampledRadii,
    search=search_selection,
    **attributes,
):
    settings = Settings.from_arguments(objective, 0.05, time_limit, 0)
    with open_dataset(X, metric, 2, False, **attributes) as data:
        return search(Problem(data, k, settings, include, quotas, provider), alpha, PARAMETERS)


def make_separate_clusters(sizes):
    generator = np.random.default_rng(0)
    centers = np.repeat(5 * generator.normal(size=(len(sizes), 64)), sizes, axis=0)
    return generator.permutation(centers + generator.normal(size=centers.shape)).astype(np.float32)


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(metric):
    X = make_metric_data(metric, "clusters", 2000 if metric == "precomputed" else N, 24)
    objective = OBJECTIVES[METRICS.index(metric) % 3]
    assert_confirmed_by_audit(X, select_sampled(X, 6, objective=objective, metric=metric))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("kind", ["sorted", "duplicates", "grid", "far cluster", "weights"])
def test_degenerate_distributions(kind, objective):
    X, options = make_points(kind if kind in ("duplicates", "grid") else "clusters", N, 5), {}
    if kind == "sorted":
        X = X[X[:, 0].argsort()]
    elif kind == "far cluster":
        X[-3:] += 1e4
    elif kind == "weights":
        options["sample_weight"] = np.random.default_rng(0).lognormal(0, 3, N) * (X[:, 1] > -3)
    assert_confirmed_by_audit(X, select_sampled(X, 8, objective=objective, **options), **options)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_side_constraints_with_a_rare_group(objective):
    X, groups = make_points("normal", N, 8), np.arange(N) % 2
    groups[[300, 4500]] = 2
    quotas, mask = {0: (2, 4), 2: 2}, np.arange(N) % 3 == 0
    constraints = {"include": [9], "candidates": mask, "groups": groups, "quotas": quotas}
    picked = select_sampled(X, 9, objective=objective, **constraints)
    assert 9 in picked.indices and mask[picked.indices].all()
    assert satisfies_quotas(picked.indices, groups, quotas)
    assert_confirmed_by_audit(X, picked, candidates=mask)


@pytest.mark.parametrize("kind", ["clusters", "uniform", "outliers"])
def test_alpha_two_is_met_without_time(kind):
    X = make_points(kind, N, 2)
    picked = select_sampled(X, 40, 2.0, time_limit=1e-9)
    assert picked.timed_out
    assert_confirmed_by_audit(X, picked)


def test_unreachable_alpha_reports_the_exact_alpha_max():
    X = make_points("uniform", N, 2)
    with pytest.raises(fs.FairnessError) as caught:
        select_sampled(X, 20, 1.0)
    assert_confirmed_by_audit(X, caught.value.best)


def test_frontier_is_monotone():
    X = make_points("clusters", N, 6)
    frontier = select_sampled(X, 6, [1.3, 2, math.inf], search=trace_frontier)
    for picked in frontier:
        assert_confirmed_by_audit(X, picked)
    assert frontier[0].diversity <= frontier[1].diversity <= frontier[2].diversity


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("sizes", [[20_000], [4990, 4600, 5010, 5400]])
def test_alpha_max_uses_exact_radii(sizes, objective):
    X = make_separate_clusters(sizes)
    assert_confirmed_by_audit(X, select_sampled(X, 4, objective=objective))


def test_reference_backend_with_sampled_radii():
    X = make_separate_clusters([2100, 4300])
    with active_backend.set(ReferenceBackend):
        picked = select_sampled(X, 2, 1.1)
    assert_confirmed_by_audit(X, picked)


@pytest.mark.parametrize("alpha", [1.1, 2.0, None])
@pytest.mark.parametrize("factor", [0.3, 3])
def test_guarantee_holds_with_wrong_estimates(alpha, factor):
    class BiasedRadii(SampledRadii):
        def estimate_radii(self, block):
            return factor * self.get_radii(block)

    X = make_points("clusters", N, 6)
    assert_confirmed_by_audit(X, select_sampled(X, 8, alpha, provider=BiasedRadii))


def test_large_memory_map_is_scanned_in_blocks(tmp_path):
    X = (16 * make_points("clusters", 200_000, 300)).astype(np.int16)
    np.save(tmp_path / "rows.npy", X)
    expected = select_sampled(X, 4, 1.5)
    tracemalloc.start()
    try:
        picked = select_sampled(np.load(tmp_path / "rows.npy", mmap_mode="r"), 4, 1.5)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (picked.indices.tolist(), picked.alpha_max) == ([*expected.indices], expected.alpha_max)
    assert peak_bytes < 4 * X.size  # the size of all rows in float32


@pytest.mark.parametrize("seed", [2, 3])
def test_tight_alpha_leaves_a_pick_for_an_outlier(seed):
    """The outliers are worth many times all other picks, but must not prevent feasibility."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((60_000, 3), np.float32)
    X = (X / np.sqrt(generator.gamma(1.5, size=(60_000, 1)))).astype(np.float32)
    picked = fs.select(X, 20, objective="sum-min", alpha=1.2, random_state=seed)
    assert np.linalg.norm(X[picked.indices], axis=1).max() > 50


def test_iterations_are_logged_at_debug_level(caplog):
    with caplog.at_level(logging.DEBUG, logger="fairspread"):
        select_sampled(make_points("normal", N, 4), 5, 1.3)
    assert {(record.name, record.levelno) for record in caplog.records} == {
        ("fairspread", logging.DEBUG)
    }
    assert any(message.startswith("improvement: alpha=1.3 ") for message in caplog.messages)

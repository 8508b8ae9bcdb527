"""The compiled kernels and the reference give bitwise identical results."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fairspread as fs
from common import (
    DISTRIBUTIONS,
    METRICS,
    OBJECTIVES,
    make_metric_data,
    make_points,
    make_random_quotas,
    make_small_instance,
)
from fairspread import reference
from fairspread._backends.cpu import CpuBackend


def assert_results_equal(function_name, *args, **options):
    actual, expected = (
        getattr(library, function_name)(*args, **options) for library in (fs, reference)
    )
    if isinstance(actual, np.ndarray):
        assert_array_equal(actual, expected)
        return
    for field, value in vars(expected).items():
        assert_array_equal(
            getattr(actual, field), value, err_msg=f"{function_name}: {field}, {options}"
        )


def assert_all_functions_agree(X, k, metric, seed):
    n = len(X)
    weights = None if seed % 3 else np.arange(1, n + 1) % 4
    for function_name in ("fair_radii", "fair_regions"):
        assert_results_equal(function_name, X, k, metric=metric, sample_weight=weights)
    assert_results_equal("evaluate", X, np.arange(k), metric=metric, sample_weight=weights)
    assert_results_equal("gmm", X, k, seed % n, metric=metric)
    assert_results_equal("greedy_pairs", X, k, metric=metric)
    for function_name in ("fmmd_s", "max_sum_local_search", "sum_min_coreset"):
        assert_results_equal(function_name, X, k, *make_random_quotas(n, k, seed), metric=metric)
    for objective in OBJECTIVES:
        for method in ("paper", "greedy"):
            options = {"objective": objective, "method": method, "metric": metric}
            assert_results_equal("select", X, k, sample_weight=weights, **options)


@pytest.mark.parametrize("seed", range(60))
def test_small_inputs(seed):
    X, metric, _, k = make_small_instance(seed, largest=24)
    assert_all_functions_agree(X, k, metric, seed)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(len(DISTRIBUTIONS)), ids=DISTRIBUTIONS)
def test_every_metric(seed, metric):
    X = make_metric_data(metric, DISTRIBUTIONS[seed], 70, (2, 5, 16)[seed % 3], seed)
    assert_all_functions_agree(X.astype(np.float32) if seed % 2 else X, 4 + seed, metric, seed)


@pytest.mark.parametrize(
    ("metric", "kind", "d"),
    [("euclidean", "grid", 3), ("cosine", "clusters", 24), ("jaccard", "normal", 100)],
)
def test_hundreds_of_rows(metric, kind, d):
    assert_all_functions_agree(make_metric_data(metric, kind, 400, d), 15, metric, seed=1)


@pytest.mark.parametrize("k", [1, 12])
def test_k_equal_to_one_and_to_n(k):
    assert_all_functions_agree(make_points("duplicates", 12, 2), k, "euclidean", seed=0)


def test_exports_and_signatures_match():
    compiled_only = {"compare", "isa", "plot_selection", "reference"}
    assert set(fs.__all__) - set(reference.__all__) == compiled_only
    for name in reference.__all__:
        assert inspect.signature(getattr(reference, name)) == inspect.signature(getattr(fs, name))


def test_reference_never_calls_the_extension(monkeypatch):
    def raise_on_call(*args, **options):
        raise AssertionError("the extension was called")

    monkeypatch.setattr(CpuBackend, "__init__", raise_on_call)
    X = make_points("clusters", 30, 2)
    with pytest.raises(AssertionError, match="was called"):
        fs.select(X, 4)
    for method in ("search", "greedy", "paper"):
        assert len(reference.select(X, 4, method=method, effort=1).indices) == 4

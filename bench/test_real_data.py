"""Real embeddings, images and molecules.

The sets are WordNet definitions embedded in 384 columns (cosine), Fashion-MNIST images of 784
pixels (Euclidean), and Morgan fingerprints of 2,048 bits (Jaccard). `alpha_max` is recomputed for
every row from exact radii. [Benchmarks](benchmarks.md#real-data) has the sources.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
import pytest

import baselines
import checks
import fairspread as fs
import machine
import oracles
from harness import (
    OBJECTIVES,
    Measurement,
    compute_ratio,
    get_alpha_max,
    limit_cases,
    select_best_effort,
    time_best,
)
from real_cases import load_real_set, scale_count
from thread_scaling import record_thread_scaling


class Case(NamedTuple):
    name: str
    k: int
    max_relative_time: float
    max_alpha: float
    fixed_alpha: float | None
    """The α at which diversity is compared between versions."""


CASES = [
    Case("wordnet", 100, 0.15, 1.1, 1.15),
    Case("fashion_mnist", 100, 0.5, 1, 1),
    Case("molecules", 384, 1.25, 1.05, 1.05),
    Case("wordnet", 1000, 0.5, 1.05, 1.1),
    Case("fashion_mnist", 1000, 0.55, 1.05, 1.05),
    Case("wordnet", 10_000, 0.6, 1, None),
]


def parametrize_cases(cases):
    """Use one case of each data set below the full tier, and group the cases by data set."""
    chosen = sorted(dict.fromkeys([*cases[:3], *limit_cases(cases, quick=3)]), key=lambda c: c[:2])
    return pytest.mark.parametrize("case", chosen, ids=lambda case: f"{case.name}-{case.k}picks")


def check_with_exact_radii(real_set, k, selection):
    checks.check_selection(real_set.X, k, selection, radii=real_set.load_exact_radii(k))


@functools.cache
def time_unit(name, k):
    """Return the name and the time of the unit in which a set's targets are stated."""
    real_set = load_real_set(name)
    if real_set.metric != "jaccard":
        return "T", machine.time_all_pairs_product(real_set.array)
    return "fair_radii", time_best(lambda: fs.fair_radii(real_set.X, k, metric="jaccard"))[1]


@pytest.mark.parametrize("storage", ["in_memory", "mmap"])
@pytest.mark.parametrize("objective", limit_cases(OBJECTIVES, quick=1))
@parametrize_cases(CASES)
def test_default_select(bench, tmp_path, case, objective, storage):
    """The default `select`, in memory and on a memory map.

    T is the time of one float32 NumPy product over all n² pairs on the same threads, extrapolated
    from 1,024 rows. For fingerprints the unit is `fair_radii`. The mapped file is in the page
    cache.
    """
    real_set, k, path = load_real_set(case.name), scale_count(case.k), tmp_path / "rows.npy"
    X = real_set.X
    if storage == "mmap":
        np.save(path, real_set.array)
        X = dataclasses.replace(real_set, array=np.load(path, mmap_mode="r")).X
    unit, unit_time = time_unit(case.name, k)
    options = {"objective": objective, "metric": real_set.metric}
    selection, elapsed = bench.time_once(lambda: fs.select(X, k, **options))
    path.unlink(missing_ok=True)
    check_with_exact_radii(real_set, k, selection)
    bench.record_row(
        real_set.describe_case(k)
        | {"objective": objective, "storage": storage}
        | {"alpha": Measurement(selection.alpha, maximum=case.max_alpha)}
        | {"diversity": selection.diversity, "time": elapsed, "unit": f"{unit} = {unit_time}"}
        | {"time in units": compute_ratio(elapsed, unit_time, maximum=case.max_relative_time)}
    )


@pytest.mark.parametrize("objective", limit_cases(OBJECTIVES, quick=1))
@parametrize_cases([case for case in CASES if case.fixed_alpha])
def test_fixed_alpha(bench, case, objective):
    """Diversity at a fixed α.

    Unlike `"auto"`, a fixed α makes diversity comparable between versions.
    """
    real_set, k, alpha = load_real_set(case.name), scale_count(case.k), case.fixed_alpha
    options = {"objective": objective, "metric": real_set.metric, "alpha": alpha}
    selection, elapsed = bench.time_once(lambda: select_best_effort(real_set.X, k, **options))
    check_with_exact_radii(real_set, k, selection)
    bench.record_row(
        real_set.describe_case(k)
        | {"objective": objective, "alpha_max": get_alpha_max(selection, alpha)}
        | {"diversity": selection.diversity, "time": elapsed}
    )


def prepare_selector(selector, real_set, k):
    """Return a call that returns the indices of the selector's picks."""
    if selector != "kmeans":
        function = fs.select if selector == "fairspread" else fs.gmm
        return lambda: function(real_set.X, k, metric=real_set.metric).indices
    points = oracles.unpack_bits(real_set.X).astype(np.float32, copy=False)
    return lambda: baselines.select_kmeans_medoids(points, k)


@pytest.mark.parametrize("selector", ["fairspread", "kmeans", "gmm"])
@parametrize_cases(CASES)
def test_baselines(bench, case, selector):
    """The default `select`, k-means medoids and greedy k-center.

    The medoids are the rows nearest to the centroids of scikit-learn's `KMeans`, with one start, on
    float32 columns. Greedy k-center is `gmm`. The min distance is that between two picks.
    """
    real_set, k = load_real_set(case.name), scale_count(case.k)
    picks, elapsed = bench.time_once(prepare_selector(selector, real_set, k))
    assert len(picks) == k
    distances = oracles.compute_nearest_distances(real_set.X, picks, real_set.metric)
    ratios = oracles.compute_ratios(distances, real_set.load_exact_radii(k))
    bench.record_row(
        real_set.describe_case(k)
        | {"selector": selector, "time": elapsed, "alpha_max": ratios.max()}
        | {"min distance": oracles.compute_diversity(real_set.X, picks, "max-min", real_set.metric)}
        | {"mean distance": distances.mean()}
    )


@pytest.mark.parametrize("alpha", ["auto", math.inf])
def test_extend_collection(bench, alpha):
    """Adding 96 picks to 2,000 included rows, among 20,000 molecules.

    The baseline is `fair_radii` or, at `alpha=inf`, `gmm` from the same included rows.
    """
    molecules = load_real_set("molecules")
    real_set = dataclasses.replace(molecules, array=molecules.array[: scale_count(20_000)])
    X, include, metric = real_set.X, np.arange(scale_count(2000)), real_set.metric
    k = len(include) + scale_count(96)
    if alpha == "auto":
        baseline, max_ratio, options = fs.fair_radii, 1.5, {}
    else:
        baseline, max_ratio, options = fs.gmm, 10, {"start": include}
    _, baseline_time = time_best(lambda: baseline(X, k, metric=metric, **options))
    selection, elapsed = bench.time_best(
        lambda: fs.select(X, k, alpha=alpha, metric=metric, include=include)
    )
    checks.check_selection(X, k, selection, include, radii=real_set.load_exact_radii(k))
    bench.record_row(
        real_set.describe_case(k)
        | {"included": len(include), "alpha": selection.alpha, "time": elapsed}
        | {"baseline": f"{baseline.__name__}, {baseline_time}"}
        | {"time ratio": compute_ratio(elapsed, baseline_time, maximum=max_ratio)}
    )


@parametrize_cases(CASES)
def test_thread_scaling(bench, case):
    """The default `select` on 1, 2, 4, … threads.

    The picks must be equal. The serial fraction is the Karp–Flatt metric: the one at which Amdahl's
    law gives the measured speedup.
    """
    real_set, k = load_real_set(case.name), scale_count(case.k)
    call = functools.partial(fs.select, real_set.X, k, metric=real_set.metric)
    selection = record_thread_scaling(bench, call, real_set.describe_case(k))
    check_with_exact_radii(real_set, k, selection)

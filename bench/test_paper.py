"""The experiments of Li and Wang's paper.

Every method is asked for α = 1; where the search does not reach 1, it takes the lowest α that it
does. Each run has its own seeded order of the rows. The paper's CelebA sample is not included.
"""

import functools
import math
from statistics import fmean

import numpy as np
import pytest

import checks
import data
import fairspread as fs
import oracles
from harness import OBJECTIVES, Measurement, choose_by_tier, limit_cases, time_once

METHODS = ("paper", "greedy", "search")
BASELINES = {"max-min": fs.gmm, "max-sum": fs.greedy_pairs, "sum-min": fs.sum_min_coreset}
PICK_COUNTS = choose_by_tier([2, 5], [2, 5, 10, 20, 50], [2, *range(5, 51, 5)])
RUN_COUNT = choose_by_tier(1, 2, 10)
EXACT_TIME_LIMIT = choose_by_tier(0.3, 0.3, 2)

parametrize_settings = pytest.mark.parametrize(
    ("name", "objective"), [(name, o) for name in data.list_small_sets() for o in OBJECTIVES]
)


@functools.cache
def run_experiment(name, objective, k):
    """A row for the baseline, with its best diversity, and one for each method, with its mean."""
    rows, radii = data.load_small_set(name), data.compute_small_set_radii(name, k)
    runs = {method: [] for method in ("baseline", *METHODS)}
    for seed in range(RUN_COUNT):
        order = np.random.default_rng(seed).permutation(len(rows))
        X = rows[order]
        result, seconds = time_once(functools.partial(BASELINES[objective], X, k))
        audit = fs.evaluate(X, result)
        checks.check_alpha_max(X, result.indices, audit, radii=radii[order])
        diversity = oracles.compute_diversity(X, result.indices, objective)
        runs["baseline"].append((diversity, audit.alpha_max, seconds))
        for method in METHODS:
            call = functools.partial(fs.select, X, k, objective=objective, method=method)
            selection, seconds = time_once(call)
            checks.check_selection(X, k, selection, radii=radii[order])
            runs[method].append((selection.diversity, selection.alpha_max, seconds))

    def build_row(method):
        diversities, alphas, times = zip(*runs[method], strict=True)
        return {"data": name, "objective": objective, "k": k, "method": method} | {
            "diversity": max(diversities) if method == "baseline" else fmean(diversities),
            "alpha_max": fmean(alphas),
            "worst alpha_max": max(alphas),
            "time": Measurement(fmean(times), "s"),
        }

    return [build_row(method) for method in runs]


def add_loss(row, best):
    return row | {"loss": Measurement(1 - row["diversity"] / best, "%")}


@parametrize_settings
def test_figures(bench, name, objective):
    """Figures 1 and 2: diversity, fairness and time against the unconstrained baselines.

    The baselines are `gmm`, `greedy_pairs` and `sum_min_coreset`. The loss compares a method's mean
    over the runs with the baseline's best, at the k where it is worst. The paper claims a loss of
    at most 30% and an `alpha_max` below 2. Times include the radii and the audit.
    """
    grid, _ = bench.time_once(lambda: [run_experiment(name, objective, k) for k in PICK_COUNTS])
    for rows in grid:
        for row in rows:
            bench.record_row(add_loss(row, rows[0]["diversity"]))


@parametrize_settings
def test_table_2(bench, name, objective):
    """Table 2: the loss against the unconstrained optimum.

    Each cell has the losses of "paper", "greedy" and "search". A star marks an optimum that was
    not proved within the time limit; the best selection found replaces it. The paper claims a
    loss of at most 35%.
    """
    X, pick_counts = data.load_small_set(name), limit_cases([5, 10, 20])
    options = {"objective": objective, "alpha": math.inf, "time_limit": EXACT_TIME_LIMIT}
    optima, _ = bench.time_once(
        lambda: [fs.select(X, k, method="exact", **options) for k in pick_counts]
    )
    for k, optimum in zip(pick_counts, optima, strict=True):
        checks.check_selection(X, k, optimum)
        rows = run_experiment(name, objective, k)
        best = max(optimum.diversity, *(row["diversity"] for row in rows))
        assert best <= optimum.upper_bound * (1 + 1e-9)
        for row in rows[1:]:
            proof = {"proved": optimum.optimal, "time limit": Measurement(EXACT_TIME_LIMIT, "s")}
            bench.record_row(add_loss(row, best) | proof)

"""The exact method."""

import functools

import numpy as np
import pytest

import checks
import fairspread as fs
from harness import OBJECTIVES, Measurement, choose_by_tier, time_once

PICK_COUNT, TIME_LIMIT = 10, choose_by_tier(1, 1, 60)
SIZES = choose_by_tier([20], [25, 50, 100], [50, 100, 200, 400, 800, 1600, 3200])


def generate_five_clusters(n, d):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(5, d)) * 5
    return centers[rng.choice(5, n, p=[0.4, 0.3, 0.15, 0.1, 0.05])] + rng.normal(size=(n, d))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_exact(bench, objective):
    """The largest n that `method="exact"` proves, at k = 10 and `alpha="auto"`.

    n doubles until the first timeout.
    """
    options = {"objective": objective, "method": "exact", "time_limit": TIME_LIMIT}
    distribution, d = "clustered", 8

    def solve_until_timeout():
        for n in SIZES:
            X = generate_five_clusters(n, d)
            selection, seconds = time_once(functools.partial(fs.select, X, PICK_COUNT, **options))
            checks.check_selection(X, PICK_COUNT, selection)
            bench.record_row(
                {
                    "objective": objective,
                    "data": distribution,
                    "d": d,
                    "n": n,
                    "alpha": selection.alpha,
                }
                | {
                    "proved": selection.optimal,
                    "gap": selection.upper_bound / selection.diversity - 1,
                }
                | {"time": seconds, "time limit": Measurement(TIME_LIMIT, "s")}
            )
            if not selection.optimal:
                break

    bench.time_once(solve_until_timeout)

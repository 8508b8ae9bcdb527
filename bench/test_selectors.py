"""Other selectors."""

import functools
import math
from importlib.util import find_spec

import pytest

import baselines
import checks
import data
import fairspread as fs
import oracles
from harness import (
    OBJECTIVES,
    Measurement,
    choose_by_tier,
    limit_cases,
    settings,
    time_best,
    time_once,
)

BUDGET_RATIO = 20
"""max-div's time budget divided by fairspread's."""
EFFORTS = limit_cases([1 / 16, 1 / 4, 1, 4, 16, 64])


@pytest.mark.parametrize(
    ("name", "objective"),
    [*(("clustered", o) for o in limit_cases(OBJECTIVES, quick=1)), ("molecules", "max-min")],
)
def test_selector_comparison(bench, name, objective):
    """Diversity, fairness and time of every selector, at k = 20.

    Diversity is a fraction of the best of any selector. Only max-div and fairspread take all three
    objectives, and only fairspread constrains `alpha_max`.
    """
    k, metric = 20, "jaccard" if name == "molecules" else "euclidean"
    X = (
        data.load_nci_molecules()
        if name == "molecules"
        else data.generate_points(name, choose_by_tier(300, 2000, 5000), 8)
    )

    def record_row(selector, setting, picks, seconds):
        audit = fs.evaluate(X, picks, metric=metric)
        checks.check_alpha_max(X, picks, audit, metric)
        assert len(picks) == k
        case = {"data": name, "n": len(X), "objective": objective}
        bench.record_row(
            case
            | {"selector": selector, "setting": setting, "time": seconds}
            | {"diversity": oracles.compute_diversity(X, picks, objective, metric)}
            | {"alpha_max": audit.alpha_max}
        )

    def run_all():
        if objective == "max-min":
            result, seconds = time_best(lambda: fs.gmm(X, k, metric=metric))
            record_row("fairspread, gmm", None, result.indices, seconds)
        for alpha in (math.inf, "auto"):
            for effort in choose_by_tier([1], [1], [0.1, 1, 10]):
                options = {"objective": objective, "metric": metric, "effort": effort}
                call = functools.partial(fs.select, X, k, alpha=alpha, **options)
                selection, seconds = time_best(call, 0.2)
                record_row(
                    f"fairspread, alpha={alpha}", f"effort {effort}", selection.indices, seconds
                )
        for selector, call in baselines.build_selectors(X, k, objective, metric):
            call()  # the warm-up
            record_row(selector, None, *time_best(call, 0.2))
        for budget in choose_by_tier([0.05], [], [0.1, 0.5, 2]) if find_spec("max_div") else []:
            record_row(
                "max-div", f"{budget} s", *baselines.run_max_div(X, k, objective, budget, metric)
            )

    bench.time_once(run_all)


@pytest.mark.skipif(
    settings.tier == "quick", reason="max-div takes too long to compile for this tier"
)
@pytest.mark.parametrize("objective", limit_cases(OBJECTIVES))
@pytest.mark.parametrize(
    ("distribution", "n", "d", "k"),
    limit_cases(
        [("clustered", 1000, 8, 50), ("uniform", 10_000, 2, 100), ("clustered", 100_000, 32, 100)]
    ),
)
def test_max_div(bench, distribution, n, d, k, objective):
    """With `alpha=inf`, against max-div given 20 times as long.

    `effort` is raised fourfold until fairspread reaches max-div's diversity. The time to target is
    that of the call that does, or "never" if none does within max-div's budget. The diversity ratio
    is fairspread's over max-div's, with `time_limit` at a twentieth of that budget.
    """
    pytest.importorskip("max_div")
    X, budget = (
        data.generate_points(distribution, choose_by_tier(200, n, n), d),
        choose_by_tier(0.2, 10, 10),
    )
    picks, max_div_time = baselines.run_max_div(X, k, objective, budget)
    target_diversity = oracles.compute_diversity(X, picks, objective)
    select = functools.partial(fs.select, X, k, objective=objective, alpha=math.inf)

    def measure_time_to_target():
        for effort in EFFORTS:
            selection, seconds = time_once(functools.partial(select, effort=effort))
            checks.check_selection(X, k, selection)
            if selection.diversity >= target_diversity * (1 - 1e-9):
                return seconds
            if 4 * seconds > budget:
                break
        return math.inf

    limited, _ = bench.time_once(
        lambda: select(effort=EFFORTS[-1], time_limit=budget / BUDGET_RATIO)
    )
    checks.check_selection(X, k, limited)
    bench.record_row(
        {"data": distribution, "n": len(X), "d": d, "k": k, "objective": objective}
        | {"max-div budget": Measurement(budget, "s"), "max-div total time": max_div_time}
        | {
            "time to target": Measurement(
                measure_time_to_target(), "s", maximum=budget / BUDGET_RATIO
            )
        }
        | {"diversity ratio": limited.diversity / target_diversity}
    )

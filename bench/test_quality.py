"""The search against known results.

A diversity ratio is fairspread's diversity divided by the known one. Their means are geometric.
"""

import math

import numpy as np
import pytest

import checks
import data
import fairspread as fs
from harness import (
    OBJECTIVES,
    Measurement,
    choose_by_tier,
    compute_ratio,
    get_alpha_max,
    limit_cases,
    select_best_effort,
    time_best,
    time_once,
)


def read_known_results(file_name, name):
    """The rows of a file of --data for one set, each with its k and its objective."""
    rows = [row for row in data.read_published_csv("data", file_name) if row["dataset"] == name]
    return [(row, int(row["k"]), row["objective"]) for row in limit_cases(rows, quick=24)]


def measure_search(name, k, objective, alpha, diversity, **options):
    X = data.load_small_set(name)
    selection, seconds = time_once(
        lambda: select_best_effort(X, k, objective=objective, alpha=alpha, **options)
    )
    checks.check_selection(X, k, selection, radii=data.compute_small_set_radii(name, k))
    return {"data": name, "k": k, "objective": objective, "alpha": alpha} | {
        "alpha_max": get_alpha_max(selection, alpha),
        "diversity ratio": selection.diversity / diversity,
        "time": seconds,
    }


def record_best_known(bench, name, labels, **options):
    rows = read_known_results("best_known.csv", name)

    def run_searches():
        for row, k, objective in rows:
            alpha, diversity = float(row["alpha"]), float(row["diversity"])
            bench.record_row(
                labels | measure_search(name, k, objective, alpha, diversity, **options)
            )

    bench.time_once(run_searches)


@pytest.mark.parametrize("name", data.list_small_sets())
@pytest.mark.parametrize("effort", choose_by_tier([1], [1], [1, 20]), ids="effort{}".format)
def test_best_known(bench, effort, name):
    """The best known fair selections of the sets of `--data`."""
    record_best_known(bench, name, {"effort": effort}, effort=effort)


@pytest.mark.parametrize("name", data.list_small_sets())
@pytest.mark.parametrize("seed", limit_cases(range(5), quick=1), ids="seed{}".format)
def test_best_known_over_seeds(bench, seed, name):
    """The best known fair selections, at the default `effort` and five values of `random_state`."""
    record_best_known(bench, name, {"seed": seed}, random_state=seed)


@pytest.mark.parametrize("name", data.list_small_sets())
def test_authors_results(bench, name):
    """Against the results of the authors' scripts.

    The search is asked for the `alpha_max` that the scripts delivered. The speedup is that of the
    whole `method="paper"` over their solver alone; their times are from another machine, so it is
    only indicative.
    """
    rows, X = read_known_results("authors_results.csv", name), data.load_small_set(name)

    def compare_result(row, k, objective):
        selection, elapsed = time_best(
            lambda: fs.select(X, k, objective=objective, method="paper"), 0.05
        )
        checks.check_selection(X, k, selection, radii=data.compute_small_set_radii(name, k))
        result = measure_search(
            name, k, objective, float(row["alpha_max"]), float(row["diversity"])
        )
        return result | {"speedup": compute_ratio(float(row["solver_seconds"]), elapsed)}

    bench.time_once(lambda: [bench.record_row(compare_result(*case)) for case in rows])


@pytest.mark.parametrize("name", data.list_small_sets())
def test_auto_alpha(bench, name):
    """The α that `alpha="auto"` reaches, over k = 5, 10, …, 50 and the three objectives.

    It is known that 1 can be met on the sets with a target.
    """
    X, grid = (
        data.load_small_set(name),
        limit_cases((k, o) for k in range(5, 51, 5) for o in OBJECTIVES),
    )
    selections, seconds = bench.time_once(lambda: [fs.select(X, k, objective=o) for k, o in grid])
    for (k, _), selection in zip(grid, selections, strict=True):
        checks.check_selection(X, k, selection, radii=data.compute_small_set_radii(name, k))
    alphas = np.array([selection.alpha for selection in selections])
    maximum = 1 if name in ("glove", "movielens", "gaussian") else None
    bench.record_row(
        {
            "data": name,
            "calls that reach 1": f"{(alphas == 1).sum()} of {len(grid)}",
            "max alpha": Measurement(alphas.max(), maximum=maximum),
            "mean time": Measurement(seconds / len(grid), "s"),
        }
    )


@pytest.mark.parametrize("objective", OBJECTIVES[:2])
@pytest.mark.parametrize("size", choose_by_tier(["small"], ["small"], ["small", "large"]))
def test_published_instances(bench, size, objective):
    """The published instances of `--instances`, with `alpha=inf`.

    Small ones have up to 3,100 rows and get `effort=5`; large ones get the default. A value is
    matched if the search reaches it within its published tolerance.
    """
    rows = [
        r
        for r in data.read_published_csv("instances", "best_known.csv")
        if r["objective"] == objective
    ]
    instances = ((row, *data.load_instance(row["instance"])) for row in rows)
    chosen = limit_cases(
        (instance for instance in instances if (len(instance[1]) <= 3100) == (size == "small")), 8
    )
    options = {"objective": objective, "alpha": math.inf, "effort": 5 if size == "small" else 1}

    def solve_instance(row, X, metric):
        k, value = int(row["k"]), float(row["value"])
        selection, seconds = time_once(lambda: fs.select(X, k, metric=metric, **options))
        checks.check_selection(X, k, selection)
        case = {"size": size, "instance": row["instance"], "n": len(X), "k": k}
        return case | {
            "objective": objective,
            "diversity ratio": selection.diversity / value,
            "matched": selection.diversity >= value - float(row["tolerance"]),
            "time": seconds,
        }

    bench.time_once(lambda: [bench.record_row(solve_instance(*instance)) for instance in chosen])

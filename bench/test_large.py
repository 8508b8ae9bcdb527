"""Large inputs.

The baselines compute only the radii, on a slice of the rows that is extrapolated to n; fairspread's
time is the whole `select`. A table's cases cover each distribution and each objective.
"""

import functools

import numpy as np
import pytest

import baselines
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

ROW_COUNT = choose_by_tier(2000, 100_000, 1_000_000)


def time_selection(timer, X, k, alpha="auto", objective="max-min", effort=1, **problem):
    """A checked selection and its time."""
    options = {"alpha": alpha, "objective": objective, "effort": effort}
    selection, seconds = timer(lambda: select_best_effort(X, k, **options, **problem))
    checks.check_selection(X, k, selection, **problem)
    return selection, seconds


@functools.cache
def time_baselines(distribution, d, k, only=None):
    return baselines.time_radii(data.generate_points(distribution, ROW_COUNT, d), k, only=only)


@pytest.mark.parametrize(
    ("distribution", "objective", "alpha"),
    limit_cases(
        [
            ("clustered", "max-min", 1.2),
            ("clustered", "sum-min", 1.2),
            ("clustered", "max-sum", "auto"),
            ("uniform", "max-sum", 1.2),
            ("uniform", "max-min", "auto"),
            ("uniform", "sum-min", "auto"),
        ],
        quick=3,
    ),
)
def test_million_rows(bench, distribution, objective, alpha):
    """d = 64 and k = 50. The growth is the time relative to that for a tenth of the rows."""
    X = data.generate_points(distribution, ROW_COUNT, 64)
    selection, elapsed = time_selection(bench.time_once, X, 50, alpha, objective)
    _, tenth_time = time_selection(time_once, X[: ROW_COUNT // 10], 50, alpha, objective)
    times = time_baselines(distribution, 64, 50, "NumPy float32")
    bench.record_row(
        {"data": distribution, "n": ROW_COUNT, "objective": objective, "alpha": alpha}
        | {"alpha_max": get_alpha_max(selection, alpha), "time": elapsed}
        | baselines.compare_times(elapsed, times, 10 if alpha == "auto" else 20)
        | {"growth": compute_ratio(elapsed, tenth_time, maximum=20)}
    )


@pytest.mark.parametrize(
    ("distribution", "objective"),
    limit_cases(
        [("clustered", "max-min"), ("clustered", "max-sum"), ("uniform", "sum-min")], quick=1
    ),
)
def test_million_rows_2d(bench, distribution, objective):
    """d = 2, k = 100 and `alpha="auto"`."""
    selection, elapsed = time_selection(
        bench.time_once, data.generate_points(distribution, ROW_COUNT, 2), 100, objective=objective
    )
    case = {
        "data": distribution,
        "n": ROW_COUNT,
        "objective": objective,
        "alpha": selection.alpha,
        "time": elapsed,
    }
    bench.record_row(
        case | baselines.compare_times(elapsed, time_baselines(distribution, 2, 100), 100)
    )


@functools.cache
def load_packaged_set(name):
    """The rows, the arguments that go with them, and the baselines' times for unweighted radii."""
    if name == "pixels":
        X, problem = data.load_pixels(), {"metric": "euclidean"}
    else:
        X, population = data.load_cities()
        problem = {"metric": "haversine", "sample_weight": population}
    return X, problem, baselines.time_radii(X, 100, problem["metric"])


@pytest.mark.parametrize("objective", limit_cases(OBJECTIVES, quick=1))
@pytest.mark.parametrize("name", ["cities", "pixels"])
def test_cities_and_pixels(bench, name, objective):
    """GeoNames cities by population, and the pixels of a photo, at k = 100 and `alpha="auto"`.

    The baselines' radii are unweighted.
    """
    X, problem, times = load_packaged_set(name)
    selection, elapsed = time_selection(bench.time_once, X, 100, objective=objective, **problem)
    case = {
        "data": name,
        "n": len(X),
        "objective": objective,
        "alpha": selection.alpha,
        "time": elapsed,
    }
    bench.record_row(case | baselines.compare_times(elapsed, times))


@pytest.mark.parametrize(
    ("distribution", "metric", "n", "d", "k", "objectives"),
    [
        pytest.param("clustered", "euclidean", 100_000, 64, 1000, OBJECTIVES, id="clustered"),
        pytest.param("uniform", "euclidean", 100_000, 64, 1000, ["max-min"], id="uniform"),
        pytest.param("clustered", "cosine", 200_000, 768, 1000, ["max-min"], id="cosine"),
        pytest.param("fingerprints", "jaccard", 200_000, 2048, 500, ["sum-min"], id="jaccard"),
    ],
)
def test_large_k(bench, distribution, metric, n, d, k, objectives):
    """Large k with `alpha="auto"`, against the time of `fair_radii`."""
    n, k = n // choose_by_tier(200, 20, 1), k // choose_by_tier(50, 10, 1)
    X = (
        data.generate_fingerprints(n, d)
        if metric == "jaccard"
        else data.generate_points(distribution, n, d)
    )
    radii, radii_time = bench.time_once(lambda: fs.fair_radii(X, k, metric=metric))
    checks.check_radii(X, k, radii, metric)
    for objective in limit_cases(objectives):
        selection, elapsed = time_selection(time_once, X, k, objective=objective, metric=metric)
        bench.record_row(
            {"data": distribution, "metric": metric, "n": n, "d": d, "k": k, "objective": objective}
            | {"alpha": selection.alpha, "select": elapsed, "fair_radii": radii_time}
            | {"time ratio": compute_ratio(elapsed, radii_time, maximum=2)}
        )


@pytest.mark.parametrize(
    ("distribution", "d", "objective"),
    limit_cases(
        [
            ("clustered", 2, "max-min"),
            ("uniform", 8, "sum-min"),
            ("clustered", 64, "max-sum"),
            ("uniform", 64, "max-min"),
            ("clustered", 8, "sum-min"),
        ],
        quick=1,
    ),
)
def test_high_effort(bench, distribution, d, objective):
    """The default search against a reference search with a much higher `effort`.

    k = 50. The diversity ratio is taken at the α that the default search reaches with `"auto"`.
    """
    X, effort = (
        data.generate_points(distribution, choose_by_tier(500, 8000, 20_000), d),
        choose_by_tier(2, 5, 60),
    )
    selection, elapsed = time_selection(bench.time_once, X, 50, objective=objective)
    reference, reference_time = time_selection(time_once, X, 50, "auto", objective, effort)
    alpha_excess = round(selection.alpha - reference.alpha, 9)
    if alpha_excess:
        reference, _ = time_selection(time_once, X, 50, selection.alpha, objective, effort)
    bench.record_row(
        {
            "data": distribution,
            "n": len(X),
            "d": d,
            "objective": objective,
            "alpha": selection.alpha,
        }
        | {"alpha above reference": Measurement(alpha_excess, maximum=0.05)}
        | {"diversity ratio": Measurement(selection.diversity / reference.diversity, minimum=0.98)}
        | {"time": elapsed, "reference time": reference_time, "reference effort": effort}
    )


@pytest.mark.parametrize(
    ("distribution", "objective"),
    [
        ("sorted", "max-min"),
        ("duplicated", "max-sum"),
        ("far cluster", "sum-min"),
        ("unequal weights", "max-min"),
    ],
)
def test_adversarial_inputs(bench, distribution, objective):
    """`evaluate` confirms `alpha_max` on adversarial inputs.

    d = 16, k = 50 and `alpha="auto"`. A difference fails the benchmark.
    """
    n, problem = choose_by_tier(500, 10_000, 100_000), {}
    if distribution == "unequal weights":
        weights = np.random.default_rng(0).lognormal(0, 3, n)
        problem["sample_weight"] = np.rint(weights).astype(np.int64)
    X = data.generate_points("clustered" if problem else distribution, n, 16)
    selection, elapsed = time_selection(bench.time_once, X, 50, objective=objective, **problem)
    audit, audit_time = time_once(lambda: fs.evaluate(X, selection, **problem))
    assert audit.alpha_max == selection.alpha_max
    bench.record_row(
        {"data": distribution, "n": n, "objective": objective, "alpha": selection.alpha}
        | {"alpha_max": audit.alpha_max, "select": elapsed, "evaluate": audit_time}
    )


@pytest.mark.parametrize(
    ("distribution", "d", "objective", "alpha"),
    limit_cases([("clustered", 64, "max-min", 1.2), ("uniform", 2, "sum-min", 1.5)]),
)
def test_scaling_curve(bench, distribution, d, objective, alpha):
    """Time and diversity as n grows, at k = 50.

    Each input is a prefix of the next. A step's growth is its time ratio divided by its ratio of
    rows. Its diversity ratio is its diversity divided by the previous step's.
    """
    sizes = [
        1,
        2,
        4,
        6,
        7,
        12,
        24,
        25,
        50,
        60,
        100,
        200,
        500,
        1000,
    ]  # dense where the algorithm changes
    sizes = [1000 * size for size in sizes[: choose_by_tier(2, 7, None)]]
    X, timer = (
        data.generate_points(distribution, sizes[-1], d),
        functools.partial(time_best, seconds=0.3),
    )
    steps, _ = bench.time_once(
        lambda: [time_selection(timer, X[:n], 50, alpha, objective) for n in sizes]
    )
    for n, (selection, seconds) in zip(sizes, steps, strict=True):
        bench.record_row(
            {
                "scaling curve": f"{distribution}, d = {d}, {objective}, alpha = {alpha}",
                "n": n,
                "time": seconds,
            }
            | {"diversity": selection.diversity, "alpha_max": get_alpha_max(selection, alpha)}
        )

"""The parameter sweep.

A seeded sample of cases covers the pairs of parameter values, on data that no other benchmark
uses. [Benchmarks](benchmarks.md#the-parameter-sweep) has the parameters and the rules.
"""

import functools
import subprocess
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import baselines
import checks
import data
import fairspread as fs
import machine
import oracles
from harness import (
    Measurement,
    choose_by_tier,
    compute_ratio,
    run_python,
    run_with_timeout,
    time_best,
)
from sweep_cases import METHODS, RADIUS_CALLS, SOLVERS, build_covering_array

TIMEOUT = choose_by_tier(20, 10, 60)
EXACT_TIME_LIMIT = choose_by_tier(0.2, 0.3, 1)
CALL_OVERHEAD = 0.001
"""No Python call that checks its input is expected to take less."""


def get_options(case):
    options = {"metric": case.metric}
    if case.objective:
        options["objective"] = case.objective
    if case.call in METHODS:
        options |= {
            "method": case.call,
            "alpha": "auto" if case.alpha == "auto" else float(case.alpha),
        }
    return options | ({"time_limit": EXACT_TIME_LIMIT} if case.call == "exact" else {})


def prepare_library_call(case, X, constraints, _):
    function = fs.select if case.call in METHODS else getattr(fs, case.call)
    picks_or_k = np.arange(case.pick_count) if case.call == "evaluate" else case.pick_count
    return lambda: function(X, picks_or_k, **get_options(case), **constraints)


def prepare_estimator_call(case, X, constraints, _):
    selector = fs.FairSelector(case.pick_count, **get_options(case))

    def fit():
        selector.fit(X, **constraints)
        return SimpleNamespace(
            indices=selector.indices_, diversity=selector.diversity_, alpha_max=selector.alpha_max_
        )

    return fit


def prepare_command_call(case, X, constraints, directory):
    def write_indices(rows):
        pl.DataFrame({"row": rows}).write_csv(directory / "picks.csv")
        return directory / "picks.csv"

    flags = {"sample_weight": "weight", "candidates": "candidates", "groups": "group"}
    columns = {flags[name]: values for name, values in constraints.items() if name in flags}
    path = directory / ("rows.parquet" if columns else "rows.npy")
    if columns:
        pl.DataFrame({f"x{index}": x for index, x in enumerate(X.T)} | columns).write_parquet(path)
    else:
        np.save(path, X)
    arguments = ["select" if case.call in METHODS else case.call, path]
    arguments += (
        [write_indices(np.arange(case.pick_count))]
        if case.call == "evaluate"
        else ["-k", case.pick_count]
    )
    arguments += [
        f"--{name.replace('_', '-')}={value}" for name, value in get_options(case).items()
    ]
    arguments += ["--columns=x*", *(f"--{name}={name}" for name in columns)] if columns else []
    arguments += (
        ["--include", write_indices(constraints["include"])] if "include" in constraints else []
    )
    arguments += [] if case.call == "compare" else ["--json"]

    def run():
        output = run_python("-m", "fairspread", *arguments, timeout=TIMEOUT)
        if case.call == "compare":
            return SimpleNamespace(agree=True)  # or its exit status would be 1
        return checks.parse_command_output(output)

    return run


def check_result(case, X, constraints, result):
    k, metric = case.pick_count, case.metric
    if case.interface == "estimator":  # it has no `worst_row`
        assert len(result.indices) == k
        diversity = oracles.compute_diversity(X, result.indices, case.objective, metric)
        assert result.diversity == pytest.approx(diversity, rel=1e-9)
        if result.alpha_max is not None:
            checks.check_alpha_bound(X, result.indices, result.alpha_max, metric, **constraints)
    elif case.call in (*METHODS, "frontier"):
        for selection in result if case.call == "frontier" else [result]:
            checks.check_selection(X, k, selection, **constraints)
    elif case.call in SOLVERS:
        assert len(result.indices) == k
        diversity = oracles.compute_diversity(X, result.indices, SOLVERS[case.call], metric)
        assert result.diversity == pytest.approx(diversity, rel=1e-9)
        if constraints:
            checks.check_proportional_quotas(result.indices, constraints["groups"])
    elif case.call == "evaluate":
        checks.check_alpha_max(X, np.arange(k), result, metric, **constraints)
    elif case.call == "compare":
        assert result.agree
    else:
        check_by_call = {
            "fair_radii": checks.check_radii,
            "fair_regions": checks.check_regions,
            "gmm": checks.check_traversal,
        }
        check_by_call[case.call](X, k, result, metric, **constraints)


@functools.cache
def time_startup():
    return time_best(lambda: run_python("-c", "import numpy, polars"))[1]


def time_baseline(case, X):
    """Return the name and the time of the fastest baseline library, or of the GEMM bound."""
    is_traversal = (case.call, case.objective, case.alpha) == ("greedy", "max-min", "inf")
    if case.call in RADIUS_CALLS:
        times = baselines.time_radii(X, case.pick_count, case.metric)
    elif case.call == "gmm" or is_traversal:
        times = baselines.time_traversals(X, case.pick_count, case.metric)
    else:
        pairs = case.n * (case.n / 2 if case.compares_all_pairs else case.pick_count)
        times = {"GEMM bound": CALL_OVERHEAD + machine.estimate_gemm_time(pairs, case.column_count)}
    name = min(times, key=times.get)
    return name, Measurement(
        times[name] + (time_startup() if case.interface == "command" else 0), "s"
    )


@pytest.mark.parametrize(
    "case",
    build_covering_array(strength=choose_by_tier(1, 2, 2)),
    ids=lambda case: "-".join(str(value) for value in case if value is not None),
)
def test_parameter_sweep(bench, tmp_path, case):
    """Cases, ranked by their slowdown against the fastest baseline or the GEMM bound.

    Baseline libraries exist for radii, exact or not, and for farthest-first. Elsewhere the baseline
    is the GEMM bound: 1 ms plus a float32 matrix product over the pairs that the call must evaluate
    once, which are n·k or half of all pairs. A search evaluates them many times, so that slowdown
    has no target. A command's baseline includes starting Python with NumPy and Polars.
    """
    X = data.convert_for_metric(
        data.generate_points(case.data, case.n, case.column_count, case.dtype), case.metric
    )
    constraints = data.generate_constraints(case.constraint, case.n, case.pick_count)
    prepare = {
        "library": prepare_library_call,
        "estimator": prepare_estimator_call,
        "command": prepare_command_call,
    }[case.interface]
    seconds = 1.5 if prepare is prepare_command_call else 0.1  # process startup time is noisy
    call = functools.partial(time_best, prepare(case, X, constraints, tmp_path), seconds)
    try:
        outcome, _ = bench.time_once(
            call if prepare is prepare_command_call else lambda: run_with_timeout(call, TIMEOUT)
        )
    except subprocess.TimeoutExpired:
        outcome = None
    for file in tmp_path.iterdir():
        file.unlink()
    if outcome:
        check_result(case, X, constraints, outcome[0])
    elapsed, (name, baseline_time) = (
        outcome[1] if outcome else Measurement(TIMEOUT, "s"),
        time_baseline(case, X),
    )
    bench.record_row(
        case._asdict()
        | {"time": elapsed, "baseline": f"{name}, {baseline_time}", "_finished": bool(outcome)}
        | {
            "slowdown": compute_ratio(
                elapsed, baseline_time, maximum=None if name == "GEMM bound" else 1
            )
        }
    )

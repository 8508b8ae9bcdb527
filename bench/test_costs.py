"""Threads, small calls, side constraints and memory."""

import functools
import pickle
import subprocess
import sys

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
    limit_cases,
    settings,
    time_best,
)


@pytest.mark.parametrize(
    ("function", "n", "d", "alpha"),
    [
        ("fair_radii", 500_000, 2, None),
        ("fair_radii", 50_000, 32, None),
        ("evaluate", 50_000, 32, None),
        *limit_cases([("select", 300_000, 64, "auto"), ("select", 1_000_000, 64, 1.2)], quick=1),
    ],
)
def test_two_threads(bench, function, n, d, alpha):
    """Two threads against one, at k = 50. The results must be equal."""
    if settings.thread_count < 2:
        pytest.skip("needs two threads")
    X, picks = data.generate_points("clustered", n // choose_by_tier(200, 10, 1), d), np.arange(50)
    call = functools.partial(getattr(fs, function), X, picks if function == "evaluate" else 50)
    options = {"alpha": alpha} if alpha else {}
    calls = (lambda: call(n_jobs=2, **options), lambda: call(n_jobs=1, **options))
    (result, parallel_time), (serial_result, serial_time) = bench.time_interleaved(
        *calls, round_count=4 if function == "select" else 10
    )
    if function == "fair_radii":
        checks.check_radii(X, 50, result)
        assert np.array_equal(result, serial_result)
    elif function == "evaluate":
        checks.check_alpha_max(X, picks, result)
        assert np.array_equal(result.ratios, serial_result.ratios)
    else:
        checks.check_selection(X, 50, result)
        assert np.array_equal(result.indices, serial_result.indices)
    case = {"call": function, "n": len(X), "d": d, "alpha": alpha}
    bench.record_row(
        case
        | {
            "one thread": serial_time,
            "two threads": parallel_time,
            "speedup": compute_ratio(serial_time, parallel_time, minimum=1.7),
        }
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_small_call(bench, objective):
    """A default `select` with n = 100 and k = 5."""
    row = {"objective": objective}
    for timer, distribution, d in [(bench.time_best, "clustered", 2), (time_best, "uniform", 16)]:
        X = data.generate_points(distribution, 100, d)
        selection, seconds = timer(functools.partial(fs.select, X, 5, objective=objective))
        checks.check_selection(X, 5, selection)
        row[f"{distribution}, d = {d}"] = seconds.with_target(maximum=0.005)
    bench.record_row(row)


@pytest.mark.parametrize(
    ("function", "n", "d"),
    limit_cases(
        [
            ("select", 1000, 16),
            ("fair_radii", 200_000, 2),
            ("fair_radii", 30_000, 32),
            ("select", 100_000, 16),
        ],
        quick=3,
    ),
)
def test_side_constraints(bench, function, n, d):
    """The time with weights or side constraints, relative to the plain call, at k = 50."""
    X = data.generate_points("clustered", min(n, choose_by_tier(300, 10_000, n)), d)
    check = checks.check_radii if function == "fair_radii" else checks.check_selection

    def time_call(timer, name):
        constraints = data.generate_constraints(name, len(X), 50)
        result, elapsed = timer(lambda: getattr(fs, function)(X, 50, **constraints))
        check(X, 50, result, **constraints)
        return elapsed

    plain_time, names = time_call(bench.time_best, "none"), ["weights", "candidates"]
    if function == "select":
        names += ["include", "quotas", "all four"]
    time_ratios = {
        name: compute_ratio(time_call(time_best, name), plain_time, maximum=2) for name in names
    }
    bench.record_row({"call": function, "n": len(X), "d": d, "plain": plain_time} | time_ratios)


# On Linux `getrusage` would report the peak of the parent, which a new process inherits.
PEAK_MEMORY_SCRIPT = """
import pathlib, pickle, sys
import numpy, fairspread
path, function, k = sys.argv[1:]
result = getattr(fairspread, function)(numpy.load(path), int(k))
kilobytes = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
sys.stdout.buffer.write(pickle.dumps((result, int(kilobytes) * 1024)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from Linux's /proc")
@pytest.mark.parametrize(
    ("function", "n", "d", "k"),
    [("fair_radii", 200_000, 32, 50), ("select", 1_000_000, 64, 50), ("select", 1_000_000, 2, 100)],
)
def test_peak_memory(bench, tmp_path, function, n, d, k):
    """The peak resident memory of a new process that loads float32 rows and makes one call.

    The target for `select` is twice the input plus 300 MB.
    """
    X, path = (
        data.generate_points("clustered", n // choose_by_tier(1000, 20, 1), d),
        tmp_path / "rows.npy",
    )
    np.save(path, X)
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, path, function, str(k)]
    output, _ = bench.time_once(lambda: subprocess.check_output(command))
    path.unlink()
    result, peak = pickle.loads(output)
    (checks.check_radii if function == "fair_radii" else checks.check_selection)(X, k, result)
    size = Measurement(X.nbytes / 1e6, "MB")
    maximum = 600 if function == "fair_radii" else 2 * size + 300
    case = {"call": function, "n": len(X), "d": d, "k": k, "input": size}
    bench.record_row(case | {"peak": Measurement(peak / 1e6, "MB", maximum=maximum)})

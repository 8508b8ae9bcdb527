"""The command.

The overhead of the import and of the command. Each run is a new process.
"""

import json

import polars as pl
import pytest

import checks
import data
import fairspread as fs
from harness import Measurement, choose_by_tier, compute_ratio, limit_cases, run_python

ROW_COUNT, COLUMN_COUNT, PICK_COUNT = choose_by_tier(1000, 100_000, 1_000_000), 8, 20


def test_startup(bench):
    """Starting Python and importing."""
    script = "import fairspread; print(fairspread.__version__)"
    (version, elapsed), (usage, help_time), (_, numpy_time) = bench.time_interleaved(
        lambda: run_python("-c", script),
        lambda: run_python("-m", "fairspread", "--help"),
        lambda: run_python("-c", "import numpy"),
        round_count=20,
    )
    assert version.strip() == fs.__version__ and "select" in usage
    row = {
        "import numpy": numpy_time,
        "import fairspread": elapsed,
        "fairspread --help": help_time.with_target(maximum=0.3),
    }
    bench.record_row(
        row | {"import overhead": Measurement(elapsed - numpy_time, "s", maximum=0.05)}
    )


@pytest.mark.parametrize("alpha", limit_cases(["inf", "auto"], quick=1))  # reading dominates at inf
@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_file_overhead(bench, tmp_path, file_format, alpha):
    """`fairspread select` against a plain read with Polars and a call of the library.

    The file has an id and 8 columns, and k = 20. Both must give the same picks.
    """
    X, path = (
        data.generate_points("clustered", ROW_COUNT, COLUMN_COUNT, "float64").round(6),
        tmp_path / f"rows.{file_format}",
    )
    getattr(pl.DataFrame(X).with_row_index("id"), f"write_{file_format}")(path)
    script = (
        "import sys, fairspread, polars\n"
        "auto, inf = 'auto', float('inf')\n"
        f"X = polars.read_{file_format}(sys.argv[1]).drop('id').to_numpy(order='c')\n"
        f"print(fairspread.select(X, {PICK_COUNT}, alpha={alpha}).indices.tolist())"
    )
    command = ("-m", "fairspread", "select", path, "-k", PICK_COUNT, "--alpha", alpha, "--json")
    calls = (lambda: run_python(*command), lambda: run_python("-c", script, path))
    (output, elapsed), (picks, baseline_time) = bench.time_interleaved(
        *calls, round_count=5 if alpha == "inf" else 2
    )
    path.unlink()
    selection = checks.parse_command_output(output)
    checks.check_selection(X, PICK_COUNT, selection)
    assert selection.indices == json.loads(picks)
    case = {
        "file": file_format,
        "n": ROW_COUNT,
        "alpha": alpha,
        "plain read and call": baseline_time,
        "command": elapsed,
    }
    bench.record_row(case | {"time ratio": compute_ratio(elapsed, baseline_time, maximum=1.3)})

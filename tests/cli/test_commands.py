"""The command against the library: as a subprocess, and through `main` for the many small cases."""

import csv
import io
import json
import math
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from distributed import LocalCluster

import fairspread as fs
from fairspread._cli.demo import generate_towns

rng = np.random.default_rng(0)
X = (rng.normal(size=(60, 2)) * 3 + (46, 8)).round(3)
PEOPLE = rng.integers(1, 900, 60)
REGIONS = ["north" if lat > 46 else "south" for lat in X[:, 0]]
HEADER = ["id", "name", "lon", "lat", "people", "region"]
ROWS = [
    [f"{i:03}", f"=Süd, {i}", f"{lon:.4f}", f"{lat:.4f}", str(PEOPLE[i]), REGIONS[i]]
    for i, (lat, lon) in enumerate(X)
]
SITES = "sites.csv --columns lat,lon --metric euclidean"
EXTRAS = ["polars", "openpyxl", "matplotlib", "sklearn", "dask", "distributed", "pandas", "scipy"]


@pytest.fixture(autouse=True)
def sites_csv(working_directory):
    with open("sites.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([HEADER, *ROWS])


def run_subprocess(line, without=(), **options):
    hide = f"import sys, runpy; sys.modules.update(dict.fromkeys({without!r}))"
    start = f"{hide}; runpy.run_module('fairspread', run_name='__main__')"
    command = [sys.executable, "-B", "-c", start, *line.split()]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, encoding="utf-8", timeout=60, **options)


def test_select_writes_picked_rows_unchanged():
    with open("sites.csv", "rb") as file:
        result = run_subprocess(
            "select - -k 5 --metric haversine --weight people --id id --raw", stdin=file
        )
    selection = fs.select(X, 5, metric="haversine", sample_weight=PEOPLE)
    expected = [["row", *HEADER], *([str(i), *ROWS[i]] for i in selection.indices)]
    assert list(csv.reader(io.StringIO(result.stdout))) == expected
    assert "Columns: 'lat', 'lon'" in result.stderr
    assert "Not used: 'name', 'region'" in result.stderr
    assert f"{selection.diversity:.6g} km" in result.stderr
    assert f"row {selection.worst_row} ('{selection.worst_row:03}')" in result.stderr


def test_help_and_demo_need_no_extra():
    assert "frontier" in run_subprocess("--help", without=EXTRAS).stdout
    lines = run_subprocess("demo", without=EXTRAS).stdout.splitlines()
    plain, fair = ([float(word) for word in line.split()[-3:-1]] for line in lines[3:5])
    audit = fs.evaluate(generate_towns(), fs.gmm(generate_towns(), 12))
    assert plain == pytest.approx([audit.max_min, audit.alpha_max], abs=0.005)
    assert fair[1] <= 1.1 < 2 < plain[1]


@pytest.mark.parametrize(
    ("options", "package", "extra"),
    [
        ("sites.csv", "polars", "cli"),
        (f"{SITES} --plot a.png", "matplotlib", "plot"),
        ("parts", "dask", "dask"),
    ],
)
def test_missing_extra_names_install_command(options, package, extra):
    Path("parts").mkdir()
    pl.DataFrame(X).write_parquet("parts/a.parquet")
    result = run_subprocess(f"select {options} -k 2", without=[package])
    assert result.returncode == 1
    assert result.stderr.endswith(f'pip install ".[{extra}]"\n')
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("", {}),
        ("--objective sum-min --alpha 1.5", {"objective": "sum-min", "alpha": 1.5}),
        ("--method paper --metric l1", {"method": "paper", "metric": "manhattan"}),
        (
            "--include 3,7 --seed 4 --effort 0.5",
            {"include": [3, 7], "random_state": 4, "effort": 0.5},
        ),
        ("--group region", {"groups": REGIONS, "quotas": "proportional"}),
        ("--group region --quotas north=4:5", {"groups": REGIONS, "quotas": {"north": (4, 5)}}),
    ],
)
def test_json_matches_library_result(run_json, options, arguments):
    result, selection = (
        run_json(f"select {SITES} -k 6 {options}"),
        fs.select(X, 6, **arguments),
    )
    assert result["indices"] == selection.indices.tolist()
    assert result["columns"] == ["lat", "lon"]
    for name in ("diversity", "alpha_max", "alpha"):
        assert result[name] == getattr(selection, name)


def test_json_has_null_for_infinity(run_json):
    result = run_json(f"select {SITES} -k 3 --alpha inf")
    assert (result["alpha"], result["alpha_max"]) == (None, None)


@pytest.mark.parametrize("out", ["p.csv", "p.tsv", "p.parquet", "p.xlsx", "p.json"])
@pytest.mark.parametrize("ids", ["", "--id id", "--id region"])
def test_evaluate_reads_what_select_wrote(run_json, out, ids):
    option = "" if out == "p.json" else f"-o {out}"
    chosen = run_json(f"select {SITES} -k 5 --method greedy {option}")
    Path("p.json").write_text(json.dumps(chosen))
    audit = run_json(f"evaluate {SITES} {out} {ids}")
    assert audit["indices"] == chosen["indices"]
    assert (audit["alpha_max"], audit["max_min"]) == (chosen["alpha_max"], chosen["diversity"])


def test_evaluate_matches_ids_and_writes_ratios(run):
    Path("mine.csv").write_text("ID\n007\n042\n")
    result = run(f"evaluate {SITES} mine.csv --id id -k 4 -o served.csv --plot a.png")
    audit = fs.evaluate(X, [7, 42], 4)
    assert f"row {audit.worst_row} " in result.stdout
    assert pl.read_csv("served.csv")["ratio"].to_list() == audit.ratios.tolist()
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_index_column_avoids_name_collision(run, run_json):
    Path("seats.csv").write_text("row,x\n3,0\n2,1\n1,3\n0,7\n4,15\n")
    assert run("select seats.csv -k 3 -o p.csv").returncode == 0
    assert Path("p.csv").read_text() == "row_1,row,x\n1,2,1\n3,0,7\n4,4,15\n"
    assert run_json("evaluate seats.csv p.csv")["indices"] == [1, 3, 4]


def test_decimal_commas_round_trip(run):
    Path("de.csv").write_text("x;y\n0,50;1\n2,25;3\n")
    assert run("select de.csv -k 2 --method greedy -o p.csv").returncode == 0
    assert Path("p.csv").read_text() == "row;x;y\n0;0,50;1\n1;2,25;3\n"


def test_xlsx_output_preserves_cell_types(run_json):
    indices = run_json(f"select {SITES} -k 3 --method greedy -o p.xlsx")["indices"]
    rows = list(openpyxl.load_workbook("p.xlsx").active.iter_rows(min_row=2))
    for row, i in zip(rows, indices, strict=True):
        assert [cell.value for cell in row] == [i, *ROWS[i][:2], *X[i, ::-1], PEOPLE[i], REGIONS[i]]
        assert row[2].data_type == "s"


def test_vectors_and_arrays(run):
    selection = fs.select(X, 4, metric="cosine", method="greedy").indices
    np.save("x.npy", X.astype(">f8"))
    pl.DataFrame({"v": X.tolist()}).write_parquet("x.parquet")
    options = "-k 4 --metric cosine --method greedy"
    table = pl.read_csv(run(f"select x.npy {options}").stdout.encode())
    np.testing.assert_array_equal(table.to_numpy(), np.column_stack([selection, X[selection]]))
    table = pl.read_csv(run(f"select x.parquet {options}").stdout.encode())
    assert [json.loads(vector) for vector in table["v"]] == X[selection].tolist()


@pytest.mark.parametrize("out", ["p.csv", "p.xlsx", "p.parquet"])
def test_column_name_is_not_a_regex(run_json, out):
    Path("a.csv").write_text("*,^a$\n1,2\n4,8\n")
    assert run_json(f"select a.csv -k 2 -o {out}")["diversity"] == math.hypot(3, 6)
    assert run_json(f"evaluate a.csv {out}")["indices"] == [0, 1]


def test_condensed_distance_matrix(run):
    np.save("d.npy", [2, 3, 7, 4, 6, 5])
    assert (
        run("select d.npy -k 2 --metric precomputed --alpha inf --plot d.png").stdout
        == "row\n0\n3\n"
    )


def test_frontier(run_json):
    levels = run_json(f"frontier {SITES} -k 5 --alphas 2,inf -o f.csv --plot f.svg")
    expected = fs.frontier(X, 5, alphas=[2, math.inf])
    assert [level["indices"] for level in levels] == [s.indices.tolist() for s in expected]
    assert pl.read_csv("f.csv")["diversity"].to_list() == [s.diversity for s in expected]
    assert "What fairness costs" in Path("f.svg").read_text(encoding="utf-8")


def test_compare(run):
    result = run(f"compare {SITES} -k 3")
    assert result.returncode == 0
    assert "fair_radii" in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("select sites.csv", "-k"),
        ("select sites.csv -k many", "'many'"),
        (f"select {SITES} -k 61", "at most 60"),
        ("select nothing.csv -k 2", "nothing.csv: No such file"),
        ("select no*.parquet -k 2", "matches no Parquet file"),
        ("select sites.csv -k 2 --columns lat,height", "no column 'height'"),
        ("select sites.csv -k 2 --columns name", "line 2, column 'name'"),
        ("select sites.csv -k 2 --metric cosin", "Did you mean 'cosine'"),
        (f"select {SITES} -k 2 --alpha 0.5", "at least 1"),
        (f"select {SITES} -k 2 --quotas north=1", "--group"),
        (f"select {SITES} -k 2 --group region --quotas east=1", "'east'"),
        (
            f"select {SITES} -k 2 --method paper --time-limit 1",
            "--method paper does not support --time-limit",
        ),
        ("select sites.csv -k 2 --metric haversine --standardize", "does not apply"),
        ("select sites.csv -k 2 --metric haversine --columns people,id", "line 2"),
        ("select sites.csv -k 2 --sheet a", "does not apply"),
        ("select sites.csv -k 2 --encoding martian", "is not martian text"),
        ("select sites.csv -k 2 -o p.doc", "must end in"),
        ("select sites.csv -k 2 -o nowhere/p.csv", "writable directory"),
        (f"select {SITES} -k 2 --include 0,1 --alpha 1", "--alpha auto"),
        (f"evaluate {SITES} 1,60", "PICKS"),
        (f"evaluate {SITES} sites.csv", "no column 'row'"),
        ("evaluate . 1,2", "Parquet set"),
    ],
)
def test_usage_error_is_one_line(run_error, line, message):
    assert message in run_error(line)


def test_output_never_overwrites_input(run):
    before = Path("sites.csv").read_bytes()
    Path("link.csv").symlink_to("sites.csv")
    for out in ("sites.csv", "./link.csv"):
        assert "would replace an input" in run(f"select sites.csv -k 2 -o {out}").stderr
    with open("sites.csv", "rb") as file:
        assert (
            "would replace an input"
            in run_subprocess("select - -k 2 -o sites.csv", stdin=file).stderr
        )
    assert Path("sites.csv").read_bytes() == before


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))


@pytest.mark.parametrize("name", ["p.csv", "p.parquet", "p.xlsx"])
def test_failed_write_keeps_previous_file(name):
    Path(name).write_text("old")
    line = f"select {SITES} -k 60 --alpha inf -o {name}"
    result = run_subprocess(line, preexec_fn=limit_file_size)
    assert result.returncode == 1
    assert re.fullmatch(r"fairspread: error: .*File too large.*\n", result.stderr)
    assert Path(name).read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == [name, "sites.csv"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [("out.csv", "", "File too large"), ("/dev/full", "--json", "No space left on device")],
)
def test_short_write_to_stdout_fails(target, options, cause, unbuffered):
    with open(target, "wb") as stdout:
        result = run_subprocess(
            f"select {SITES} -k 60 --alpha inf {options}",
            stdout=stdout,
            preexec_fn=limit_file_size,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert result.returncode == 1
    assert result.stderr == f"fairspread: error: standard output: {cause}.\n"


def test_frontier_reports_timeout(run):
    assert "time limit" in run(f"frontier {SITES} -k 5 --time-limit 1e-9 -o f.csv").stdout
    assert pl.read_csv("f.csv")["timed_out"].any()
    assert "time limit" not in run(f"frontier {SITES} -k 5").stdout


def test_library_error_quotes_user_text_unchanged(run_error):
    message = run_error(f"select {SITES} -k 2 --group region --quotas time_limit=1")
    assert "'time_limit'" in message


@pytest.mark.parametrize("command", ["select", "frontier --alphas 2"])
def test_glob_matches_single_file(run_json, command):
    table = pl.DataFrame({"id": range(60), "lat": X[:, 0], "people": PEOPLE})
    for name, part in {"whole": table, "part-1": table[:7], "part-2": table[7:]}.items():
        part.write_parquet(f"{name}.parquet")
    options = "-k 4 --id id --standardize"
    parts, whole = (run_json(f"{command} {f}.parquet {options}") for f in ("part-*", "whole"))
    if command != "select":
        [parts], [whole] = parts, whole
    assert parts["indices"] == whole["indices"]
    assert parts["diversity"] == pytest.approx(whole["diversity"])


def test_dataset_on_cluster_matches_in_memory_picks():
    allowed = np.arange(60) % 5 > 0
    table = pl.DataFrame({"v": X, "people": PEOPLE, "region": REGIONS, "open": allowed})
    Path("parts").mkdir()
    for number, part in enumerate([table[:25], table[25:25], table[25:]]):
        part.write_parquet(f"parts/{number}.parquet")
    options = "-k 5 --weight people --group region --candidates open -o p.parquet"
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        result = run_subprocess(f"select parts {options} --scheduler {cluster.scheduler_address}")
        tasks_run = cluster.scheduler.n_tasks
    assert result.returncode == 0, result.stderr
    assert tasks_run > 0
    constraints = {"sample_weight": PEOPLE, "candidates": allowed, "groups": REGIONS}
    selection = fs.select(X, 5, quotas="proportional", **constraints).indices
    assert pl.read_parquet("p.parquet").equals(table.with_row_index("row")[selection])

"""Reading PICKS, for `evaluate` and `--include`."""

from pathlib import Path

import polars as pl
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import zscore

TABLE = pl.DataFrame(
    {"name": ["=a", "b", "'=a", "-d", "e"], "x": [0.0, 4, 5.5, 10, 6], "y": [0.0, 1, 9.5, 0, 2]}
)
PICK_FILES = ["p.csv", "p.tsv", "p.parquet", "p.xlsx", "p.json"]


@pytest.fixture(params=PICK_FILES)
def picks(request, run):
    """A file with rows 0 and 3 of TABLE."""
    TABLE.write_csv("a.csv")
    is_json = request.param == "p.json"
    output = "--json" if is_json else f"-o {request.param}"
    result = run(f"select a.csv -k 2 --alpha inf --include 0,3 --id name {output}")
    if is_json:
        Path("p.json").write_text(result.stdout)
    return request.param


def test_ids_match_after_dataset_grows(run_json, picks):
    TABLE.filter(pl.col("name") != "'=a").write_parquet("parts/2.parquet", mkdir=True)
    TABLE[[1, 4]].write_parquet("parts/1.parquet")  # which also duplicates two unrelated ids
    line = f"select parts -k 2 --alpha inf --include {picks} --id name"
    assert run_json(line)["indices"] == [2, 4]


def test_ids_match_after_sorting(run_json, picks):
    TABLE[[4, 3, 1, 1, 0]].write_csv("b.csv")
    assert run_json(f"evaluate b.csv {picks} --id name")["indices"] == [1, 4]


def test_escaped_id_is_resolved_by_index(run_json, picks):
    assert run_json(f"evaluate a.csv {picks} --id name")["indices"] == [0, 3]


@pytest.mark.parametrize(("rows", "message"), [([0, 1], "no such id"), ([3, 3, 0], "duplicates")])
def test_missing_or_duplicate_id_is_refused(run_error, picks, rows, message):
    TABLE[rows].write_csv("b.csv")
    assert message in run_error(f"evaluate b.csv {picks} --id name")


@pytest.mark.parametrize("name", PICK_FILES[:-1])
@pytest.mark.parametrize("command", ["evaluate b.csv", "select b.csv -k 3 --include"])
def test_indices_into_changed_table_are_refused(run, run_json, run_error, name, command):
    TABLE.write_csv("a.csv")
    assert run(f"select a.csv -k 2 --alpha inf --include 0,3 -o {name}").returncode == 0
    TABLE.reverse().write_csv("b.csv")
    assert "--id" in run_error(f"{command} {name}")
    pl.concat([TABLE, TABLE[1]]).write_csv("b.csv")  # appending keeps the indices valid
    assert {0, 3} <= {*run_json(f"{command} {name}")["indices"]}


def test_json_for_other_row_count_is_refused(run, run_error):
    TABLE.write_csv("a.csv")
    Path("p.json").write_text(run("select a.csv -k 2 --json").stdout)
    TABLE[1:].write_csv("a.csv")
    assert "row count" in run_error("evaluate a.csv p.json")


@pytest.mark.parametrize("content", ["x;y\n0,5;1\n2,125;3\n", 'v\n"[1,2]"\n"[3,4.5]"\n'])
@pytest.mark.parametrize("name", PICK_FILES[:-1])
def test_decimal_commas_and_vectors_round_trip(run_json, content, name):
    Path("a.csv").write_text(content)
    run_json(f"select a.csv -k 2 -o {name}")
    assert run_json(f"evaluate a.csv {name}")["indices"] == [0, 1]


def test_json_supplies_recorded_options(run, run_json):
    TABLE.with_columns(z=pl.col("x") ** 2).write_csv("a.csv")
    options = "--include 0,2 --metric manhattan --columns x,y --standardize"
    Path("p.json").write_text(run(f"select a.csv -k 2 --alpha inf {options} --json").stdout)
    points = zscore(TABLE["x", "y"].to_numpy())[[0, 2]]
    for line, expected in {
        "": pdist(points, "cityblock")[0],
        "--metric euclidean": pdist(points)[0],
        "--no-standardize": 15,
        "--no-standardize --columns z": 5.5**2,
    }.items():
        assert run_json(f"evaluate a.csv p.json {line}")["max_min"] == pytest.approx(expected)
    assert run_json("select a.csv -k 3 --alpha inf --include p.json")["metric"] == "manhattan"


def test_feature_tolerance_limit(run_json, run_error):
    Path("a.csv").write_text("x\n1\n5\n")
    Path("p.csv").write_text("row,x\n0,1.0000009\n")
    assert run_json("evaluate a.csv p.csv")["indices"] == [0]
    Path("p.csv").write_text("row,x\n0,1.0000011\n")
    assert "other values" in run_error("evaluate a.csv p.csv")

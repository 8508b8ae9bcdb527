"""Picked rows are written without loss, and text never becomes a formula."""

import csv
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

BOTH_ROWS = "-k 2 --alpha inf --columns x"


def read_column(file, name):
    if file.endswith(".parquet"):
        return pq.read_table(file)[name].to_pylist()
    columns = openpyxl.load_workbook(file).active.iter_cols(values_only=True)
    return next(cells for title, *cells in columns if title == name)


@pytest.mark.parametrize("output", ["p.parquet", "p.xlsx"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.10", "1.1"], None),
        (["+41", "5"], None),
        (["1e5", "2"], None),
        (["12345678901234567890", "1"], None),
        (["0.12345678901234567890", "1"], None),
        (["0.30000000000000004", "2"], [0.1 + 0.2, 2]),
        (["7", ""], [7, None]),
    ],
)
def test_text_becomes_number_only_without_loss(run_json, output, cells, expected):
    Path("a.csv").write_text(f"x,a\n0.50,{cells[0]}\n2,{cells[1]}\n")
    run_json(f"select a.csv {BOTH_ROWS} -o {output}")
    assert read_column(output, "a") == (expected or cells)
    assert read_column(output, "x") == [0.5, 2]


@pytest.mark.parametrize("option", ["", "--id id"])
def test_fractional_id_stays_text(run_json, option):
    Path("a.csv").write_text("id,x\n1.10,0.5\n1.1,2\n")
    assert run_json(f"select a.csv -k 2 {option} -o p.parquet")["columns"] == ["x"]
    assert read_column("p.parquet", "id") == ["1.10", "1.1"]


@pytest.mark.parametrize("number_type", [int, Decimal])
def test_xlsx_digit_limit(run_json, number_type):
    ids = [number_type(10**15 - 1), number_type(10**15)]
    pl.DataFrame({"x": [0.5, 2], "a": ids, "b": [Decimal(10**19 + 1)] * 2}).write_parquet("a.pq")
    run_json(f"select a.pq {BOTH_ROWS} -o p.xlsx")
    assert read_column("p.xlsx", "a") == [10**15 - 1, str(10**15)]
    assert read_column("p.xlsx", "b") == [str(10**19 + 1)] * 2


def test_xlsx_text_length_limit(run_json, run_error):
    Path("a.csv").write_text(f"x,a\n0.5,b\n2,{'c' * 32_767}\n")
    run_json(f"select a.csv {BOTH_ROWS} -o p.xlsx")
    assert read_column("p.xlsx", "a") == ["b", "c" * 32_767]
    Path("a.csv").write_text(f"x,a\n0.5,b\n2,{'c' * 32_768}\n")
    assert "cannot hold" in run_error(f"select a.csv {BOTH_ROWS} -o p.xlsx")


def test_xlsx_size_limits(run_json, run_error):
    np.save("a.npy", np.eye(2, 16_383))  # the index column makes 16,384
    run_json("select a.npy -k 2 --alpha inf -o p.xlsx")
    assert read_column("p.xlsx", "column_16383") == [0, 0]
    np.save("a.npy", np.eye(2, 16_384))
    assert "too large" in run_error("select a.npy -k 2 --alpha inf -o p.xlsx")
    np.save("a.npy", np.arange(2.0**20))  # the header makes one row too many
    assert "too large" in run_error(f"evaluate a.npy 0 -k {2**18} -o p.xlsx")


@pytest.mark.parametrize("output", ["p.csv", "p.xlsx", "p.parquet"])
def test_extension_column_is_written(run_json, output):
    geometry = pa.field("geometry", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb"})
    schema = pa.schema([pa.field("x", pa.float64()), geometry])
    pq.write_table(pa.table([[0.5, 2], [b"\x01\xff", b"\x01\xfe"]], schema=schema), "a.parquet")
    run_json(f"select a.parquet -k 2 -o {output}")
    if output == "p.csv":
        assert Path(output).read_text() == "row,x,geometry\n0,0.5,01ff\n1,2.0,01fe\n"
    elif output == "p.xlsx":
        assert read_column(output, "geometry") == ["01ff", "01fe"]
    else:
        assert read_column(output, "geometry") == [b"\x01\xff", b"\x01\xfe"]


@pytest.mark.parametrize("output", ["", "p.csv", "p.tsv"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "'=1"])
@pytest.mark.parametrize("raw", [False, True])
def test_formula_is_escaped(run, output, text, raw):
    columns = {
        "x": [-0.5, 2],
        text: [text, "-1e3"],
        "c": pl.Series([text] * 2, dtype=pl.Categorical),
    }
    pl.DataFrame(columns).write_parquet("a.parquet")
    result = run(f"select a.parquet {BOTH_ROWS} {output and '-o'} {output} {'--raw' * raw}")
    content = Path(output).read_text() if output else result.stdout
    rows = list(csv.reader(io.StringIO(content), delimiter="\t" if output == "p.tsv" else ","))
    cell = text if raw else f"'{text}"
    assert rows == [["row", "x", cell, "c"], ["0", "-0.5", cell, cell], ["1", "2.0", "-1e3", cell]]


def test_extension_columns_as_feature_and_id(run_json):
    vectors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[0.0, 0], [3, 4]]))
    ids = pa.array([b"a" * 16, b"\xff" * 16], pa.uuid())
    pq.write_table(pa.table({"words": [3, 90], "v": vectors, "key": ids}), "a.parquet")
    result = run_json("select a.parquet -k 2 --id key -o p.csv")
    assert (result["diversity"], result["ids"]) == (5, ["61" * 16, "ff" * 16])
    assert run_json("evaluate a.parquet p.csv --id key")["indices"] == [0, 1]

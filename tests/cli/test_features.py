"""Which columns are the features, and which metric applies, in each file format."""

import math
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import zscore

rng = np.random.default_rng(0)
POINTS = rng.normal(size=(12, 3)).round(4)
ALL_PAIRS = "-k 2 --alpha inf"  # the diversity of two picks is the largest distance


@pytest.fixture(params=["a.csv", "a.xlsx", "a.parquet", "parts"])
def save(request):
    """Saves columns in one of the formats, and returns FILE."""

    def save_columns(**columns):
        frame, file = pd.DataFrame(columns), request.param
        if file == "parts":
            Path(file).mkdir(exist_ok=True)
            frame[:2].to_parquet("parts/0.parquet", index=False)
            frame[2:].to_parquet("parts/1.parquet", index=False)
        else:
            writers = {"a.csv": frame.to_csv, "a.xlsx": frame.to_excel}
            writers.get(file, frame.to_parquet)(file, index=False)
        return file

    return save_columns


VECTOR_FORMATS = {
    "json": lambda row: str(row.tolist()),
    "numpy": lambda row: np.array2string(row, max_line_width=20),
    "numpy scalars": lambda row: str(list(row)),
    "numpy repr": repr,
    "postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
    "spaces": lambda row: " ".join(map(str, row)),
}


@pytest.mark.parametrize("format_vector", VECTOR_FORMATS.values(), ids=VECTOR_FORMATS)
def test_text_vector_is_the_feature(run_json, save, format_vector):
    file = save(words=range(7, 31, 2), embedding=[format_vector(row) for row in POINTS])
    result = run_json(f"select {file} {ALL_PAIRS} --metric cosine")
    assert result["columns"] == ["embedding"]
    assert result["diversity"] == pytest.approx(pdist(POINTS, "cosine").max())


@pytest.mark.parametrize("cell", ["[0.5]", "[0.5, ..., 1]", "[0.5, x]", "", "failed"])
def test_invalid_text_vector_is_refused(run_error, cell):
    pl.DataFrame({"words": [7, 5, 9], "v": ["[1, 2]", "[3, 4]", cell]}).write_csv("a.csv")
    assert "line 4" in run_error("select a.csv -k 2")


def test_coordinates_default_to_haversine(run_json, save):
    file = save(name=[*"abc"], lon=[0, 90, 45], lat=[60, 60, 60])
    expected = 6371.0088 * math.acos(0.75)  # spherical law of cosines
    assert run_json(f"select {file} {ALL_PAIRS}")["diversity"] == pytest.approx(expected, 1e-5)
    assert run_json(f"select {file} {ALL_PAIRS} --metric euclidean")["diversity"] == 90


def test_coordinates_beside_numbers_need_option(run_json, run_error, save):
    file = save(lat=[60, 60, 50], lon=[0, 90, 45], people=[5, 70, 9])
    assert "--metric haversine" in run_error(f"select {file} -k 2")
    for option in ("--metric haversine", "--columns lon,lat", "--weight people"):
        result = run_json(f"select {file} {ALL_PAIRS} {option}")
        assert (result["metric"], result["columns"]) == ("haversine", ["lat", "lon"])


def test_dominant_range_limit(run_json, run_error, save):
    file = save(x=[0, 1, 0.5], people=[0, 1000, 7])
    assert run_json(f"select {file} {ALL_PAIRS}")["diversity"] == math.hypot(1, 1000)
    file = save(x=[0, 1, 0.5], people=[0, 1001, 7])
    assert "'people'" in run_error(f"select {file} -k 2")
    assert run_json(f"select {file} {ALL_PAIRS} --columns '*'")["diversity"] == math.hypot(1, 1001)


@pytest.mark.parametrize(("row", "code"), [(7, "02134"), (999, "02134"), (0, "040100101.00")])
def test_code_in_any_row_excludes_column(run_json, save, row, code):
    codes = [code if index == row else str(10_000 + 7 * index) for index in range(1000)]
    file = save(area=codes, east=np.arange(1000) / 2)
    line = f"select {file} {ALL_PAIRS} --include {row} -o p.parquet"
    assert run_json(line)["columns"] == ["east"]
    assert code in pl.read_parquet("p.parquet")["area"]


def test_zero_padded_number_format_is_a_code(run):
    book = openpyxl.Workbook()
    for row in [["area", "x"], [2134, 0.5], [90210, 2]]:
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save("a.xlsx")
    assert run(f"select a.xlsx {ALL_PAIRS}").stdout == "row,area,x\n0,02134,0.5\n1,90210,2\n"


@pytest.mark.parametrize(
    "cells",
    [
        ["low", "low", "7"],
        ["08.5", "10.5", "2"],
        ["1" * 16, "5", "9"],
        ["1", "2", "3"],
    ],
    ids=["mostly text", "padded fraction", "16 digits", "row counter"],
)
def test_ambiguous_column_needs_option(run_json, run_error, cells):
    pl.DataFrame({"a": cells, "x": [0.5, 2, 9]}).write_csv("a.csv")
    assert "--columns" in run_error("select a.csv -k 2")
    assert run_json(f"select a.csv {ALL_PAIRS} --columns x")["diversity"] == 8.5


def test_15_digits_are_a_number(run_json):
    Path("a.csv").write_text(f"a\n{10**15 - 1}\n0\n")
    assert run_json(f"select a.csv {ALL_PAIRS}")["diversity"] == 10**15 - 1


def test_column_of_spreadsheet_errors_is_refused(run_error):
    Path("a.csv").write_text("x,y\n1,#DIV/0!\n4,#REF!\n")
    assert "line 2, column 'y'" in run_error("select a.csv -k 2")


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_booleans_are_binary_features(run_json, save, metric):
    bits = POINTS > -0.5
    file = save(b0=bits[:, 0], b1=bits[:, 1], b2=bits[:, 2].astype(int))
    result = run_json(f"select {file} {ALL_PAIRS} --metric {metric}")
    assert result["columns"] == ["b0", "b1", "b2"]
    assert result["diversity"] == pytest.approx(pdist(bits, metric).max())


def test_non_binary_data_is_refused(run_error, save):
    file = save(smiles=["CCO", "CC", "CO"], mass=[46.1, 30.1, 32])
    message = run_error(f"select {file} -k 2 --metric tanimoto")
    assert "--packed-bits" in message
    assert "PackedBits" not in message


@pytest.mark.parametrize(("metric", "option"), [("jaccard", ""), ("hamming", "21")])
def test_packed_bits(run_json, run_error, metric, option):
    bits = np.random.default_rng(1).random((9, 21)) < 0.4
    np.save("a.npy", np.packbits(bits, axis=1))
    assert "--packed-bits" in run_error("select a.npy -k 2 --metric tanimoto")
    result = run_json(f"select a.npy {ALL_PAIRS} --metric {metric} --packed-bits {option}")
    assert result["diversity"] == pytest.approx(pdist(bits, metric).max())


@pytest.mark.parametrize("scale", [1, 1e160, 1e-200, 1e307])
def test_standardize_is_scale_invariant(run_json, save, scale):
    constant = [0.1 + 0.2, 0.3] * 6
    file = save(x=POINTS[:, 0] * scale, y=POINTS[:, 1], z=constant)
    result = run_json(f"select {file} {ALL_PAIRS} --standardize")
    assert result["diversity"] == pytest.approx(pdist(zscore(POINTS[:, :2])).max())


@pytest.mark.parametrize(
    ("dtype", "noise", "signal"), [(np.float64, 0.9e-14, 1.1e-14), (np.float32, 2.3e-7, 3.6e-7)]
)
def test_standardize_noise_limit(run_json, dtype, noise, signal):
    for step, expected in [(noise, 2), (signal, math.hypot(2, 2))]:
        np.save("a.npy", np.array([[0, 1], [1, 1 + step]], dtype))
        result = run_json(f"select a.npy {ALL_PAIRS} --standardize")
        assert result["diversity"] == pytest.approx(expected, 0.01)


def test_group_labels_that_differ_in_case_are_refused(run_error, save):
    file = save(x=[0.5, 2, 9], region=["East", "west", "east"])
    assert "'East' and 'east'" in run_error(f"select {file} -k 2 --group region")


def test_library_error_reports_line(run_error):
    Path("a.csv").write_text("Title\nx,w\n0.5,1\n\n2,-1\n")
    message = run_error("select a.csv -k 2 --weight w")
    assert "--weight" in message
    assert "line 5" in message

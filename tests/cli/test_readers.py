"""A table as people save it gives the numbers of the clean one, or a message with the cause."""

import csv
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow.dataset
import pytest
from openpyxl.styles import Font

from fairspread._cli.arguments import build_parser
from fairspread._cli.errors import UsageError
from fairspread._cli.request import read_request

CLEAN = """\
id,name,lat,lon,people
007,Zürich,47.3769,8.5417,421878
012,Genève,46.2044,6.1432,203856
013,Basel,47.5596,7.5886,173863
014,Bern,46.948,7.4474,134794
"""
ROWS = list(csv.reader(io.StringIO(CLEAN)))
NUMBERS = [[float(cell) for cell in row[2:]] for row in ROWS[1:]]
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, *options):
        path = content
        if isinstance(content, (str, bytes)):
            path = tmp_path / "sites.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["select", str(path), "-k", "2", *options]
        if "--metric" not in options:
            arguments += ["--metric", "euclidean"]
        return read_request(build_parser().parse_args(arguments))

    return read


def expect_error(message):
    return pytest.raises(UsageError, match=re.escape(message))


def save_sheets(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


EQUIVALENT = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "blank rows": "\n \n" + CLEAN.replace("\n013", "\n\n  \n,,,,\n013") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "blank last column": CLEAN.replace("\n", ",\n"),
    "exponent": CLEAN.replace("421878", "4.21878E+05"),
    "line break in a cell": CLEAN.replace("Basel", '"Basel,\nBâle"'),
    "semicolons in cells": re.sub(r"(\d),([A-Z])", r"\1,a;b;\2", CLEAN),
    "title": "Sites\n\n" + CLEAN,
    "padded title": "Sites 2026,,,,\n,,,,\n" + CLEAN,
    "numeric title": "2026\n" + CLEAN,
    "export details": "Exported;2024\nBy;Ana\n\n" + SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "two-row header": ",,location,,size\n" + CLEAN,
    "space before quote": CLEAN.replace("Basel", '"Basel, CH"').replace(",", ", "),
    "aligned columns": "".join(" ".join(f"{cell:>9}" for cell in row) + "\n" for row in ROWS),
    "pandas index": "".join(
        f"{i},{','.join(r)}\n" for i, r in zip(["", 5, 3, 9, 1], ROWS, strict=True)
    ),
    "row numbers": "".join(
        f"{i},{','.join(r)}\n" for i, r in zip(["nr", *"1234"], ROWS, strict=True)
    ),
}


@pytest.mark.parametrize("content", EQUIVALENT.values(), ids=EQUIVALENT)
def test_layout_variant_matches_clean_file(read, content):
    request = read(content)
    assert request.features == ["lat", "lon", "people"]
    assert request.X.tolist() == NUMBERS


AMBIGUOUS = {
    "cp1252": (CLEAN.encode("cp1252"), "--encoding cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding utf-16"),
    "no header": (BODY, "--no-header"),
    "years as header": (
        "id,name,2022,2023,2024\n" + BODY.replace("01", "A").replace("007", "B"),
        "--header",
    ),
    "merged rows": (CLEAN.replace("Genève", '"Genève').replace("Basel", 'Basel"'), "--no-quotes"),
    "quoted decimal commas": (re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN), "--decimal comma"),
    "inches": (CLEAN.replace("Basel", 'Basel 5"'), "--no-quotes"),
}


@pytest.mark.parametrize(("content", "remedy"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_suggested_option_resolves_ambiguity(read, content, remedy):
    with expect_error(remedy.split()[0]):
        read(content)
    assert read(content, *remedy.split()).X.tolist() == NUMBERS


@pytest.mark.parametrize("cell", ["n/a", "about 7", "NaN", "inf", "#REF!", "7 %", "1'234.5"])
def test_invalid_cell_reports_line_and_column(read, cell):
    content = "\n" + CLEAN.replace("Genève", '"Gen\nève"').replace("\n013", "\n\n013")
    with expect_error(f"line 7, column 'lon' holds {cell!r}"):
        read(content.replace("7.5886", cell))


INVALID = {
    "empty cell": (CLEAN.replace("7.5886", ""), "line 4, column 'lon' is empty"),
    "short row": (CLEAN.replace(",173863", ""), "line 4, column 'people' is empty"),
    "long row": (CLEAN.replace("Basel", "Basel, CH"), "line 4 has 6 cells, but line 1 has 5"),
    "mostly missing": (re.sub(r",[12]\d{5}", ",NA", CLEAN), "line 3, column 'people' holds 'NA'"),
    "thousands": (re.sub(r"(\d{3})(\d{3})\n", r'"\1,\2"\n', CLEAN), "holds '421,878'"),
    "units": (f"{HEADER}\n,,deg,deg,\n{BODY}", "line 2, column 'lat' holds 'deg'"),
    "totals": (CLEAN + ",Total,188.0889,29.7209,934391\n", "line 6 holds totals"),
    "twice": (CLEAN.replace("lon", "lat"), "2 columns named 'lat'"),
    "empty": ("", "has no rows"),
    "header alone": (HEADER, "has a header but no rows"),
    "no numbers": ("a,b\nc,d\n", "no numeric column"),
    "repeated header": (CLEAN + CLEAN, "line 6, column 'lat' holds 'lat'"),
    "short row between spaces": ("a b c\n1.5 2.5 3\n4.5 5\n7 8 9\n", "line 3, column 'c' is empty"),
    "thousands point": ("a;b\n1,5;1.250\n2,5;3\n", "line 2, column 'b' holds '1.250'"),
}


@pytest.mark.parametrize(("content", "message"), INVALID.values(), ids=INVALID)
def test_invalid_table_reports_cause(read, content, message):
    with expect_error(message):
        read(content)


def test_ambiguous_decimal_mark_needs_option(read):
    content = "a;b\n1,250;2\n3,500;4\n"
    with expect_error("--decimal"):
        read(content)
    assert read(content, "--decimal", "comma").X.tolist() == [[1.25, 2], [3.5, 4]]


def test_ids_codes_and_dates_are_not_features(read):
    content = "x,storeID,Unnamed: 0,zip,day,mid,index\n0,5,7,01234,01.02.2024,4,0.5\n"
    content += "1,9,2,20095,03.02.2024,6,0.25\n2,4,1,80331,04.02.2024,1,0.75\n"
    assert read(content).features == ["x", "mid", "index"]
    assert read("start_date,x\n45306,0.5\n45325,2\n").features == ["x"]


def test_column_lookup_ignores_case(read):
    content = " ID ,Name,LAT ,Lon,People\n" + BODY
    request = read(content, "--columns", "l*", "--weight", "people", "--id", "id")
    assert request.X.tolist() == [row[:2] for row in NUMBERS]
    assert request.options["sample_weight"].tolist() == [row[2] for row in NUMBERS]


@pytest.mark.parametrize("options", [(), ("--columns", "Longitude (deg),site_lat")])
def test_latitude_precedes_longitude(read, options):
    request = read(
        "Longitude (deg),size,site_lat\n8.5,1,47.25\n", "--metric", "haversine", *options
    )
    assert request.X.tolist() == [[47.25, 8.5]]


def test_standardize_leaves_a_constant_column_at_zero(read):
    X = read("a,b\n1.5,0.1\n2.5,0.1\n5,0.1\n", "--standardize").X
    np.testing.assert_allclose(X[:, 0], (np.array([1.5, 2.5, 5]) - 3) / np.std([1.5, 2.5, 5]))
    assert not X[:, 1].any()


def test_labels_and_flags(read):
    content = "x,g,ok\n1,\u00e9,Yes\n2, e\u0301 ,0\n4,b,TRUE\n"
    request = read(content, "--group", "g", "--candidates", "ok")
    assert request.options["groups"].tolist() == ["é", "é", "b"]
    assert request.options["candidates"].tolist() == [True, False, True]
    with expect_error("line 4, column 'ok' holds 'maybe'"):
        read(content.replace("TRUE", "maybe"), "--candidates", "ok")


def test_xlsx_preserves_precision_and_line_numbers(read, tmp_path):
    rows = [["Sites"], [], ["id", "x"], ["007", 1.234567890123e-12], [], ["008", 2]]
    path = save_sheets(tmp_path / "a.xlsx", sites=rows, notes=[["x"], [1], ["one"], [2]])
    with expect_error("--sheet"):
        read(path)
    request = read(path, "--sheet", "Sites")
    assert request.X.tolist() == [[1.234567890123e-12], [2]]
    with expect_error("line 3, column 'x' holds 'one'"):
        read(path, "--sheet", "notes")


def test_sheet_without_numbers_is_ignored(read, tmp_path):
    path = save_sheets(tmp_path / "a.xlsx", notes=[["Read me"], ["By Ana"]], sites=ROWS)
    assert read(path).X.tolist() == NUMBERS


@pytest.mark.parametrize("dtype", [pl.List(pl.Float32), pl.Array(pl.Float32, 2)])
def test_list_column_is_the_feature_vector(read, tmp_path, dtype):
    vectors = pl.Series([[1, 2], [3, 4.5]], dtype=dtype, strict=False)
    pl.DataFrame({"year": [2020, 1999], "v": vectors}).write_parquet(tmp_path / "v.parquet")
    X = read(tmp_path / "v.parquet").X
    assert X.dtype == np.float32
    assert X.tolist() == [[1, 2], [3, 4.5]]


@pytest.mark.parametrize("second", [[1.0], None])
def test_invalid_vector_reports_row(read, tmp_path, second):
    pl.DataFrame({"v": [[1.0, 2.0], second]}).write_parquet(tmp_path / "v.parquet")
    with expect_error("row 1, column 'v'"):
        read(tmp_path / "v.parquet")


def test_booleans_are_features_of_the_binary_metrics(read, tmp_path):
    pl.DataFrame({"a": [True, False], "b": [1, 1]}).write_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").features == ["b"]
    assert read(tmp_path / "a.parquet", "--metric", "tanimoto").X.tolist() == [[1, 1], [0, 1]]


def test_pandas_default_output(read, tmp_path):
    frame = pd.DataFrame([[0.5, 1], [2, 3], [7, 4]], index=[9, 4, 6])
    frame.to_csv(tmp_path / "a.csv")
    frame.rename(columns=str).to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        assert read(tmp_path / name).X.tolist() == frame.to_numpy().tolist()


def test_npy_is_mapped_and_never_unpickled(read, tmp_path):
    np.save(tmp_path / "a.npy", NUMBERS)
    assert isinstance(read(tmp_path / "a.npy").X, np.memmap)
    np.save(tmp_path / "b.npy", np.array([{}, 1], object))
    with expect_error("as a .npy file of numbers"):
        read(tmp_path / "b.npy")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npy"])
@pytest.mark.parametrize("content", ["", CLEAN])
def test_content_does_not_match_suffix(read, tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    with expect_error(name):
        read(tmp_path / name)


def test_dataset_files_are_in_natural_order(read, tmp_path):
    frame = pl.DataFrame({"x": np.arange(30) / 2, "y": np.arange(30) ** 2, "g": [*"abc"] * 10})
    for name, part in {
        "p-1": frame[:9],
        "p-2": frame[:0],
        "p-9": frame[9:20],
        "p-10": frame[20:],
    }.items():
        part.write_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / "_SUCCESS").touch()
    for file in (tmp_path, tmp_path / "p-*.parquet"):
        request = read(file, "--group", "g")
        assert request.X.numblocks[0] == 3
        np.testing.assert_array_equal(request.X.compute(), frame["x", "y"].to_numpy())
        assert request.options["groups"].compute().tolist() == frame["g"].to_list()
        assert request.get_rows(np.array([0, 9, 29])).drop("row").equals(frame[[0, 9, 29]])

    frame.with_columns(pl.col("y").replace(49, None)).write_parquet(tmp_path / "p-11.parquet")
    with expect_error("p-11.parquet, row 7, column 'y' is empty"):
        read(tmp_path).X.compute()
    frame.drop("y").write_parquet(tmp_path / "p-11.parquet")
    with expect_error("p-11.parquet does not have the columns"):
        read(tmp_path)


@pytest.mark.parametrize("row", [0, 7, 999])
def test_ambiguous_decimal_in_any_row(read, row):
    cells = ["9.250" if index == row else str(index * 7) for index in range(1000)]
    content = "x;y\n" + "".join(f"{cell};3\n" for cell in cells)
    with expect_error("--decimal"):
        read(content)
    assert read(content, "--decimal", "point").X[row, 0] == 9.25


def test_decimal_comma_in_one_late_row(read):
    content = "x\ty\n" + "5\t3\n" * 997 + "9,25\t1\n5\t3\n"
    assert read(content).X[997].tolist() == [9.25, 1]


@pytest.mark.parametrize("title", [[], [["Spectra"], []]])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_word_above_numbers_marks_header(read, title, suffix):
    rows = [*title, ["", "sugar", 900, 902], [0, 11.5, 0.81, 0.8], [1, 12.5, 0.79, 0.7]]
    content = "".join(",".join(map(str, row)) + "\n" for row in rows)
    request = read(content if suffix == "csv" else save_sheets(Path("a.xlsx"), data=rows))
    assert request.features == ["sugar", "900", "902"]
    assert request.X.tolist() == [[11.5, 0.81, 0.8], [12.5, 0.79, 0.7]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",x,y\n0,about 3,2\n1,4,5\n2,6,7\n", "line 2, column 'x'"),
        ("NA,1\n2,3\n4,5\n", "--no-header"),
        ("x,y\n1,2\n3,4\n\nname,x,y\na,5,6\nb,7,8\n", "line 5 has 3 cells"),
    ],
)
def test_data_row_is_never_skipped_as_title(read, content, message):
    with expect_error(message):
        read(content)


def test_title_row_limit(read):
    assert read("Note,,,,\n" * 48 + CLEAN).X.tolist() == NUMBERS
    content = "Note,,,,\n" * 49 + CLEAN
    with pytest.raises(UsageError):
        read(content)
    assert read(content, "--skip-lines", "49").X.tolist() == NUMBERS


@pytest.mark.parametrize("header", ["", "x y z"])
@pytest.mark.parametrize("number_format", ["%.18e", "%10.3f", "%-10.3f"])
def test_numpy_savetxt(read, number_format, header):
    expected = [[1.5, -20.25, 300], [4, 5.125, -6], [0.5, 8, 9]]
    np.savetxt("a.txt", expected, number_format, header=header)
    assert read(Path("a.txt"), "--no-header").X.tolist() == expected
    if header:
        assert read(Path("a.txt")).features == ["x", "y", "z"]


def replace_in_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))


def test_formula_needs_stored_value(read):
    path = save_sheets(Path("a.xlsx"), data=[["x", "y"], [1, "=A2-1"], [3, "=A3-3"]])
    with expect_error("cell B2 has a formula with no stored value"):
        read(path)
    with zipfile.ZipFile(path) as archive:
        empty_value = re.search(rb"<v ?/>|<v></v>", archive.read("xl/worksheets/sheet2.xml"))[0]
    replace_in_sheet(path, empty_value, b"<v>0</v>")  # XlsxWriter's placeholder
    with expect_error("cell B2 has a formula with no stored value"):
        read(path)
    replace_in_sheet(path, b'fullCalcOnLoad="1"', b"")  # as saved by a spreadsheet program
    assert read(path).X.tolist() == [[1, 0], [3, 0]]


def test_styled_empty_cell_does_not_extend_table(read):
    book = openpyxl.Workbook()
    expected = [[index / 2, index**2] for index in range(20)]
    for row in [["x", "y"], *expected]:
        book.active.append(row)
    book.active["Z1048576"].font = Font(bold=True)
    book.save("a.xlsx")
    assert read(Path("a.xlsx")).X.tolist() == expected


@pytest.mark.parametrize("pattern", ["", "/**/*"])
def test_dataset_has_the_rows_of_pyarrow(read, pattern):
    names = ["a.parquet", "b.parq", "c", "d=1/e.parquet.gzip", "_f.parquet", ".g.parquet"]
    for index, name in enumerate([*names, "_temporary/0/part-0.parquet", ".h/i.parquet"]):
        pl.DataFrame({"x": [index / 2]}).write_parquet(f"_root/{name}", mkdir=True)
    expected = pyarrow.dataset.dataset("_root").to_table()["x"].to_pylist()
    assert read(Path(f"_root{pattern}")).X.compute().ravel().tolist() == sorted(expected)


def test_dataset_larger_than_one_chunk(read):
    vectors = np.zeros((2**12 + 5, 2**12))  # 128 MiB and 5 rows
    vectors[:, 0] = np.arange(len(vectors))
    pl.DataFrame({"v": vectors}).write_parquet("parts/a.parquet", mkdir=True)
    request = read(Path("parts"))
    assert request.X.chunks[0] == (2**12, 5)
    assert request.X.blocks[1].compute()[:, 0].tolist() == vectors[-5:, 0].tolist()
    assert request.get_rows(np.array([4095, 4096]))["v"].arr.first().to_list() == [4095, 4096]


@pytest.mark.parametrize("suffix", ["npy", "parquet", "xlsx"])
def test_corrupt_file_gives_one_line(run, suffix):
    path, frame = Path(f"a.{suffix}"), pd.DataFrame({"x": [0.5, 2, 7], "y": [1.5, 9, 3]})
    writers = {"npy": lambda path: np.save(path, frame), "xlsx": frame.to_excel}
    writers.get(suffix, frame.to_parquet)(path)
    content, messages = path.read_bytes(), []
    for start in range(0, len(content), len(content) // 30):
        for damaged in (content[:start], content[:start] + b"(" * 8 + content[start + 8 :]):
            path.write_bytes(damaged)
            if (result := run(f"select {path} -k 2 --alpha inf")).returncode:
                messages.append(result.stderr)
    assert len(messages) > 30
    assert all(text.count("\n") == 1 and "--encoding" not in text for text in messages)


@pytest.mark.parametrize(("name", "message"), [("a.arrow", "not supported"), ("a.dat", "binary")])
def test_arrow_file_is_refused(read, name, message):
    pl.DataFrame({"x": [1.5, 2]}).write_ipc(name)
    with expect_error(message):
        read(Path(name))

"""Accepted input types and layouts, and the errors for invalid input."""

import dataclasses
import math
import pickle
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform

import fairspread as fs
from common import compute_distance_matrix, compute_radii, make_points

GRID = make_points("grid", 40, 3)
EXPECTED_RADII = compute_radii(compute_distance_matrix(GRID), 5)
POINTS_1D = [0, 1, 3, 7, 15]
GROUP_LABELS = ["a", "a", "a", "b", "b"]


def make_unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def make_record_field(array):
    records = np.zeros(len(array), [("tag", "u1"), ("point", array.dtype, array.shape[1:])])
    records["point"] = array
    return records["point"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "unaligned": make_unaligned,
    "records": make_record_field,
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "every-other-row": lambda X: X.repeat(2, axis=0)[::2],
    "every-other-column": lambda X: X.repeat(2, axis=-1)[..., ::2],
    "leading-columns": lambda X: np.concatenate([X, X], axis=-1)[..., : X.shape[-1]],
    "rows-reversed": lambda X: X[::-1].copy()[::-1],
    "columns-reversed": lambda X: X[..., ::-1].copy()[..., ::-1],
}
CONTAINERS = {
    "lists": lambda X: X.tolist(),
    "tuples": lambda X: tuple(map(tuple, X)),
    "list-of-arrays": list,
    "objects": lambda X: X.astype(object),
    "fractions": lambda X: [[Fraction(int(v)) for v in row] for row in X],
    "decimals": lambda X: [[Decimal(v) for v in row] for row in X],
    "memoryview": memoryview,
    "nothing-masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
    "pandas-mixed": lambda X: pd.DataFrame(X).astype({0: "int8", 1: "float32"}),
    "pandas-nullable": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float64"}),
    "pandas-vectors": lambda X: pd.Series(list(X)),
    "polars": pl.DataFrame,
    "polars-mixed": lambda X: pl.DataFrame(X).cast({"column_0": pl.UInt8}),
    "polars-arrays": pl.Series,
    "polars-lists": lambda X: pl.Series(X.tolist()),
}


@pytest.mark.parametrize("dtype", np.typecodes["AllInteger"] + np.typecodes["Float"])
def test_dtypes(library, dtype):
    assert_array_equal(library.fair_radii(GRID.astype(dtype), 5), EXPECTED_RADII)


def test_booleans():
    X = GRID > 2
    assert_array_equal(fs.fair_radii(X, 5), compute_radii(compute_distance_matrix(X), 5))


def test_integers_beyond_float32_precision():
    assert fs.fair_radii(np.array(POINTS_1D, np.int32) + 2**30, 2).tolist() == [3, 2, 3, 6, 12]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(40, 1), (400, 3), (400, 20)])
def test_layouts(shape, dtype, layout):
    X = make_points("normal", *shape).astype(dtype)
    converted = LAYOUTS[layout](X)
    assert_array_equal(fs.fair_radii(converted, 5), fs.fair_radii(X, 5))
    assert_array_equal(fs.select(converted, 5).indices, fs.select(X, 5).indices)
    assert_array_equal(converted, X)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize("convert_matrix", [np.asarray, squareform])
def test_precomputed_matrix_layouts(library, convert_matrix, dtype, layout):
    D = compute_distance_matrix(GRID, "manhattan")
    converted = LAYOUTS[layout](convert_matrix(D).astype(dtype))
    assert_array_equal(library.fair_radii(converted, 5, metric="precomputed"), compute_radii(D, 5))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_bits_weights_and_candidates(layout):
    convert, rows = LAYOUTS[layout], np.arange(40)
    X, weights, candidate_mask = make_points("normal", 40, 128) > 0, rows % 3 * 1.0, rows % 8 == 0
    packed = fs.PackedBits(convert(np.packbits(X, axis=1)), 128)
    row_attributes = {"sample_weight": convert(weights), "candidates": convert(candidate_mask)}
    expected = compute_radii(compute_distance_matrix(X, "hamming"), 20, weights, candidate_mask)
    assert_array_equal(fs.fair_radii(packed, 20, metric="hamming", **row_attributes), expected)


def test_broadcast_array_with_zero_stride():
    assert not fs.fair_radii(np.broadcast_to([1.0, 2.0], (500, 2)), 3).any()


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container):
    assert_array_equal(fs.fair_radii(CONTAINERS[container](GRID), 5), EXPECTED_RADII)


@pytest.mark.parametrize(
    "X", [POINTS_1D, np.array(POINTS_1D), pd.Series(POINTS_1D), pl.Series(POINTS_1D)]
)
def test_one_dimensional_input_is_a_single_column(X):
    assert fs.fair_radii(X, 2).tolist() == [3, 2, 3, 6, 12]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_tensors(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(GRID, dtype=getattr(torch, dtype), requires_grad=True)
    assert_array_equal(fs.fair_radii(tensor, 5), EXPECTED_RADII)
    with pytest.raises(TypeError, match=r"X\.cpu\(\)"):
        fs.fair_radii(tensor.to("meta"), 5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("method", ["search", "paper"])
def test_memory_maps(tmp_path, method, dtype):
    np.save(tmp_path / "X.npy", GRID.astype(dtype))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(fs.fair_radii(mapped, 5), EXPECTED_RADII)
    picked, expected = (fs.select(X, 5, method=method) for X in (mapped, GRID.astype(dtype)))
    assert_array_equal(picked.indices, expected.indices)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_float32_is_not_copied_by_numpy(metric):
    X = make_points("uniform", 1500, 3 if metric == "precomputed" else 1500)
    X = (
        compute_distance_matrix(X) if metric == "precomputed" else X[:, :1000].repeat(4, 0)
    ).astype("f4")
    tracemalloc.start()
    try:
        fs.gmm(X, 3, metric=metric)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_labels_come_from_a_pandas_index():
    for X in (
        pd.Series(POINTS_1D, index=list("vwxyz")),
        pd.DataFrame({"x": POINTS_1D}, index=list("vwxyz")),
    ):
        picked = fs.select(X, 3)
        assert (picked.indices.tolist(), list(picked.labels)) == ([1, 3, 4], ["w", "y", "z"])
    assert fs.select(pl.DataFrame({"x": POINTS_1D}), 3).labels is None


@pytest.mark.parametrize(
    ("groups", "label"),
    [
        (GROUP_LABELS, "b"),
        (np.array(GROUP_LABELS), "b"),
        (pd.Series(GROUP_LABELS, dtype="category"), "b"),
        (pd.Series(GROUP_LABELS, dtype="string"), "b"),
        (pl.Series(GROUP_LABELS), "b"),
        ([1, "1", "1", (2, 3), (2, 3)], (2, 3)),
        (np.array([7, 7, 7, -1, -1]), -1),
        (np.array(POINTS_1D) > 5, True),
        (np.array([1, 1, 1, 2, 2], "datetime64[D]"), np.datetime64(2, "D")),
        (pd.Series(pd.to_datetime(["2020"] * 3 + ["2021"] * 2)), pd.Timestamp("2021")),
    ],
)
def test_group_labels_of_any_type(groups, label):
    assert fs.fmmd_s(POINTS_1D, 2, groups, {label: 2}).indices.tolist() == [3, 4]


def test_quotas_from_value_counts():
    quotas = pd.Series(["b", "b"]).value_counts()
    assert fs.fmmd_s(POINTS_1D, 2, GROUP_LABELS, quotas).indices.tolist() == [3, 4]


@pytest.mark.parametrize("rows", [[4, 0], (0, 4), {0, 4}, range(0, 5, 4), pd.Index([0.0, 4.0])])
def test_row_indices_in_any_container(rows):
    assert fs.evaluate(POINTS_1D, rows).max_min == 15
    assert fs.select(POINTS_1D, 2, candidates=rows, alpha=math.inf).indices.tolist() == [0, 4]


@pytest.mark.parametrize("k", [3.0, np.int8(3), np.float32(3)])
def test_integral_k_of_any_type(k):
    assert len(fs.gmm(POINTS_1D, k).indices) == 3


@pytest.mark.parametrize(
    "make_random_state", [np.random.default_rng, np.random.RandomState, np.uint64]
)
def test_random_states(make_random_state):
    first, second = (
        fs.select(GRID, 5, random_state=make_random_state(3)).indices for _ in range(2)
    )
    assert_array_equal(first, second)


def test_packed_bits_support_shape_and_indexing():
    X = make_points("normal", 6, 11) > 0
    packed = fs.pack_bits(X)
    assert (packed.shape, len(packed)) == ((6, 11), 6)
    assert repr(packed) == "PackedBits(6 rows of 11 bits)"
    assert_array_equal(packed[[4, 1]].array, np.packbits(X[[4, 1]], axis=1))
    assert packed[2].shape == (1, 11)


def test_results_are_frozen_small_and_picklable():
    X = make_points("normal", 300, 50)
    picked = fs.select(X, 20, method="greedy")
    copy = pickle.loads(pickle.dumps(picked))
    assert repr(copy) == repr(picked)
    assert len(repr(picked)) < 200
    assert len(pickle.dumps(picked)) < X.nbytes / 10
    with pytest.raises(dataclasses.FrozenInstanceError):
        picked.diversity = 0
    with pytest.raises(ValueError, match="read-only"):
        copy.indices[0] = 1


INVALID_X = [
    (ValueError, r"missing value \(NaN\) at row 1, column 0; fill it", [[0, 1], [math.nan, 2]]),
    (ValueError, "missing value .* row 199999", np.append(np.zeros(199_999), math.nan)),
    (ValueError, "missing value at row 1, column 1", [[0, 1], [2, None]]),
    (ValueError, "missing value.* row 1", pd.DataFrame({"a": pd.array([1, None], "Int64")})),
    (ValueError, "missing value.* row 1", pd.DataFrame({"a": pd.array([True, None], "boolean")})),
    (ValueError, "missing value.* row 1", pl.DataFrame({"a": [1, None]})),
    (ValueError, "infinite value at row 0, column 1", np.array([[0, -math.inf], [1, 2]], "f2")),
    (ValueError, "masked entry at row 1, column 0", np.ma.masked_equal([[0, 1], [2, 3]], 2)),
    (ValueError, "row 1.*scale X down", [0, 1e200]),
    (ValueError, "row 1.*scale X down", [0, 10**400]),
    (ValueError, "scale X up", [0, 1e-200]),
    (ValueError, "row 0 has 2 entries and row 2 has 1", [[0, 1], [2, 3], [4]]),
    (ValueError, r"shape \(n, d\), not \(2, 2, 2\); reshape", np.zeros((2, 2, 2))),
    (ValueError, r"shape \(n, d\), not \(\)", 3.0),
    (ValueError, "X is empty", []),
    (ValueError, "X is empty", np.zeros((3, 0))),
    (ValueError, "X is empty", pd.DataFrame()),
    (ValueError, "the limits are", np.broadcast_to(0.0, (2**31, 1))),
    (ValueError, "the limits are", np.broadcast_to(0.0, (2, 2**20 + 1))),
    (TypeError, "'x' at row 1, column 1, which is not a number", [[0, 1], [2, "x"]]),
    (TypeError, "column 'city' of X holds 'Oslo'", pd.DataFrame({"a": [1], "city": ["Oslo"]})),
    (TypeError, "column 'city' of X holds 'Oslo'", pl.DataFrame({"a": [1], "city": ["Oslo"]})),
    (TypeError, "column 'day' of X .*convert", pd.DataFrame({"day": pd.to_datetime(["2020"])})),
    (TypeError, r"X\.collect\(\)", pl.LazyFrame({"a": [1, 2]})),
    (TypeError, "complex; pass the real and imaginary", [1j, 2]),
    (TypeError, "not a number", np.array([np.complex64(1j), 2], object)),
    (TypeError, r"sparse; .*toarray", scipy.sparse.eye_array(3, format="csr")),
    (TypeError, "array of numbers, not NoneType", None),
    (TypeError, "array of numbers, not str", "points.csv"),
    (TypeError, "array of numbers, not generator", (value for value in POINTS_1D)),
]


@pytest.mark.parametrize(("error", "message", "X"), INVALID_X, ids=[case[1] for case in INVALID_X])
def test_invalid_points(error, message, X):
    with pytest.raises(error, match=message):
        fs.select(X, 1)


@pytest.mark.parametrize(
    ("metric", "message", "X"),
    [
        ("cosine", "all along row 1.*no direction", [[0, 1], [0, 0]]),
        ("haversine", "two columns.*has 3", np.zeros((2, 3))),
        ("haversine", "longitude 400.* at row 1", [[0, 0], [0, 400]]),
        (
            "euclidean",
            "Packed bits need metric='jaccard' or metric='hamming'",
            fs.pack_bits([[1, 0]]),
        ),
        ("precomputed", r"square or condensed matrix, not shape \(3, 2\)", np.zeros((3, 2))),
        ("precomputed", "zero diagonal.*not similarities", [[1, 0.2], [0.2, 1]]),
        ("precomputed", "not symmetric: row 0, column 1 has 1", [[0, 1], [2, 0]]),
        ("precomputed", "negative distance -1.0 at row 0, column 1", [[0, -1], [-1, 0]]),
        ("precomputed", "negative distance -1.0 at row 1, column 3", [1, 1, 1, 1, -1, 1]),
        ("precomputed", "NaN.* at row 1, column 2", [1, 1, 1, math.nan, 1, 1]),
        ("precomputed", "NaN.* at row 0, column 1", [[0, math.nan], [1, 0]]),
    ],
)
def test_values_that_are_invalid_for_the_metric(metric, message, X):
    with pytest.raises(ValueError, match=message):
        fs.select(X, 1, metric=metric)


def make_quota_options(quotas, **overrides):
    return {"groups": GROUP_LABELS, "quotas": quotas, **overrides}


INVALID_OPTIONS = [
    (ValueError, "k must be an integer, not 2.5; round", {"k": 2.5}),
    (ValueError, "k must be an integer, not nan", {"k": math.nan}),
    (TypeError, "k must be an integer, not '2'", {"k": "2"}),
    (TypeError, "k must be an integer, not True", {"k": True}),
    (ValueError, "Did you mean 'max-min'", {"objective": "maxmin"}),
    (ValueError, "Did you mean 'euclidean'", {"metric": "euclidian"}),
    (ValueError, "metric must be one of", {"metric": math.dist}),
    (ValueError, "Did you mean 'greedy'", {"method": "gredy"}),
    (ValueError, "alpha must be at least 1", {"alpha": 0.5}),
    (ValueError, "alpha must be a number, not NaN", {"alpha": math.nan}),
    (ValueError, "alpha must be 'auto', a number", {"alpha": "best"}),
    (TypeError, "alpha must be a number, not None", {"alpha": None}),
    (ValueError, "effort must be above 0", {"effort": 0}),
    (ValueError, "time_limit must be above 0", {"time_limit": -1}),
    (ValueError, "random_state must be at least 0", {"random_state": -1}),
    (ValueError, "n_jobs must not be 0", {"n_jobs": 0}),
    (TypeError, "progress must be True, False or None", {"progress": "yes"}),
    (ValueError, "include holds 5, .* from 0 to 4", {"include": [5]}),
    (ValueError, "include holds -1", {"include": [-1]}),
    (ValueError, "include holds 0.5", {"include": [0.5]}),
    (ValueError, "include holds row 1 more than once", {"include": [1, 1]}),
    (ValueError, "include has 3 rows, more than k=2", {"include": [0, 1, 2]}),
    (ValueError, "include must be a flat list", {"include": [[0, 1]]}),
    (TypeError, "not a mask; pass np.flatnonzero", {"include": np.array(POINTS_1D) > 7}),
    (ValueError, "row 0, which candidates excludes", {"include": [0], "candidates": [1, 2]}),
    (ValueError, "candidates allows no row", {"candidates": []}),
    (ValueError, "candidates allows 1 rows?, fewer than k=2", {"candidates": [3]}),
    (ValueError, "candidates must have one entry for each", {"candidates": [True, False]}),
    (ValueError, "could be a mask or row indices", {"candidates": [1, 0, 1, 1, 0]}),
    (ValueError, "sample_weight is -1.0 at row 2", {"sample_weight": [1, 1, -1, 1, 1]}),
    (ValueError, "sample_weight is nan at row 0", {"sample_weight": [math.nan, 1, 1, 1, 1]}),
    (ValueError, "sample_weight is zero for every row", {"sample_weight": [0] * 5}),
    (ValueError, "sample_weight must have one entry for each", {"sample_weight": [1, 2]}),
    (ValueError, "groups needs quotas", {"groups": GROUP_LABELS}),
    (ValueError, "quotas needs groups", {"quotas": "proportional"}),
    (ValueError, "groups must have one entry for each", make_quota_options({}, groups=["a"])),
    (ValueError, "missing label at row 4", make_quota_options({}, groups=[1, 1, 2, 2, None])),
    (
        ValueError,
        "missing label at row 0",
        make_quota_options({}, groups=np.array([np.nan, *POINTS_1D[1:]])),
    ),
    (
        ValueError,
        "masked entry at row 2",
        make_quota_options({}, groups=np.ma.masked_equal(POINTS_1D, 3)),
    ),
    (TypeError, "one label for each row", make_quota_options({}, groups=[[1]] * 5)),
    (ValueError, "quotas must be 'proportional' or", make_quota_options("equal")),
    (TypeError, "quotas must be 'proportional' or", make_quota_options([1, 1])),
    (ValueError, "names 'c', but the labels in groups are 'a', 'b'", make_quota_options({"c": 1})),
    (
        ValueError,
        r"quotas\['a'\] must be a count or \(low, high\)",
        make_quota_options({"a": (0, 1, 2)}),
    ),
    (
        ValueError,
        r"upper bound of quotas\['a'\] must be at least 2",
        make_quota_options({"a": (2, 1)}),
    ),
    (ValueError, "at least 3 from group 'b', which has only 2", make_quota_options({"b": 3}, k=4)),
    (ValueError, "need at least 3 picks, more than k=2", make_quota_options({"a": 2, "b": 1})),
    (ValueError, "allow at most 1 picks?", make_quota_options({"a": 0, "b": (0, 1)})),
    (ValueError, "include has 2 rows of group 'a'", make_quota_options({"a": 1}, include=[0, 1])),
    (ValueError, "quotas and include together", make_quota_options({"a": 2}, include=[4])),
    (ValueError, "'paper' does not support include", {"method": "paper", "include": [0]}),
    (
        ValueError,
        "'paper' does not support groups",
        make_quota_options("proportional", method="paper"),
    ),
    (
        ValueError,
        "'greedy' does not support candidates",
        {"method": "greedy", "candidates": [0, 1]},
    ),
    (ValueError, "'greedy' does not support time_limit", {"method": "greedy", "time_limit": 1}),
    (ValueError, "'greedy' does not support effort", {"method": "greedy", "effort": 2}),
    (ValueError, "only 'sum-min'", {"method": "paper-lp"}),
]


@pytest.mark.parametrize(
    ("error", "message", "invalid_options"), INVALID_OPTIONS, ids=[c[1] for c in INVALID_OPTIONS]
)
def test_invalid_options(error, message, invalid_options):
    with pytest.raises(error, match=message):
        fs.select(POINTS_1D, **{"k": 2, **invalid_options})


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "limit of 500,000 picks", lambda: fs.gmm(np.arange(600_000), 500_001)),
        (ValueError, "start must have from 1 to k=2 rows", lambda: fs.gmm(POINTS_1D, 2, [0, 1, 2])),
        (
            ValueError,
            "min_distance must not be negative",
            lambda: fs.gmm(POINTS_1D, 2, min_distance=-1),
        ),
        (ValueError, "eps must be above 0 and below 1", lambda: fs.fmmd_s(POINTS_1D, 2, eps=1)),
        (ValueError, "indices is empty", lambda: fs.evaluate(POINTS_1D, [])),
        (ValueError, "alpha must be .*finite", lambda: fs.fair_regions(POINTS_1D, 2, math.inf)),
        (ValueError, "alphas is empty", lambda: fs.frontier(POINTS_1D, 2, alphas=[])),
        (TypeError, "alphas must be a list", lambda: fs.frontier(POINTS_1D, 2, alphas=1.5)),
        (TypeError, "takes a uint8 array", lambda: fs.PackedBits(np.zeros((2, 1), int), 8)),
        (ValueError, "needs 2 bytes a row", lambda: fs.PackedBits(np.zeros((2, 1), "u1"), 9)),
        (ValueError, "beyond n_bits=3", lambda: fs.PackedBits(np.full((2, 1), 255, "u1"), 3)),
        (ValueError, r"shape \(n, d\)", lambda: fs.PackedBits(np.zeros(2, "u1"), 16)),
        (ValueError, "NaN.* at row 0, column 1", lambda: fs.pack_bits([[0, math.nan]])),
    ],
)
def test_invalid_arguments_of_other_functions(error, message, call):
    with pytest.raises(error, match=message):
        call()

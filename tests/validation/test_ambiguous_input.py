"""Input that a naive reading would misinterpret: it gives the right result, or an error."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from rdkit import DataStructs
from scipy.spatial.distance import cdist, squareform

import fairspread as fs
from common import EARTH_RADIUS_KM, compute_distance_matrix, compute_radii, make_points

# By the spherical law of cosines, for (60°N, 0°) and (60°N, 90°E).
EXPECTED_KM = EARTH_RADIUS_KM * math.acos(0.75)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("longitude", "latitude"),
    [
        ("longitude", "latitude"),
        ("LON", "LAT"),
        ("pickup_lng", "pickup_lat"),
        ("decimalLongitude", "decimalLatitude"),
        ("Long (deg)", "north"),
        ("east", "lat1"),
    ],
)
def test_haversine_reads_columns_by_name(frame_type, longitude, latitude):
    columns = [(longitude, [0, 90]), (latitude, [60, 60])]
    for ordered in (columns, columns[::-1]):
        diversity = fs.select(frame_type(dict(ordered)), 2, metric="haversine").diversity
        assert diversity == pytest.approx(EXPECTED_KM)


def test_estimator_reads_haversine_columns_by_name():
    frame = pd.DataFrame({"lon": [0, 90], "lat": [60, 60]})
    selector = fs.FairSelector(2, metric="haversine").fit(frame)
    assert selector.diversity_ == pytest.approx(EXPECTED_KM)
    assert selector.transform(frame)[0] == pytest.approx([0, EXPECTED_KM])
    assert_array_equal(selector.cluster_centers_, frame)


@pytest.mark.parametrize("names", [("x", "y"), ("lat_from", "lat_to")])
def test_haversine_rejects_ambiguous_column_names(names):
    with pytest.raises(ValueError, match="either could be the latitude"):
        fs.select(pd.DataFrame([[0, 60], [90, 60]], columns=names), 2, metric="haversine")


@pytest.mark.parametrize(
    "X", [[[90, 0], [90, 77]], [[-90, 5], [-90, -5]], [[10, 180], [10, -180]], [[3, 350], [3, -10]]]
)
def test_coordinates_of_one_point_are_at_distance_zero(library, X):
    assert library.evaluate(X, [0, 1], metric="haversine").max_min == 0


ATTRIBUTES = {"sample_weight": [9, 1, 1, 1], "candidates": [True, True, False, False]}


@pytest.mark.parametrize("labels", [list("abcd"), range(4), [3, 2, 1, 0]])
@pytest.mark.parametrize("name", [*ATTRIBUTES, "groups"])
def test_series_in_another_order_is_rejected(name, labels):
    frame = pd.DataFrame({"value": [0, 1, 5, 9]}, index=labels)
    series = pd.Series(ATTRIBUTES.get(name, list("uuvv")), index=labels)
    quotas = {"u": 1} if name == "groups" else None
    with pytest.raises(ValueError, match=rf"{name}\.loc\[X\.index\]") as caught:
        fs.select(frame, 2, **{name: series[::-1]}, quotas=quotas)
    assert caught.value.argument == name
    aligned, positional = (
        fs.select(frame, 2, **{name: values}, quotas=quotas)
        for values in (series, series.to_numpy())
    )
    assert_array_equal(aligned.indices, positional.indices)


def test_index_alignment_is_checked_among_attributes_and_in_the_estimator():
    frame = pd.DataFrame({"value": [0, 1, 5, 9], "weight": [9, 1, 1, 1]}, index=list("abcd"))
    with pytest.raises(ValueError, match="different index from sample_weight"):
        fs.fair_radii(
            frame.to_numpy(), 2, sample_weight=frame.weight, candidates=frame.value[::-1] > 0
        )
    with pytest.raises(ValueError, match="different index from X"):
        fs.FairSelector(2).fit(frame, sample_weight=frame.weight[::-1])
    with pytest.raises(ValueError, match="different index from X"):
        fs.fair_radii(frame, 2, sample_weight=frame.weight.set_axis(list("wxyz")))


def test_unlabeled_series_is_paired_by_position():
    frame = pd.Series([0, 1, 5, 9], index=list("abcd"))
    assert fs.fair_radii(frame, 2, sample_weight=pd.Series([9, 1, 1, 1])).tolist() == [0, 1, 5, 9]


@pytest.mark.parametrize(
    "X",
    [
        [[5, 1, 0], [1, 1, 0]],
        [[0.5, 1], [1, 0]],
        [[-1, 1], [1, 1]],
        np.packbits(np.eye(2, dtype=bool), 1),
    ],
)
def test_non_binary_rows_are_rejected(library, X):
    for call in (lambda: library.select(X, 2, metric="tanimoto"), lambda: fs.pack_bits(X)):
        with pytest.raises(ValueError, match=r"only 0 and 1.*X > 0.*PackedBits") as caught:
            call()
        assert (caught.value.argument, caught.value.row, caught.value.column) == ("X", 0, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(10))
def test_scaled_weights_give_the_same_radii(seed, dtype):
    generator, k = np.random.default_rng(seed), 5
    X, weights = generator.normal(size=(200, 2)), generator.integers(0, 6, 200)
    weights[0] += -weights.sum() % k
    expected = compute_radii(cdist(X, X), k, weights)
    for scaled in (weights / weights.sum(), weights * 0.1, weights * 1e-7 / 3, weights * 1e30 / 7):
        assert_array_equal(fs.fair_radii(X, k, sample_weight=scaled.astype(dtype)), expected)


def test_class_balanced_weights_keep_each_radius_inside_its_class():
    sizes = np.array([3, 7, 11, 13, 17, 19, 23])
    X = np.repeat(1000 * np.arange(7), sizes) + np.random.default_rng(0).random(sizes.sum())
    weights = np.repeat(1 / sizes, sizes)
    assert fs.fair_radii(X, 7, sample_weight=weights).max() < 1
    groups = np.repeat(np.arange(7), sizes)
    options = {"sample_weight": weights, "groups": groups, "quotas": "proportional"}
    picked = fs.select(X, 14, objective="max-sum", alpha=math.inf, **options)
    assert np.bincount(groups[picked.indices]).tolist() == [2] * 7


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("unreachable", "row_count"), [(99999, 4), (99999, 60), (1e12, 60)])
def test_large_entries_do_not_hide_asymmetry(unreachable, row_count, dtype):
    D = unreachable * (1 - np.eye(row_count))
    D[:4, :4] = [[0, 10, 20, unreachable], [10, 0, 12, 22], [20, 12, 0, 9], [unreachable, 22, 9, 0]]
    for index, value, message in [((1, 0), 25, "not symmetric"), ((2, 2), 5, "zero diagonal")]:
        invalid = D.astype(dtype)
        invalid[index] = value
        with pytest.raises(ValueError, match=message):
            fs.select(invalid, 2, metric="precomputed")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["cosine", "upcast", "condensed", "euclidean"])
def test_rounding_errors_in_a_matrix_are_accepted(library, form, dtype):
    U = make_points("duplicates", 90, 384)
    U /= np.linalg.norm(U, axis=1, keepdims=True)
    expected = compute_distance_matrix(U, "euclidean" if form == "euclidean" else "cosine")
    D = 1 - U.astype(dtype) @ U.astype(dtype).copy().T
    if form == "euclidean":
        D = np.sqrt(2 * D.clip(0))
    elif form != "cosine":
        D = D.astype(np.float64) if form == "upcast" else squareform(D, checks=False)
    radii = library.fair_radii(D, 9, metric="precomputed")
    assert radii == pytest.approx(compute_radii(expected, 9), abs=2e-3)
    assert radii.min() >= 0


def test_float32_diagonal_noise_is_read_as_zero():
    D = np.float32([[7e-4, 1.4, 1.41], [1.4, 0, 1.39], [1.41, 1.39, 0]])
    assert fs.fair_radii(D, 3, metric="precomputed").tolist() == [0, 0, 0]


@pytest.mark.parametrize("container", [list, pd.Series, lambda rows: pd.DataFrame({"fp": rows})])
def test_rdkit_bit_vectors(container):
    X = make_points("normal", 20, 100) > 0
    vectors = [DataStructs.CreateFromBitString("".join(map(str, row * 1))) for row in X]
    expected = compute_radii(compute_distance_matrix(X, "jaccard"), 4)
    assert fs.fair_radii(container(vectors), 4, metric="tanimoto") == pytest.approx(expected)


@pytest.mark.parametrize("container", [list, pd.Series, lambda rows: [list(row) for row in rows]])
def test_tensors_that_require_gradients(container):
    torch = pytest.importorskip("torch")
    rows = [torch.tensor([value, 0.0], requires_grad=True) for value in (0, 1, 3, 7, 15)]
    assert fs.fair_radii(container(rows), 2).tolist() == [3, 2, 3, 6, 12]


@pytest.mark.parametrize("row", [0, 2])
@pytest.mark.parametrize(
    ("container", "missing"),
    [(pd.Series, None), (pd.Series, math.nan), (pd.Series, pd.NA), (list, None), (pl.Series, None)],
)
def test_missing_vector_is_reported_at_its_row(container, missing, row):
    rows = [[float(i)] * 2000 for i in range(3)]
    rows[row] = missing
    with pytest.raises(ValueError, match=f"missing value at row {row};") as caught:
        fs.select(container(rows), 2)
    assert caught.value.row == row


@pytest.mark.parametrize(
    "arguments",
    [
        {"X": ["text" * 5000] * 3},
        {"k": list(range(5000))},
        {"metric": "m" * 5000},
        {"alpha": [1] * 5000},
    ],
)
def test_messages_abbreviate_long_values(arguments):
    with pytest.raises((TypeError, ValueError), match="\\.\\.\\.") as caught:
        fs.select(**{"X": [0, 1, 2], "k": 2} | arguments)
    assert len(str(caught.value)) < 300


def test_errors_keep_their_fields_when_pickled():
    with pytest.raises(ValueError, match="NaN") as caught:
        fs.select([[0, 1], [2, math.nan]], 1)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (str(error), error.argument, error.row, error.column) == (str(caught.value), "X", 1, 1)


def test_evaluate_uses_the_metric_of_a_selection():
    X = make_points("normal", 50, 3)
    picked = fs.select(X, 4, metric="cosine")
    assert fs.evaluate(X, picked).alpha_max == picked.alpha_max
    expected = fs.evaluate(X, picked.indices).alpha_max
    assert fs.evaluate(X, picked, metric="euclidean").alpha_max == expected != picked.alpha_max

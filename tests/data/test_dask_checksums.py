"""Chunks whose values change between reads are refused."""

import itertools
import pickle

import dask.array as da
import numpy as np
import pytest
from dask_helpers import LOW_EFFORT, assert_same_selection, make_chunked

import fairspread as fs
from common import (
    compute_distance_matrix,
    make_points,
)
from fairspread._data.dask.checksums import compute_checksum
from fairspread._runtime.errors import InputValueError

POINTS = make_points("normal", 120, 3)


def make_changing_array(array, change, stable_reads=1):
    """Return `array` in two chunks, the second of which changes after `stable_reads` reads."""
    read_counter = itertools.count()

    def load_chunk(rows, block_id=None):
        return change(rows) if block_id[0] and next(read_counter) >= stable_reads else rows

    return make_chunked(array, 60).map_blocks(load_chunk, meta=array[:0], name="changing")


@pytest.mark.parametrize(
    ("function", "stable_reads"), [(fs.select, 1), (fs.frontier, 1), (fs.gmm, 1), (fs.gmm, 2)]
)
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(np.flipud, id="row order"),
        pytest.param(np.negative, id="signs"),
        pytest.param(lambda rows: np.nextafter(rows, 9), id="last bit"),
        pytest.param(lambda rows: rows * np.nan, id="missing values"),
        pytest.param(lambda rows: rows[1:], id="row count"),
    ],
)
def test_changing_rows_are_refused(function, change, stable_reads):
    with pytest.raises(InputValueError, match=r"X changed .* row 60\..*X\.persist\(\)"):
        function(make_changing_array(POINTS, change, stable_reads), 4)


def test_unseeded_random_chunks_are_refused_unless_persisted():
    X = da.zeros((90, 2), chunks=30).map_blocks(lambda x: np.random.default_rng().random(x.shape))
    with pytest.raises(InputValueError, match=r"X\.persist\(\)"):
        fs.select(X, 4)
    X = X.persist()
    assert_same_selection(fs.select(X, 4, **LOW_EFFORT), fs.select(X.compute(), 4, **LOW_EFFORT))


@pytest.mark.parametrize("name", ["sample_weight", "candidates", "groups"])
def test_changing_row_attributes_are_refused(name):
    inputs = {
        "sample_weight": np.arange(120.0),
        "candidates": np.arange(120) % 2 == 0,
        "groups": np.array(["a", "b"] * 60, object),
    }
    inputs[name] = make_changing_array(inputs[name], np.flipud)
    with pytest.raises(InputValueError, match=rf"{name} changed .*{name}\.persist\(\)"):
        fs.select(make_chunked(POINTS, 50), 4, quotas="proportional", **inputs)


def test_assignment_is_refused_after_source_changes():
    source = POINTS.copy()
    X = da.from_array(np.arange(120), 60).map_blocks(
        lambda rows: source[rows], new_axis=1, chunks=(60, 3), meta=source[:0]
    )
    picked = fs.select(X, 4, **LOW_EFFORT)
    source[70, 1] += 1
    expected = picked.indices[compute_distance_matrix(POINTS)[:60, picked.indices].argmin(axis=1)]
    assert picked.assignment[:60].compute().tolist() == expected.tolist()
    with pytest.raises(InputValueError, match=r"X changed .* row 60"):
        picked.assignment.compute()


@pytest.mark.parametrize("dtype", [bool, "i1", "f2", "f4", ">f8", np.longdouble, object])
def test_checksum_depends_on_values_but_not_on_layout(dtype):
    rng = np.random.default_rng(0)
    array = rng.integers(0, 2, (1001, 13)).astype(dtype)
    checksum = compute_checksum([array])
    assert compute_checksum([np.asfortranarray(array)]) == checksum
    assert compute_checksum([pickle.loads(pickle.dumps(array))]) == checksum
    for row in (0, 500, 999):
        swapped = array.copy()
        swapped[[row, row + 1]] = array[[row + 1, row]]
        assert compute_checksum([swapped]) != checksum


def test_checksum_detects_paired_sign_flips():
    array = np.ones(4096)
    flipped = [np.where(np.isin(range(4096), [0, i]), -1.0, 1.0) for i in range(1, 50)]
    assert len({compute_checksum([each]) for each in [array, *flipped]}) == 50


def test_chunks_modified_in_place_are_refused():
    def negate_in_place(rows):
        return np.negative(rows, out=rows)

    X = make_chunked(POINTS.copy(), 60).map_blocks(negate_in_place, meta=POINTS[:0])
    with pytest.raises(InputValueError, match=r"X changed"):
        fs.select(X, 4)

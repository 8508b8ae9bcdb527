"""Each limit in docs/limits.md, from below where that is cheap, and from above."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import fairspread as fs
from common import compute_radii
from fairspread._validation.arrays import check_shape


def test_row_limit():
    check_shape((2_147_418_112, 1))
    with pytest.raises(ValueError, match="2,147,418,112 rows"):
        fs.select(np.broadcast_to(0.0, (2_147_418_113, 1)), 2)


def test_column_limit():
    X = np.random.default_rng(0).random((4, 2**20), np.float32)
    assert fs.fair_radii(X, 2) == pytest.approx(compute_radii(cdist(X, X), 2))
    with pytest.raises(ValueError, match="1,048,576 columns"):
        fs.select(np.broadcast_to(0.0, (4, 2**20 + 1)), 2)


def test_bit_limit():
    octets = np.repeat(np.uint8([[0], [0b11], [0xFF]]), 2**17, axis=1)
    assert fs.fair_radii(fs.PackedBits(octets, 2**20), 2, metric="hamming").tolist() == [
        0.25,
        0.25,
        0.75,
    ]
    with pytest.raises(ValueError, match="1,048,576 columns"):
        fs.PackedBits(np.zeros((2, 2**17 + 1), np.uint8), 2**20 + 1)


def test_pick_limit():
    X = np.arange(500_001)
    assert len(np.unique(fs.gmm(X, 500_000).indices)) == 500_000
    with pytest.raises(ValueError, match="limit of 500,000 picks"):
        fs.select(X, 500_001)


@pytest.mark.parametrize(
    ("limit", "direction", "remedy"), [(1e140, math.inf, "down"), (1e-140, 0, "up")]
)
def test_magnitude_limits(limit, direction, remedy):
    assert fs.select([-limit, 0, limit], 2, alpha=math.inf).diversity == pytest.approx(
        2 * limit, abs=0
    )
    with pytest.raises(ValueError, match=f"scale X {remedy}"):
        fs.select([0, math.nextafter(limit, direction)], 2)


@pytest.mark.parametrize("point", [(90, 0), (0, 360)])
def test_coordinate_limits(point):
    assert len(fs.select([point, np.negative(point)], 2, metric="haversine").indices) == 2
    with pytest.raises(ValueError, match="beyond ±"):
        fs.select([np.nextafter(point, math.inf), (0, 0)], 2, metric="haversine")


def test_compare_limit():
    assert fs.compare(np.eye(2, 2**16), 2).agree
    with pytest.raises(ValueError, match="at most 10,540"):
        fs.compare(np.zeros((10_541, 16)), 2)

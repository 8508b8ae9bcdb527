"""Small cases with known results, one for each class of bug that is common in such libraries.

Threads, signals, memory and instruction sets are tested in runtime/test_runtime.py.
"""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

import fairspread as fs
from common import OBJECTIVES, assert_is_selection, compute_distance_matrix, compute_optimum

POINTS_1D = np.array([0, 1, 3, 7, 15])
POINTS_2D = np.array([[0.0, 0], [3, 4], [6, 8], [0, 1]])
TWO_DISTINCT_VALUES = [2, 2, 2, 7, 7]
TWO_SQUARES = [[0, 0], [1, 0], [0, 1], [1, 1], [9, 0], [10, 0], [9, 1], [10, 1]]

parametrize_method = pytest.mark.parametrize("method", ["search", "greedy", "paper"])


@parametrize_method
def test_no_index_is_repeated(library, method):
    picked = library.select(TWO_DISTINCT_VALUES, 4, method=method)
    for indices in (picked.indices, np.sort(library.gmm(TWO_DISTINCT_VALUES, 4).indices)):
        assert_is_selection(indices, 5, 4)
        assert {TWO_DISTINCT_VALUES[i] for i in indices} == {2, 7}
    assert (picked.diversity, picked.alpha_max) == (0, 0)


@parametrize_method
@pytest.mark.parametrize("X", [POINTS_1D, TWO_DISTINCT_VALUES])
def test_k_equal_to_n(library, X, method):
    picked = library.select(X, 5, method=method)
    assert picked.indices.tolist() == [0, 1, 2, 3, 4]
    assert picked.alpha_max == 0
    assert library.fair_radii(X, 5).tolist() == [0] * 5


@pytest.mark.parametrize(("k", "message"), [(0, "k must be at least 1"), (6, "exceeds the 5 rows")])
def test_k_out_of_range(library, k, message):
    with pytest.raises(ValueError, match=message):
        library.select(POINTS_1D, k)


def test_zero_radii(library):
    X = [4, 4, 9, 9]
    assert library.fair_radii(X, 2).tolist() == [0] * 4
    assert library.evaluate(X, [0, 2]).alpha_max == 0
    assert library.evaluate(X, [0, 1]).alpha_max == math.inf


def test_gmm_starts_at_the_start_row(library):
    assert library.gmm(POINTS_1D, 3, start=2).indices.tolist() == [2, 4, 3]
    assert library.gmm(POINTS_1D, 3).indices.tolist() == [0, 4, 3]


def test_include(library):
    unconstrained = library.select(POINTS_1D, 3, include=[2], alpha=math.inf)
    assert (unconstrained.indices.tolist(), unconstrained.diversity) == ([2, 3, 4], 4)
    fair = library.select(POINTS_1D, 3, include=[2], alpha=1)
    assert fair.indices.tolist() in ([0, 2, 3], [0, 2, 4])
    assert fair.diversity == 3


@pytest.mark.parametrize(
    ("k", "radii"), [(1, [15, 14, 12, 8, 15]), (2, [3, 2, 3, 6, 12]), (3, [1, 1, 2, 4, 8])]
)
def test_radius_is_the_distance_at_rank_ceil_n_over_k(library, k, radii):
    assert library.fair_radii(POINTS_1D, k).tolist() == radii


def test_ball_is_closed_when_the_squared_radius_rounds_down(library):
    X = [[0, 0, 0], [1, 1, 1], [9, 9, 9], [10, 10, 10]]
    regions = library.fair_regions(X, 2)
    assert library.fair_radii(X, 2).tolist() == [math.sqrt(3)] * 4
    assert (regions.centers.tolist(), regions.groups.tolist()) == ([0, 2], [0, 0, 1, 1])
    assert library.evaluate(X, [0, 2]).alpha_max == 1
    assert library.select(X, 2, alpha=1).alpha_max == 1


def test_center_covers_rows_at_exactly_two_radii(library):
    regions = library.fair_regions([0, 1, 2, 3], 2)
    assert (regions.centers.tolist(), regions.groups.tolist()) == ([0, 3], [0, 0, 1, 1])


@pytest.mark.parametrize(("scale", "offset"), [(1, 10_000_000), (2.0**70, 0), (2.0**-90, 0)])
def test_float32_has_no_cancellation_overflow_or_underflow(library, scale, offset):
    radii = library.fair_radii((POINTS_1D * scale + offset).astype(np.float32), 2)
    assert (radii / scale).tolist() == [3, 2, 3, 6, 12]


def test_unsigned_differences_do_not_wrap(library):
    assert library.fair_radii(np.array([0, 10, 250], np.uint8), 2).tolist() == [10, 10, 240]


def test_latitude_comes_first(library):
    for X, expected_km in [([[60, 0], [60, 90]], 4604.5), ([[0, 179], [0, -179]], 222.4)]:
        radii = library.fair_radii(X, 1, metric="haversine")
        assert radii == pytest.approx([expected_km, expected_km], abs=0.05)
    with pytest.raises(ValueError, match=r"latitude 91.* at row 1"):
        library.fair_radii([[0, 0], [91, 0]], 1, metric="haversine")


def test_condensed_order(library):
    condensed = [2, 3, 7, 4, 6, 5]
    for X in (condensed, squareform(condensed)):
        assert library.fair_radii(X, 2, metric="precomputed").tolist() == [2, 2, 3, 5]
        picked = library.select(X, 2, metric="precomputed", alpha=math.inf)
        assert (picked.indices.tolist(), picked.diversity) == ([0, 3], 7)
    with pytest.raises(ValueError, match="such as 3 or 6, not 5"):
        library.fair_radii(condensed[:5], 2, metric="precomputed")


@pytest.mark.parametrize(
    "X",
    [
        np.asfortranarray(POINTS_2D),
        np.frombuffer(POINTS_2D.tobytes()).reshape(POINTS_2D.shape),
        POINTS_2D.astype(">f8"),
        POINTS_2D.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
        pd.DataFrame(POINTS_2D, index=[9, 8, 7, 6]),
    ],
    ids=["fortran", "read-only", "big-endian", "strided", "frame"],
)
def test_layouts(library, X):
    assert library.fair_radii(X, 2).tolist() == [1, math.sqrt(18), 5, 1]
    assert library.fair_radii(X, 2, metric="manhattan").tolist() == [1, 6, 7, 1]
    assert library.gmm(X, 2).indices.tolist() == [0, 2]
    assert np.array_equal(X, [[0, 0], [3, 4], [6, 8], [0, 1]])


def test_cosine_is_not_a_metric(library):
    X = [[1, 0], [1, 1], [0, 1]]
    picked = library.select(X, 2, metric="cosine", alpha=1)
    assert picked.indices.tolist() == [0, 2]
    assert (picked.diversity, picked.alpha_max) == (1, 1)
    for method in ("greedy", "paper"):
        assert_is_selection(library.select(X, 2, metric="cosine", method=method).indices, 3, 2)


def test_cosine_duplicates_are_at_distance_zero(library):
    X = [[1, 1], [1, 1], [1, 2], [1, 2]]
    assert library.fair_radii(X, 2, metric="cosine").tolist() == [0] * 4
    assert library.evaluate(X, [0, 2], metric="cosine").alpha_max == 0


def test_zero_rows(library):
    X = [[0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0]]
    assert library.fair_radii(X, 2, metric="jaccard").tolist() == [0, 0, 2 / 3, 2 / 3]
    assert library.fair_radii(X, 2, metric="hamming").tolist() == [0, 0, 0.5, 0.5]
    for metric in ("cosine", "angular"):
        with pytest.raises(ValueError, match="row 0"):
            library.fair_radii(X, 2, metric=metric)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_non_finite_values_are_rejected(library, value):
    with pytest.raises(ValueError, match="row 1"):
        library.select([0, value, 3], 2)


@pytest.mark.parametrize("seed", [0, 7])
def test_tie_breaking_is_deterministic_for_a_seed(library, seed):
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    selections = [
        library.select(X, 2, alpha=1, random_state=seed, n_jobs=thread_count)
        for thread_count in (1, 1, 2, 3)
    ]
    assert {tuple(selection.indices) for selection in selections} in ({(0, 3)}, {(1, 2)})
    assert selections[0].diversity == math.sqrt(2)


@pytest.mark.parametrize("alpha", [1, 1.41])
def test_infeasible_alpha_reports_a_feasible_alpha(library, alpha):
    assert library.fair_radii(TWO_SQUARES, 3).tolist() == [1] * 8
    with pytest.raises(fs.FairnessError, match=r"alpha=1\.42") as error_info:
        library.select(TWO_SQUARES, 3, alpha=alpha)
    assert_is_selection(error_info.value.best.indices, 8, 3)
    assert error_info.value.alpha == error_info.value.best.alpha_max == math.sqrt(2)


def test_alpha_just_above_the_minimum_is_feasible(library):
    assert library.evaluate(TWO_SQUARES, [0, 1, 4]).alpha_max == math.sqrt(2)
    assert library.select(TWO_SQUARES, 3, alpha=1.5).diversity == math.sqrt(2)


def test_infeasible_include(library):
    with pytest.raises(fs.FairnessError) as error_info:
        library.select(POINTS_1D, 2, include=[3, 4], alpha=1)
    assert (error_info.value.best.indices.tolist(), error_info.value.best.alpha_max) == ([3, 4], 3)


def test_sum_min_is_not_monotone(library):
    assert library.evaluate([0, 1, 10], [0, 2]).sum_min == 20
    assert library.evaluate([0, 1, 10], [0, 1, 2]).sum_min == 11


def test_objectives(library):
    audit = library.evaluate(POINTS_1D, [0, 3, 4])
    assert (audit.max_min, audit.max_sum, audit.sum_min, audit.alpha_max) == (7, 30, 22, 1.5)
    for objective, optimum in zip(OBJECTIVES, [6, 30, 20], strict=True):
        assert compute_optimum(compute_distance_matrix(POINTS_1D), 3, objective, alpha=1) == optimum
        assert library.select(POINTS_1D, 3, objective=objective, alpha=1).diversity == optimum


def test_counts_beyond_32_bits():
    rows = np.arange(70_000)
    expected = np.maximum(17_500, np.maximum(34_999 - rows, rows - 35_000))
    assert np.array_equal(fs.fair_radii(rows, 2), expected)


@pytest.mark.parametrize("d", [1, 16])
def test_nearly_all_rows_equal(d):
    X = np.zeros((50_000, d))
    X[-1, 0] = 1
    assert np.array_equal(fs.fair_radii(X, 10), X[:, 0])

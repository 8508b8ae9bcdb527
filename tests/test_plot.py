"""The contents of the plots, against SciPy."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist, pdist

import fairspread as fs

X = np.random.default_rng(0).normal(size=(90, 2))
PICKS = [3, 20, 41]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def get_plotted_ratios(ax):
    scatter = ax.collections[0]
    return dict(zip(map(tuple, scatter.get_offsets().tolist()), scatter.get_array(), strict=True))


def compute_expected_ratios():
    distances = cdist(X, X)
    ratios = distances[:, PICKS].min(axis=1) / np.sort(distances)[:, 29]
    return dict(zip(map(tuple, X.tolist()), ratios, strict=True))


def test_rows_are_colored_by_their_ratio(ax):
    assert fs.plot_selection(X, PICKS, ax=ax) is ax
    assert get_plotted_ratios(ax) == pytest.approx(compute_expected_ratios())
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), X[PICKS])


@pytest.mark.parametrize("row_count", [20_000, 20_001, 30_000])
def test_large_input_is_sampled_and_measured_against_all_rows(ax, row_count):
    points = np.random.default_rng(0).normal(size=(row_count, 2))
    fs.plot_selection(points, PICKS, ax=ax)
    coordinates, ratios = zip(*get_plotted_ratios(ax).items(), strict=True)
    distances = cdist(coordinates[::500], points)
    radii = np.sort(distances)[:, math.ceil(row_count / 3) - 1]
    assert len(ratios) == 20_000
    assert ratios[::500] == pytest.approx(distances[:, PICKS].min(axis=1) / radii)
    assert ("sample of 20,000" in ax.get_title("left")) == (row_count > 20_000)


def test_sample_contains_the_worst_row(ax):
    points = np.random.default_rng(0).normal(size=(200_000, 1))
    picked = fs.select(points, 3, method="greedy", metric="manhattan")
    fs.plot_selection(points, picked, ax=ax)
    assert max(get_plotted_ratios(ax).values()) == picked.alpha_max


def test_weights_and_candidates_set_the_radii(ax):
    row_attributes = {"sample_weight": np.arange(90) % 4, "candidates": PICKS}
    fs.plot_selection(X, PICKS, ax=ax, **row_attributes)
    assert sorted(get_plotted_ratios(ax).values()) == sorted(
        fs.evaluate(X, PICKS, **row_attributes).ratios
    )


def test_ratio_one_is_blue_and_infinite_ratio_is_drawn(ax):
    scatter = fs.plot_selection([4, 4, 9, 9], [0, 1], ax=ax).collections[0]
    assert np.ma.count(scatter.get_array()) == 4
    red, _, blue, _ = scatter.to_rgba(np.array([0, 1, 1.0001, scatter.get_array().max()])).T
    assert (blue > red).tolist() == [True, True, False, False]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_projection_of_planar_data_preserves_distances(ax, metric):
    plane = np.linalg.qr(np.random.default_rng(1).normal(size=(7, 2)))[0].T
    data = pdist(X) if metric == "precomputed" else X @ plane
    fs.plot_selection(data, PICKS, ax=ax, metric=metric)
    np.testing.assert_allclose(pdist(ax.collections[1].get_offsets()), pdist(X[PICKS]))


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        (X[:, 0], "euclidean"),
        (np.ones((50, 3)), "euclidean"),
        (np.tile(X, 2), "cosine"),
        (fs.pack_bits(np.tile(X, 5) > 0), "jaccard"),
    ],
)
def test_every_row_has_finite_coordinates(ax, data, metric):
    coordinates = fs.plot_selection(data, PICKS, ax=ax, metric=metric).collections[0].get_offsets()
    assert np.isfinite(coordinates).sum() == 2 * len(data)
    ax.figure.savefig(io.BytesIO(), dpi=20)


def test_haversine_has_longitude_on_the_x_axis(ax):
    fs.plot_selection(X, PICKS, ax=ax, metric="haversine")
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), X[PICKS, ::-1])


def test_column_name_is_not_parsed_as_mathtext(ax):
    fs.plot_selection(pd.DataFrame(X, columns=[r"$\nonsense$", "b"]), PICKS, ax=ax)
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert ax.get_xlabel() == r"$\nonsense$"


def test_frontier_shows_each_alpha_and_the_unconstrained_value(ax):
    frontier = fs.frontier(X, 5, alphas=[1.3, 2, math.inf])
    assert frontier.plot(ax) is ax
    step_line, unconstrained = ax.lines
    assert set(map(tuple, step_line.get_xydata())) == {(s.alpha_max, s.diversity) for s in frontier}
    assert unconstrained.get_ydata()[0] == frontier[-1].diversity

"""Plots of a selection and of a frontier."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ._api.audit import resolve_metric, take_picks
from ._api.datasets import open_local_dataset
from ._data.block import Block
from ._data.dataset import Dataset
from ._model.results import Frontier, Selection
from ._radii.exact import compute_radii
from ._radii.fairness import assign_with_ratios
from ._runtime.errors import InputValueError
from ._runtime.extras import require_extra
from ._runtime.random import create_generator
from ._types import Floats, Indices
from ._validation.arrays import as_table
from ._validation.frames import get_column_names
from ._validation.options import check_pick_count
from ._validation.table import order_columns

with require_extra("plot", "Plotting"):
    from matplotlib.colors import BoundaryNorm, ListedColormap
    from matplotlib.ticker import PercentFormatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PLOTTED_ROWS = 20_000

# All plots share one color scale, so that they are comparable. Ratios <= 1 are blue.
_RATIO_BINS = [0.25, 0.5, 0.75, 1, 1.25, 1.5, 2]
_BLUES, _ORANGES = ["#2166ac", "#4393c3", "#7db8d9", "#b3d5e8"], ["#fdb863", "#f0802b", "#d1401f"]
_OVERFLOW_COLOR = "#8c0d25"


def plot_selection(
    X: Any,
    picked: Any,
    k: int | None = None,
    *,
    ax: Axes | None = None,
    metric: str | None = None,
    sample_weight: Any = None,
    candidates: Any = None,
    colorbar: bool = True,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Axes:
    """Draw the picks over the rows, each row colored by its ratio.

    A row is blue if it has a pick within its fair radius, and orange to red if not. More than two
    columns are projected; the colors still come from the exact distances. Above 20,000 rows a
    sample is drawn, against the radii of the full data. Needs the `plot` extra.

    Parameters
    ----------
    X : array-like or PackedBits
    picked : Selection, another result that has `indices`, or row indices
    k : int, optional
        Sets the radii, as in `evaluate`; by default the number of picks.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new figure.
    metric : str, optional
        By default that of the Selection, or else "euclidean".
    sample_weight, candidates : optional
        The values passed to `select`. The marker area increases with the weight.
    colorbar : bool
        Whether to add a colorbar.
    """
    metric = resolve_metric(metric, picked)
    attributes = {"sample_weight": sample_weight, "candidates": candidates}
    with open_local_dataset("plot_selection", X, metric, n_jobs, progress, **attributes) as data:
        picks = take_picks(data, "picked", picked)
        k = check_pick_count(len(picks) if k is None else k, data.row_count)
        row_indices = _sample_rows(
            data.row_count, picked.worst_row if isinstance(picked, Selection) else None
        )
        plotted = data.all_rows if len(row_indices) == data.row_count else data.take(row_indices)
        with data.progress.stage("fair radii", 0.9):
            radii = compute_radii(data, data.all_rows, plotted, k)
        ratios = assign_with_ratios(data.backend, plotted, radii, picks)[1]

    ax = ax or _create_axes(7, 5.4)
    coordinates = _configure_layout(ax, X, data, Block.concatenate([plotted, picks]))
    (x, y), (pick_x, pick_y) = coordinates[: len(plotted)].T, coordinates[len(plotted) :].T
    order = np.argsort(ratios, kind="stable")  # high ratios are drawn on top
    scatter = ax.scatter(
        x[order],
        y[order],
        c=np.minimum(ratios[order], 2 * _RATIO_BINS[-1]),  # scatter omits infinite values
        s=_compute_marker_areas(plotted)[order],
        cmap=ListedColormap(_BLUES + _ORANGES).with_extremes(over=_OVERFLOW_COLOR),
        norm=BoundaryNorm([0, *np.nextafter(_RATIO_BINS, math.inf)], len(_RATIO_BINS)),
        linewidths=0,
        rasterized=True,
    )
    area = float(np.clip(2500 / len(picks), 12, 70))
    ax.scatter(pick_x, pick_y, area, c="black", marker="D", edgecolors="white", label="pick")
    worst_index = ratios.argmax()
    ax.scatter(x[worst_index], y[worst_index], 170, c="none", edgecolors="black", label="worst row")
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        frameon=False,
        fontsize="small",
        handletextpad=0.3,
        markerscale=0.7,
    )
    ax.set_title(_format_title(data.row_count, len(picks), ratios), loc="left", fontsize="medium")
    if colorbar:
        label = "distance to the nearest pick / fair radius"
        ax.figure.colorbar(scatter, ax=ax, label=label, extend="max", format="%.3g", shrink=0.85)
    return ax


def plot_frontier(frontier: Frontier, ax: Axes | None = None) -> Axes:
    """Draw each selection's diversity against its `alpha_max`."""
    if not frontier:
        raise InputValueError("The frontier is empty, so there is nothing to draw.")
    ax = ax or _create_axes(6.4, 4.2)
    color, max_diversity = _BLUES[0], max(selection.diversity for selection in frontier)
    measured = [(s.alpha_max, s.diversity) for s in frontier if s.alpha_max is not None]
    points = sorted({point for point in measured if point[0] < math.inf})
    if points:
        # Between two points, the one with the lower alpha_max is the best known solution.
        ax.step(*zip(*points, strict=True), "o-", where="post", color=color, label="best found")
    if frontier[-1].alpha == math.inf:
        ax.axhline(
            max_diversity, color="0.45", linestyle="--", linewidth=1, label="without fairness"
        )
    title = f"What fairness costs, for {len(frontier[0].indices):,} picks"
    if max_diversity > 0:
        ax.set_ylim(0, 1.08 * max_diversity)
        conversions = (
            lambda y: np.divide(y, max_diversity),
            lambda fraction: np.multiply(fraction, max_diversity),
        )
        percent_axis = ax.secondary_yaxis("right", functions=conversions)
        percent_axis.yaxis.set_major_formatter(PercentFormatter(1))
        title += f"\nThe fairest keep {frontier[0].diversity / max_diversity:.0%} of the diversity"
    ax.set_title(title, loc="left", fontsize="medium")
    ax.set_xlabel("alpha_max (lower is fairer)")
    ax.set_ylabel(f"{frontier[0].objective} diversity")
    ax.grid(color="0.92")
    ax.legend(loc="lower right", frameon=False)
    return ax


def _create_axes(width: float, height: float) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def _sample_rows(n: int, worst_row: int | None) -> Indices:
    if n <= MAX_PLOTTED_ROWS:
        return np.arange(n)
    sample = create_generator(0, "plot").choice(n, MAX_PLOTTED_ROWS, replace=False)
    if worst_row is not None and worst_row not in sample:
        sample[0] = worst_row
    return np.sort(sample)


def _configure_layout(ax: Axes, X: Any, data: Dataset, block: Block) -> Floats:
    """Set the labels and aspect ratio of `ax`, and return 2-D coordinates for `block`."""
    spec = data.metric_spec
    if spec.width > 2 or spec.matrix is not None or spec.packed:
        ax.set(xticks=[], yticks=[], xlabel="projected to two dimensions")
        ax.set_aspect("equal", adjustable="datalim")
        return _project_rows(data, block)

    names = [str(name) for name in get_column_names(X)] or ["", ""]
    coordinates = order_columns(as_table(X), names, spec.metric)[block.ids].astype(np.float64)
    if spec.width == 1:
        coordinates, names = np.column_stack([coordinates, block.ids]), [names[0], "row index"]
    elif spec.metric.name == "haversine":
        coordinates, names = coordinates[:, ::-1], ["longitude", "latitude"]
        mid_latitude = (coordinates[:, 1].min() + coordinates[:, 1].max()) / 2
        ax.set_aspect(1 / max(math.cos(math.radians(mid_latitude)), 0.2), adjustable="datalim")
    else:
        ax.set_aspect("equal", adjustable="datalim")
    ax.set_xlabel(names[0], parse_math=False, usetex=False)
    ax.set_ylabel(names[1], parse_math=False, usetex=False)
    return coordinates


def _project_rows(data: Dataset, block: Block) -> Floats:
    """Project `block` to 2-D by landmark MDS, which for Euclidean distances is PCA on a sample."""
    backend, landmarks = data.triangle_backend, data.metric_spec.sample
    assert landmarks is not None
    distances = backend.compute_distances(landmarks, landmarks)
    scale = distances.max() or 1.0
    squared_distances = (distances / scale) ** 2
    mean = squared_distances.mean(axis=0)
    gram = (mean + mean[:, None] - mean.mean() - squared_distances) / 2
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    projection = np.zeros((len(landmarks), 2))
    for axis, index in enumerate(np.flatnonzero(eigenvalues > 1e-9)[::-1][:2]):
        projection[:, axis] = eigenvectors[:, index] / math.sqrt(eigenvalues[index])
    row_squared_distances = (backend.compute_distances(block.rows, landmarks) / scale) ** 2
    return np.asarray((mean - row_squared_distances) @ projection * (scale / 2))


def _compute_marker_areas(plotted: Block) -> Floats:
    area = float(np.clip(30_000 / len(plotted), 3, 30))
    if plotted.weights is None or not plotted.weights.any():
        return np.full(len(plotted), area)
    return np.asarray(area * np.clip(plotted.weights / plotted.weights.mean(), 0.35, 20))


def _format_title(n: int, k: int, ratios: Floats) -> str:
    if len(ratios) == n:
        return f"{k:,} picks among {n:,} rows\nalpha_max {ratios.max():.3g}"
    return (
        f"{k:,} picks among {n:,} rows\n"
        f"a sample of {len(ratios):,}, its worst ratio {ratios.max():.3g}"
    )

"""The report's plots, drawn from the rows of the benchmarks that they belong to."""

import io
import itertools

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from PIL import Image

from results import group_rows

BLUE, ORANGE, GREEN, GRAY = "#0072b2", "#d55e00", "#009e73", "#777777"
METHOD_COLORS = {"baseline": GRAY, "paper": ORANGE, "greedy": GREEN, "search": BLUE}
FAIRSPREAD_COLORS = {
    "fairspread, alpha=inf": BLUE,
    "fairspread, alpha=auto": GREEN,
    "fairspread, gmm": "#56b4e9",
}


def _create_panels(rows, columns, height=1.9, **shared):
    size = (max(7, 2.4 * columns), height * rows + 0.7)
    figure = Figure(figsize=size, dpi=100, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#eeeeee")
        ax.tick_params(labelsize=8)
    return figure, axes


def _set_log_scale(ax, name, subs=(1,)):
    ax.set(**{f"{name}scale": "log"})
    axis = getattr(ax, f"{name}axis")
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter(FuncFormatter(lambda get_value, _: f"{get_value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def _add_legend(figure, columns):
    lines = {line.get_label(): line for ax in figure.axes for line in ax.lines}
    labeled_lines = {label: line for label, line in lines.items() if label[0] != "_"}
    layout = {"loc": "outside lower center", "ncols": columns}
    figure.legend(labeled_lines.values(), labeled_lines, frameon=False, fontsize=9, **layout)


def _plot_by_k(rows, get_value, title, claim=None, y_max=None, log=False):
    """A panel for each objective and set, with a line for each method."""
    objectives, names = list(group_rows(rows, "objective")), list(group_rows(rows, "data"))
    figure, axes = _create_panels(len(objectives), len(names), sharex=True, sharey=log)
    for (objective, name), group in group_rows(rows, "objective", "data").items():
        ax = axes[objectives.index(objective), names.index(name)]
        for method, line in group_rows(group, "method").items():
            style = {
                "color": METHOD_COLORS[method],
                "label": method,
                "marker": "o",
                "markersize": 3,
            }
            ax.plot([row["k"] for row in line], [get_value(row) for row in line], **style)
        if claim:
            ax.axhline(claim, color="black", linestyle=":", linewidth=1, label="the paper's claim")
        if y_max and ax.get_ylim()[1] > y_max:
            ax.set_ylim(0.9, y_max)
        if log:
            _set_log_scale(ax, "y")
    for ax, objective in zip(axes[:, 0], objectives, strict=True):
        ax.set_ylabel(objective)
    for first, last, name in zip(axes[0], axes[-1], names, strict=True):
        first.set_title(name, fontsize=10)
        last.set_xlabel("k")
    figure.suptitle(title, fontsize=11)
    _add_legend(figure, 5)
    return figure


def _plot_paper_figures(rows):
    title = "Diversity, as a fraction of the unconstrained baseline's"
    yield "paper-diversity", _plot_by_k(rows, lambda row: 1 - row["loss"], title, claim=0.7)
    title = "Mean alpha_max when asked for 1 (lower is fairer; cut off at 3)"
    yield "paper-fairness", _plot_by_k(rows, lambda row: row["alpha_max"], title, claim=2, y_max=3)
    yield "paper-time", _plot_by_k(rows, lambda row: 1000 * row["time"], "Time in ms", log=True)


def _plot_selectors(rows):
    cases = group_rows(rows, "data", "objective")
    figure, axes = _create_panels(2, len(cases), height=2.4, sharex="col")
    spare_styles = zip(
        itertools.cycle("s^vDPX"), itertools.cycle([GRAY, "#cc79a7", "#e69f00", "black"])
    )
    styles = {name: ("o", color) for name, color in FAIRSPREAD_COLORS.items()} | {
        "max-div": ("s", ORANGE)
    }
    styles |= zip(
        [s for s in group_rows(rows, "selector") if s not in styles], spare_styles, strict=False
    )
    for (upper, lower), (case, group) in zip(axes.T, cases.items(), strict=True):
        best = max(row["diversity"] for row in group)
        for selector, line in group_rows(group, "selector").items():
            marker, color = styles[selector]
            style = {"marker": marker, "color": color, "label": selector, "markersize": 5}
            style["linestyle"] = "-" if len(line) > 1 else ""
            times = [1000 * row["time"] for row in line]
            upper.plot(times, [row["diversity"] / best for row in line], **style)
            lower.plot(times, [row["alpha_max"] for row in line], **style)
        upper.set_title(", ".join(case), fontsize=10)
        lower.set_xlabel("time in ms")
        _set_log_scale(lower, "x")
    axes[0, 0].set_ylabel("diversity, fraction of the best")
    axes[1, 0].set_ylabel("alpha_max (lower is fairer)")
    figure.suptitle("Diversity and fairness against time", fontsize=11)
    _add_legend(figure, 4)
    yield "selectors", figure


def _plot_scaling_curves(rows):
    figure, [[left, right]] = _create_panels(1, 2, height=2.7)
    for (name, line), color in zip(
        group_rows(rows, "scaling curve").items(), (BLUE, ORANGE), strict=False
    ):
        sizes, style = [row["n"] for row in line], {"color": color, "label": name, "marker": "."}
        left.plot(sizes, [row["time"] for row in line], **style)
        right.plot(sizes, [row["diversity"] / line[0]["diversity"] for row in line], **style)
    for ax, label in [(left, "time in s"), (right, "diversity relative to the smallest n")]:
        ax.set(xlabel="n", ylabel=label)
        _set_log_scale(ax, "x")
    _set_log_scale(left, "y", subs=(1, 3))
    figure.suptitle("Time and diversity as n grows", fontsize=11)
    _add_legend(figure, 2)
    yield "scaling", figure


_PLOT_FUNCTIONS = {
    "test_paper.py::test_figures": _plot_paper_figures,
    "test_selectors.py::test_selector_comparison": _plot_selectors,
    "test_large.py::test_scaling_curve": _plot_scaling_curves,
}


def save_plots(test_id, rows, directory):
    """Write a benchmark's plots, if it has any, and yield their titles and paths."""
    if not rows or test_id not in _PLOT_FUNCTIONS:
        return
    for name, figure in _PLOT_FUNCTIONS[test_id](rows):
        path, buffer = directory / f"{name}.png", io.BytesIO()
        figure.savefig(buffer)
        quantized = Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        quantized.save(path, optimize=True)
        yield figure.get_suptitle(), path

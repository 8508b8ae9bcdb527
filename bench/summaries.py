"""Large grids of rows, reduced to the figures that have targets and the worst rows.

A summary takes the rows of one benchmark, and returns paragraphs and tables.
"""

import itertools
from statistics import fmean, geometric_mean

from harness import Measurement, compute_ratio
from results import collect_messages, collect_rows, format_table, group_rows

_SUMMARIES = {}


def summarize_results(results):
    """Blocks of Markdown for the results of one test function."""
    rows = collect_rows(results)
    summary = _SUMMARIES.get(results[0].test_id, lambda rows: [rows])
    blocks = filter(None, summary(rows) if rows else [])
    return [b if isinstance(b, str) else format_table(b) for b in blocks] + collect_messages(
        results
    )


def _register_summary(name):
    return lambda function: _SUMMARIES.setdefault(name, function)


def _get_column(rows, heading):
    return [row[heading] for row in rows]


def _compute_alpha_met_fraction(rows):
    meets_target = [row["alpha_max"] is None or row["alpha_max"].meets_target for row in rows]
    return Measurement(fmean(meets_target), "%", minimum=1)


def _summarize_diversity_ratios(rows, mean_target, min_target):
    # Known values are rounded, so a ratio is compared at the digits shown.
    ratios = _get_column(rows, "diversity ratio")
    return {
        "rows": len(rows),
        "mean ratio": Measurement(round(geometric_mean(ratios), 5), minimum=mean_target),
        "min ratio": Measurement(round(min(ratios), 5), minimum=min_target),
    }


def _compute_mean_time(rows, maximum=None):
    return Measurement(fmean(_get_column(rows, "time")), "s", maximum=maximum)


def _list_worst_rows(rows, count=5):
    def get_rank(row):
        return _compute_alpha_met_fraction([row]) if "alpha_max" in row else 1, row[
            "diversity ratio"
        ]

    worst_rows = sorted((row for row in rows if get_rank(row) < (1, 0.99999)), key=get_rank)
    return ["The worst rows:", worst_rows[:count]] if worst_rows else []


@_register_summary("test_quality.py::test_best_known")
def summarize_best_known(rows):
    targets = {1: (0.998, 0.97, 0.1), 20: (1, 0.995, None)}
    table = [
        {"effort": effort}
        | _summarize_diversity_ratios(group, *targets[effort][:2])
        | {
            "α met": _compute_alpha_met_fraction(group),
            "mean time": _compute_mean_time(group, targets[effort][2]),
        }
        | {
            "new records": sum(
                r["diversity ratio"] > 1 + 1e-6 and _compute_alpha_met_fraction([r]).meets_target
                for r in group
            )
        }
        for effort, group in group_rows(rows, "effort").items()
    ]
    return [table, *_list_worst_rows(rows)]


@_register_summary("test_quality.py::test_authors_results")
def summarize_authors_results(rows):
    mean_targets = {"max-min": 1.25, "max-sum": 1, "sum-min": 1.12}
    speedup_targets = {"max-sum": 1000, "all": 100}
    table = []
    for name, group in (group_rows(rows, "objective") | {"all": rows}).items():
        speedup = Measurement(
            geometric_mean(_get_column(group, "speedup")), "×", speedup_targets.get(name)
        )
        table.append(
            {"objective": name}
            | _summarize_diversity_ratios(group, mean_targets.get(name), 0.995)
            | {"α met": _compute_alpha_met_fraction(group), "speedup": speedup}
        )
    return [table, *_list_worst_rows(rows, 3)]


@_register_summary("test_quality.py::test_best_known_over_seeds")
def summarize_seeds(rows):
    table = [
        {"seed": str(seed)}
        | _summarize_diversity_ratios(group, None, 0.985)
        | {"α met": _compute_alpha_met_fraction(group), "mean time": _compute_mean_time(group)}
        for seed, group in (group_rows(rows, "seed") | {"all": rows}).items()
    ]
    return [table, *_list_worst_rows(rows, 8)]


@_register_summary("test_quality.py::test_published_instances")
def summarize_published(rows):
    # The targets are for the mean ratio, the minimum ratio and the fraction matched.
    targets = {
        ("small", "all"): (None, 0.99, 0.9),
        ("large", "all"): (0.995, 0.98, None),
        ("small", "max-min"): (None, 0.995, 0.9),
        ("large", "max-min"): (None, 0.995, 0.9),
    }
    table = []
    for size, size_rows in group_rows(rows, "size").items():
        for objective, group in (group_rows(size_rows, "objective") | {"all": size_rows}).items():
            *ratio_targets, match_target = targets.get((size, objective), (None, None, None))
            table.append(
                {"instances": size, "objective": objective}
                | _summarize_diversity_ratios(group, *ratio_targets)
                | {"matched": Measurement(fmean(_get_column(group, "matched")), "%", match_target)}
                | {
                    "mean time": _compute_mean_time(group),
                    "max time": max(_get_column(group, "time")),
                }
            )
    return [table, *_list_worst_rows([row for row in rows if not row["matched"]], 8)]


def _check_claim(claim, rows, holds):
    """Return whether a claim of the paper holds for `method="paper"`."""
    paper_rows = group_rows(rows, "method")["paper"]
    failing = group_rows([row for row in paper_rows if not holds(row)], "data")
    if not failing:
        return f"- {claim}: holds in all {len(paper_rows)} settings."
    failures = (
        f"{name} ({', '.join(group_rows(failing_rows, 'objective'))})"
        for name, failing_rows in failing.items()
    )
    count = sum(map(len, failing.values()))
    return (
        f"- {claim}: **fails** in {count} of {len(paper_rows)} settings, on {'; '.join(failures)}."
    )


@_register_summary("test_paper.py::test_figures")
def summarize_figures(rows):
    table = []
    for (name, objective), group in group_rows(rows, "data", "objective").items():
        row = {"data": name, "objective": objective}
        for method, runs in group_rows(group, "method").items():
            alpha = f"{max(_get_column(runs, 'worst alpha_max')):.2f}"
            row[method] = (
                alpha if method == "baseline" else f"{max(_get_column(runs, 'loss'))}, {alpha}"
            )
        table.append(row)
    claim_results = [
        _check_claim("A loss of at most 30%", rows, lambda row: row["loss"] <= 0.3),
        _check_claim("A mean `alpha_max` below 2", rows, lambda row: row["alpha_max"] < 2),
    ]
    return [
        "The worst loss, and the worst `alpha_max` of any run:",
        table,
        "\n".join(claim_results),
    ]


@_register_summary("test_paper.py::test_table_2")
def summarize_table_2(rows):
    def format_cell(runs):
        return ", ".join(map(str, _get_column(runs, "loss"))) + (
            "" if runs[0]["proved"] else " \\*"
        )

    table = [
        {"data": name, "objective": objective}
        | {f"k = {k}": format_cell(runs) for k, runs in group_rows(group, "k").items()}
        for (name, objective), group in group_rows(rows, "data", "objective").items()
    ]
    claim_result = _check_claim("A loss of at most 35%", rows, lambda row: row["loss"] <= 0.35)
    return [f"The time limit was {rows[0]['time limit']}.", table, claim_result]


@_register_summary("test_selectors.py::test_selector_comparison")
def summarize_selectors(rows):
    table = {}
    for (name, objective), group in group_rows(rows, "data", "objective").items():
        best, heading = max(_get_column(group, "diversity")), f"{name}, {objective}"
        for row in group:
            label = ", ".join(filter(None, [row["selector"], row["setting"]]))
            cell = f"{row['diversity'] / best:.3f}, {row['alpha_max']:.2f}, {row['time']}"
            table.setdefault(label, {"selector": label})[heading] = cell
    sizes = ", ".join(f"{name} {n:,}" for name, n in group_rows(rows, "data", "n"))
    return [f"Cells have diversity, `alpha_max` and time. Rows: {sizes}.", list(table.values())]


@_register_summary("test_large.py::test_scaling_curve")
def summarize_scaling_curves(rows):
    table = []
    for name, group in group_rows(rows, "scaling curve").items():
        steps = list(itertools.pairwise(group))
        growth, growth_n = max((b["time"] / a["time"] * a["n"] / b["n"], b["n"]) for a, b in steps)
        retention, retention_n = min((b["diversity"] / a["diversity"], b["n"]) for a, b in steps)
        table.append(
            {"scaling curve": name, "α met": _compute_alpha_met_fraction(group)}
            | {"max growth": compute_ratio(growth, 1, maximum=2), "growth at n": growth_n}
            | {
                "min diversity ratio": Measurement(retention, minimum=0.98),
                "ratio at n": retention_n,
            }
        )
    return [table]


@_register_summary("test_sweep.py::test_parameter_sweep")
def summarize_sweep(rows):
    ranked = sorted(rows, key=lambda row: -row["slowdown"])
    compared = [row for row in ranked if row["slowdown"].meets_target is not None]
    others = [row for row in ranked if row["slowdown"].meets_target is None]
    slower = [row for row in compared if not row["slowdown"].meets_target]
    timed_out = [row for row in ranked if not row["_finished"]]
    counts = {
        "cases": len(rows),
        "timed out": Measurement(len(timed_out), maximum=0),
        "with a baseline library": len(compared),
        "slower than baseline": Measurement(len(slower), maximum=0),
        "max time": max(_get_column(rows, "time")),
    }
    blocks = [[counts]]
    for title, chosen in [
        ("Timed out:", timed_out),
        ("The cases slower than a baseline library, or else the closest:", slower or compared[:3]),
        ("The largest slowdowns against the GEMM bound:", others[:10]),
    ]:
        blocks += [title, chosen] if chosen else []
    return blocks


@_register_summary("test_exact.py::test_exact")
def summarize_exact(rows):
    """The largest n that was proved, for each objective."""
    table = []
    for objective, group in group_rows(rows, "objective").items():
        row = {"objective": objective}
        for (distribution, d), steps in group_rows(group, "data", "d").items():
            proved = [step for step in steps if step["proved"]]
            last = f"{proved[-1]['n']:,} in {proved[-1]['time']}" if proved else "none"
            row[f"{distribution}, d = {d}"] = last + (
                " (the largest tried)" if proved == steps else ""
            )
        table.append(row)
    return [f"The time limit was {rows[0]['time limit']}.", table]

"""The one step that turns picks into a `Selection`, after checking every constraint."""

import math
from collections.abc import Sequence

import numpy as np

from .._data.block import Block
from .._runtime.errors import Argument, Location, PythonOnly
from .problem import Problem
from .results import FairnessError, Selection


def certify_selection(
    problem: Problem,
    picks: Block,
    alpha: float,
    *,
    measure_fairness: bool = False,
) -> Selection:
    """Check `picks` against `alpha` and the side constraints, and compute each reported value.

    At `alpha=inf`, `alpha_max` is computed only with `measure_fairness`.
    """
    data, timed_out = problem.data, problem.settings.remaining_seconds == 0
    check_side_constraints(problem, picks)
    worst = None
    if measure_fairness or alpha < math.inf:
        worst = problem.radii.measure_fairness(picks)
        if worst.alpha > alpha:
            raise build_fairness_error(problem, alpha, picks, proved=False)
    with data.progress.stage("assigning rows", 0.5):
        return Selection(
            indices=picks.ids,
            diversity=problem.compute_diversity(picks),
            alpha_max=None if worst is None else worst.alpha,
            alpha=alpha,
            assignment=data.compute_assignment(picks),
            worst_row=None if worst is None else worst.row,
            objective=problem.settings.objective.name,
            metric=data.metric_spec.metric.name,
            labels=None if data.labels is None else data.labels[picks.ids],
            timed_out=timed_out,
        )


def check_side_constraints(problem: Problem, picks: Block) -> None:
    """The constraints are satisfiable, so a violation is a defect in a solver."""
    counts = np.bincount(problem.get_quotas(picks).groups, minlength=len(problem.min_counts))
    checks = {
        "k": len(picks) == problem.k and (picks.ids[1:] > picks.ids[:-1]).all(),
        "include": set(problem.include.ids.tolist()).issubset(picks.ids.tolist()),
        "candidates": picks.candidate_mask is None or picks.candidate_mask.all(),
        "quotas": ((problem.min_counts <= counts) & (counts <= problem.max_counts)).all(),
    }
    for name, is_satisfied in checks.items():
        if not is_satisfied:
            raise RuntimeError(f"Internal error: a solver returned picks that violate {name}.")


def build_fairness_error(
    problem: Problem,
    alpha: float | None,
    fairest: Block,
    proved: bool,
    uncovered_rows: Sequence[int] = (),
) -> FairnessError:
    """The error for an `alpha` that was not reached. None stands for any finite alpha.

    `uncovered_rows` are rows with an infinite ratio to `fairest`.
    """
    worst = problem.radii.measure_fairness(fairest)
    best = certify_selection(problem, fairest, worst.alpha, measure_fairness=True)
    target = t"any finite alpha" if alpha is None else t"{Argument('alpha', alpha)}"
    if worst.alpha == math.inf:
        first, *others = uncovered_rows or [worst.row]
        rows = t"{Location(first)}"
        for row in others:
            rows += t", {Location(row)}"
        remedy = (
            t"A fair radius of 0 requires a pick at distance 0 from {rows}. Relax "
            t"{Argument('include')}, {Argument('candidates')} or {Argument('quotas')}, raise k, or "
            t"pass {Argument('alpha', math.inf)}."
        )
    else:
        budget = Argument("time_limit" if best.timed_out else "effort")
        reachable = Argument("alpha", math.ceil(worst.alpha * 100) / 100)
        remedy = (
            t"The fairest found{PythonOnly(' (in .best)')} has alpha_max {worst.alpha:.6g}, at "
            t"{Location(worst.row)}. Ask for {reachable}"
            t" or {Argument('alpha', 'auto')}{'' if proved else t', or raise {budget}'}."
        )
    verdict = "exists" if proved else "was found"
    message = t"No selection of {problem.k} rows {verdict} at {target}. {remedy}"
    return FairnessError(message, best, proved)

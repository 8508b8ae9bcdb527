"""The constraint-generation loop: generate candidates, search locally, add violated clients."""

import logging
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Literal

from .._data.block import Block
from .working_set import WorkingSet

logger = logging.getLogger("fairspread")


@dataclass(frozen=True)
class Step:
    """What one iteration does. Each of its three parts is optional."""

    phase: Literal["feasibility", "improvement", "repair"]
    picks: Block
    generate_candidates: bool = False
    effort: float = 0
    """The budget of the local search, relative to the caller's `effort`."""
    optimize_objective: bool = True
    hints: dict[str, float] = field(default_factory=dict)
    """Optional fields of the `SearchTask`."""
    separation: Literal["estimate", "certify"] | None = None
    """How to scan for violated rows, if the picks cover the clients."""


@dataclass(frozen=True)
class IterationStats:
    picks: Block
    is_feasible: bool
    """The picks cover the clients that the working set had before separation."""
    violation_count: float
    """The estimated number of violated rows, or 0 without separation."""


type Phase[T] = Generator[Step, IterationStats, T]
"""Chooses each step from the statistics of the earlier ones, and then returns a result."""


def run_phase[T](working_set: WorkingSet, alpha: float, phase: Phase[T]) -> T:
    try:
        step = next(phase)
        while True:
            step = phase.send(_run_iteration(working_set, alpha, step))
    except StopIteration as stop:
        result: T = stop.value
        return result


def _run_iteration(working_set: WorkingSet, alpha: float, step: Step) -> IterationStats:
    picks, is_feasible, violation_count, start_time = step.picks, True, 0.0, time.monotonic()
    if step.generate_candidates:
        working_set.generate_candidates(picks, alpha)
    if step.effort:
        picks, is_feasible = working_set.run_local_search(
            picks, alpha, step.effort, step.optimize_objective, **step.hints
        )
    if is_feasible and step.separation:
        violation_count = working_set.add_violated_clients(
            picks, alpha, step.separation == "certify"
        )
    if logger.isEnabledFor(logging.DEBUG):
        logger.debug(
            "%s: alpha=%g score=%.6g feasible=%s violations=%d clients=%d candidates=%d "
            "scans=%d seconds=%.3f",
            step.phase,
            alpha,
            working_set.problem.compute_score(picks),
            is_feasible,
            violation_count,
            len(working_set.clients),
            len(working_set.candidates),
            working_set.problem.data.scan_count,
            time.monotonic() - start_time,
        )
    return IterationStats(picks, is_feasible, violation_count)

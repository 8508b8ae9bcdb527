"""The strategies that steer the constraint-generation loop at one alpha."""

import math
from dataclasses import replace

from .._data.block import Block
from .constraint_generation import Phase, Step
from .working_set import WorkingSet


def cover_clients(
    working_set: WorkingSet, picks: Block, alpha: float, effort: float
) -> Phase[tuple[Block, bool]]:
    """Search for picks that cover the clients, at any diversity."""
    step = Step("feasibility", picks, False, effort, False, {"improvement_budget": 0})
    stats = yield step
    can_retry = effort >= 1 and working_set.has_time and not working_set.has_all_candidates
    if can_retry and not stats.is_feasible:
        working_set.refine_radii(stats.picks)
        stats = yield replace(step, picks=stats.picks, generate_candidates=True)
    if stats.is_feasible:
        return stats.picks, True
    return working_set.pick_region_centers(stats.picks, alpha)


def find_feasible(
    working_set: WorkingSet,
    picks: Block,
    alpha: float,
    max_stalls: float = math.inf,
    certify: bool = True,
) -> Phase[tuple[Block, bool]]:
    """Search for picks that cover every row, until `max_stalls` scans made little progress.

    Without `certify`, the picks may violate a few rows, which `improve_diversity` then covers.
    """
    if alpha == math.inf:
        return picks, True
    if certify:
        working_set.complete_clients()
    is_feasible = working_set.compute_client_alpha(picks) <= alpha
    if not is_feasible:
        picks, is_feasible = yield from cover_clients(working_set, picks, alpha, 1)
    min_count, margin = math.inf, _Margin(working_set, alpha)
    noise_count = working_set.parameters.noise_violation_count
    while is_feasible and not working_set.has_all_clients:
        stats = yield Step("feasibility", picks, separation="certify" if certify else "estimate")
        if (count := stats.violation_count) <= (0 if certify else working_set.problem.k):
            break
        if count > max(min_count / 2, noise_count):
            max_stalls -= 1
            margin.widen()
        if max_stalls < 0:
            return picks, False
        min_count = min(min_count, count)
        step = margin.build_step(picks, count, 0)
        stats = yield replace(step, phase="feasibility", generate_candidates=count > noise_count)
        picks, is_feasible = stats.picks, stats.is_feasible
        if not is_feasible and (max_stalls == math.inf or count < working_set.problem.k):
            picks, is_feasible = yield from cover_clients(working_set, picks, alpha, 1)
    return picks, is_feasible


def improve_diversity(
    working_set: WorkingSet, start: Block, alpha: float, effort: float = 1.0
) -> Phase[Block]:
    """Return fair picks that are more diverse than `start`, or else `start`."""
    problem, parameters = working_set.problem, working_set.parameters
    if problem.k == 1 or problem.has_unique_selection:
        return start
    if alpha < math.inf:
        working_set.complete_clients()
    is_decomposed = working_set.is_decomposed
    # Each round starts with fresh penalties, which escapes from deep local optima.
    round_count = 1 if working_set.has_all_candidates else parameters.improvement_rounds
    if working_set.has_completed_clients:
        round_count = min(round_count, parameters.completed_improvement_rounds)
    round_count = int(round_count * max(1, problem.settings.effort) ** 0.5)
    if not is_decomposed:
        size_ratio = problem.data.row_count / working_set.size * problem.free_count / problem.k
        effort *= min(max(size_ratio, 1), parameters.max_improvement_effort)
    picks, count = start, 0.0
    is_feasible = alpha == math.inf or working_set.compute_client_alpha(start) <= alpha
    best = start if is_feasible else None
    for _ in range(round_count):
        if not working_set.has_time:
            break
        stats = yield Step("improvement", picks, True, effort / round_count)
        is_better = problem.compute_score(stats.picks) > problem.compute_score(picks)
        if stats.is_feasible and (is_better or count or best is None):
            picks = stats.picks
            if not working_set.has_all_clients and alpha < math.inf:
                count = (yield Step("improvement", picks, separation="estimate")).violation_count
            if not count and not working_set.uses_estimates:
                best = max(best or picks, picks, key=problem.compute_score)
        elif is_decomposed or best is None:
            break
    if not count and working_set.uses_estimates and alpha < math.inf:
        count = (yield Step("improvement", picks, separation="certify")).violation_count
    if count:
        return (yield from _repair_solution(working_set, picks, count, best or start, alpha))
    return max(best or picks, picks, key=problem.compute_score)


def _repair_solution(
    working_set: WorkingSet, picks: Block, count: float, fallback: Block, alpha: float
) -> Phase[Block]:
    """`picks` overfit the clients. Trade diversity for a margin until no row is violated."""
    problem, parameters = working_set.problem, working_set.parameters
    margin, step_fraction = _Margin(working_set, alpha), parameters.diversity_step
    target, min_score = problem.compute_score(picks), problem.compute_score(fallback)
    while target > min_score and working_set.has_time:
        step_target = target * (1 - step_fraction)
        stats = yield margin.build_step(picks, count, step_target)
        shortfall = 1 - problem.compute_score(stats.picks) / step_target
        if not stats.is_feasible or shortfall > parameters.max_shortfall:
            # An unreachable target leaves the diversity arbitrary, so maximize it again.
            stats = yield Step("repair", stats.picks, generate_candidates=True, effort=1)
        picks, previous_count = stats.picks, count
        if stats.is_feasible:
            count = (yield Step("repair", picks, separation="certify")).violation_count
            if not count:
                return max(fallback, picks, key=problem.compute_score)
            target = min(target, problem.compute_score(picks) / (1 - step_fraction))
        if not stats.is_feasible or count > max(
            previous_count / 2, parameters.noise_violation_count
        ):
            margin.widen()
            target *= 1 - step_fraction
            step_fraction = min(step_fraction * parameters.stall_growth, parameters.max_shortfall)
    return fallback


class _Margin:
    """Covers the clients at a stricter alpha, so that similar rows are covered too."""

    def __init__(self, working_set: WorkingSet, alpha: float) -> None:
        self._working_set, self._parameters, self._alpha = (
            working_set,
            working_set.parameters,
            alpha,
        )
        self._width = self._parameters.initial_margin

    def widen(self) -> None:
        self._width = min(self._width * self._parameters.stall_growth, self._parameters.max_margin)

    def build_step(self, picks: Block, violation_count: float, min_score: float) -> Step:
        """Few violations get few swaps, since each swap can uncover rows that are not clients."""
        parameters, score = self._parameters, self._working_set.problem.compute_score(picks)
        log_margin = self._width * self._working_set.median_log_violation
        hints = {
            "improvement_budget": parameters.margin_effort
            * min(1, violation_count / parameters.margin_violation_count),
            "margin_alpha": self._alpha * math.exp(-log_margin),
            "min_diversity_ratio": min_score / score if score else 0,
        }
        return Step("repair", picks, False, 1, min_score > 0, hints)

"""The values of alpha to search at: the requested one, the lowest reachable, or a frontier."""

import math
import sys

import numpy as np

from .._data.block import Block
from .._model.alpha_grid import STEPS_PER_UNIT, get_previous_alpha, round_up_alpha
from .._model.certification import build_fairness_error, certify_selection
from .._model.problem import Problem
from .._model.results import Frontier, Selection
from .._radii.fairness import RatioThreshold
from . import phases
from .constraint_generation import run_phase
from .construction import generate_baselines
from .graph_cover import GraphCover, create_graph_cover
from .parameters import DEFAULT_PARAMETERS, SearchParameters
from .working_set import WorkingSet

_MAX_FINITE_ALPHA = 1e100
_ALPHA_GROWTH = 1.1
"""The factor on alpha - 1 after a failure."""
_MAX_GROWN_ALPHA = 10
"""Above it, a row with an infinite ratio is taken to be impossible to cover."""
_MAX_ROWS_LISTED = 8


def search_selection(
    problem: Problem, alpha: float | None, parameters: SearchParameters = DEFAULT_PARAMETERS
) -> Selection:
    """The most diverse selection found at `alpha`, or at the lowest alpha reached if it is None."""
    if alpha == math.inf:
        working_set = WorkingSet(problem, parameters, needs_clients=False)
        return certify_selection(problem, _solve_unconstrained(working_set), alpha)
    graph = create_graph_cover(problem, parameters)
    working_set = WorkingSet(problem, parameters, needs_clients=True, has_graph=graph is not None)
    # The first feasible picks are rarely returned, so without a deadline their proof can wait.
    has_deadline = problem.settings.deadline < math.inf
    start, reached = _find_initial_solution(working_set, graph, alpha, certify=has_deadline)
    baselines = [] if graph and graph.is_tight else [*generate_baselines(problem, is_fair=True)]

    def improve_start(start: Block, reached: float) -> Block:
        fair_baselines = (b for b in baselines if working_set.measure_alpha(b) <= reached)
        return _improve(
            working_set, max([start, *fair_baselines], key=problem.compute_score), reached
        )

    picks = improve_start(start, reached)
    if working_set.measure_alpha(picks) > reached:
        start, raised = (
            _raise_alpha(working_set, start, reached, True) if not alpha else (start, math.inf)
        )
        if raised == math.inf:
            start, raised = _find_initial_solution(working_set, graph, alpha)
        picks = improve_start(start, raised)
    alpha_max = working_set.measure_alpha(picks)
    return certify_selection(problem, picks, alpha or round_up_alpha(alpha_max))


def trace_frontier(
    problem: Problem, alphas: list[float] | None, parameters: SearchParameters = DEFAULT_PARAMETERS
) -> Frontier:
    graph, progress = create_graph_cover(problem, parameters), problem.data.progress
    working_set = WorkingSet(problem, parameters, needs_clients=True, has_graph=graph is not None)
    lowest = alphas[0] if alphas else None
    picks, lowest = _find_initial_solution(working_set, graph, lowest)
    solutions: list[tuple[Block, float]] = []

    def add_solution(start: Block, alpha: float, effort: float = 1.0) -> Block:
        improved = _improve(working_set, start, alpha, effort)
        solutions.append((improved, working_set.measure_alpha(improved)))
        return improved

    with progress.stage(None, 0.1):
        picks_at_infinity = _solve_unconstrained(working_set)
        solutions.append((picks_at_infinity, working_set.measure_alpha(picks_at_infinity)))
    alphas = alphas or _interpolate_alphas(lowest, solutions[0][1] or lowest)
    for index, alpha in enumerate(alphas):  # each starts from the solution at the previous alpha
        with progress.stage(None, 0.6 / (len(alphas) - index)):
            picks = add_solution(picks, alpha)
    for index, (alpha, (picks, _)) in enumerate(zip(alphas[-2::-1], solutions[:1:-1], strict=True)):
        with progress.stage(None, 0.9 / (len(alphas) - index)):  # and again from the next
            picks, is_feasible = _find_feasible(working_set, picks, alpha, 1, certify=False)
            if is_feasible:
                add_solution(picks, alpha, effort=0.3)

    # Each alpha takes the best of all solutions that meet it, so diversity is monotone.
    solutions.sort(key=lambda solution: -problem.compute_score(solution[0]))
    best = [next(picks for picks, alpha_max in solutions if alpha_max <= alpha) for alpha in alphas]
    pairs = zip(best, alphas, strict=True)
    return Frontier(
        tuple(certify_selection(problem, *pair, measure_fairness=True) for pair in pairs)
    )


def _interpolate_alphas(lowest: float, unconstrained: float) -> list[float]:
    """Denser near `lowest`, where diversity changes fastest."""
    span = max(0.0, min(unconstrained, 3 * lowest) - lowest)
    steps = {round((lowest + span * t**1.5) * STEPS_PER_UNIT) for t in np.arange(1, 7) / 7}
    grid = (step / STEPS_PER_UNIT for step in sorted(steps))
    return [lowest, *(alpha for alpha in grid if lowest < alpha < unconstrained), math.inf]


def _improve(working_set: WorkingSet, picks: Block, alpha: float, effort: float = 1.0) -> Block:
    with working_set.problem.data.progress.stage("improving", 0.8):
        return run_phase(
            working_set, alpha, phases.improve_diversity(working_set, picks, alpha, effort)
        )


def _find_feasible(
    working_set: WorkingSet,
    picks: Block,
    alpha: float,
    max_stalls: float = math.inf,
    certify: bool = True,
) -> tuple[Block, bool]:
    phase = phases.find_feasible(working_set, picks, alpha, max_stalls, certify)
    return run_phase(working_set, alpha, phase)


def _solve_unconstrained(working_set: WorkingSet) -> Block:
    problem = working_set.problem
    starts = [working_set.construct_diverse_picks(), *generate_baselines(problem, is_fair=False)]
    return _improve(working_set, max(starts, key=problem.compute_score), math.inf)


def _find_initial_solution(
    working_set: WorkingSet, graph: GraphCover | None, alpha: float | None, certify: bool = True
) -> tuple[Block, float]:
    """Picks that cover every row, by estimate unless `certify`, and the alpha at which they do."""
    problem = working_set.problem
    with problem.data.progress.stage("finding a fair selection", 0.5):
        if alpha and graph:
            if picks := graph.find_picks(alpha):
                return picks, alpha
        elif alpha:
            start = working_set.construct_central_picks()
            picks, is_feasible = _find_feasible(working_set, start, alpha, certify=certify)
            if is_feasible:
                return picks, alpha
        working_set.reset()
        if alpha and not problem.radii.has_all_radii:
            del problem.radii  # its estimates depend on the earlier queries
        # The rest does not depend on alpha, so the value in an error is met when requested.
        picks = graph.minimize_alpha() if graph else None
        if not picks:
            picks, reached = _minimize_alpha(working_set, certify or bool(alpha))
            if not alpha and not certify and reached <= _MAX_FINITE_ALPHA:
                return picks, reached
        alpha_max = working_set.measure_alpha(picks)
    if alpha_max > (alpha or _MAX_FINITE_ALPHA):
        uncovered = []
        if alpha_max == math.inf:
            threshold = RatioThreshold(sys.float_info.max)
            uncovered = sorted(
                problem.radii.find_violations(picks, threshold, _MAX_ROWS_LISTED, 0).ids.tolist()
            )
        raise build_fairness_error(problem, alpha, picks, problem.has_unique_selection, uncovered)
    return picks, alpha or round_up_alpha(alpha_max)


def _minimize_alpha(working_set: WorkingSet, certify: bool) -> tuple[Block, float]:
    """The fairest picks found and their alpha: by bisection on the clients, then on all rows."""
    picks = working_set.construct_central_picks()
    working_set.add_hard_clients(picks)
    if working_set.compute_client_alpha(picks) > _MAX_FINITE_ALPHA:
        picks, is_feasible = _find_feasible(working_set, picks, _MAX_FINITE_ALPHA)
        if not is_feasible:
            return picks, math.inf

    # A failure uses its whole budget, so bisect at low effort and then descend at full effort.
    # On a sample of wide rows, full effort only overfits.
    reached, efforts = _get_client_alpha(working_set, picks), [working_set.parameters.probe_effort]
    if working_set.has_all_clients or working_set.problem.data.metric_spec.is_low_dimensional:
        efforts.append(1)
    for effort in efforts:
        failed = 0.0
        while reached > 1 and (alpha := get_previous_alpha(reached)) > failed:
            if effort < 1:  # alpha 1 comes first, since it is often feasible
                alpha = min(alpha, round_up_alpha(math.sqrt(reached * failed)))
            phase = phases.cover_clients(working_set, picks, alpha, effort)
            trial, is_feasible = run_phase(working_set, alpha, phase)
            if is_feasible:
                picks, reached = trial, min(alpha, _get_client_alpha(working_set, trial))
            else:
                failed = alpha
    return _raise_alpha(working_set, picks, reached, certify)


def _raise_alpha(
    working_set: WorkingSet, picks: Block, alpha: float, certify: bool
) -> tuple[Block, float]:
    """From `alpha` upward, the first value at which all rows are covered, with those picks."""
    while True:
        max_stalls = working_set.parameters.max_stalls
        trial, is_feasible = _find_feasible(working_set, picks, alpha, max_stalls, certify)
        if is_feasible:
            return trial, alpha
        picks = min(picks, trial, key=working_set.compute_client_alpha)
        is_finite = working_set.compute_client_alpha(picks) <= _MAX_FINITE_ALPHA
        if not is_finite and alpha > _MAX_GROWN_ALPHA:
            return picks, math.inf
        alpha = round_up_alpha(
            max(math.nextafter(alpha, math.inf), 1 + (alpha - 1) * _ALPHA_GROWTH)
        )
        if not working_set.has_time and is_finite:
            alpha = max(alpha, _get_client_alpha(working_set, picks))


def _get_client_alpha(working_set: WorkingSet, picks: Block) -> float:
    return round_up_alpha(min(working_set.compute_client_alpha(picks), _MAX_FINITE_ALPHA))

"""The simplest search that meets α: a seeded random walk over swaps, which keeps its best state."""

import functools
import random
import time
from typing import NamedTuple

import numpy as np

from .._backends.metric_spec import MetricSpec
from .._backends.protocol import SearchTask, compute_ratios
from .._model.objectives import OBJECTIVES
from .._types import Floats
from ._distances import LazyDistanceMatrix
from ._objectives import FORMULAS
from ._quotas import is_extendable

_STEPS_PER_PICK = 60
_NOISE_PROBABILITY = 0.15
"""The fraction of choices made at random, by which the walk leaves local optima."""


class Score(NamedTuple):
    """Compared lexicographically. Higher is better."""

    fairness: float
    """Minus the worst ratio, or minus α if that is met."""
    covered_count: int
    diversity: float


def search_swaps(spec: MetricSpec, task: SearchTask) -> tuple[list[int], bool]:
    deadline = time.monotonic() + task.time_limit
    walk = _RandomWalk(spec, task)
    best = picks = task.start.tolist()
    best_score = score = walk.compute_score(picks)
    steps = task.effort * _STEPS_PER_PICK * (task.quotas.k + 2)
    improvement_steps = task.improvement_budget * steps if task.optimize_objective else 0
    while True:
        if best_score.covered_count == len(task.clients):
            steps = min(steps, improvement_steps)
        if steps <= 0 or time.monotonic() >= deadline:
            break
        steps -= 1
        is_fair = score.covered_count == len(task.clients)
        swapped = walk.propose_swap(picks)
        swapped_score = walk.compute_score(swapped)
        if not is_fair or swapped_score >= score or walk.draw_noise():
            picks, score = swapped, swapped_score
        if score > best_score:
            best, best_score = picks, score
    return best, best_score.covered_count == len(task.clients)


class _RandomWalk:
    def __init__(self, spec: MetricSpec, task: SearchTask) -> None:
        self.task, self.random = task, random.Random(task.seed)
        self.candidates = LazyDistanceMatrix(spec, task.candidates.values)
        clients = LazyDistanceMatrix(spec, task.clients.values)

        @functools.lru_cache(maxsize=4 * task.quotas.k + 64)
        def compute_client_ratios(candidate: int) -> Floats:
            [distances] = clients.iterate_distances(task.candidates.values[[candidate]])
            return compute_ratios(distances, task.radii)

        self._compute_client_ratios = compute_client_ratios

    def draw_noise(self) -> bool:
        return self.random.random() < _NOISE_PROBABILITY

    def compute_score(self, picks: list[int]) -> Score:
        ratios = self._stack_ratios(picks).min(axis=0)
        objective, fixed_count = self.task.objective, self.task.fixed_count
        table = self.candidates.get_submatrix(picks)
        if OBJECTIVES[objective].is_bottleneck:
            table[:fixed_count, :fixed_count] = np.inf
        return Score(
            -float(ratios.max(initial=self.task.alpha)),
            int((ratios <= self.task.alpha).sum()),
            FORMULAS[objective](table) if len(picks) > 1 else 0.0,
        )

    def propose_swap(self, picks: list[int]) -> list[int]:
        """Add a candidate, and remove the pick whose removal uncovers the fewest clients."""
        entering = self._choose_entering(picks)
        if entering in picks:
            return picks
        covers = self._stack_ratios([*picks, entering]) <= self.task.alpha
        losses = (covers & (covers.sum(axis=0) == 1)).sum(axis=1)
        slots = list(range(self.task.fixed_count, len(picks)))
        self.random.shuffle(slots)
        if not self.draw_noise():
            slots.sort(key=lambda slot: losses[slot])
        swaps = ([*picks[:slot], entering, *picks[slot + 1 :]] for slot in slots)
        return next((new for new in swaps if is_extendable(self.task.quotas, new)), picks)

    def _choose_entering(self, picks: list[int]) -> int:
        """Usually a candidate that covers some violated client; otherwise any."""
        task = self.task
        violated = np.flatnonzero(self._stack_ratios(picks).min(axis=0) > task.alpha).tolist()
        if violated and not self.draw_noise():
            client = self.random.choice(violated)
            [distances] = self.candidates.iterate_distances(task.clients.values[[client]])
            covering = np.flatnonzero(compute_ratios(distances, task.radii[client]) <= task.alpha)
            if covering.size:
                return int(covering[self.random.randrange(covering.size)])
        return self.random.randrange(len(self.candidates))

    def _stack_ratios(self, picks: list[int]) -> Floats:
        ratios = np.array([self._compute_client_ratios(pick) for pick in picks])
        ratios[: self.task.fixed_count] = np.inf
        return ratios

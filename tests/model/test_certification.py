"""No invalid picks become a `Selection`."""

import math

import numpy as np
import pytest

import fairspread as fs
from fairspread._api.datasets import active_backend, open_dataset
from fairspread._model.alpha_grid import get_previous_alpha, round_up_alpha
from fairspread._model.certification import certify_selection
from fairspread._model.objectives import MAX_MIN
from fairspread._model.problem import Problem, Settings
from fairspread.reference._backend import ReferenceBackend, ReferenceSolvers

X = [0, 1, 3, 7, 15, 31]


def certify(ids, alpha):
    attributes = {"candidates": [0, 1, 3, 4, 5], "groups": list("aaabbb")}
    with open_dataset(X, "euclidean", 1, False, **attributes) as data:
        problem = Problem(data, 3, Settings(MAX_MIN), include=[0], quotas={"b": 2})
        return certify_selection(problem, data.take(np.array(ids)), alpha)


def test_valid_picks_are_measured():
    selection = certify([0, 3, 5], 1.5)
    assert (selection.diversity, selection.alpha_max, selection.worst_row) == (7, 1.5, 2)


@pytest.mark.parametrize(
    ("ids", "constraint"),
    [
        ([0, 3], "k"),
        ([0, 3, 3], "k"),
        ([1, 3, 4], "include"),
        ([0, 2, 4], "candidates"),
        ([0, 1, 4], "quotas"),
    ],
)
def test_violated_side_constraint_is_an_error(ids, constraint):
    with pytest.raises(RuntimeError, match=f"violate {constraint}"):
        certify(ids, math.inf)


def test_violated_alpha_is_a_fairness_error():
    with pytest.raises(fs.FairnessError) as caught:
        certify([0, 3, 5], 1.49)
    assert caught.value.best.alpha_max == 1.5


@pytest.mark.parametrize(
    ("included", "error", "message"),
    [(0, fs.FairnessError, "alpha"), (99, RuntimeError, "violate include")],
)
def test_solver_that_misreports_feasibility_is_caught(included, error, message):
    class FaultySolvers(ReferenceSolvers):
        def run_local_search(self, task):
            return np.arange(task.quotas.k), True

    class FaultyBackend(ReferenceBackend):
        def create_solvers(self):
            return FaultySolvers(super().create_solvers().spec)

    with active_backend.set(FaultyBackend), pytest.raises(error, match=message):
        fs.select(np.arange(100) ** 3, 10, alpha=1.2, include=[included])


@pytest.mark.parametrize(
    ("alpha", "rounded", "previous"),
    [
        (1.01, 1.05, 1),
        (1.05, 1.05, 1),
        (math.nextafter(1.15, 2), 1.2, 1.15),
        (1e20, 1e20, math.nextafter(1e20, 0)),
    ],
)
def test_alpha_grid(alpha, rounded, previous):
    assert (round_up_alpha(alpha), get_previous_alpha(alpha)) == (rounded, previous)

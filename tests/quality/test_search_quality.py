"""Seeded regression cases for the large-input paths of the search.

Each bound is a few percent from what several seeds reach. Region centers at alpha 2, or a search
that skipped a phase, would fail them.
"""

import math
from typing import NamedTuple

import pytest

from common import make_points
from fairspread._api.datasets import open_dataset
from fairspread._model.problem import Problem, Settings
from fairspread._search.alpha_search import search_selection


class Case(NamedTuple):
    distribution: str
    row_count: int
    column_count: int
    k: int
    objective: str
    alpha: float | None
    max_alpha: float
    min_diversity: float
    max_scans: int


CASES = [
    # Sampled radii and constraint generation.
    Case("normal", 50_000, 16, 10, "max-min", 1.2, 1.2, 6.7, 18),
    Case("clusters", 50_000, 8, 12, "sum-min", None, 1.05, 75, 45),
    Case("uniform", 50_000, 6, 12, "max-sum", 1.25, 1.25, 89, 28),
    # Exact radii, with a sample of clients and with all of them.
    Case("uniform", 160_000, 2, 30, "max-min", 1.4, 1.4, 0.205, 20),
    Case("normal", 20_000, 32, 40, "max-min", None, 1, 4.8, 15),
    Case("clusters", 30_000, 2, 40, "max-sum", None, 1.1, 3800, 14),
    # The neighbor graph and decomposition.
    Case("normal", 10_000, 2, 500, "max-min", None, 1.15, 0.098, 5),
    Case("clusters", 8000, 12, 400, "sum-min", None, 1.05, 820, 8),
    # No fairness.
    Case("uniform", 50_000, 2, 15, "max-min", math.inf, math.inf, 0.328, 5),
    Case("normal", 30_000, 3, 1500, "max-min", math.inf, math.inf, 0.365, 5),
]


def run_case(case):
    X = make_points(case.distribution, case.row_count, case.column_count)
    settings = Settings.from_arguments(case.objective, 0.5, None, 0)
    with open_dataset(X, "euclidean", None, False) as data:
        return search_selection(Problem(data, case.k, settings), case.alpha), data.scan_count


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case[:6])))
def test_diversity_alpha_and_scan_count(case):
    picked, scan_count = run_case(case)
    assert picked.alpha <= case.max_alpha
    assert picked.diversity >= case.min_diversity
    assert scan_count <= case.max_scans

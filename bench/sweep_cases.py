"""The parameter sweep's cases: the valid combinations, and a covering array of them."""

import heapq
import itertools
import random
from typing import NamedTuple

from harness import OBJECTIVES, choose_by_tier

METHODS = ("search", "exact", "greedy", "paper", "paper-lp")
"""These calls are `select` with that method."""
SOLVERS = {
    "fmmd_s": "max-min",
    "max_sum_local_search": "max-sum",
    "greedy_pairs": "max-sum",
    "sum_min_coreset": "sum-min",
    "sum_min_lp": "sum-min",
}
RADIUS_CALLS = ("fair_radii", "fair_regions", "evaluate")
SEARCH_CALLS = ("search", "exact", "frontier")


class SweepCase(NamedTuple):
    """One value for each parameter; None where the parameter does not apply."""

    call: str
    interface: str
    objective: str | None
    alpha: str | None
    metric: str
    constraint: str
    n: int
    d: int | None
    k: int | str
    dtype: str
    data: str

    @property
    def pick_count(self):
        return self.n // 2 if self.k == "n/2" else self.k

    @property
    def column_count(self):
        return self.d or {"haversine": 2, "precomputed": 8}[self.metric]

    @property
    def compares_all_pairs(self):
        if self.call in ("greedy", "paper"):
            return self.alpha != "inf" or (self.call, self.objective) == ("paper", "max-sum")
        return self.call not in ("search", "frontier", "gmm", "fmmd_s", "sum_min_coreset")


PARAMETER_VALUES = SweepCase(
    call=(*METHODS, "frontier", *RADIUS_CALLS, "gmm", *SOLVERS, "compare"),
    interface=("library", "estimator", "command"),
    objective=OBJECTIVES,
    alpha=("auto", "2", "inf"),
    metric=(
        *("euclidean", "manhattan", "cosine", "angular"),
        *("haversine", "jaccard", "hamming", "precomputed"),
    ),
    constraint=("none", "weights", "candidates", "include", "quotas"),
    n=(100, 1000, 10_000, 100_000, 1_000_000)[: choose_by_tier(1, 2, None)],
    d=(2, 8, 64, 1536),
    k=(2, 20, 200, "n/2"),
    dtype=("float32", "float64"),
    data=("heavy-tailed", "curved", "skewed"),
)


def _is_supported(case):
    """Whether the interface supports the case, and a feasible selection is guaranteed."""
    if case.call in SEARCH_CALLS:
        supported_constraints = PARAMETER_VALUES.constraint
    elif case.call in (*RADIUS_CALLS, "compare"):
        supported_constraints = ("none", "weights", "candidates")
    elif case.call in METHODS:
        supported_constraints = ("none", "weights")
    else:
        supported_constraints = (
            ("none",) if case.call in ("gmm", "greedy_pairs") else ("none", "quotas")
        )
    is_supported_by = {
        "library": True,
        "estimator": case.call in METHODS and case.constraint in ("none", "weights"),
        # A matrix comes in a .npy file, which has no columns for the side constraints.
        "command": case.call in (*METHODS, "frontier", "evaluate", "compare")
        and (case.metric != "precomputed" or case.constraint in ("none", "include")),
    }
    return (
        is_supported_by[case.interface]
        and case.constraint in supported_constraints
        and case.pick_count <= case.n // 2
        and (case.call != "paper-lp" or case.objective == "sum-min")
        and (case.metric not in ("jaccard", "hamming") or case.d >= 64)
        and (
            case.alpha != "2"
            or (case.metric != "cosine" and case.constraint in ("none", "weights"))
        )
    )


def _is_tractable(case):
    """Whether the case is small enough for the time complexity of its call."""
    n, k, d = case.n, case.pick_count, max(case.column_count, 16)
    has_tree = case.call in RADIUS_CALLS and case.column_count == 2
    return (
        n * case.column_count <= 2e8
        and n * k * d <= 4e9
        and (case.metric != "precomputed" or n <= 10_000)
        and (not case.compares_all_pairs or has_tree or n * n * d <= 2e11)
        and (case.call != "greedy_pairs" or n * n * k * d <= 2e11)
        and (case.call not in (*SOLVERS, "paper") or (k <= 200 and n * k * k <= 1e9))
        and (case.call not in ("exact", "paper-lp", "sum_min_lp", "compare") or n == 100)
        and (case.call != "frontier" or n <= 100_000)
    )


def _draw_case(rng):
    case = SweepCase(*map(rng.choice, PARAMETER_VALUES))
    return case._replace(
        objective=case.objective if case.call in (*METHODS, "frontier") else None,
        alpha=case.alpha if case.call in METHODS else None,
        d=None if case.metric in ("haversine", "precomputed") else case.d,
    )


def build_covering_array(strength):
    """Return cases that cover each combination of `strength` values in a large random sample."""
    rng = random.Random(0)
    random_cases = (_draw_case(rng) for _ in range(choose_by_tier(2000, 20_000, 100_000)))
    allowed = [case for case in random_cases if _is_supported(case) and _is_tractable(case)]

    def get_interactions(case):
        applicable = (parameter for parameter in enumerate(case) if parameter[1] is not None)
        return set(itertools.combinations(applicable, strength))

    # Lazy greedy set cover: a gain only decreases, so it is recomputed only at the top of the heap.
    queue = [(-len(get_interactions(case)), index) for index, case in enumerate(allowed)]
    heapq.heapify(queue)
    covered, chosen = set(), []
    while queue:
        _, index = heapq.heappop(queue)
        uncovered = get_interactions(allowed[index]) - covered
        if uncovered and queue and -len(uncovered) > queue[0][0]:
            heapq.heappush(queue, (-len(uncovered), index))
        elif uncovered:
            covered |= uncovered
            chosen.append(allowed[index])
    return sorted(chosen, key=lambda case: (case.n, case.column_count, case.data, case.dtype))

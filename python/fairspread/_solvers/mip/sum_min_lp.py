"""Sum-min under quotas by LP rounding, after Bhaskara, Ghadiri, Mirrokni and Svensson (2016).

A *ball* (i, ρ) means that row i is selected and its nearest other pick is at distance ρ. The LP
maximises the total radius of k fractional balls, with each row within ρ/2 of at most one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._backends.protocol import DistanceBackend, Quotas
from ..._backends.row_matrix import RowMatrix
from ..._model.objectives import SUM_MIN, PickDistances
from ..._runtime.random import create_generator
from ..._types import NO_ROWS, Array, Floats, Indices, Mask
from .limits import check_lp_size
from .solver import HighsModel, OptimalSolution

RADIUS_RATIO = 1.1
REPETITIONS = 32
_TOLERANCE = 1e-7
_BATCH_SIZE = 100


@dataclass(frozen=True)
class Balls:
    centers: Indices
    radii: Floats

    def __getitem__(self, index: Array) -> Balls:
        return Balls(self.centers[index], self.radii[index])


def round_lp(backend: DistanceBackend, rows: RowMatrix, quotas: Quotas, seed: int) -> Indices:
    """Solve the LP and return the best selection from REPETITIONS randomised roundings."""
    check_lp_size(len(rows))
    distances, solvers = backend.compute_distances(rows, rows), backend.create_solvers()
    balls, values = PackingLp(distances, quotas).solve()
    generator = create_generator(seed, "LP rounding")

    def generate_selections() -> Iterator[Indices]:
        for _ in range(REPETITIONS):
            rounded = balls[
                round_dependently(values, balls.centers, quotas.groups[balls.centers], generator)
            ]
            if not _satisfies_quotas(quotas, rounded.centers):  # due to HiGHS's tolerance
                yield solvers.complete_selection(rows, quotas, NO_ROWS, None)
                continue
            yield rounded.centers
            sparse = _sparsify_balls(rounded, distances, generator)
            yield solvers.complete_selection(rows, quotas, sparse.centers, None)
            yield solvers.complete_outside_balls(rows, quotas, sparse.centers, sparse.radii / 4)

    selections = map(np.sort, generate_selections())
    return max(
        selections, key=lambda picks: SUM_MIN.compute_value(PickDistances(backend, rows[picks]))
    )


class PackingLp:
    """The ball-packing LP, solved by column generation (balls) and row generation (packing)."""

    def __init__(self, distances: Floats, quotas: Quotas) -> None:
        n = len(distances)
        self._distances, self._quotas = distances, quotas
        self._distance_unit = float(distances.max()) or 1.0
        self._radii, self._is_pending = _build_radius_grid(distances, self._distance_unit)
        self._model = model = HighsModel()
        self._center_rows = model.add_rows([NO_ROWS] * n, upper=1)
        self._quota_rows = model.add_rows(
            [NO_ROWS] * len(quotas.low), lower=quotas.low, upper=quotas.high
        )
        self._cardinality_row = model.add_rows([NO_ROWS], lower=quotas.k, upper=quotas.k)
        # The points that have a packing row, and the indices of those rows in the model.
        self._packed_points = self._packing_rows = NO_ROWS
        self._balls = Balls(NO_ROWS, np.empty(0))
        self._add_balls(Balls(np.arange(n), np.zeros(n)))

    def solve(self) -> tuple[Balls, Floats]:
        """Return the balls in the support of the optimum, by ascending center, and their values."""
        while True:
            optimum = self._model.solve()
            assert optimum is not None, "balls of radius 0 satisfy any feasible quotas"
            support = np.flatnonzero(optimum.values > _TOLERANCE)
            support = support[np.argsort(self._balls.centers[support], kind="stable")]
            balls, values = self._balls[support], optimum.values[support]
            if not (self._add_violated_rows(balls, values) or self._add_improving_columns(optimum)):
                return balls, values

    def _add_violated_rows(self, balls: Balls, values: Floats) -> bool:
        membership = self._compute_membership(balls, np.arange(len(self._distances)))
        violations = values @ membership - 1
        violations[self._packed_points] = 0
        # Points in the same balls of the support would give nearly identical rows.
        violated = _find_top_positive(violations, len(violations))
        first_indices = np.unique(
            np.packbits(membership[:, violated], axis=0), axis=1, return_index=True
        )[1]
        violated = violated[np.sort(first_indices)[:_BATCH_SIZE]]
        columns = [np.flatnonzero(row) for row in self._compute_membership(self._balls, violated).T]
        self._packing_rows = np.append(self._packing_rows, self._model.add_rows(columns, upper=1))
        self._packed_points = np.append(self._packed_points, violated)
        return len(violated) > 0

    def _add_improving_columns(self, optimum: OptimalSolution) -> bool:
        duals = optimum.row_duals
        packing_cost = np.zeros((len(self._distances), len(self._radii) + 1))
        all_centers = np.arange(len(packing_cost))
        for point, dual in zip(self._packed_points, duals[self._packing_rows], strict=True):
            if dual:
                first = np.searchsorted(self._radii / 2, self._distances[point], side="right")
                packing_cost[all_centers, first] += dual
        reduced_costs = np.where(
            self._is_pending,
            self._radii / self._distance_unit - packing_cost.cumsum(1)[:, :-1],
            -np.inf,
        )
        quota_cost = (
            duals[self._center_rows]
            + duals[self._quota_rows][self._quotas.groups]
            + duals[self._cardinality_row]
        )
        centers = _find_top_positive(
            reduced_costs.max(axis=1) - quota_cost, max(_BATCH_SIZE, self._quotas.k)
        )
        if len(centers):
            radius_indices = reduced_costs[centers].argmax(axis=1)
            self._is_pending[centers, radius_indices] = False
            self._add_balls(Balls(centers, self._radii[radius_indices]))
        return len(centers) > 0

    def _add_balls(self, added: Balls) -> None:
        quota_rows = self._quota_rows[self._quotas.groups]
        rows = [
            np.concatenate(
                [
                    [self._center_rows[i], quota_rows[i]],
                    self._cardinality_row,
                    self._packing_rows[membership],
                ]
            )
            for i, membership in zip(
                added.centers, self._compute_membership(added, self._packed_points), strict=True
            )
        ]
        self._model.add_columns(added.radii / self._distance_unit, rows=rows)
        existing = self._balls
        self._balls = Balls(
            np.append(existing.centers, added.centers), np.append(existing.radii, added.radii)
        )

    def _compute_membership(self, balls: Balls, points: Indices) -> Mask:
        return self._distances[np.ix_(balls.centers, points)] < balls.radii[:, None] / 2


def _build_radius_grid(distances: Floats, max_distance: float) -> tuple[Floats, Mask]:
    """Return a geometric grid of radii, and a mask of those that each row's distances round to."""
    min_distance = min(row.min(where=row > 0, initial=max_distance) for row in distances)
    step_count = (
        math.ceil((math.log(max_distance) - math.log(min_distance)) / math.log(RADIUS_RATIO)) + 1
    )
    radii = max_distance * RADIUS_RATIO ** np.arange(-step_count, 1.0)
    is_attained = np.zeros((len(distances), len(radii)), bool)
    for row, mask in zip(distances, is_attained, strict=True):
        mask[np.searchsorted(radii, row[row > 0], side="right") - 1] = True
    return radii, is_attained


def _find_top_positive(scores: Floats, count: int) -> Indices:
    """Return the indices of up to `count` scores above the tolerance, in descending order."""
    order = np.argsort(-scores, kind="stable")[:count]
    return order[scores[order] > _TOLERANCE]


def round_dependently(
    values: Floats, centers: Indices, groups: Indices, generator: np.random.Generator
) -> Mask:
    """Dependent rounding: preserves each expected value, and rounds each sum over a center, a
    group or all balls to its floor or ceiling."""
    x = values.tolist()

    def is_fractional(ball: int) -> bool:
        return bool(_TOLERANCE < x[ball] < 1 - _TOLERANCE)

    for partition in (centers, groups, np.zeros_like(groups)):
        unpaired: dict[int, int] = {}
        for b, part in enumerate(partition.tolist()):
            if not is_fractional(b):
                continue
            a = unpaired.get(part)
            if a is not None and is_fractional(a):
                up, down = min(1 - x[a], x[b]), min(x[a], 1 - x[b])
                shift = up if generator.random() < down / (up + down) else -down
                x[a], x[b] = x[a] + shift, x[b] - shift
            if is_fractional(b):
                unpaired[part] = b
    return np.array(x) > 0.5


def _satisfies_quotas(quotas: Quotas, picks: Indices) -> bool:
    counts = np.bincount(quotas.groups[picks], minlength=len(quotas.low))
    in_bounds = (quotas.low <= counts) & (counts <= quotas.high)
    return len(picks) == len(np.unique(picks)) == quotas.k and bool(in_bounds.all())


def _sparsify_balls(balls: Balls, distances: Floats, generator: np.random.Generator) -> Balls:
    """Sample half of the balls; drop those centered within ρ/2 of one of equal or larger ρ."""
    half = balls[(generator.random(len(balls.radii)) < 0.5) & (balls.radii > 0)]
    conflicts = distances[np.ix_(half.centers, half.centers)] < half.radii / 2
    np.fill_diagonal(conflicts, False)
    return half[np.flatnonzero(~(conflicts & (half.radii >= half.radii[:, None])).any(axis=1))]

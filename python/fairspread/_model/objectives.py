"""The table of objectives. docs/architecture.md says how to add one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .._backends.protocol import DistanceBackend
from .._backends.row_matrix import RowMatrix
from .._types import Floats

Objective = Literal["max-min", "max-sum", "sum-min"]


@dataclass(frozen=True)
class PickDistances:
    """Distances among picks, which are in ascending order of row index, computed on first use."""

    backend: DistanceBackend
    rows: RowMatrix

    @functools.cached_property
    def pair_sum(self) -> float:
        return self.backend.sum_pair_distances(self.rows)

    @functools.cached_property
    def nearest(self) -> Floats:
        """Each pick's distance to its nearest other pick."""
        return self.backend.find_kth_distances(self.rows, self.rows, None, 2)


@dataclass(frozen=True)
class ObjectiveSpec:
    name: str
    """Also the key of its implementation in each backend's local search."""
    description: str
    """The formula in words, for the command's summary."""
    formula: Callable[[PickDistances], float]
    """The value of two or more picks, which the search maximizes."""
    sums_all_pairs: bool = False
    """A pick contributes its distances to all other picks, and not just to the nearest."""
    is_bottleneck: bool = False
    """The value is the minimum of `PickDistances.nearest`."""

    def compute_value(self, distances: PickDistances) -> float:
        return float(self.formula(distances)) if len(distances.rows) > 1 else 0.0


MAX_MIN = ObjectiveSpec(
    "max-min",
    "the smallest distance between two picks",
    lambda picks: picks.nearest.min(),
    is_bottleneck=True,
)
MAX_SUM = ObjectiveSpec(
    "max-sum",
    "the sum of the distances between all picks",
    lambda picks: picks.pair_sum,
    sums_all_pairs=True,
)
SUM_MIN = ObjectiveSpec(
    "sum-min",
    "the sum of each pick's distance to its nearest other pick",
    # cumsum adds sequentially, as the backends do. sum would add pairwise.
    lambda picks: picks.nearest.cumsum()[-1],
)

OBJECTIVES = {spec.name: spec for spec in (MAX_MIN, MAX_SUM, SUM_MIN)}

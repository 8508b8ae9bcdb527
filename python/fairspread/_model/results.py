"""What the public functions return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from .._runtime.errors import InputValueError, Message
from .._types import Floats, Indices

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Result:
    """Read-only arrays, and a repr that stays short."""

    _repr_fields: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in self._repr_fields)
        shown = (
            f"{name}={_format_value(v)}" for name, v in values if v is not None and v is not False
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def _format_value(value: object) -> str:
    if isinstance(value, np.ndarray):
        head = ", ".join(_format_value(item) for item in value[:6].tolist())
        return f"[{head}]" if len(value) <= 6 else f"[{head}, … {len(value):,} in all]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


@dataclass(frozen=True, eq=False, repr=False)
class Selection(_Result):
    """k picks, with how diverse and how fair they are."""

    indices: Indices
    """The picks' row indices, ascending."""
    diversity: float
    alpha_max: float | None
    """The largest ratio of a row's distance from its nearest pick to its fair radius."""
    alpha: float
    """The guaranteed alpha; `alpha_max` does not exceed it."""
    assignment: Indices
    """For each row, the row index of its nearest pick. A Dask array if X was one."""
    worst_row: int | None
    """The row whose ratio is `alpha_max`."""
    objective: str
    metric: str
    labels: Any = None
    """The picks' index labels, if X came from pandas."""
    optimal: bool | None = None
    """Whether no selection at this `alpha` is more diverse, if that was examined."""
    upper_bound: float | None = None
    timed_out: bool = False

    _repr_fields = (
        "indices",
        "objective",
        "diversity",
        "alpha_max",
        "alpha",
        "optimal",
        "timed_out",
    )


@dataclass(frozen=True, eq=False, repr=False)
class Solution(_Result):
    """The picks of one of the paper's solvers, ascending, and their objective's value."""

    indices: Indices
    diversity: float

    _repr_fields = ("indices", "diversity")


@dataclass(frozen=True, eq=False, repr=False)
class Traversal(_Result):
    """Picks in the order made, and each one's distance to those before it (the first: inf)."""

    indices: Indices
    distances: Floats

    _repr_fields = ("indices", "distances")


@dataclass(frozen=True, eq=False, repr=False)
class Regions(_Result):
    """Disjoint balls, each of which holds a pick of any fair selection."""

    centers: Indices
    radii: Floats
    """The balls' radii: alpha times each center's fair radius."""
    groups: Indices
    """For each row, the index of its region, or -1."""
    quotas: dict[int, tuple[int, int]]
    """The minimum and maximum number of picks for each label in `groups`."""

    _repr_fields = ("centers", "radii")


@dataclass(frozen=True, eq=False, repr=False)
class Audit(_Result):
    """How fair and how diverse a selection is."""

    alpha_max: float
    worst_row: int
    ratios: Floats
    """For each row, its distance from the nearest pick over its fair radius."""
    assignment: Indices
    max_min: float
    max_sum: float
    sum_min: float

    _repr_fields = ("alpha_max", "worst_row", "max_min", "max_sum", "sum_min")


@dataclass(frozen=True, eq=False)
class Frontier(Sequence[Selection]):
    """Selections from the fairest to the most diverse."""

    selections: tuple[Selection, ...]

    @overload
    def __getitem__(self, index: int) -> Selection: ...
    @overload
    def __getitem__(self, index: slice) -> Frontier: ...
    def __getitem__(self, index: int | slice) -> Selection | Frontier:
        selected = self.selections[index]
        return Frontier(selected) if isinstance(selected, tuple) else selected

    def __len__(self) -> int:
        return len(self.selections)

    def __repr__(self) -> str:
        lines = [f"{s.alpha:>7.4g} {s.alpha_max:>10.4g} {s.diversity:>12.6g}" for s in self]
        return "\n".join([f"{'alpha':>7} {'alpha_max':>10} {'diversity':>12}", *lines])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw diversity against fairness. Needs the `plot` extra."""
        from .._plot import plot_frontier

        return plot_frontier(self, ax)


class FairnessError(InputValueError):
    """No selection was found at the requested `alpha`.

    Attributes
    ----------
    best : Selection
        The fairest selection found.
    alpha : float
        The alpha that `best` meets: `best.alpha_max`.
    proved : bool
        Whether it is certain that no selection meets the requested alpha.
    """

    def __init__(self, message: Message, best: Selection, proved: bool) -> None:
        super().__init__(message)
        self.best, self.proved = best, proved
        self.alpha = math.inf if best.alpha_max is None else best.alpha_max

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.best, self.proved), vars(self)

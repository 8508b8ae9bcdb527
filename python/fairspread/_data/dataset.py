"""The interface through which algorithms reach rows: `take` and block-wise scans."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends.metric_spec import MetricSpec
from .._backends.protocol import BackendFactory, DistanceBackend
from .._runtime.errors import Argument, InputValueError
from .._runtime.progress import Progress
from .._types import Array, Indices
from .._validation.row_attributes import GroupTotals
from .assignment import NearestPicks
from .block import Block


class Dataset(ABC):
    """Validated rows, wherever they are stored, with a backend in this process."""

    labels: Any = None
    """The index of a pandas input."""
    resident_block: Block | None = None
    """All rows, if they are in this process and fit in its memory."""

    def __init__(
        self,
        row_count: int,
        metric_spec: MetricSpec,
        group_totals: GroupTotals,
        backend_factory: BackendFactory,
        thread_count: int,
        progress: Progress,
    ) -> None:
        self.row_count, self.metric_spec, self.group_totals = row_count, metric_spec, group_totals
        self.candidate_count = int(group_totals.candidate_count.sum())
        self.total_weight = float(group_totals.weight.sum())
        if not self.candidate_count:
            raise InputValueError(
                t"{Argument('candidates')} allows no row; at least k must be allowed."
            )
        self.backend_factory = backend_factory
        self.thread_count, self.progress = thread_count, progress
        self.backend = backend_factory(metric_spec, thread_count, progress.update)
        self.solvers = self.backend.create_solvers()
        self.scan_count = 0
        """The number of passes over all rows so far."""

    @functools.cached_property
    def triangle_backend(self) -> DistanceBackend:
        """A backend whose distances have the same order and obey the triangle inequality."""
        spec = self.metric_spec.with_triangle_inequality()
        if spec is self.metric_spec:
            return self.backend
        return self.backend_factory(spec, self.thread_count, self.progress.update)

    @functools.cached_property
    def all_rows(self) -> Block:
        """All rows, for the algorithms that need them at once, whatever their size."""
        return self.resident_block or self.take(np.arange(self.row_count))

    @functools.cached_property
    def all_candidates(self) -> Block:
        return self.reduce_rows(_get_candidates)

    @functools.cached_property
    def nearest_picks(self) -> NearestPicks:
        """Of `all_rows`."""
        return NearestPicks(self.backend, self.all_rows.rows)

    @abstractmethod
    def take(self, ids: Indices) -> Block:
        """The rows at these indices, in this order."""

    @abstractmethod
    def scan[T](self, visit: Callable[..., T], *args: Any) -> list[T]:
        """`visit(backend, block, *args)` for each block of rows, in order. No block is empty."""

    @abstractmethod
    def scan_with_state[T](self, visit: Callable[..., tuple[T, Any]], *args: Any) -> list[T]:
        """As `scan`, for `visit(backend, block, state, *args)` that returns a result and a state.

        A block's state, at first None, stays with it until the next call, which may modify it.
        """

    @abstractmethod
    def compute_assignment(self, picks: Block) -> Any:
        """For each row, the row index of its nearest pick."""

    def reduce_rows(self, select_rows: Callable[..., Block], *args: Any) -> Block:
        """What `select_rows(backend, block, *args)` would select from all rows, by tree reduction.

        It must preserve the order of rows, and select from any subset the rows of that subset that
        it selects from the whole.
        """
        return self._reduce(functools.partial(_select_again, select_rows), select_rows, *args)

    def reduce_sum(self, visit: Callable[..., Array], *args: Any) -> Array:
        """The sum of a scan's results, which must be integers so that their order has no effect."""
        return self._reduce(functools.partial(_combine_arrays, np.add), visit, *args)

    def reduce_min(self, visit: Callable[..., Array], *args: Any) -> Array:
        """The elementwise minimum of a scan's results."""
        return self._reduce(functools.partial(_combine_arrays, np.minimum), visit, *args)

    def map_rows(self, compute: Callable[..., Array], rows: Block, *args: Any) -> Array:
        """`compute(backend, rows, *args)`, with one result per row, possibly split among workers.

        It reads no other rows, so it is not a pass.
        """
        return compute(self.backend, rows, *args)

    def broadcast[T](self, value: T) -> T:
        """Mark a large argument of many scans, so that it is sent to each worker once."""
        return value

    def _reduce[T](self, merge: Callable[..., T], visit: Callable[..., T], *args: Any) -> T:
        """Merge a scan's results. `merge(backend, results, *args)` may be applied as a tree."""
        return merge(self.backend, self.scan(visit, *args), *args)


def assign_rows(backend: DistanceBackend, block: Block, picks: Block) -> Indices:
    return picks.ids[backend.find_nearest(block.rows, picks.rows)[0]]


def _get_candidates(_: DistanceBackend, block: Block) -> Block:
    return block.candidates


def _select_again(
    select_rows: Callable[..., Block], backend: DistanceBackend, selected: list[Block], *args: Any
) -> Block:
    if len(selected) == 1:
        return selected[0]
    return select_rows(backend, Block.concatenate(selected), *args)


def _combine_arrays(
    operation: np.ufunc, _: DistanceBackend, terms: list[Array], *args: Any
) -> Array:
    return functools.reduce(operation, terms)

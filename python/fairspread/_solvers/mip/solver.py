"""A thin wrapper over highspy: silent, interruptible, thread-safe and fork-safe."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, cast

import highspy
import numpy as np
from numpy.typing import ArrayLike

from ..._types import Array, Floats, Indices

type _Options = dict[str, bool | int | float | str]

_Status = highspy.HighsModelStatus
_Event = highspy.cb.HighsCallbackType
_POLL_SECONDS = 0.05
_OPTIONS: _Options = {
    "output_flag": False,
    "threads": 1,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    # At the default of 1e-6, the errors of k sum-min columns can exceed the relative gap.
    "mip_feasibility_tolerance": 1e-7,
    # The remaining options affect only speed, and HiGHS ignores unknown ones. The warm start is
    # usually optimal, so primal heuristics and strong branching do not pay off.
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_pscost_minreliable": 0,
}
# After a numerical failure the model is solved from a cold start with each of these in turn.
_RETRY_OPTIONS: tuple[_Options, ...] = (
    {"presolve": "off", "mip_feasibility_tolerance": 1e-6},
    {"simplex_strategy": 4, "random_seed": 1},  # primal simplex
    {"presolve": "off", "simplex_scale_strategy": 0, "random_seed": 2},  # no scaling
)
# All models here are bounded.
_INFEASIBLE_STATUSES = (_Status.kInfeasible, _Status.kUnboundedOrInfeasible)
_FINAL_STATUSES = (
    _Status.kOptimal,
    _Status.kTimeLimit,
    _Status.kMemoryLimit,
    *_INFEASIBLE_STATUSES,
)


class SolverError(RuntimeError):
    """A solve ended with neither an optimum nor a proof of infeasibility."""


class SolverTimeoutError(SolverError):
    """The deadline has passed."""


class SolverStatusError(SolverError):
    """HiGHS failed with every set of retry options."""


def check_deadline(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise SolverTimeoutError


def run_in_thread[T](function: Callable[[], T], deadline: float) -> T:
    """Return `function()` from a new thread, while this one handles Ctrl-C and `deadline`."""
    check_deadline(deadline)
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    # Not a daemon: interpreter shutdown during a solve would abort the process.
    threading.Thread(target=run_function, name="fairspread-highs", daemon=False).start()
    while not wait([future], _POLL_SECONDS).done:
        check_deadline(deadline)
    return future.result()


@dataclass(frozen=True)
class OptimalSolution:
    values: Floats
    row_duals: Floats
    """Valid only if no column is integer."""


class HighsModel:
    """A linear or mixed-integer maximisation problem that can be extended between solves."""

    def __init__(self, deadline: float = math.inf, highs: Any = None) -> None:
        """`highs` is an empty `highspy.Highs`; by default a new one."""
        self.deadline = deadline
        self.dual_bound = math.inf
        """The smallest upper bound from any solve, including an interrupted one."""
        self.improving_solutions: list[Floats] = []
        """The integer solutions of the last solve, in the order found."""
        self._highs = highs or cast(Any, highspy).Highs()  # its annotations vary with the version
        self._set_options(_OPTIONS)
        self._highs.changeObjectiveSense(highspy.ObjSense.kMaximize)

    def add_columns(
        self,
        costs: Floats,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = math.inf,
        rows: Sequence[Indices] | None = None,
    ) -> Indices:
        """Add columns with coefficient 1 in `rows`; return their indices, shaped like `costs`."""
        start, count = self._highs.getNumCol(), costs.size
        entries = _compress_vectors([np.empty(0, np.int64)] * count if rows is None else rows, None)
        bounds = _broadcast_bound(lower, costs.shape), _broadcast_bound(upper, costs.shape)
        _check_status(self._highs.addCols(count, costs.ravel(), *bounds, *entries))
        return np.arange(start, start + count).reshape(costs.shape)

    def add_rows(
        self,
        columns: Sequence[Array] | Array,
        coefficients: Sequence[Array] | Array | None = None,
        *,
        lower: ArrayLike = -math.inf,
        upper: ArrayLike = math.inf,
    ) -> Indices:
        """Add rows `lower <= coefficients[r] @ x[columns[r]] <= upper`; return their indices.

        The coefficients default to 1.
        """
        start, count = self._highs.getNumRow(), len(columns)
        if count:
            bounds = _broadcast_bound(lower, (count,)), _broadcast_bound(upper, (count,))
            entries = _compress_vectors(columns, coefficients)
            _check_status(self._highs.addRows(count, *bounds, *entries))
        return np.arange(start, start + count)

    def add_row(self, columns: ArrayLike, coefficients: ArrayLike, *, upper: float) -> None:
        self.add_rows([np.asarray(columns)], [np.asarray(coefficients, np.float64)], upper=upper)

    def set_integrality(self, columns: Indices, is_integer: bool) -> None:
        indices, types = columns.astype(np.int32), np.full(len(columns), is_integer, np.uint8)
        _check_status(self._highs.changeColsIntegrality(len(columns), indices, types))

    def set_warm_start(self, columns: Indices, values: Floats) -> None:
        """Set a partial solution, which the next solve completes."""
        _check_status(self._highs.setSolution(len(columns), columns.astype(np.int32), values))

    def solve(self) -> OptimalSolution | None:
        """Return the optimum, or None if the model is infeasible.

        After SolverTimeoutError the solve may still be running, so only the attributes may be read.
        """
        highs, cancelled = self._highs, threading.Event()
        self.improving_solutions = []

        def handle_event(event: int, _message: str, state: Any, reply: Any, _data: None) -> None:
            if event == int(_Event.kCallbackMipImprovingSolution):
                self.improving_solutions.append(np.array(state.mip_solution))
                return
            if event == int(_Event.kCallbackMipInterrupt):
                self.dual_bound = min(self.dual_bound, state.mip_dual_bound)
            reply.user_interrupt = cancelled.is_set()

        def run_with_callbacks() -> Any:
            # HiGHS has one task scheduler per thread. A new thread cannot inherit one that another
            # library has configured, or whose workers were lost in a fork.
            highs.setCallback(handle_event, None)
            highs.startCallback(_Event.kCallbackSimplexInterrupt)
            highs.startCallback(_Event.kCallbackMipInterrupt)
            highs.startCallback(_Event.kCallbackMipImprovingSolution)
            try:
                return self._run_with_retries(cancelled)
            finally:
                highs.setCallback(None, None)
                highs.resetGlobalScheduler(False)

        try:
            status = run_in_thread(run_with_callbacks, self.deadline)
        finally:
            cancelled.set()
        if status in _INFEASIBLE_STATUSES:
            return None
        if status == _Status.kTimeLimit:
            raise SolverTimeoutError
        if status == _Status.kMemoryLimit:
            raise MemoryError("HiGHS ran out of memory; use fewer rows, or method='search'.")
        if status != _Status.kOptimal:
            raise SolverStatusError(
                f"HiGHS failed with status {highs.modelStatusToString(status)!r} after "
                f"{len(_RETRY_OPTIONS)} retries; use method='search'."
            )
        self.dual_bound = min(self.dual_bound, highs.getObjectiveValue())
        solution = highs.getSolution()
        return OptimalSolution(np.array(solution.col_value), np.array(solution.row_dual))

    def _run_with_retries(self, cancelled: threading.Event) -> Any:
        """Return the model status of the first run that does not fail, or of the last run."""
        highs, initial_bound = self._highs, self.dual_bound
        for options in ({}, *_RETRY_OPTIONS):
            # Presolve checks only this limit, on a clock that may include earlier solves.
            time_limit = highs.getRunTime() + max(0.0, self.deadline - time.monotonic())
            previous_options = self._set_options({**options, "time_limit": time_limit})
            highs.run()
            status = highs.getModelStatus()
            self._set_options(previous_options)
            if status in _FINAL_STATUSES or cancelled.is_set():
                break
            self.dual_bound = initial_bound  # a failed run's bound is not reliable
            highs.clearSolver()
        return status

    def _set_options(self, options: _Options) -> _Options:
        """Set `options` and return their previous values."""
        previous = {name: self._highs.getOptionValue(name)[1] for name in options}
        for name, value in options.items():
            self._highs.setOptionValue(name, value)
        return previous


def _broadcast_bound(bound: ArrayLike, shape: tuple[int, ...]) -> Floats:
    return np.broadcast_to(bound, shape).astype(np.float64).ravel()


def _compress_vectors(
    vectors: Sequence[Array] | Array, coefficients: Sequence[Array] | Array | None
) -> tuple[int, Array, Array, Floats]:
    """Return `(nonzero_count, starts, indices, values)`, the CSR or CSC form that HiGHS takes."""
    starts = np.cumsum([0, *map(len, vectors)], dtype=np.int32)
    indices = np.concatenate(vectors).astype(np.int32)
    values = np.ones(len(indices)) if coefficients is None else np.concatenate(coefficients)
    return len(indices), starts[:-1], indices, values


def _check_status(status: Any) -> None:
    if status == highspy.HighsStatus.kError:
        raise RuntimeError("HiGHS returned kError for a change to the model.")

"""The run's settings, timing functions, and measurements with targets.

A benchmark is a test that takes the `bench` fixture, times a call, checks the result and records
rows. The rows of one test function make one table, and its docstring is the title and caption.
"""

import math
import multiprocessing
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import fairspread as fs

TIERS = ("tiny", "quick", "full")
OBJECTIVES = ("max-min", "max-sum", "sum-min")


@dataclass
class Settings:
    """The command-line options, set before any benchmark is imported."""

    tier: str = "quick"
    thread_count: int = 1
    data: Path | None = None
    instances: Path | None = None
    real_data: Path | None = None
    data_cache: Path | None = None


settings = Settings()


def choose_by_tier(tiny, quick, full):
    """Return the argument that is named after this run's tier."""
    return (tiny, quick, full)[TIERS.index(settings.tier)]


def limit_cases(cases, quick=None):
    """Return all cases at the full tier, the first `quick` at the quick tier, else the first."""
    return list(cases)[: choose_by_tier(1, quick, None)]


class Measurement(float):
    """A measured number with its unit and an optional target. No target is ever asserted."""

    def __new__(cls, value, unit="", minimum=None, maximum=None):
        measurement = super().__new__(cls, value)
        measurement.unit, measurement.minimum, measurement.maximum = unit, minimum, maximum
        return measurement

    def with_target(self, minimum=None, maximum=None):
        return Measurement(self, self.unit, minimum, maximum)

    @property
    def meets_target(self):
        """Whether the target is met, or None if there is none."""
        if self.minimum is not None:
            return self >= self.minimum
        return None if self.maximum is None else self <= self.maximum

    def __str__(self):
        text = self._format_value(self)
        if self.meets_target is None:
            return text
        sign, bound = ("≥", self.minimum) if self.maximum is None else ("≤", self.maximum)
        target = f"{sign} {self._format_value(bound)}"
        return f"{text} ({target})" if self.meets_target else f"**{text} (missed: {target})**"

    def _format_value(self, value):
        if value == math.inf and self.unit == "s":
            return "never"
        if self.unit == "%":
            return f"{round(value * 100, 1) + 0:g}%"
        unit = self.unit
        if unit == "s" and value < 0.1:
            value, unit = value * 1000, "ms"
        digits = 3 if unit else 5
        number = f"{value:,.0f}" if abs(value) >= 10**digits - 1 else f"{value:.{digits}g}"
        return number + (unit if unit in ("", "×") else f" {unit}")


def compute_ratio(numerator, denominator, minimum=None, maximum=None):
    return Measurement(numerator / denominator, "×", minimum, maximum)


def time_once(call):
    """Return `call()` and its wall-clock time."""
    start = time.perf_counter()
    result = call()
    return result, Measurement(time.perf_counter() - start, "s")


def time_best(call, seconds=1):
    """Return `call()` and its minimum time. A short call is repeated for about `seconds`."""
    result, first_time = time_once(call)
    return result, min([first_time, *_time_repetitions(call, first_time, seconds)])


def _time_repetitions(call, first_time, seconds):
    repetition_count = min(20, int(choose_by_tier(0, 0.2, 1) * seconds / first_time))
    return [time_once(call)[1] for _ in range(repetition_count)]


def run_with_timeout(call, timeout):
    """Return `call()`, run in a child process, or None after `timeout` seconds."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(call()))
    with warnings.catch_warnings(), receiver:
        # The idle threads in the warning belong to the baselines, which the child does not call.
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        with sender:
            child.start()
        try:
            return receiver.recv() if receiver.poll(timeout) else None
        except EOFError:
            raise RuntimeError("The child process failed; see its standard error.") from None
        finally:
            child.kill()
            child.join()


def run_python(*arguments, timeout=None):
    """Return the standard output of a new interpreter."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, text=True, timeout=timeout)


def select_best_effort(X, k, **options):
    """Return `select`'s result or, if it does not reach `alpha`, `FairnessError.best`."""
    try:
        return fs.select(X, k, **options)
    except fs.FairnessError as error:
        return error.best


def get_alpha_max(selection, alpha):
    """Return `selection.alpha_max`, with the requested `alpha` as its target."""
    if selection.alpha_max is None:
        return None
    return Measurement(selection.alpha_max, maximum=None if alpha in ("auto", math.inf) else alpha)


class BenchmarkRecorder:
    """The `bench` fixture. One call in each test goes through pytest-benchmark."""

    def __init__(self, benchmark):
        self._benchmark = benchmark
        self.rows = []

    def time_once(self, call):
        return self._benchmark.pedantic(time_once, (call,))

    def time_best(self, call, seconds=1):
        result, first_time = self.time_once(call)
        later_times = _time_repetitions(call, first_time, seconds)
        if self._benchmark.enabled:
            for elapsed in later_times:
                self._benchmark.stats.update(float(elapsed))
        return result, min([first_time, *later_times])

    def time_interleaved(self, first_call, *other_calls, round_count):
        """Return each call's result and minimum time. Interleaving spreads load over all calls."""
        rounds = [[self.time_once(first_call), *map(time_once, other_calls)]]
        for _ in range(choose_by_tier(0, round_count // 10, round_count - 1)):
            rounds.append([*map(time_once, (first_call, *other_calls))])
        return [min(runs, key=lambda run: run[1]) for runs in zip(*rounds, strict=True)]

    def record_row(self, row):
        """Add a row to this test's table: a dict from headings to text, numbers or measurements."""
        self.rows.append(row)

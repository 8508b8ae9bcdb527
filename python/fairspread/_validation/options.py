"""Checks of scalar arguments, and the documented limits."""

import math
import numbers
import os
from collections.abc import Collection
from typing import Any

import numpy as np

from .._backends.metric_spec import METRICS, Metric
from .._runtime.errors import X_ARGUMENT, Argument, InputTypeError, InputValueError, Message
from .._runtime.threads import count_usable_cores

MAX_ROWS = 2**31 - 2**16
MAX_COLUMNS = 2**20
MAX_PICKS = 500_000
MAX_THREADS = 1024


def describe_subject(name: Message) -> Message:
    """What a message is about: a parameter name as an `Argument`, or a phrase that holds one."""
    return t"{Argument(name)}" if isinstance(name, str) else name


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    from difflib import get_close_matches

    matches = get_close_matches(str(value).lower(), list(choices), n=1)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    listed = ", ".join(map(repr, choices))
    raise InputValueError(t"{Argument(name)} must be one of {listed}, not {value!r}.{hint}")


def check_metric(metric: object) -> Metric:
    name = metric.lower() if isinstance(metric, str) else metric
    for definition in METRICS.values():
        if name in definition.aliases:
            return definition
    return METRICS[check_choice("metric", name, METRICS)]


def check_integer(name: Message, value: Any, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(t"{describe_subject(name)} must be an integer, not {value!r}.")
    if not isinstance(value, numbers.Integral) and not float(value).is_integer():
        raise InputValueError(
            t"{describe_subject(name)} must be an integer, not {value!r}; round it first."
        )
    integer = int(value) if isinstance(value, numbers.Integral) else int(float(value))
    if integer < minimum:
        raise InputValueError(t"{describe_subject(name)} must be at least {minimum}, not {value}.")
    return integer


def check_real(name: Message, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(t"{describe_subject(name)} must be a number, not {value!r}.")
    if math.isnan(value):
        raise InputValueError(t"{describe_subject(name)} must be a number, not NaN.")
    return float(value)


def check_non_negative(name: str, value: object) -> float:
    number = check_real(name, value)
    if number < 0:
        raise InputValueError(t"{Argument(name)} must not be negative, but is {value}.")
    return number


def check_positive(name: str, value: object, upper_bound: float = math.inf) -> float:
    number = check_real(name, value)
    if not 0 < number < upper_bound:
        bound = "finite" if upper_bound == math.inf else f"below {upper_bound:g}"
        raise InputValueError(t"{Argument(name)} must be above 0 and {bound}, not {value!r}.")
    return number


def check_pick_count(k: object, row_count: int) -> int:
    count = check_integer("k", k, minimum=1)
    if count > row_count:
        raise InputValueError(
            t"{Argument('k', count)} exceeds the {row_count} rows of {X_ARGUMENT}; ask for at "
            t"most {row_count}."
        )
    if count > MAX_PICKS:
        raise InputValueError(t"{Argument('k', count)} exceeds the limit of {MAX_PICKS:,} picks.")
    return count


def check_alpha(alpha: object, name: Message = "alpha") -> float:
    number = check_real(name, alpha)
    if number < 1:
        raise InputValueError(
            t"{describe_subject(name)} must be at least 1 (the fairest), not {alpha!r}."
        )
    return number


def check_alpha_or_auto(alpha: object) -> float | None:
    """The requested alpha, or None for "auto"."""
    if not isinstance(alpha, str):
        return check_alpha(alpha)
    if alpha != "auto":
        raise InputValueError(
            t"{Argument('alpha')} must be 'auto', a number from 1 up or infinity, not {alpha!r}."
        )
    return None


def check_random_state(random_state: object) -> int:
    """A 63-bit seed from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.int64))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    return check_integer("random_state", random_state) % 2**63


def check_thread_count(n_jobs: object) -> int:
    """None and -1 mean all usable cores, -2 all but one, and so on, as in scikit-learn."""
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
        return min(count_usable_cores(), (limit.isdecimal() and int(limit)) or MAX_THREADS)
    count = check_integer("n_jobs", n_jobs, minimum=-(2**31))
    if count == 0:
        raise InputValueError(
            t"{Argument('n_jobs')} must not be 0; pass a number of threads, or -1 for all cores."
        )
    return min(count, MAX_THREADS) if count > 0 else max(1, count_usable_cores() + 1 + count)

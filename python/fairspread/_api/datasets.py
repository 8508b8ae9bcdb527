"""Opening the caller's X as a `Dataset`, on the backend that is active."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

from .._backends.cpu import CpuBackend
from .._backends.protocol import BackendFactory
from .._data.dataset import Dataset
from .._data.local import LocalDataset
from .._runtime.errors import Argument, InputTypeError, Message
from .._runtime.progress import Progress
from .._validation.arrays import get_library_name
from .._validation.options import check_metric, check_thread_count

active_backend: ContextVar[BackendFactory] = ContextVar("active_backend", default=CpuBackend)
"""`fairspread.reference` sets it for the duration of a call."""


@contextmanager
def open_dataset(
    X: Any, metric: object, n_jobs: object, progress: object, **row_attributes: Any
) -> Iterator[Dataset]:
    """`row_attributes` are `sample_weight`, `candidates` and `groups`."""
    with Progress(progress) as bar:
        arguments = X, check_metric(metric), active_backend.get(), check_thread_count(n_jobs), bar
        if get_library_name(X) == "dask":
            from .._data.dask import DaskDataset

            with closing(DaskDataset(*arguments, **row_attributes)) as data:
                yield data
        else:
            yield LocalDataset(*arguments, **row_attributes)


@contextmanager
def open_local_dataset(
    caller: Message, X: Any, metric: object, n_jobs: object, progress: object, **row_attributes: Any
) -> Iterator[LocalDataset]:
    """As `open_dataset`, for a `caller` that needs all rows in this process."""
    if get_library_name(X) == "dask":
        raise InputTypeError(
            t"{caller} needs all rows in one process, and may compare every pair, so it does not "
            t"take a Dask array. Use select with {Argument('method', 'search')}, or pass "
            t"X.compute()."
        )
    with Progress(progress) as bar:
        arguments = X, check_metric(metric), active_backend.get(), check_thread_count(n_jobs), bar
        yield LocalDataset(*arguments, **row_attributes)

"""The `Dataset` whose rows are a Dask array."""

import copy
import functools
import itertools
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array
import numpy as np
from dask.array.utils import meta_from_array
from dask.task_spec import List, Task, TaskRef

from ..._backends.metric_spec import Metric, MetricSpec, ValueSummary, get_sample_indices
from ..._backends.protocol import BackendFactory, DistanceBackend
from ..._runtime.errors import X_ARGUMENT, Argument, InputValueError, Location, PythonOnly
from ..._runtime.progress import Progress
from ..._types import NO_ROWS, Array, Indices
from ..._validation.arrays import as_numeric_array, as_table, check_shape
from ..._validation.row_attributes import GroupTotals, RowAttributes
from ..._validation.values import build_metric_spec, merge_summaries, summarize_values
from ..block import Block
from ..dataset import Dataset, assign_rows
from .partitions import (
    Checksums,
    PartitionChunks,
    build_loaders,
    compute_partitions,
    resolve_chunk_sizes,
    split_indices,
)
from .row_attributes import persist_row_attributes
from .scheduler import create_scheduler

_FAN_IN = 16  # results per merge in a tree reduction
_MIN_ROWS_PER_TASK = 512


class DaskDataset(Dataset):
    """Rows that remain on the workers. Only the results of scans are sent to this process."""

    def __init__(
        self,
        X: Any,
        metric: Metric,
        backend_factory: BackendFactory,
        thread_count: int,
        progress: Progress,
        sample_weight: Any = None,
        candidates: Any = None,
        groups: Any = None,
    ) -> None:
        self._X = X = _as_dask_table(X, metric)
        self._scheduler = create_scheduler(X, thread_count, progress.update)
        self._partitions = compute_partitions(X)
        self._block_states: list[Any] = [(None, None)] * len(self._partitions)
        # Referenced for the whole call, since dropping a persisted array releases its futures.
        self._attribute_inputs = sample_weight, candidates, groups
        try:
            group_totals = self._prepare_workers(metric, backend_factory, progress)
            metric_spec = self._reader.metric_spec
            super().__init__(
                len(X), metric_spec, group_totals, backend_factory, thread_count, progress
            )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Release cluster memory explicitly, since a traceback can keep this object alive."""
        self._scheduler.close()

    def take(self, ids: Indices) -> Block:
        if not len(ids):
            dtypes = zip(self._attribute_inputs, (np.float64, bool, np.int64), strict=True)
            attributes: Any = (
                None if values is None else np.empty(0, dtype) for values, dtype in dtypes
            )
            assert self.metric_spec.sample is not None
            return Block(NO_ROWS, self.metric_spec.sample[:0], *attributes)
        distinct, order = np.unique(ids, return_inverse=True)
        extra_args = [
            [indices] if len(indices) else None
            for indices in split_indices(distinct, self._partitions)
        ]
        tasks = self._create_scan_tasks(_take_rows, (), extra_args)
        return Block.concatenate(self._fetch_results(tasks))[order]

    def scan[T](self, visit: Callable[..., T], *args: Any) -> list[T]:
        return self._fetch_results(self._create_scan_tasks(visit, args))

    def scan_with_state[T](self, visit: Callable[..., tuple[T, Any]], *args: Any) -> list[T]:
        # Persisting the whole (result, state) pair saves one task per partition.
        states = ([Task(None, _copy_state, pair)] for pair in self._block_states)
        scan_tasks = self._create_scan_tasks(visit, args, states)
        results = self._scheduler.create_tasks(
            "result", _get_result, ([TaskRef(task.key)] for task in scan_tasks)
        )
        with self.progress.stage(None, 0.9):
            values, self._block_states = self._scheduler.run_tasks(results, persist=scan_tasks)
        return values

    def map_rows(self, compute: Callable[..., Array], rows: Block, *args: Any) -> Array:
        task_count = min(len(self._partitions), len(rows) // _MIN_ROWS_PER_TASK)
        if task_count < 2:
            return super().map_rows(compute, rows, *args)
        parts = np.array_split(np.arange(len(rows)), task_count)
        tasks = self._scheduler.create_tasks(
            "map_rows",
            functools.partial(_apply_with_backend, self._reader, compute, args),
            ([rows[part]] for part in parts),
            ignore_locality=True,
        )
        return np.concatenate(self._fetch_results(tasks))

    def broadcast[T](self, value: T) -> T:
        self._scheduler.broadcast(value)
        return value

    def compute_assignment(self, picks: Block) -> Any:
        """Return a lazy array with the row chunks of X, independent of this call's scheduler."""
        blockwise: Any = dask.array.blockwise
        reader = copy.copy(self._reader)  # without the cache of verified chunks
        function = functools.partial(_assign_chunk, reader, picks)
        checksums = {row: value for each in self._checksums for row, value in each.items()}
        boundaries = itertools.accumulate(map(int, self._X.chunks[0]), initial=0)
        # One record per row chunk, so that each task carries only its own checksum.
        records = np.array(
            [(start, stop, checksums.get(start)) for start, stop in itertools.pairwise(boundaries)],
            dtype=object,
        )
        expected: Any = dask.array.from_array(records, (1, 3), name=False)  # type: ignore[no-untyped-call]
        name = f"assignment-{uuid.uuid4().hex}"
        return blockwise(
            function,
            "i",
            self._X,
            "ij",
            expected,
            "ik",
            name=name,
            align_arrays=False,
            adjust_chunks={"i": self._X.chunks[0]},
            meta=NO_ROWS,
        )

    def _reduce[T](self, merge: Callable[..., T], visit: Callable[..., T], *args: Any) -> T:
        tasks, intermediate = self._create_scan_tasks(visit, args), []
        while len(tasks) > _FAN_IN:
            intermediate += tasks
            parts = (tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN))
            tasks = self._scheduler.create_tasks(
                "merge",
                functools.partial(_apply_with_backend, self._reader, merge, args),
                ([List(*(TaskRef(task.key) for task in part))] for part in parts),
            )
        return merge(self.backend, self._fetch_results(tasks, intermediate), *args)

    def _prepare_workers(
        self, metric: Metric, backend_factory: BackendFactory, progress: Progress
    ) -> GroupTotals:
        """Validate the input, and persist the row attributes and the reader on the workers."""
        self._loaders, self._ignore_locality = build_loaders(
            "X", self._X, self._partitions, self._scheduler
        )
        with progress.stage("checking the data", 0.05):
            with progress.stage(None, 0.2):
                self._attribute_futures, group_totals = persist_row_attributes(
                    self._scheduler, self._partitions, *self._attribute_inputs
                )
            self._reader = self._validate_rows(metric, backend_factory)
        self._scheduler.broadcast(self._reader)
        return group_totals

    def _validate_rows(self, metric: Metric, backend_factory: BackendFactory) -> BlockReader:
        """Scan X once to validate it, record its checksums and fetch the metric's sample."""
        row_count, width = self._X.shape
        sample_indices = split_indices(get_sample_indices(row_count), self._partitions)
        check = functools.partial(_validate_partition, metric, width)
        arguments = zip(self._loaders, sample_indices, strict=True)
        tasks = self._scheduler.create_tasks("check_rows", check, arguments, self._ignore_locality)
        summaries, samples, self._checksums = zip(*self._scheduler.run_tasks(tasks)[0], strict=True)
        metric_spec, sample = (
            build_metric_spec(metric, width, merge_summaries(summaries)),
            np.concatenate(samples),
        )
        return BlockReader(
            replace(metric_spec, sample=metric_spec.encode_rows(sample)),
            sample.dtype,
            backend_factory,
        )

    def _create_scan_tasks(
        self,
        visit: Callable[..., Any],
        args: tuple[Any, ...],
        extra_args: Iterable[list[Any] | None] | None = None,
    ) -> list[Task]:
        """Return tasks for `visit(backend, block, *extra_args[i], *args)`, skipping None items."""
        self.scan_count += 1
        extra_args = [[] for _ in self._partitions] if extra_args is None else extra_args
        each = zip(self._loaders, self._checksums, self._attribute_futures, extra_args, strict=True)
        return self._scheduler.create_tasks(
            getattr(visit, "__name__", "visit"),
            functools.partial(_scan_partition, self._reader, visit, args),
            ([*inputs, *extra] for *inputs, extra in each if extra is not None),
            self._ignore_locality,
        )

    def _fetch_results(self, tasks: Sequence[Task], intermediate: Sequence[Task] = ()) -> list[Any]:
        with self.progress.stage(None, 0.02):
            return self._scheduler.run_tasks(tasks, intermediate=intermediate)[0]


@dataclass(frozen=True)
class BlockReader:
    """Converts chunks to a `Block` on a worker, and provides the backend for it."""

    metric_spec: MetricSpec
    dtype: np.dtype[Any]
    """The common dtype of the computed chunks, which may differ from the declared one."""
    backend_factory: BackendFactory

    @functools.cached_property
    def backend(self) -> DistanceBackend:
        return self.backend_factory(
            self.metric_spec, 1, None
        )  # Dask runs one task per worker thread

    @functools.cached_property
    def _verified_chunks(self) -> weakref.WeakValueDictionary[int, Array]:
        """The persisted chunks whose checksums this worker has verified, by `id`."""
        return weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockReader, (self.metric_spec, self.dtype, self.backend_factory)

    def read_block(
        self, chunks: PartitionChunks, checksums: Checksums, attributes: RowAttributes | None
    ) -> Block:
        self._verify_chunks(chunks, checksums)
        partition = chunks.partition
        table = _read_table(chunks, self.metric_spec.width).astype(self.dtype, copy=False)
        ids, encoded = (
            np.arange(partition.start, partition.stop),
            self.metric_spec.encode_rows(table),
        )
        if attributes is None:
            return Block(ids, encoded, None, None, None)
        # Deserialised buffers may be unaligned.
        weights = None if attributes.weights is None else np.require(attributes.weights, None, "A")
        return Block(ids, encoded, weights, attributes.candidate_mask, attributes.groups)

    def _verify_chunks(self, chunks: PartitionChunks, checksums: Checksums) -> None:
        """Hash a persisted chunk only once. If it is recomputed, it is a new object."""
        arrays = {id(chunk): chunk for chunk in itertools.chain.from_iterable(chunks.chunks)}
        if not all(key in self._verified_chunks for key in arrays):
            chunks.check_checksums(checksums)
            if chunks.is_persisted and all(
                isinstance(each, np.ndarray) for each in arrays.values()
            ):
                self._verified_chunks.update(arrays)


def _as_dask_table(X: Any, metric: Metric) -> Any:
    if metric.name == "precomputed":
        raise InputValueError(
            t"{Argument('metric', 'precomputed')} needs the whole matrix in one process, so it "
            t"does not take a Dask array. Pass the points{PythonOnly(', or X.compute()')}."
        )
    X = resolve_chunk_sizes("X", X)
    # Refuses sparse and complex chunks before any is read.
    as_numeric_array("X", meta_from_array(X))  # type: ignore[no-untyped-call]
    X = X[:, None] if X.ndim == 1 else X
    check_shape(X.shape)
    return X


# The functions below run on the workers.


def _read_table(chunks: PartitionChunks, width: int) -> Array:
    first_row = chunks.partition.start
    table = as_table(chunks.concatenate(), first_row)
    if table.shape[1] != width:
        raise InputValueError(
            t"{X_ARGUMENT} declares {width} columns, but has {table.shape[1]} at "
            t"{Location(first_row)}; correct the declared shape."
        )
    return table


def _validate_partition(
    metric: Metric, width: int, chunks: PartitionChunks, sample_indices: Indices
) -> tuple[ValueSummary, Array, Checksums]:
    table = _read_table(chunks, width)
    summary = summarize_values(table, metric, chunks.partition.start)
    return summary, table[sample_indices], chunks.compute_checksums()


def _scan_partition[T](
    reader: BlockReader,
    visit: Callable[..., T],
    args: tuple[Any, ...],
    chunks: PartitionChunks,
    checksums: Checksums,
    attributes: RowAttributes | None,
    *extra_args: Any,
) -> T:
    block = reader.read_block(chunks, checksums, attributes)
    return visit(reader.backend, block, *extra_args, *args)


def _apply_with_backend[T](
    reader: BlockReader, function: Callable[..., T], args: tuple[Any, ...], value: object
) -> T:
    return function(reader.backend, value, *args)


def _take_rows(_: DistanceBackend, block: Block, indices: Indices) -> Block:
    return block[indices]


def _copy_state[T](pair: tuple[Any, T]) -> T:
    """Return a copy, since the scan may modify it in place and its task may be retried."""
    return copy.deepcopy(pair[1])


def _get_result[T](pair: tuple[T, Any]) -> T:
    return pair[0]


def _assign_chunk(
    reader: BlockReader, picks: Block, column_chunks: list[Array], records: list[Array]
) -> Indices:
    start, stop, checksum = records[0][0]
    if not (rows := range(start, stop)):
        return NO_ROWS
    chunks = PartitionChunks("X", rows, [rows], [column_chunks])
    return assign_rows(reader.backend, reader.read_block(chunks, {start: checksum}, None), picks)

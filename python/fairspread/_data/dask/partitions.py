"""Partitions of a Dask array: the row ranges that one task loads and processes."""

import bisect
import itertools
import math
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array
import dask.config
import numpy as np
from dask.task_spec import DataNode, GraphNode, List, Task, TaskRef
from dask.typing import Key

from ..._runtime.errors import Argument, InputTypeError, InputValueError, Location
from ..._types import Array, Indices
from ..._validation.arrays import get_library_name
from .checksums import check_checksum, compute_checksum, get_persist_advice
from .scheduler import Graph, Scheduler

# Chunks are merged until they reach either size; below it, task overhead dominates.
_DEFAULT_MIN_ROWS, _MIN_BYTES = 2**14, 2**22

type Checksums = dict[int, bytes]
"""The checksum of each non-empty row chunk, by its first row."""


@dataclass(frozen=True, repr=False)
class PartitionChunks:
    """The computed chunks that overlap one partition of the argument `name`."""

    name: str
    partition: range
    chunk_ranges: list[range]
    chunks: list[list[Array]]
    """For each of `chunk_ranges`, its column chunks."""
    is_persisted: bool = False
    """Whether the chunks are stored values, so that no task of the input runs to load them."""

    def compute_checksums(self) -> Checksums:
        pairs = zip(self.chunk_ranges, self.chunks, strict=True)
        return {rows.start: compute_checksum(chunks) for rows, chunks in pairs}

    def check_checksums(self, expected: Checksums) -> None:
        for first_row, checksum in self.compute_checksums().items():
            check_checksum(self.name, first_row, checksum, expected[first_row])

    def concatenate(self) -> Array:
        """Return the rows of the partition as one array."""
        for rows, chunks in zip(self.chunk_ranges, self.chunks, strict=True):
            for chunk in chunks:
                if (row_count := len(chunk)) != len(rows):
                    raise InputValueError(
                        t"{Argument(self.name)} declares {len(rows)} rows for the chunk at "
                        t"{Location(rows.start)}, which has {row_count}; correct the declared "
                        t"shape.{get_persist_advice(self.name)}"
                    )
        array = _concatenate_arrays([_concatenate_arrays(chunks, 1) for chunks in self.chunks], 0)
        offset = self.chunk_ranges[0].start
        return array[self.partition.start - offset : self.partition.stop - offset]


def is_dask(value: object) -> bool:
    return get_library_name(value) == "dask" or hasattr(type(value), "__dask_graph__")


def resolve_chunk_sizes(name: str, array: Any) -> Any:
    """Return `array`, or a copy with computed chunk sizes if they are unknown."""
    if not hasattr(array, "chunks"):
        raise InputTypeError(
            t"{Argument(name)} is a Dask {type(array).__name__}, not a Dask array; convert a "
            t"dataframe or a series with {name}.to_dask_array(lengths=True)."
        )
    # compute_chunk_sizes works in place, and the caller's array must not be modified.
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def compute_partitions(X: Any) -> list[range]:
    """Return non-empty row ranges, each made of consecutive whole chunks."""
    row_bytes = X.dtype.itemsize * math.prod(X.shape[1:])
    min_rows = dask.config.get("fairspread.min-partition-rows", _DEFAULT_MIN_ROWS)
    min_rows = max(1, min(min_rows, _MIN_BYTES // row_bytes))
    boundaries = [0]
    for end in itertools.accumulate(map(int, X.chunks[0])):
        if end - boundaries[-1] >= min_rows or boundaries[-1] < end == len(X):
            boundaries.append(end)
    return [range(*pair) for pair in itertools.pairwise(boundaries)]


def split_indices(row_indices: Indices, partitions: Sequence[range]) -> list[Indices]:
    """Convert ascending row indices of X to local indices in each partition."""
    stops = [partition.stop for partition in partitions[:-1]]
    parts = np.split(row_indices, np.searchsorted(row_indices, stops))
    return [part - partition.start for part, partition in zip(parts, partitions, strict=True)]


def build_loaders(
    name: str, array: Any, partitions: Sequence[range], scheduler: Scheduler
) -> tuple[list[GraphNode], bool]:
    """Return `(loaders, ignore_locality)`.

    A loader is a task argument that evaluates to `PartitionChunks`. Tasks that only one partition
    needs are fused into its loader, so a chunk that is read from disk is freed with the task that
    scans it. `ignore_locality` is true if no loader depends on data that a worker holds.
    """
    boundaries = [0, *itertools.accumulate(map(int, array.chunks[0]))]
    keys = array.__dask_keys__()
    graph = _materialize_graph(array)
    is_persisted = all(isinstance(node, DataNode) for node in graph.values())
    outputs = [
        _create_output_task(name, keys, boundaries, partition, is_persisted)
        for partition in partitions
    ]
    dependent_counts = _count_dependents(graph, outputs)

    # Data embedded in the graph, as by from_array, would otherwise be resent in every scan.
    literals = [graph.pop(key) for key in dependent_counts if isinstance(graph.get(key), DataNode)]
    scheduler.input_graph |= graph
    if literals:
        futures = scheduler.run_tasks(persist=literals)[1]
        scheduler.input_graph |= zip((node.key for node in literals), futures, strict=True)

    # The outputs of a P2P shuffle or rechunk follow a barrier task and are each pinned to a worker.
    # A task that contained two of them would be rescheduled between their workers forever.
    barriers = {key for key, node in graph.items() if node.block_fusion}
    fusible = {
        key: node
        for key, node in graph.items()
        if dependent_counts[key] == 1 and barriers.isdisjoint((key, *node.dependencies))
    }
    loaders = [_fuse_dependencies(output, fusible) for output in outputs]
    handles = {node.key for node in literals if not isinstance(node.value, np.ndarray)}
    return loaders, all(loader.dependencies <= handles for loader in loaders)


def _materialize_graph(array: Any) -> Graph:
    """Return the graph of `array` with every task, including legacy tuples, as a `GraphNode`."""
    graph = dict(array.__dask_graph__())
    optimize: Any = dask.array.optimize
    # The conversion is part of the fusion pass, which fuses nothing if all keys are outputs.
    with dask.config.set({"optimization.fuse.active": True}):
        return dict(optimize(graph, list(graph)))


def _create_output_task(
    name: str, keys: list[Any], boundaries: list[int], partition: range, is_persisted: bool
) -> Task:
    start = bisect.bisect_right(boundaries, partition.start) - 1
    stop = bisect.bisect_left(boundaries, partition.stop)
    indices = [i for i in range(start, stop) if boundaries[i] < boundaries[i + 1]]
    chunk_ranges = [range(boundaries[i], boundaries[i + 1]) for i in indices]
    row_keys = (keys[i] if isinstance(keys[i], list) else [keys[i]] for i in indices)
    chunks = List(*(List(*map(TaskRef, row)) for row in row_keys))
    key = f"rows-{uuid.uuid4().hex}"
    return Task(key, PartitionChunks, name, partition, chunk_ranges, chunks, is_persisted)


def _concatenate_arrays(arrays: list[Array], axis: int) -> Array:
    concatenate: Any = (
        np.ma.concatenate if any(map(np.ma.isMaskedArray, arrays)) else np.concatenate
    )
    return arrays[0] if len(arrays) == 1 else concatenate(arrays, axis)


def _count_dependents(graph: Graph, outputs: Sequence[GraphNode]) -> Counter[Key]:
    """Return the number of dependent tasks of each key that `outputs` need."""
    counts: Counter[Key] = Counter()
    stack = list(outputs)
    while stack:
        for key in stack.pop().dependencies:
            counts[key] += 1
            if counts[key] == 1 and key in graph:
                stack.append(graph[key])
    return counts


def _fuse_dependencies(output: GraphNode, fusible: Graph) -> GraphNode:
    tasks = [output]
    for task in tasks:  # breadth-first: the loop appends to `tasks`
        tasks += (fusible[key] for key in task.dependencies if key in fusible)
    return GraphNode.fuse(*tasks, key=output.key)

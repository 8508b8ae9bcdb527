"""The `Dataset` whose rows are an array in this process."""

import functools
import mmap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._backends.metric_spec import Metric, get_sample_indices
from .._backends.protocol import BackendFactory
from .._backends.row_matrix import RowMatrix
from .._runtime.progress import Progress
from .._runtime.threads import split_rows
from .._types import Indices
from .._validation.arrays import get_library_name
from .._validation.frames import check_index_alignment
from .._validation.row_attributes import RowAttributes
from .._validation.table import check_table
from .block import Block
from .dataset import Dataset, assign_rows

_MAX_RESIDENT_ENTRIES = 2**24
"""A larger memory map is encoded and scanned a block at a time, as it may not fit in memory."""
_MAPPED_BLOCK_ENTRIES = 2**23


class LocalDataset(Dataset):
    """An array in memory, or mapped from a file."""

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
        check_index_alignment(X, sample_weight=sample_weight, candidates=candidates, groups=groups)
        table, spec = check_table(X, metric, thread_count)
        row_count = len(table)
        attributes = RowAttributes.from_arguments(
            range(row_count), sample_weight, candidates, groups
        )
        attributes = attributes.to_fixed_point(attributes.max_weight, row_count)
        self._encode_rows = functools.partial(spec.encode_rows, thread_count=thread_count)
        self._raw_block = Block(
            np.arange(row_count),
            RowMatrix(table),
            attributes.weights,
            attributes.candidate_mask,
            attributes.groups,
        )
        is_large = row_count * spec.width > _MAX_RESIDENT_ENTRIES and not spec.is_low_dimensional
        self._slices = [slice(None)]
        if is_large and _is_memory_mapped(table):
            self._slices = split_rows(table, _MAPPED_BLOCK_ENTRIES)
        else:
            self.resident_block = self.all_rows
        self._block_states: list[Any] = [None] * len(self._slices)
        if get_library_name(X) == "pandas" and len(X) == row_count:
            self.labels = X.index

        spec = replace(spec, sample=self.take(get_sample_indices(row_count)).rows)
        totals = attributes.compute_totals()
        super().__init__(row_count, spec, totals, backend_factory, thread_count, progress)

    @functools.cached_property
    def all_rows(self) -> Block:
        return self._encode_block(slice(None))

    def take(self, ids: Indices) -> Block:
        return self._encode_block(ids) if self.resident_block is None else self.resident_block[ids]

    def scan[T](self, visit: Callable[..., T], *args: Any) -> list[T]:
        return self._map_blocks(lambda _, block: visit(self.backend, block, *args))

    def scan_with_state[T](self, visit: Callable[..., tuple[T, Any]], *args: Any) -> list[T]:
        def visit_block(index: int, block: Block) -> T:
            state = self._block_states[index]
            result, self._block_states[index] = visit(self.backend, block, state, *args)
            return result

        return self._map_blocks(visit_block)

    def compute_assignment(self, picks: Block) -> Indices:
        if self.resident_block is not None:
            return self.nearest_picks.find_nearest(picks)[0]
        return np.concatenate(self.scan(assign_rows, picks))

    def _map_blocks[T](self, visit_block: Callable[[int, Block], T]) -> list[T]:
        self.scan_count += 1
        results = []
        for index, part in enumerate(self._slices):
            with self.progress.stage(None, 0.9 / (len(self._slices) - index)):
                results.append(visit_block(index, self.resident_block or self._encode_block(part)))
        return results

    def _encode_block(self, index: Indices | slice) -> Block:
        block = self._raw_block[index]
        return replace(block, rows=self._encode_rows(block.rows.values))


def _is_memory_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)

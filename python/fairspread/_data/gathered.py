"""The `Dataset` that holds a copy of another's rows in this process."""

from collections.abc import Callable
from typing import Any

from .._types import Indices
from .block import Block
from .dataset import Dataset


class GatheredDataset(Dataset):
    """For algorithms that compare all pairs, beside which loading the rows costs little."""

    def __init__(self, source: Dataset) -> None:
        super().__init__(
            source.row_count,
            source.metric_spec,
            source.group_totals,
            source.backend_factory,
            source.thread_count,
            source.progress,
        )
        self._source, self.labels = source, source.labels
        self.resident_block = self._all_rows = source.all_rows
        self._state: Any = None

    def take(self, ids: Indices) -> Block:
        return self._all_rows[ids]

    def scan[T](self, visit: Callable[..., T], *args: Any) -> list[T]:
        return [visit(self.backend, self._all_rows, *args)]

    def scan_with_state[T](self, visit: Callable[..., tuple[T, Any]], *args: Any) -> list[T]:
        result, self._state = visit(self.backend, self._all_rows, self._state, *args)
        return [result]

    def compute_assignment(self, picks: Block) -> Any:
        return self._source.compute_assignment(picks)

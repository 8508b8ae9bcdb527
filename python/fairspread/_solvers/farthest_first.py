"""Farthest-first traversal (GMM) of any data set."""

import math

import numpy as np

from .._backends.protocol import DistanceBackend
from .._data.block import Block
from .._data.dataset import Dataset
from .._data.sampling import select_lowest
from .._types import Floats, Indices

_PICKED = -1.0
"""Stored in place of the distance of a picked row."""

type RunnerUp = tuple[float, int]
"""The distance and the row index of the farthest row outside a batch."""


def traverse_farthest_first(
    data: Dataset, start: Indices, k: int, min_distance: float
) -> tuple[Indices, Floats]:
    if data.resident_block is None:
        return traverse_in_batches(data, start, k, min_distance)
    return data.solvers.traverse_farthest_first(data.resident_block.rows, start, k, min_distance)


def traverse_in_batches(
    data: Dataset,
    start: Indices,
    k: int,
    min_distance: float,
    batch_size: int = 8192,
    min_rows_per_block: int = 16,
) -> tuple[Indices, Floats]:
    """Each scan fetches a batch of the farthest rows, which yields picks for as long as they are
    farther than the runner-up. Its distance can only decrease, so they are the exact picks."""
    traverse = data.solvers.traverse_farthest_first
    picks = new_picks = data.take(start)
    _, distances = traverse(picks.rows, np.arange(len(start)), len(start), 0.0)
    while len(new_picks) and len(picks) < k:
        with data.progress.stage(None, len(new_picks) / (len(new_picks) + k - len(picks))):
            arguments = new_picks, batch_size / data.row_count, min_rows_per_block
            batches, runners_up = zip(*data.scan_with_state(_fetch_batch, *arguments), strict=True)
            threshold, runner_up = min(runners_up, key=lambda pair: (-pair[0], pair[1]))
            rows, count = Block.concatenate([picks, *batches]), len(picks)
            order, distances = traverse(
                rows.rows, np.arange(count), min(k, len(rows)), max(min_distance, threshold)
            )
        is_exact = (distances > threshold) | (rows.ids[order] < runner_up)
        end = count + np.logical_and.accumulate(is_exact[count:]).sum()
        picks, new_picks, distances = rows[order[:end]], rows[order[count:end]], distances[:end]
    return picks.ids, distances


def _fetch_batch(
    backend: DistanceBackend,
    block: Block,
    state: Floats | None,
    new_picks: Block,
    fraction: float,
    min_count: int,
) -> tuple[tuple[Block, RunnerUp], Floats]:
    """The farthest unpicked rows, by ascending index. The state is each row's pick distance."""
    distances = backend.find_nearest(block.rows, new_picks.rows)[1]
    if state is not None:
        np.minimum(distances, state, out=distances)
    distances[np.isin(block.ids, new_picks.ids)] = _PICKED
    size = min_count + math.ceil(fraction * len(block))
    farthest = select_lowest(-distances, size + 1)
    batch, last = farthest[:size], farthest[-1]
    runner_up = float(distances[last]) if len(farthest) > size else _PICKED, int(block.ids[last])
    return (block[np.sort(batch[distances[batch] != _PICKED])], runner_up), distances

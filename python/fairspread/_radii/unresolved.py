"""The scan for rows that no bound on the radius shows to be covered."""

import math
from dataclasses import dataclass
from uuid import UUID

import numpy as np

from .._backends.protocol import DistanceBackend, compute_ratios
from .._data.block import Block
from .._data.dataset import Dataset
from .._data.sampling import hash_priorities, select_lowest
from .._types import Floats, Indices
from .confidence_bounds import BoundRefiner, RowBounds
from .fairness import RatioThreshold

_QUERY_BATCH_BYTES = 2**25
"""Rows are copied for refinement, this many bytes at a time."""
_MAX_ALPHA = 2.0**64
"""A larger alpha requires bounds so small that ratios to them overflow."""
_WINDOW_GROWTH = 16

type BlockState = dict[UUID, RowBounds]


@dataclass(frozen=True)
class ScanQuery:
    """Asks for the unresolved rows with hash priority in (`start`, `end`]."""

    refiner: BoundRefiner
    picks: Block
    threshold: RatioThreshold
    salt: int
    start: float
    end: float
    base_count: int
    count_per_row: float = 0.0
    """A block returns at most `base_count` rows, plus this many for each of its rows."""


@dataclass(frozen=True)
class UnresolvedRows:
    rows: Block
    bounds: Floats
    end: float
    """No row is missing up to this priority."""


def scan_for_unresolved(data: Dataset, query: ScanQuery) -> UnresolvedRows:
    """One pass. The rows are in ascending order of priority."""
    with data.progress.stage("bounding radii", 0.5):
        parts = data.scan_with_state(find_unresolved_rows, query)
    rows, end = Block.concatenate([part.rows for part in parts]), min(part.end for part in parts)
    priorities = hash_priorities(rows.ids, query.salt)
    order = select_lowest(priorities, int((priorities <= end).sum()))
    return UnresolvedRows(rows[order], np.concatenate([part.bounds for part in parts])[order], end)


def find_unresolved_rows(
    backend: DistanceBackend, block: Block, state: BlockState | None, query: ScanQuery
) -> tuple[UnresolvedRows, BlockState]:
    """Refine the bounds in `state`, in order of priority, until the block has enough rows."""
    state, threshold = state or {}, query.threshold
    if (bounds := state.get(query.refiner.state_key)) is None:
        bounds = state[query.refiner.state_key] = RowBounds.create_empty(len(block))
    pending, distances = threshold.find_violations(backend, block, bounds.radii, query.picks)

    def refine_batch(batch: Indices) -> Indices:
        indices = pending[batch]
        rows, part = block[indices], RowBounds(bounds.radii[indices], bounds.stages[indices])
        required = _compute_required_radii(threshold, rows.ids, distances[batch])
        query.refiner.refine_bounds(backend, rows, part, required)
        bounds.radii[indices], bounds.stages[indices] = part.radii, part.stages
        return batch[threshold.is_violated(rows.ids, compute_ratios(distances[batch], part.radii))]

    priorities = hash_priorities(block.ids[pending], query.salt)
    max_count = query.base_count + math.ceil(query.count_per_row * len(block))
    batch_size = _QUERY_BATCH_BYTES // max(block.rows.row_bytes, 512) + 1
    found, end, width = pending[:0], query.start, max_count / max(len(pending), 1)
    while end < query.end and len(found) < max_count:
        start, end = end, min(query.end, end + width)
        window = np.flatnonzero((priorities > start) & (priorities <= end))
        batches = np.array_split(window, len(window) // batch_size + 1)
        found = np.concatenate([found, *map(refine_batch, batches)])
        width = (end - query.start) * min(_WINDOW_GROWTH, max_count / (len(found) + 1))
    if len(found) > max_count:
        found = found[select_lowest(priorities[found], max_count)]
        end = float(priorities[found[-1]])
    return UnresolvedRows(block[pending[found]], bounds.radii[pending[found]], end), state


def _compute_required_radii(threshold: RatioThreshold, ids: Indices, distances: Floats) -> Floats:
    """Radii at which rows at `distances` from the picks satisfy `threshold`."""
    radii = compute_ratios(distances, np.array(min(threshold.alpha, _MAX_ALPHA)))
    radii[threshold.is_violated(ids, compute_ratios(distances, radii))] *= 1 + 2**-50
    return radii

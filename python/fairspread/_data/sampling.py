"""Random samples and orders of rows that do not depend on how the data is split into blocks."""

import numpy as np

from .._backends.protocol import DistanceBackend
from .._types import Floats, Indices
from .block import Block
from .dataset import Dataset

_HASH_BATCH_SIZE = 2**13
"""The temporaries of this many hashes stay in the L2 cache."""


def hash_priorities(ids: Indices, salt: int) -> Floats:
    """A pseudorandom number in (0, 1) for each row index, from the SplitMix64 mixer.

    The rows with the lowest priorities are a uniform sample (bottom-k sampling).
    """
    priorities, offset = np.empty(len(ids)), np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for start in range(0, len(ids), _HASH_BATCH_SIZE):
        part = slice(start, start + _HASH_BATCH_SIZE)
        bits = ids[part].astype(np.uint64) + offset
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            bits *= np.uint64(factor)
            bits ^= bits >> np.uint64(31)
        priorities[part] = ((bits >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52
    return priorities


def select_lowest(scores: Floats, count: int) -> Indices:
    """The indices of the `count` lowest scores, in ascending order of score and then of index."""
    if len(scores) > count:
        indices = np.flatnonzero(scores <= np.partition(scores, count)[count])
        return indices[np.argsort(scores[indices], kind="stable")[:count]]
    return np.argsort(scores, kind="stable")


def sample_by_weight(data: Dataset, count: int, generator: np.random.Generator) -> Block:
    """Draw `count` rows with replacement, each with a probability proportional to its weight."""
    weight_offsets = generator.integers(int(data.total_weight), size=count)
    if data.total_weight == data.row_count:  # fixed-point weights sum to far more than n
        return data.take(weight_offsets)
    first_ids, block_weights = zip(*data.scan(_get_first_id_and_weight), strict=True)
    block_offsets = dict(zip(first_ids, np.cumsum([0, *block_weights]).tolist(), strict=False))
    rows = Block.concatenate(data.scan(_take_at_offsets, block_offsets, np.sort(weight_offsets)))
    return rows[generator.permutation(count)]


def sample_candidates(data: Dataset, count: int) -> Block:
    """Up to `count` distinct candidates, in pseudorandom order."""
    rows = data.reduce_rows(_select_candidates, count)
    return rows[select_lowest(hash_priorities(rows.ids, 0), count)]


def _select_candidates(_: DistanceBackend, block: Block, count: int) -> Block:
    assert block.candidate_mask is not None
    indices = np.flatnonzero(block.candidate_mask)
    return block[np.sort(indices[select_lowest(hash_priorities(block.ids[indices], 0), count)])]


def _get_first_id_and_weight(_: DistanceBackend, block: Block) -> tuple[int, float]:
    assert block.weights is not None
    return int(block.ids[0]), float(block.weights.sum())


def _take_at_offsets(
    _: DistanceBackend, block: Block, block_offsets: dict[int, float], weight_offsets: Indices
) -> Block:
    assert block.weights is not None
    start = block_offsets[int(block.ids[0])]
    ends = start + block.weights.cumsum()
    offsets = weight_offsets[(weight_offsets >= start) & (weight_offsets < ends[-1])]
    return block[np.searchsorted(ends, offsets, side="right")]

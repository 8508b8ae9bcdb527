"""Bounds on radii from prefixes of one sample. docs/radii.md has the method and its proof."""

import math
import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._backends.protocol import DistanceBackend
from .._backends.row_matrix import RowMatrix
from .._data.block import Block
from .._types import Array, Floats, Indices, Mask

FAILURE_PROBABILITY = 1e-9
ESTIMATE_HITS = 96
"""The fewest hits (sampled rows expected inside a radius) from which a radius is estimated."""
ALPHA_MARGIN = 0.98
"""Counting tests this fraction of alpha, so that its bounds also serve to measure `alpha_max`."""
_STAGE_GROWTH = 4
_COUNT_GROWTH = 1.4
"""Counts accumulate, so their stages are closer than those of order statistics, which restart."""
_ESTIMATE_DEVIATIONS = 2
"""The half-width of an estimate's interval, in standard deviations of the sample rank."""
_MAX_INTERVAL_RATIO = 1.08
"""An estimate is refined while its interval is wider than this factor."""
_CLUSTER_GAP_RATIO = 1.3
"""An interval that is wider than this factor on the whole sample spans the edge of a cluster."""


@dataclass(frozen=True)
class Sample:
    rows: RowMatrix
    """Independent draws by weight."""
    fraction: float
    """The fraction of the weight that a radius holds."""
    candidates: RowMatrix | None
    """In random order. None if every row is a candidate."""
    has_all_candidates: bool

    def get_stage_sizes(self, first_hits: float, growth: float, max_size: float) -> list[int]:
        """Prefix lengths that grow by about `growth`, from `first_hits` to `max_size`."""
        size, last, sizes = first_hits / self.fraction, int(min(max_size, len(self.rows))), []
        while size * math.sqrt(growth) < last:
            sizes.append(math.ceil(size))
            size *= growth
        return [*sizes, last]

    def find_order_statistic(
        self, backend: DistanceBackend, queries: RowMatrix, size: int, rank: int
    ) -> Floats:
        """The distance to the `rank`-th nearest of the first `size` draws."""
        if not 1 <= rank <= size:
            return np.full(len(queries), 0.0 if rank < 1 else math.inf)
        return backend.find_kth_distances(queries, self.rows[:size], None, rank)

    def can_estimate(self, size: int) -> bool:
        return round(size * self.fraction) >= ESTIMATE_HITS

    def get_rank(self, size: int, deviations: float) -> int:
        """The rank that is `deviations` standard deviations above the hits among `size` draws."""
        hits = size * self.fraction
        return math.ceil(hits + deviations * math.sqrt(hits * (1 - self.fraction)))

    def extend_to_candidates(self, backend: DistanceBackend, block: Block, radii: Floats) -> Floats:
        """The maximum of `radii` and the distance to the nearest of `candidates`."""
        if self.candidates is None or block.candidate_mask is None:
            return radii
        far, radii = np.flatnonzero(~block.candidate_mask), radii.copy()
        size, distances = math.ceil(1 / self.fraction), radii[:0]
        while len(far):  # a short prefix has a candidate inside most radii
            size *= _STAGE_GROWTH
            kept, distances = backend.find_uncovered(
                block.rows[far], self.candidates[:size], radii[far], 1.0
            )
            far = far[kept]
            if size >= len(self.candidates):
                break
        radii[far] = distances
        return radii


@dataclass(frozen=True)
class RowBounds:
    """For each row, the largest bound so far and the number of stages that it has completed."""

    radii: Floats
    stages: Array

    @classmethod
    def create_empty(cls, row_count: int) -> RowBounds:
        return cls(np.zeros(row_count), np.zeros(row_count, np.uint8))


class BoundRefiner(ABC):
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.state_key = uuid.uuid4()
        """Identifies the `RowBounds` of this object in the state of a block."""

    @abstractmethod
    def refine_bounds(
        self, backend: DistanceBackend, block: Block, bounds: RowBounds, required: Floats
    ) -> None:
        """Raise `bounds`, in place, until they reach `required` or no stage is left."""


class HeuristicBounds(BoundRefiner):
    """Bounds that hold for most rows. After its last stage, a row's bound is its estimate."""

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        first_hits = ESTIMATE_HITS / _STAGE_GROWTH**2
        self._sizes = sample.get_stage_sizes(first_hits, _STAGE_GROWTH, math.inf)

    def refine_bounds(
        self, backend: DistanceBackend, block: Block, bounds: RowBounds, required: Floats
    ) -> None:
        sample, radii, stages = self._sample, bounds.radii, bounds.stages

        def find_interval_end(indices: Indices, size: int, sign: int) -> Floats:
            rank = min(size, sample.get_rank(size, sign * _ESTIMATE_DEVIATIONS))
            return sample.find_order_statistic(backend, block.rows[indices], size, rank)

        for stage, size in enumerate(self._sizes):
            if not (due := np.flatnonzero((stages == stage) & (radii < required))).size:
                continue
            if stage == 1:
                radii[due] = sample.extend_to_candidates(backend, block[due], radii[due])
            lower = find_interval_end(due, size, -1)
            radii[due], stages[due] = np.maximum(radii[due], lower), stage + 1
            if not sample.can_estimate(size):
                continue
            upper = find_interval_end(due, size, 1)
            max_ratio = _CLUSTER_GAP_RATIO if size == len(sample.rows) else _MAX_INTERVAL_RATIO
            is_narrow = upper <= max_ratio * radii[due]
            done = due[is_narrow]
            radii[done] = np.maximum(radii[done], (lower + upper)[is_narrow] / 2)
            stages[done] = len(self._sizes)
            if size == len(sample.rows) and (at_gap := due[~is_narrow]).size:
                # No k + 1 disjoint balls hold this many draws, so k picks can cover the estimates.
                rank = int(size * sample.fraction / (1 + sample.fraction)) + 1
                guarded = sample.find_order_statistic(backend, block.rows[at_gap], size, rank)
                radii[at_gap] = np.maximum(radii[at_gap], guarded)


def compute_estimates(backend: DistanceBackend, block: Block, refiner: HeuristicBounds) -> Floats:
    bounds = RowBounds.create_empty(len(block))
    refiner.refine_bounds(backend, block, bounds, np.full(len(block), math.inf))
    return bounds.radii


class CertifiedBounds(BoundRefiner):
    """Bounds that all hold, except with probability `FAILURE_PROBABILITY`.

    A sequential count resolves most rows. The others get order statistics of longer prefixes.
    """

    def __init__(self, sample: Sample, row_count: int) -> None:
        super().__init__(sample)
        log_inverse = math.log(row_count / FAILURE_PROBABILITY)  # fewer hits certify nothing
        max_counted = _STAGE_GROWTH * ESTIMATE_HITS / sample.fraction
        counted = sample.get_stage_sizes(log_inverse * _COUNT_GROWTH, _COUNT_GROWTH, max_counted)
        ranked = sample.get_stage_sizes(ESTIMATE_HITS, _STAGE_GROWTH, math.inf)
        probability = FAILURE_PROBABILITY / (row_count * (len(counted) + len(ranked)))
        self._count_stages, self._rank_stages = (
            [(size, find_safe_rank(size, sample.fraction, probability)) for size in sizes]
            for sizes in (counted, ranked)
        )

    def refine_bounds(
        self, backend: DistanceBackend, block: Block, bounds: RowBounds, required: Floats
    ) -> None:
        sample, radii, stages = self._sample, bounds.radii, bounds.stages
        due = np.flatnonzero((stages == 0) & (radii < required) & (required < math.inf))
        thresholds = required[due] / ALPHA_MARGIN
        accepted = self._test_by_counting(backend, block.rows, due, thresholds)
        radii[due[accepted]] = thresholds[accepted]
        for stage, (size, rank) in enumerate(self._rank_stages):
            if not (due := np.flatnonzero((stages == stage) & (radii < required))).size:
                continue
            lower = sample.find_order_statistic(backend, block.rows[due], size, rank)
            radii[due], stages[due] = np.maximum(radii[due], lower), stage + 1
            if stage == 0 and sample.has_all_candidates:
                radii[due] = sample.extend_to_candidates(backend, block[due], radii[due])

    def _test_by_counting(
        self, backend: DistanceBackend, rows: RowMatrix, indices: Indices, thresholds: Floats
    ) -> Mask:
        """Whether the radius of each of `rows[indices]` is certified to reach its threshold."""
        accepted, counts = np.zeros(len(indices), bool), np.zeros(len(indices))
        active, start = np.arange(len(indices)), 0
        last_size, last_rank = self._count_stages[-1]
        for size, rank in self._count_stages:
            if not len(active) or not last_rank:
                break
            queries, limits = rows[indices[active]], thresholds[active]
            draws, start = self._sample.rows[start:size], size
            counts += backend.count_within(queries, draws, limits)
            accepted[active[counts < rank]] = True
            # Futility stopping: at a higher rate of hits, the last stage would fail too.
            expected = last_rank * size / last_size
            is_open = (counts >= rank) & (counts < expected + math.sqrt(expected))
            active, counts = active[is_open], counts[is_open]
        return accepted


def find_safe_rank(size: int, fraction: float, probability: float) -> int:
    """The largest t up to the mean with P(Binomial(`size`, `fraction`) < t) ≤ `probability`."""
    if fraction >= 1:
        return size
    hits = np.arange(math.ceil(size * fraction) - 1)
    log_ratios = np.log((size - hits) / (hits + 1) * (fraction / (1 - fraction)))
    log_masses = size * math.log1p(-fraction) + np.cumulative_sum(log_ratios, include_initial=True)
    rounding_margin = 0.01
    log_tails = np.logaddexp.accumulate(log_masses) + rounding_margin
    return int((log_tails <= math.log(probability)).sum())

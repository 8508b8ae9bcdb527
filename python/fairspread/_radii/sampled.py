"""Radii on demand: bounds from a sample resolve most rows, and the rest get exact radii."""

import math
from collections.abc import Callable

import numpy as np

from .._data.block import Block
from .._data.dataset import Dataset
from .._data.sampling import sample_by_weight, sample_candidates, select_lowest
from .._runtime.random import create_generator
from .._types import Floats
from .confidence_bounds import (
    ALPHA_MARGIN,
    ESTIMATE_HITS,
    CertifiedBounds,
    HeuristicBounds,
    Sample,
    compute_estimates,
)
from .exact import compute_radii
from .fairness import RatioThreshold, assign_with_ratios, find_worst_ratio
from .provider import RadiusProvider
from .streamed import stream_radii
from .unresolved import ScanQuery, find_unresolved_rows, scan_for_unresolved

_MAX_SAMPLE_BYTES = 2**26
_MAX_BATCH_ROWS = 2**16
_TIGHT_ROW_COUNT = 256
"""The number of rows with the highest ratios that are kept to bound `alpha_max` from below."""
_MEASURED_BATCH_SIZE = 4096
"""The number of rows that the first scan of a measurement asks for."""
_PILOT_HITS = 16
"""The number of violations expected in the pilot sample if all rows hold `limit` of them."""


class SampledRadii(RadiusProvider):
    def __init__(self, data: Dataset, k: int, seed: int) -> None:
        super().__init__()
        self._data, self._k = data, k
        assert data.metric_spec.sample is not None
        max_rows = _MAX_SAMPLE_BYTES // data.metric_spec.sample.row_bytes
        self._max_batch_size = max(_TIGHT_ROW_COUNT, min(max_rows, _MAX_BATCH_ROWS))
        size = min(max(max_rows, ESTIMATE_HITS * k), data.row_count // 4 + 1)
        self._draws = sample_by_weight(data, size, create_generator(seed, "radius bounds"))
        has_mask = data.candidate_count < data.row_count
        self._sample = sample = Sample(
            self._draws.rows,
            data.group_totals.get_target_weight(k) / data.total_weight,
            sample_candidates(data, self._max_batch_size).rows if has_mask else None,
            data.candidate_count <= self._max_batch_size,
        )
        self._can_estimate = sample.can_estimate(size)
        self._heuristic = HeuristicBounds(data.broadcast(sample))
        self._certified = CertifiedBounds(sample, data.row_count)
        self._exact_cache: dict[int, float] = {}
        self._estimate_cache: dict[int, float] = {}
        self._tight_rows = self._draws[:0]
        self._last_alpha = math.inf
        """The threshold of the last `find_violations`."""
        self._likely_feasible = b""
        """The last picks, as bytes of their indices, if they had no estimated violations."""
        self._known_worst: dict[bytes, RatioThreshold] = {}

    def get_radii(self, block: Block) -> Floats:
        return _get_cached(self._exact_cache, self._compute_exact, block)

    def estimate_radii(self, block: Block) -> Floats:
        """Needs no pass, unless n/k is too small for the sample to estimate a radius."""
        if not self._can_estimate:
            return self.get_radii(block)
        return _get_cached(self._estimate_cache, self._compute_estimates, block)

    def estimate_violations(
        self, picks: Block, threshold: RatioThreshold, limit: int, salt: int
    ) -> Block:
        if not self._can_estimate:
            return self.find_violations(picks, threshold, limit, salt)
        end = limit / max(limit, self._estimate_violation_count(picks, threshold, limit))
        query = ScanQuery(self._heuristic, picks, threshold, salt, 0.0, end, limit)
        found = scan_for_unresolved(self._data, query)
        rows = found.rows[:limit]
        for row, radius in zip(rows.ids.tolist(), found.bounds[:limit].tolist(), strict=True):
            self._estimate_cache.setdefault(row, radius)
        rows = self._filter_violations(rows, self.estimate_radii(rows), picks, threshold)
        self._likely_feasible = b"" if len(rows) else picks.ids.tobytes()
        return rows

    def find_violations(
        self, picks: Block, threshold: RatioThreshold, limit: int, salt: int
    ) -> Block:
        if self._likely_feasible == picks.ids.tobytes():
            # `alpha_max` may be far below the threshold, so measuring later would repeat the scan.
            worst = self.measure_fairness(picks)
            if not threshold.is_violated(np.array(worst.row), np.array(worst.alpha)):
                return picks[:0]
        # A scan at a ratio that some row is known to have also yields `alpha_max`.
        self._last_alpha, worst = threshold.alpha, self._update_tight_rows(picks, picks[:0])
        is_measuring = ALPHA_MARGIN * threshold.alpha <= worst.alpha < threshold.alpha
        scanned = worst if is_measuring else threshold
        violations, start, count = picks[:0], 0.0, 2 * limit
        while start < 1 and len(violations) < limit:
            rows, start = self._find_uncertified(picks, scanned, salt, start, count)
            worst, count = self._update_tight_rows(picks, rows), 4 * count
            violated = self._filter_violations(rows, self.get_radii(rows), picks, threshold)
            violations = Block.concatenate([violations, violated])[:limit]
        if start == 1 and (is_measuring or len(violations)):
            self._known_worst[picks.ids.tobytes()] = worst
        radii = self.get_radii(violations)
        self._estimate_cache.update(zip(violations.ids.tolist(), radii.tolist(), strict=True))
        return violations

    def _find_worst_ratio(self, picks: Block, likely_worst: Block) -> RatioThreshold:
        """Search for rows worse than the worst so far, starting from a good lower bound."""
        if (worst := self._known_worst.get(picks.ids.tobytes())) is not None:
            return worst
        worst = self._update_tight_rows(picks, picks[:0])
        if worst.alpha < ALPHA_MARGIN * self._last_alpha:
            worst = self._update_tight_rows(picks, self._estimate_worst_rows(picks, likely_worst))
        start, count = 0.0, _MEASURED_BATCH_SIZE
        while start < 1:
            rows, start = self._find_uncertified(picks, worst, 0, start, count)
            worst, count = self._update_tight_rows(picks, rows), 4 * count
        return worst

    def _find_uncertified(
        self, picks: Block, threshold: RatioThreshold, salt: int, start: float, count: int
    ) -> tuple[Block, float]:
        """About `count` rows at most, with priority above `start`, and the priority reached."""
        count_per_row = min(count, self._max_batch_size) / self._data.row_count
        query = ScanQuery(
            self._certified, picks, threshold, salt, start, 1.0, _TIGHT_ROW_COUNT, count_per_row
        )
        found = scan_for_unresolved(self._data, query)
        return found.rows, found.end

    def _update_tight_rows(self, picks: Block, new_rows: Block) -> RatioThreshold:
        """Merge `new_rows` into the tight rows, and return the worst exact ratio among them."""
        if not len(rows := Block.union([self._tight_rows, new_rows])):
            return RatioThreshold(0.0)
        radii = self.get_radii(rows)
        self._tight_rows = self._select_tightest(rows, radii, picks)
        return find_worst_ratio(self._data.backend, rows, radii, picks)

    def _estimate_worst_rows(self, picks: Block, likely_worst: Block) -> Block:
        """Scans for them unless `likely_worst` has a row near the last threshold."""

        def estimate_worst(rows: Block) -> RatioThreshold:
            return find_worst_ratio(self._data.backend, rows, self.estimate_radii(rows), picks)

        rows = Block.union([likely_worst])
        if self._can_estimate and estimate_worst(rows).alpha < ALPHA_MARGIN**2 * self._last_alpha:
            rows = Block.union([rows, self._draws[: 4 * _TIGHT_ROW_COUNT]])
            worse = self.estimate_violations(picks, estimate_worst(rows), _MEASURED_BATCH_SIZE, 0)
            rows = Block.union([rows, worse])
        return self._select_tightest(rows, self.estimate_radii(rows), picks)

    def _select_tightest(self, rows: Block, radii: Floats, picks: Block) -> Block:
        ratios = assign_with_ratios(self._data.backend, rows, radii, picks)[1]
        return rows[select_lowest(-ratios, _TIGHT_ROW_COUNT)]

    def _estimate_violation_count(
        self, picks: Block, threshold: RatioThreshold, limit: int
    ) -> float:
        """From a pilot sample, so that no block refines more rows than its part of `limit`."""
        data = self._data
        pilot = self._draws[: _PILOT_HITS * data.row_count // max(limit, 4 * _TIGHT_ROW_COUNT) + 1]
        query = ScanQuery(self._heuristic, picks, threshold, 0, 0.0, 1.0, len(pilot))
        with data.progress.stage(None, 0.03):
            rows = find_unresolved_rows(data.backend, pilot, None, query)[0].rows
        inverse_weights = len(rows) if rows.weights is None else (1 / rows.weights).sum()
        return float(inverse_weights * data.total_weight / len(pilot))

    def _filter_violations(
        self, rows: Block, radii: Floats, picks: Block, threshold: RatioThreshold
    ) -> Block:
        return rows[threshold.find_violations(self._data.backend, rows, radii, picks)[0]]

    def _compute_exact(self, block: Block) -> Floats:
        data = self._data
        with data.progress.stage("exact radii", 0.3):
            if data.resident_block is None:
                return stream_radii(data, block, self._k, self._sample)
            return compute_radii(data, data.resident_block, block, self._k)

    def _compute_estimates(self, block: Block) -> Floats:
        with self._data.progress.stage(None, 0.03):
            return self._data.map_rows(compute_estimates, block, self._heuristic)


def _get_cached(
    cache: dict[int, float], compute: Callable[[Block], Floats], block: Block
) -> Floats:
    missing = block[np.array([row not in cache for row in block.ids.tolist()], bool)]
    if len(missing):
        cache.update(zip(missing.ids.tolist(), compute(missing).tolist(), strict=True))
    return np.array([cache[row] for row in block.ids.tolist()], np.float64)

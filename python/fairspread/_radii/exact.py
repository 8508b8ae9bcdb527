"""Exact fair radii against rows in memory."""

import numpy as np

from .._backends.protocol import DistanceBackend
from .._backends.row_matrix import RowMatrix
from .._data.block import Block
from .._data.dataset import Dataset
from .._types import Floats


def compute_all_radii(data: Dataset, all_rows: Block, k: int) -> Floats:
    with data.progress.stage("fair radii", 0.8):
        return compute_radii(data, all_rows, all_rows, k)


def compute_radii(data: Dataset, all_rows: Block, queries: Block, k: int) -> Floats:
    target_weight = data.group_totals.get_target_weight(k)
    radii = data.backend.find_kth_distances(
        queries.rows, all_rows.rows, all_rows.weights, target_weight
    )
    return extend_to_candidates(data, queries, radii)


def extend_to_candidates(data: Dataset, block: Block, radii: Floats) -> Floats:
    """Raise each radius, in place, to the distance to the nearest candidate."""
    if block.candidate_mask is not None and not block.candidate_mask.all():
        excluded = ~block.candidate_mask
        distances = data.reduce_min(_find_candidate_distances, block.rows[excluded])
        radii[excluded] = np.maximum(radii[excluded], distances)
    return radii


def _find_candidate_distances(backend: DistanceBackend, block: Block, queries: RowMatrix) -> Floats:
    candidates = block.candidates.rows
    if not len(candidates):
        return np.full(len(queries), np.inf)
    return backend.find_kth_distances(queries, candidates, None, 1)

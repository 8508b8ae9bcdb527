"""Exact fair radii of a few rows, against data that is scanned a block at a time.

A sample gives an interval around each radius (as in Floyd and Rivest's selection). A scan counts
the weight below the interval and returns the distances inside it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._backends.protocol import Annuli, DistanceBackend
from .._backends.row_matrix import RowMatrix
from .._data.block import Block
from .._data.dataset import Dataset
from .._types import Array, Floats
from .confidence_bounds import Sample
from .exact import extend_to_candidates


@dataclass(frozen=True)
class StreamingParameters:
    sample_hits: int = 4096
    """The expected number of sampled rows inside a radius."""
    deviations: float = 4.2
    """The half-width of an interval, in standard deviations of the sample rank."""
    max_distances: int = 2**22
    """The number of distances that one scan returns."""
    max_queries: int = 2**13
    """The number of rows whose radii are found together."""
    bin_count: int = 256
    """The number of histogram bins into which a scan splits a wide interval."""


DEFAULT_PARAMETERS = StreamingParameters()


def stream_radii(
    data: Dataset,
    queries: Block,
    k: int,
    sample: Sample,
    parameters: StreamingParameters = DEFAULT_PARAMETERS,
) -> Floats:
    """`sample` affects only the time: an interval that misses its radius is replaced."""
    size, target_weight = parameters.max_queries, data.group_totals.get_target_weight(k)
    parts = [
        _select_in_intervals(data, queries[start : start + size], target_weight, sample, parameters)
        for start in range(0, len(queries), size)
    ]
    return extend_to_candidates(data, queries, np.concatenate(parts))


def _select_in_intervals(
    data: Dataset,
    block: Block,
    target_weight: float,
    sample: Sample,
    parameters: StreamingParameters,
) -> Floats:
    size = min(len(sample.rows), math.ceil(parameters.sample_hits / sample.fraction))
    ranks = [sample.get_rank(size, sign * parameters.deviations) + 4 * sign for sign in (-1, 1)]
    lower, upper = data.map_rows(_find_intervals, block, sample, size, ranks).T.copy()
    queries, annulus_size = block.rows, (ranks[1] - ranks[0]) / size * data.row_count

    radii = np.full(len(queries), np.nan)
    while (pending := np.flatnonzero(np.isnan(radii))).size:
        # A histogram costs a scan, which pays once the annuli would take several.
        if len(pending) * annulus_size > 2 * parameters.max_distances:
            lower[pending], upper[pending] = _narrow_intervals(
                data,
                queries[pending],
                lower[pending],
                upper[pending],
                target_weight,
                parameters.bin_count,
            )
            annulus_size /= parameters.bin_count / 2
            continue
        batch = pending[: max(1, int(parameters.max_distances / annulus_size))]
        annuli = _merge_annuli(
            data.scan(_search_annuli, queries[batch], lower[batch], upper[batch])
        )
        for query, (inner_weight, distances, weights) in zip(batch, annuli, strict=True):
            if target_weight <= inner_weight:
                lower[query], upper[query] = 0, lower[query]
            elif target_weight > inner_weight + weights.sum():
                lower[query], upper[query] = upper[query], math.inf
            else:
                radii[query] = _select_by_weight(distances, weights, target_weight - inner_weight)
    return radii


def _select_by_weight(distances: Floats, weights: Floats, target_weight: float) -> float:
    if (weights == 1).all():
        rank = int(target_weight) - 1
        return float(np.partition(distances, rank)[rank])
    order = np.argsort(distances)
    return float(distances[order[np.searchsorted(weights[order].cumsum(), target_weight)]])


def _find_intervals(
    backend: DistanceBackend, queries: Block, sample: Sample, size: int, ranks: list[int]
) -> Floats:
    ends = [sample.find_order_statistic(backend, queries.rows, size, rank) for rank in ranks]
    return np.stack(ends, axis=1)


def _search_annuli(
    backend: DistanceBackend, block: Block, queries: RowMatrix, lower: Floats, upper: Floats
) -> Annuli:
    return backend.search_annulus(queries, block.rows, block.weights, lower, upper)


def _merge_annuli(results: Sequence[Sequence[Array]]) -> list[tuple[float, Floats, Floats]]:
    """For each query: the weight inside its annulus, and the distances and weights in it."""
    inner_weights = np.sum([result[0] for result in results], axis=0)
    offsets = [[0, *result[1].cumsum().tolist()] for result in results]

    def concatenate_field(query: int, field: int) -> Floats:
        pairs = zip(results, offsets, strict=True)
        return np.concatenate([result[field][at[query] : at[query + 1]] for result, at in pairs])

    return [
        (weight, concatenate_field(query, 2), concatenate_field(query, 3))
        for query, weight in enumerate(inner_weights)
    ]


def _narrow_intervals(
    data: Dataset,
    queries: RowMatrix,
    lower: Floats,
    upper: Floats,
    target_weight: float,
    bin_count: int,
) -> tuple[Floats, Floats]:
    """The bin of each interval in which the cumulative weight reaches `target_weight`."""
    edges = np.linspace(lower, np.where(upper < math.inf, upper, 4 * lower), bin_count + 1, axis=1)
    bins = (data.reduce_sum(_accumulate_weights, queries, edges) < target_weight).sum(axis=1)
    edges = np.pad(edges, ((0, 0), (1, 1)), constant_values=(0, math.inf))
    query_indices = np.arange(len(queries))
    return edges[query_indices, bins], edges[query_indices, bins + 1]


def _accumulate_weights(
    backend: DistanceBackend, block: Block, queries: RowMatrix, edges: Floats
) -> Floats:
    """For each query, the weight within each of its `edges`."""
    annuli = _merge_annuli([_search_annuli(backend, block, queries, edges[:, 0], edges[:, -1])])
    return np.array(
        [
            inner_weight + np.bincount(np.searchsorted(row, distances), weights, len(row)).cumsum()
            for row, (inner_weight, distances, weights) in zip(edges, annuli, strict=True)
        ]
    )

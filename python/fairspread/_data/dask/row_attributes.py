"""Weights, candidates and groups: validated per partition, and persisted on the workers."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import DataNode, TaskRef

from ..._validation.arrays import as_indices, as_numeric_array, check_length, check_unmasked
from ..._validation.row_attributes import (
    GroupTotals,
    RowAttributes,
    as_candidate_mask,
    as_groups,
    as_weights,
)
from .partitions import (
    Checksums,
    PartitionChunks,
    build_loaders,
    is_dask,
    resolve_chunk_sizes,
    split_indices,
)
from .scheduler import Scheduler


def persist_row_attributes(
    scheduler: Scheduler,
    partitions: Sequence[range],
    sample_weight: Any,
    candidates: Any,
    groups: Any,
) -> tuple[list[Any], GroupTotals]:
    """Return a future of each partition's attributes (None without any), and the group totals."""
    n = partitions[-1].stop
    if sample_weight is None and candidates is None and groups is None:
        return [None] * len(partitions), RowAttributes.from_arguments(
            range(n), None, None, None
        ).compute_totals()

    def split_attribute(name: str, values: Any) -> Sequence[Any]:
        if values is None:
            return [None] * len(partitions)
        if not is_dask(values):
            return [DataNode(None, values[rows.start : rows.stop]) for rows in partitions]
        values = resolve_chunk_sizes(name, values)
        check_length(name, values.shape, n)
        return build_loaders(name, values, partitions, scheduler)[0]

    labels = None
    if sample_weight is not None and not is_dask(sample_weight):
        sample_weight = as_weights(sample_weight, n)
    if groups is not None and not is_dask(groups):
        labels, groups = as_groups(groups, n)  # from here on, `groups` holds integer codes
    candidates = _normalize_candidates(candidates, n)
    if candidates is None or candidates.dtype == bool:
        allowed = split_attribute("candidates", candidates)
    else:
        allowed = split_indices(candidates, partitions)
    weights = split_attribute("sample_weight", sample_weight)
    inputs = [*zip(partitions, weights, allowed, split_attribute("groups", groups), strict=True)]

    summaries = scheduler.run_tasks(scheduler.create_tasks("summarize", _summarize, inputs))[0]
    max_weights, partition_labels, checksums = zip(*summaries, strict=True)
    distinct_labels = dict.fromkeys(label for each in partition_labels for label in each)
    label_codes = {label: code for code, label in enumerate(distinct_labels)}

    # This second read verifies the checksums, as does any recomputation after a worker is lost.
    encode = functools.partial(_encode_attributes, max(max_weights), n, label_codes)
    arguments = ([expected, *each] for expected, each in zip(checksums, inputs, strict=True))
    encoded = scheduler.create_tasks("encode_attributes", encode, arguments)
    references = ([TaskRef(task.key)] for task in encoded)
    total_tasks = scheduler.create_tasks("group_totals", _compute_group_totals, references)
    totals, futures = scheduler.run_tasks(total_tasks, persist=encoded)
    return futures, replace(GroupTotals.merge(totals), labels=labels or [*label_codes])


def _normalize_candidates(candidates: Any, n: int) -> Any:
    """Return None, a mask, or sorted unique indices, which avoid allocating a mask of size `n`."""
    if candidates is None:
        return None
    if is_dask(candidates):
        candidates = resolve_chunk_sizes("candidates", candidates)
        if candidates.dtype == bool:
            return candidates
        candidates = candidates.compute()
    array = as_numeric_array(
        "candidates", list(candidates) if type(candidates) is set else candidates
    )
    if array.dtype == bool or array.shape == (n,):
        return as_candidate_mask(array, n)
    return np.unique(as_indices("candidates", array, n, allow_repeats=True))


# The functions below run on the workers.


def _validate_attributes(partition: range, inputs: Sequence[Any]) -> RowAttributes:
    sample_weight, candidates, groups = (
        each.concatenate() if isinstance(each, PartitionChunks) else each for each in inputs
    )
    check_unmasked("candidates", candidates, partition.start)
    return RowAttributes.from_arguments(partition, sample_weight, candidates, groups)


def _summarize(partition: range, *inputs: Any) -> tuple[float, list[Hashable], list[Checksums]]:
    attributes = _validate_attributes(partition, inputs)
    checksums = [each.compute_checksums() for each in inputs if isinstance(each, PartitionChunks)]
    return attributes.max_weight, attributes.labels, checksums


def _encode_attributes(
    max_weight: float,
    n: int,
    label_codes: dict[Hashable, int],
    checksums: list[Checksums],
    partition: range,
    *inputs: Any,
) -> RowAttributes:
    loaded = (each for each in inputs if isinstance(each, PartitionChunks))
    for chunks, expected in zip(loaded, checksums, strict=True):
        chunks.check_checksums(expected)
    attributes = _validate_attributes(partition, inputs)
    return attributes.to_fixed_point(max_weight, n).renumber_groups(label_codes)


def _compute_group_totals(attributes: RowAttributes) -> GroupTotals:
    return replace(attributes.compute_totals(), labels=[])  # the client has the labels

"""The names by which pickles of format version 1 refer to classes and functions."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from ._backends.cpu import CpuBackend
from ._backends.metric_spec import METRICS, MetricSpec, ValueSummary
from ._backends.row_matrix import RowMatrix
from ._model import results
from ._types import NO_ROWS, Array, Indices
from ._validation.arrays import as_table
from ._validation.bits import PackedBits


class _Record(SimpleNamespace):
    """Receives the state of a version 1 object that only `_assign_chunk` reads."""


def _get_geometry(geometry: _Record, *_: object) -> _Record:
    return geometry


def _assign_chunk(geometry: Any, picks: Any, rows: Array) -> Indices:
    """One task of the lazy `assignment` of a selection from a Dask array."""
    if not len(rows):
        return NO_ROWS
    summary = ValueSummary(**vars(geometry.summary))
    metric, sample = METRICS[geometry.formula.removeprefix("bit-")], RowMatrix(geometry.sample)
    spec = MetricSpec(metric, geometry.width, summary, sample=sample)
    encoded = spec.encode_rows(as_table(rows))
    nearest = CpuBackend(spec, 1, None).find_nearest(encoded, RowMatrix(picks.rows))[0]
    ids: Indices = picks.ids[nearest]
    return ids


_VERSION_1_NAMES: dict[str, dict[str, object]] = {
    "_results": {name: value for name, value in vars(results).items() if isinstance(value, type)},
    "_input": {},
    "_input.bits": {"PackedBits": PackedBits},
    "_input.metrics": {"Geometry": _Record},
    "_input.values": {"Summary": _Record},
    "_data": {"Block": _Record},
    "_core": {"Kernels": CpuBackend},
    "_dask": {},
    "_dask.data": {"Reader": _get_geometry, "_assign": _assign_chunk},
}


def register_version_1_names() -> None:
    for suffix, members in _VERSION_1_NAMES.items():
        name = f"{__package__}.{suffix}"
        module = sys.modules.setdefault(name, ModuleType(name))
        for member, value in members.items():
            vars(module).setdefault(member, value)

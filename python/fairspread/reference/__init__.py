"""The functions of `fairspread` in plain Python and NumPy, written to be read with the paper.

Deterministic algorithms give results bitwise equal to the compiled ones. `method="search"`
is a much simpler search with the same guarantees. Nothing here calls the extension.

A reading order: `_distances`, `_radii`, `_regions`, `_quotas`, then a module for each objective
(`_max_min`, `_max_sum`, `_sum_min`) and `_swap_search`.
"""

import functools
from collections.abc import Callable

from .._api import audit as _audit
from .._api import selection as _selection
from .._api import solvers as _solvers
from .._api.datasets import active_backend
from .._model.results import Audit, FairnessError, Frontier, Regions, Selection, Solution, Traversal
from .._validation.bits import PackedBits, pack_bits
from ._backend import ReferenceBackend


def _use_reference_backend[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def call_with_reference(*args: P.args, **kwargs: P.kwargs) -> R:
        with active_backend.set(ReferenceBackend):
            return function(*args, **kwargs)

    call_with_reference.__module__ = __name__  # pickle finds a function by module and name
    return call_with_reference


evaluate = _use_reference_backend(_audit.evaluate)
fair_radii = _use_reference_backend(_audit.fair_radii)
fair_regions = _use_reference_backend(_audit.fair_regions)
fmmd_s = _use_reference_backend(_solvers.fmmd_s)
frontier = _use_reference_backend(_selection.frontier)
gmm = _use_reference_backend(_solvers.gmm)
greedy_pairs = _use_reference_backend(_solvers.greedy_pairs)
max_sum_local_search = _use_reference_backend(_solvers.max_sum_local_search)
select = _use_reference_backend(_selection.select)
sum_min_coreset = _use_reference_backend(_solvers.sum_min_coreset)
sum_min_lp = _use_reference_backend(_solvers.sum_min_lp)

__all__ = [
    "Audit",
    "FairnessError",
    "Frontier",
    "PackedBits",
    "Regions",
    "Selection",
    "Solution",
    "Traversal",
    "evaluate",
    "fair_radii",
    "fair_regions",
    "fmmd_s",
    "frontier",
    "gmm",
    "greedy_pairs",
    "max_sum_local_search",
    "pack_bits",
    "select",
    "sum_min_coreset",
    "sum_min_lp",
]

"""Pick k diverse points so that every point still has a pick nearby.

>>> import fairspread as fs
>>> fs.select([0, 1, 3, 7, 15], 3).indices
array([1, 3, 4])
"""

from typing import TYPE_CHECKING, Any

from . import _core, _stored_pickles
from ._api.audit import evaluate, fair_radii, fair_regions
from ._api.selection import frontier, select
from ._api.solvers import (
    fmmd_s,
    gmm,
    greedy_pairs,
    max_sum_local_search,
    sum_min_coreset,
    sum_min_lp,
)
from ._model.results import Audit, FairnessError, Frontier, Regions, Selection, Solution, Traversal
from ._validation.bits import PackedBits, pack_bits

if TYPE_CHECKING:
    from . import reference
    from ._compare import compare
    from ._estimator import FairSelector as FairSelector
    from ._plot import plot_selection

_stored_pickles.register_version_1_names()

__version__: str = _core.version

isa: str = _core.isa
"""The instruction set in use: "baseline", "avx2" or "avx512". FAIRSPREAD_ISA overrides it."""

# FairSelector needs an extra, so `import *` leaves it out.
__all__ = [
    "Audit",
    "FairnessError",
    "Frontier",
    "PackedBits",
    "Regions",
    "Selection",
    "Solution",
    "Traversal",
    "compare",
    "evaluate",
    "fair_radii",
    "fair_regions",
    "fmmd_s",
    "frontier",
    "gmm",
    "greedy_pairs",
    "isa",
    "max_sum_local_search",
    "pack_bits",
    "plot_selection",
    "reference",
    "select",
    "sum_min_coreset",
    "sum_min_lp",
]

_IMPORTED_ON_USE = {"compare": "_compare", "FairSelector": "_estimator", "plot_selection": "_plot"}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name == "reference":
        return import_module(f"{__name__}.reference")
    if name in _IMPORTED_ON_USE:
        return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

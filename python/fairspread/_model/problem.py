"""A validated request for a selection."""

import functools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.protocol import Quotas
from .._data.block import Block
from .._data.dataset import Dataset
from .._radii.factory import create_radius_provider
from .._radii.provider import RadiusProvider
from .._runtime.errors import Argument, InputValueError, Location
from .._types import NO_ROWS, Indices
from .._validation import options
from .._validation.arrays import as_indices
from .._validation.constraints import compute_group_bounds
from .objectives import OBJECTIVES, ObjectiveSpec, PickDistances

_CACHED_SELECTIONS = 4

type RadiusProviderFactory = Callable[[Dataset, int, int], RadiusProvider]
"""Takes the data, k and the seed."""


@dataclass(frozen=True)
class Settings:
    """The options that can be checked before the data is read."""

    objective: ObjectiveSpec
    effort: float = 1.0
    deadline: float = math.inf
    """In the clock of `time.monotonic`."""
    seed: int = 0

    @classmethod
    def from_arguments(
        cls, objective: object, effort: object, time_limit: object, random_state: object
    ) -> Settings:
        is_unlimited = time_limit is None or time_limit == math.inf
        seconds = math.inf if is_unlimited else options.check_positive("time_limit", time_limit)
        return cls(
            OBJECTIVES[options.check_choice("objective", objective, OBJECTIVES)],
            options.check_positive("effort", effort),
            time.monotonic() + seconds,
            options.check_random_state(random_state),
        )

    @property
    def remaining_seconds(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def get_implementation[T](self, implementations: Mapping[ObjectiveSpec, T], method: str) -> T:
        """The entry for the objective, in the table of those that `method` supports."""
        if self.objective not in implementations:
            supported = " or ".join(repr(spec.name) for spec in implementations)
            raise InputValueError(
                t"{Argument('method', method)} does not support "
                t"{Argument('objective', self.objective.name)}, only {supported}."
            )
        return implementations[self.objective]


class Problem:
    def __init__(
        self,
        data: Dataset,
        k: object,
        settings: Settings,
        include: Any = None,
        quotas: Any = None,
        radius_provider_factory: RadiusProviderFactory = create_radius_provider,
    ) -> None:
        self.data, self.settings = data, settings
        self.k = options.check_pick_count(k, data.row_count)
        ids = NO_ROWS if include is None else as_indices("include", include, data.row_count)
        self.include = data.take(np.sort(ids))
        if self.include.candidate_mask is not None:
            for row in self.include.ids[~self.include.candidate_mask][:1].tolist():
                raise InputValueError(
                    t"{Argument('include')} has {Location(row)}, which {Argument('candidates')} "
                    t"excludes; make it a candidate, or do not include it."
                )
        self.min_counts, self.max_counts = compute_group_bounds(
            quotas, data.group_totals, self.k, _get_groups(self.include)
        )
        self._radius_provider_factory = radius_provider_factory
        self.free_count = self.k - len(self.include)
        self._pick_distances: dict[bytes, PickDistances] = {}

    @functools.cached_property
    def radii(self) -> RadiusProvider:
        """Created on first use, since `alpha=inf` needs no radii."""
        return self._radius_provider_factory(self.data, self.k, self.settings.seed)

    @property
    def has_side_constraints(self) -> bool:
        include = self.include
        return len(include) > 0 or include.candidate_mask is not None or include.groups is not None

    @property
    def has_unique_selection(self) -> bool:
        return self.k in (len(self.include), self.data.candidate_count)

    def get_quotas(self, block: Block) -> Quotas:
        return Quotas(self.k, _get_groups(block), self.min_counts, self.max_counts)

    def get_pick_distances(self, picks: Block) -> PickDistances:
        key = picks.ids.tobytes()
        distances = self._pick_distances.pop(key, None) or PickDistances(
            self.data.backend, picks.rows
        )
        self._pick_distances[key] = distances
        if len(self._pick_distances) > _CACHED_SELECTIONS:
            del self._pick_distances[next(iter(self._pick_distances))]
        return distances

    def compute_diversity(self, picks: Block) -> float:
        return self.settings.objective.compute_value(self.get_pick_distances(picks))

    def compute_score(self, picks: Block) -> float:
        """What the search maximizes: the diversity, unless two included rows would limit it."""
        if self.settings.objective.is_bottleneck and len(self.include) > 1 and self.free_count:
            is_free = ~np.isin(picks.ids, self.include.ids)
            return float(self.get_pick_distances(picks).nearest[is_free].min())
        return self.compute_diversity(picks)


def _get_groups(block: Block) -> Indices:
    return np.zeros(len(block), np.int64) if block.groups is None else block.groups

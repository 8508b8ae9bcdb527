"""The ratios of rows to a selection, given their radii."""

from dataclasses import dataclass

from .._backends.protocol import DistanceBackend, compute_ratios
from .._data.block import Block
from .._types import Floats, Indices, Mask


@dataclass(frozen=True)
class RatioThreshold:
    """A ratio above `alpha` violates the threshold. So does an equal one in a row before `row`.

    The worst ratio of a selection, with its row, is thus the tightest threshold that it satisfies.
    """

    alpha: float
    row: int = 0

    def is_violated(self, ids: Indices, ratios: Floats) -> Mask:
        above = ratios > self.alpha
        return above | ((ratios == self.alpha) & (ids < self.row)) if self.row else above

    def find_violations(
        self, backend: DistanceBackend, block: Block, radii: Floats, picks: Block
    ) -> tuple[Indices, Floats]:
        """The indices in `block` of the violating rows, and their distances to `picks`."""
        indices, distances = backend.find_uncovered(block.rows, picks.rows, radii, self.alpha)
        if block.weights is not None:
            distances[block.weights[indices] == 0] = 0
        violated = self.is_violated(block.ids[indices], compute_ratios(distances, radii[indices]))
        return indices[violated], distances[violated]


def assign_with_ratios(
    backend: DistanceBackend, block: Block, radii: Floats, picks: Block
) -> tuple[Indices, Floats]:
    """Each row's nearest pick as a row index, and its ratio, which is 0 at weight 0."""
    nearest, distances = backend.find_nearest(block.rows, picks.rows)
    if block.weights is not None:
        distances[block.weights == 0] = 0
    return picks.ids[nearest], compute_ratios(distances, radii)


def find_worst_ratio(
    backend: DistanceBackend, block: Block, radii: Floats, picks: Block
) -> RatioThreshold:
    """The largest ratio in `block`, whose `ids` are ascending, and the first row that has it."""
    ratios = assign_with_ratios(backend, block, radii, picks)[1]
    return RatioThreshold(float(ratios.max()), int(block.ids[ratios.argmax()]))

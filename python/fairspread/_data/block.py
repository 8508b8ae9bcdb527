"""A set of rows with their attributes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.row_matrix import RowMatrix
from .._types import Array, Floats, Indices, Mask


@dataclass(frozen=True)
class Block:
    """Some rows of a data set. An attribute is None if it is the same for all rows."""

    ids: Indices
    """Row indices in X."""
    rows: RowMatrix
    weights: Floats | None = None
    candidate_mask: Mask | None = None
    groups: Indices | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Array | slice) -> Block:
        fields: Any = (None if field is None else field[index] for field in vars(self).values())
        return Block(*fields)

    @staticmethod
    def concatenate(blocks: Sequence[Block]) -> Block:
        def concatenate_field(parts: Sequence[Any]) -> Any:
            if isinstance(parts[0], RowMatrix):
                return RowMatrix.concatenate(parts)
            return None if parts[0] is None else np.concatenate(parts)

        fields = zip(*(vars(block).values() for block in blocks), strict=True)
        return Block(*map(concatenate_field, fields))

    @staticmethod
    def union(blocks: Sequence[Block]) -> Block:
        """Each row of `blocks` once, in ascending order of `ids`."""
        rows = Block.concatenate(blocks)
        return rows[np.unique(rows.ids, return_index=True)[1]]

    @property
    def candidates(self) -> Block:
        """The rows that may be picked."""
        return self if self.candidate_mask is None else self[self.candidate_mask]

    @property
    def clients(self) -> Block:
        """The rows that must be covered."""
        return self if self.weights is None or self.weights.all() else self[self.weights > 0]

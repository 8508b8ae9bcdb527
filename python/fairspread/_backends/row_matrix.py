"""Encoded rows, with the data that a backend derives from them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._types import Array


class RowMatrix:
    """Rows in the encoding of a `MetricSpec`. They are never modified.

    A backend prepares a matrix at its first use (norms, a packed copy), and the matrix keeps the
    result. Indexing and pickling give a matrix that is not prepared.
    """

    __slots__ = ("_prepared", "values")

    def __init__(self, values: Array) -> None:
        self.values = values
        self._prepared: dict[object, Any] = {}

    @staticmethod
    def concatenate(matrices: Sequence[RowMatrix]) -> RowMatrix:
        return RowMatrix(np.concatenate([matrix.values for matrix in matrices]))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def row_bytes(self) -> int:
        return int(self.values.shape[1] * self.values.itemsize)

    def get_prepared[T](self, prepare_rows: Callable[[Array], T]) -> T:
        """`prepare_rows(self.values)`, computed once for each `prepare_rows`."""
        if prepare_rows not in self._prepared:
            self._prepared[prepare_rows] = prepare_rows(self.values)
        prepared: T = self._prepared[prepare_rows]
        return prepared

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Array | slice) -> RowMatrix:
        return RowMatrix(self.values[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return RowMatrix, (self.values,)

"""Binary rows at one bit an entry."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.metric_spec import METRICS
from .._runtime.errors import Argument, InputTypeError, InputValueError
from .._runtime.threads import split_rows
from .._types import Array
from .arrays import as_table, check_shape
from .options import check_integer
from .values import summarize_values


@dataclass(frozen=True, eq=False)
class PackedBits:
    """Rows of `n_bits` bits, eight to a byte, for the Jaccard and Hamming metrics.

    Parameters
    ----------
    array : uint8 array of shape (n, ceil(n_bits / 8))
        As `numpy.packbits(X, axis=1)` makes it. Either bit order is valid if the padding bits of
        the last byte are 0. It may be memory-mapped.
    n_bits : int
        The length of a row, by which Hamming distances are divided.
    """

    array: Array
    n_bits: int

    def __post_init__(self) -> None:
        array, n_bits = np.asarray(self.array), check_integer("n_bits", self.n_bits, minimum=1)
        if array.dtype != np.uint8:
            raise InputTypeError(
                f"PackedBits takes a uint8 array, not {array.dtype}; make it with pack_bits(X), "
                "or pass array.view(np.uint8)."
            )
        check_shape((*array.shape[:-1], n_bits))
        argument, byte_count = Argument("n_bits", n_bits), -(-n_bits // 8)
        if array.shape[1] != byte_count:
            raise InputValueError(
                t"{argument} needs {byte_count} bytes a row, but the array has {array.shape[1]}."
            )
        set_bits = int(np.bitwise_or.reduce(array[:, -1])) if n_bits % 8 else 0
        if set_bits & (0xFF >> n_bits % 8) and set_bits >> n_bits % 8:
            raise InputValueError(t"The array has bits set beyond {argument}; clear them.")
        object.__setattr__(self, "array", array)
        object.__setattr__(self, "n_bits", n_bits)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.array), self.n_bits

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Any) -> PackedBits:
        return PackedBits(np.atleast_2d(self.array[rows]), self.n_bits)

    def __repr__(self) -> str:
        return f"PackedBits({len(self):,} rows of {self.n_bits:,} bits)"


def pack_bits(X: Any) -> PackedBits:
    """Pack an (n, d) array of booleans, or of 0 and 1, at one bit an entry."""
    table = as_table(X)
    summarize_values(table, METRICS["jaccard"])
    parts = [np.packbits(table[part] != 0, axis=1) for part in split_rows(table)]
    return PackedBits(np.concatenate(parts), table.shape[1])

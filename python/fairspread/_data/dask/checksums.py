"""Checksums that detect Dask chunks whose values change between two computations."""

import functools
import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._runtime.errors import Argument, InputValueError, Location, PythonOnly
from ..._types import Array

_BLOCK_WORDS = 1024


def compute_checksum(arrays: Iterable[Any]) -> bytes:
    """Return a digest of the shapes, dtypes and values of `arrays`, whatever their memory layout.

    Every scan hashes all rows, and hashlib is too slow for that. So each full block of 32-bit words
    is first reduced by a multilinear hash with 64-bit keys, which collides with probability 2^-32.
    """
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        digest.update(f"{array.shape}{array.dtype}".encode())
        if array.dtype.kind not in "biuf":  # object arrays hold pointers
            digest.update(repr(array.tolist()).encode())
            continue
        dtype = np.float64 if array.itemsize > 8 else None  # longdouble has undefined padding
        data = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
        end = len(data) - len(data) % (4 * _BLOCK_WORDS)
        blocks = data[:end].view(np.uint32).reshape(-1, _BLOCK_WORDS)
        digest.update(np.einsum("ij,j->i", blocks, _get_hash_keys()))
        digest.update(data[end:].tobytes())
    return digest.digest()


def check_checksum(name: str, first_row: int, actual: object, expected: object) -> None:
    if actual != expected:
        raise InputValueError(
            t"{Argument(name)} changed between two reads of the chunk at {Location(first_row)}. "
            t"Its source must not be modified while it is in use.{get_persist_advice(name)}"
        )


def get_persist_advice(name: str) -> PythonOnly:
    return PythonOnly(
        f" If it comes from a shuffle, an unseeded random function or another non-deterministic "
        f"operation, pass {name}.persist()."
    )


@functools.cache
def _get_hash_keys() -> Array:
    return np.frombuffer(hashlib.shake_128(b"fairspread").digest(8 * _BLOCK_WORDS), "<u8")

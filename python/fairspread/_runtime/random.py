"""Random streams that are independent of the caller's own."""

import zlib

import numpy as np


def create_generator(seed: int, purpose: str) -> np.random.Generator:
    """A generator whose stream depends on `purpose`, and differs from `default_rng(seed)`.

    Data is often generated with the same seed as `random_state`. A sample drawn from that stream
    would be correlated with the data, which voids the confidence bounds.
    """
    spawn_key = (zlib.crc32(b"fairspread"), zlib.crc32(purpose.encode()))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))

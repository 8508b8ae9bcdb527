"""Arrays and assertions that the Dask tests share."""

import dask
import dask.array as da
import numpy as np

from common import make_points

LOW_EFFORT = {"effort": 0.02}
LARGE = make_points("clusters", 9000, 6).astype(np.float32)  # more rows than the working set holds
SAMPLED = make_points("clusters", 32_000, 6)  # at k = 8, too many rows for exact radii


def make_chunked(array, *row_counts):
    """Return a Dask array with these chunk row counts, and a last chunk with the other rows."""
    return da.from_array(array, ((*row_counts, len(array) - sum(row_counts)), *array.shape[1:]))


def assert_same_selection(actual, expected):
    assert actual.indices.tolist() == expected.indices.tolist()
    for name in ("diversity", "alpha", "alpha_max", "worst_row"):
        assert getattr(actual, name) == getattr(expected, name), name
    assert isinstance(actual.assignment, da.Array)
    np.testing.assert_array_equal(actual.assignment.compute(), expected.assignment, strict=True)


def make_observed_array(X, action):
    """Return X in six chunks, each of which calls `action(chunk_index)` when it is computed."""

    def load_chunk(chunk_index, rows):
        action(chunk_index)
        return rows

    parts = enumerate(np.array_split(X, 6))
    return da.concatenate(
        [
            da.from_delayed(dask.delayed(load_chunk)(i, rows), rows.shape, X.dtype)
            for i, rows in parts
        ]
    )

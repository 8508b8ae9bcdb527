"""Each row's nearest pick, updated incrementally as the picks change."""

import numpy as np

from .._backends.protocol import DistanceBackend
from .._backends.row_matrix import RowMatrix
from .._types import NO_ROWS, Floats, Indices
from .block import Block


class NearestPicks:
    def __init__(self, backend: DistanceBackend, rows: RowMatrix) -> None:
        self._backend, self._rows = backend, rows
        self._pick_ids = NO_ROWS
        self._nearest_ids, self._distances = NO_ROWS, np.empty(0)

    def find_nearest(self, picks: Block) -> tuple[Indices, Floats]:
        """The row index of each row's nearest pick, and the distance. Neither may be modified.

        `picks.ids` is ascending. The result does not depend on earlier calls.
        """
        if np.array_equal(picks.ids, self._pick_ids):
            return self._nearest_ids, self._distances
        added = picks[~np.isin(picks.ids, self._pick_ids)]
        # An update computes about two distances per row and added pick, and copies rows.
        if 3 * len(added) > len(picks):
            nearest_ids, distances = self._assign_rows(self._rows, picks)
        else:
            nearest_ids, distances = self._nearest_ids.copy(), self._distances.copy()
            if len(added):
                new_ids, new_distances = self._assign_rows(self._rows, added)
                is_tie = (new_distances == distances) & (new_ids < nearest_ids)
                is_nearer = (new_distances < distances) | is_tie
                np.copyto(nearest_ids, new_ids, where=is_nearer)
                np.copyto(distances, new_distances, where=is_nearer)
            orphans = np.flatnonzero(~np.isin(nearest_ids, picks.ids))
            nearest_ids[orphans], distances[orphans] = self._assign_rows(self._rows[orphans], picks)
        self._pick_ids, self._nearest_ids, self._distances = picks.ids, nearest_ids, distances
        return nearest_ids, distances

    def _assign_rows(self, rows: RowMatrix, picks: Block) -> tuple[Indices, Floats]:
        indices, distances = self._backend.find_nearest(rows, picks.rows)
        return picks.ids[indices], distances

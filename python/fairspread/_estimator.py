"""`select` as a scikit-learn clusterer."""

from typing import Any

import numpy as np

from ._api.datasets import open_local_dataset
from ._api.selection import Method, select
from ._backends.protocol import DistanceBackend
from ._backends.row_matrix import RowMatrix
from ._model.objectives import Objective
from ._runtime.errors import Argument, InputValueError
from ._runtime.extras import require_extra
from ._runtime.random import create_generator
from ._runtime.threads import split_rows
from ._types import Array, Floats, Indices
from ._validation import options
from ._validation.frames import check_index_alignment
from ._validation.row_attributes import as_weights
from ._validation.table import order_columns

with require_extra("sklearn", "FairSelector"):
    from sklearn.base import (
        BaseEstimator,
        ClassNamePrefixFeaturesOutMixin,
        ClusterMixin,
        TransformerMixin,
    )
    from sklearn.utils.validation import check_is_fitted, validate_data


class FairSelector(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Clustering whose centers are diverse rows that cover every row within alpha fair radii.

    Parameters
    ----------
    n_clusters : int
        The number of picks: the `k` of `fairspread.select`.
    objective, alpha, metric, method, effort, time_limit, random_state, n_jobs
        As in `fairspread.select`. If the metric is "precomputed", `fit` takes a square matrix,
        and `predict` and `transform` take each new row's distances to the rows that were fitted.

    Attributes
    ----------
    indices_ : array of shape (n_clusters,)
        The picks' row indices.
    cluster_centers_ : array of shape (n_clusters, n_features_in_)
        `X[indices_]`.
    labels_ : array of shape (n_samples,)
        For each row, the index in `indices_` of its nearest pick.
    diversity_, alpha_max_ : float
        As in `fairspread.Selection`.

    Notes
    -----
    On distinct rows of equal weight, the picks are those of `select`. Otherwise scikit-learn's
    convention applies: a weight of w is equivalent to w copies of the row, so a row of weight 0
    is picked only if fewer than `n_clusters` distinct rows have positive weight.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        objective: Objective = "max-min",
        alpha: float | str = "auto",
        metric: str = "euclidean",
        method: Method = "search",
        effort: float = 1.0,
        time_limit: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.objective = objective
        self.alpha = alpha
        self.metric = metric
        self.method = method
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> FairSelector:
        """Pick `n_clusters` rows of X. `y` is ignored."""
        check_index_alignment(X, sample_weight=sample_weight)
        X = validate_data(self, X)
        k = options.check_integer("n_clusters", self.n_clusters, minimum=1)
        if k > len(X):
            raise InputValueError(t"n_samples={len(X)} should be >= {Argument('n_clusters', k)}.")
        weights = None if sample_weight is None else as_weights(sample_weight, len(X))

        row_indices, rows = np.arange(len(X)), X
        # All-zero weights are passed on, for `select` to reject.
        if not self._is_precomputed and (weights is None or weights.any()):
            distinct_indices, total_weights = _merge_duplicates(X, weights)
            if len(distinct_indices) >= k:
                is_unchanged = np.array_equal(distinct_indices, row_indices)
                row_indices, weights = distinct_indices, total_weights
                rows = X if is_unchanged else X[row_indices]
        select_options = {name: getattr(self, name) for name in _SELECT_PARAMETERS}
        picked = select(self._order_columns(rows), k, sample_weight=weights, **select_options)

        self.indices_ = row_indices[picked.indices]
        self.cluster_centers_ = X[self.indices_]
        self.diversity_, self.alpha_max_ = picked.diversity, picked.alpha_max
        if len(rows) == len(X) and not self._is_precomputed:
            self.labels_ = np.empty(len(X), np.int64)
            self.labels_[row_indices] = np.searchsorted(picked.indices, picked.assignment)
        else:
            self.labels_ = self._find_nearest(X)
        self._n_features_out = k
        return self

    def predict(self, X: Any) -> Indices:
        """For each row, the index in `indices_` of its nearest pick."""
        check_is_fitted(self)
        return self._find_nearest(validate_data(self, X, reset=False))

    def transform(self, X: Any) -> Floats:
        """Each row's distance to each pick."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        if self._is_precomputed:
            return np.asarray(X[:, self.indices_], np.float64)
        backend, rows, centers = self._encode_rows(X)
        return backend.compute_distances(rows, centers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        return tags

    @property
    def _is_precomputed(self) -> bool:
        return str(self.metric).lower() == "precomputed"

    def _find_nearest(self, X: Array) -> Indices:
        if self._is_precomputed:
            return np.asarray(X[:, self.indices_].argmin(axis=1), np.int64)
        backend, rows, centers = self._encode_rows(X)
        return backend.find_nearest(rows, centers)[0]

    def _order_columns(self, X: Array) -> Array:
        names = getattr(self, "feature_names_in_", ())
        return order_columns(X, names, options.check_metric(self.metric))

    def _encode_rows(self, X: Array) -> tuple[DistanceBackend, RowMatrix, RowMatrix]:
        # Encode X and the centers together: the encoding depends on the range of all values.
        table = self._order_columns(np.concatenate([X, self.cluster_centers_]))
        with open_local_dataset("FairSelector", table, self.metric, self.n_jobs, False) as data:
            rows = data.all_rows.rows
            return data.backend, rows[: len(X)], rows[len(X) :]


_SELECT_PARAMETERS = (
    "objective",
    "alpha",
    "metric",
    "method",
    "effort",
    "time_limit",
    "random_state",
    "n_jobs",
)


def _merge_duplicates(X: Array, weights: Array | None) -> tuple[Indices, Array | None]:
    """Return the index and total weight of each distinct row of positive weight.

    If the totals differ, rows are ordered by hash, so that the input of the search depends neither
    on the row order nor on whether multiplicity is given by `weights` or by duplicate rows.
    """
    weights = np.ones(len(X)) if weights is None else weights
    weighted_indices = np.flatnonzero(weights)
    rows = np.ascontiguousarray(X if len(weighted_indices) == len(X) else X[weighted_indices])
    hashes = _hash_rows(rows)
    # Distinct rows of equal weight are the usual case, which one sort detects.
    if (weights == weights[0]).all() and np.diff(np.sort(hashes)).all():
        return weighted_indices, None
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    duplicates = np.flatnonzero(first_indices[inverse] != np.arange(len(rows)))
    differs = (rows[duplicates] != rows[first_indices[inverse[duplicates]]]).any(axis=1)
    collisions = duplicates[differs]
    inverse[collisions] = len(first_indices) + np.arange(len(collisions))
    first_indices = np.append(first_indices, collisions)
    total_weights = np.bincount(inverse, weights[weighted_indices]).astype(weights.dtype)
    if (total_weights == total_weights[:1]).all():
        return weighted_indices[np.sort(first_indices)], None
    return weighted_indices[first_indices], total_weights


def _hash_rows(rows: Array) -> Array:
    """Return a 64-bit hash of each row's bytes. Sorting hashes is much faster than sorting rows."""
    words = rows.view(f"u{min(rows.itemsize, 4)}")
    multipliers = create_generator(0, "row hashes").integers(
        2**64, size=words.shape[1], dtype=np.uint64
    )
    return np.concatenate([words[part] @ multipliers for part in split_rows(words)])

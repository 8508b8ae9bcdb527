"""Distances, radii and objective values, computed without fairspread."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors

from fairspread import PackedBits

EARTH_RADIUS = 6371.0088
SPHERICAL_METRICS = ("cosine", "angular", "haversine")
SCIPY_METRIC_NAMES = {"manhattan": "cityblock"}
_GEMM_METRICS = ("euclidean", "cosine")
"""The metrics for which scikit-learn uses a matrix product or a tree, which `cdist` does not."""
_MAX_CDIST_PICK_COUNT = 1000


def to_unit_vectors(X, metric):
    X = np.asarray(X, np.float64)
    if metric != "haversine":
        return X / np.linalg.norm(X, axis=1, keepdims=True)
    latitude, longitude = np.radians(X).T
    equatorial = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
    return np.column_stack([*equatorial, np.sin(latitude)])


def convert_chord_lengths(chords, metric):
    """Return the distances in `metric` of unit vectors whose Euclidean distances are `chords`."""
    if metric == "cosine":
        return chords**2 / 2
    return 2 * np.arcsin(np.minimum(chords / 2, 1)) * (EARTH_RADIUS if metric == "haversine" else 1)


def unpack_bits(X):
    return np.unpackbits(X.array, axis=1, count=X.n_bits) if isinstance(X, PackedBits) else X


def _compute_distance_block(A, B, metric):
    if metric in SPHERICAL_METRICS:
        chords = cdist(to_unit_vectors(A, metric), to_unit_vectors(B, metric))
        return convert_chord_lengths(chords, metric)
    if metric not in ("jaccard", "hamming"):
        return cdist(A, B, SCIPY_METRIC_NAMES.get(metric, metric))
    A, B = (unpack_bits(bits).astype(np.float32) for bits in (A, B))  # counts are exact in float32
    intersection = (A @ B.T).astype(np.float64)
    union = A.sum(axis=1)[:, None] + B.sum(axis=1) - intersection
    return (union - intersection) / (np.maximum(union, 1) if metric == "jaccard" else A.shape[1])


def split_blocks(indices, block_size):
    return (indices[start : start + block_size] for start in range(0, len(indices), block_size))


def compute_distances(X, rows, columns=None, metric="euclidean"):
    """Return the distance matrix from X[rows] to X[columns], by default to all of X."""
    columns = np.arange(len(X)) if columns is None else columns
    if metric == "precomputed":
        return X[np.ix_(rows, columns)].astype(np.float64)
    blocks = split_blocks(columns, 4096)
    return np.hstack([_compute_distance_block(X[rows], X[block], metric) for block in blocks])


def compute_radii(X, k, rows, metric="euclidean", sample_weight=None, candidates=None):
    """Return the fair radii of X[rows]. `sample_weight` must hold integers."""
    distances = compute_distances(X, rows, metric=metric)
    if sample_weight is None:
        rank = -(-len(X) // k) - 1
        radii = np.partition(distances, rank)[:, rank]
    else:
        order = distances.argsort()
        ranks = (sample_weight[order].cumsum(axis=1) * k >= sample_weight.sum()).argmax(axis=1)
        row_indices = np.arange(len(rows))
        radii = distances[row_indices, order[row_indices, ranks]]
    return radii if candidates is None else np.maximum(radii, distances[:, candidates].min(axis=1))


def _to_euclidean(X, metric):
    return to_unit_vectors(X, metric) if metric == "cosine" else np.asarray(X, np.float64)


def _compute_paired_distances(A, B, metric):
    lengths = np.linalg.norm(A - B, axis=1)
    return convert_chord_lengths(lengths, metric) if metric == "cosine" else lengths


def compute_nearest_distances(X, picks, metric="euclidean"):
    """Return the distance from every row of X to the nearest row of X[picks]."""
    blocks = split_blocks(np.arange(len(X)), 8192)
    if metric not in _GEMM_METRICS:
        return np.concatenate([compute_distances(X, b, picks, metric).min(axis=1) for b in blocks])
    centers = _to_euclidean(X[picks], metric)
    index, distances = NearestNeighbors(n_neighbors=1).fit(centers), []
    for block in blocks:
        queries = _to_euclidean(X[block], metric)
        # The index's own distances suffer from cancellation, so they are recomputed.
        nearest = index.kneighbors(queries, return_distance=False)[:, 0]
        distances.append(_compute_paired_distances(queries, centers[nearest], metric))
    return np.concatenate(distances)


def _compute_large_diversity(points, objective, metric):
    if objective == "max-sum":
        return sum(chunk.sum() for chunk in pairwise_distances_chunked(points, metric=metric)) / 2
    nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors(return_distance=False)[:, 0]
    nearest_distances = _compute_paired_distances(points, points[nearest], metric)
    return nearest_distances.min() if objective == "max-min" else nearest_distances.sum()


def compute_diversity(X, picks, objective, metric="euclidean"):
    picks = np.asarray(picks)
    assert len(np.unique(picks)) == len(picks)
    # On a few columns `cdist` is fast, and exact for points far from the origin.
    needs_cdist = metric not in _GEMM_METRICS or (objective == "max-sum" and X.shape[1] <= 32)
    if len(picks) > _MAX_CDIST_PICK_COUNT and not needs_cdist:
        return float(_compute_large_diversity(_to_euclidean(X[picks], metric), objective, metric))
    total, nearest_distances = 0.0, []
    for block in split_blocks(np.arange(len(picks)), 256):
        distances = compute_distances(X, picks[block], picks, metric)
        total += distances.sum()
        distances[np.arange(len(block)), block] = np.inf
        nearest_distances.extend(distances.min(axis=1))
    if objective == "max-sum":
        return float(total / 2)
    return float(min(nearest_distances) if objective == "max-min" else sum(nearest_distances))


def compute_ratios(nearest_distances, radii):
    """Return `nearest_distances / radii`, where 0 / 0 is 0."""
    with np.errstate(divide="ignore"):
        zeros = np.zeros(len(radii))
        return np.divide(nearest_distances, radii, out=zeros, where=nearest_distances > 0)

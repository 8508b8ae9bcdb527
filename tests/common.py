"""Seeded data, shared assertions, and expected values from SciPy and from enumeration."""

import itertools
import math

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, squareform

import fairspread as fs

OBJECTIVES = ("max-min", "max-sum", "sum-min")
METRICS = (
    "euclidean",
    "manhattan",
    "cosine",
    "angular",
    "haversine",
    "jaccard",
    "hamming",
    "precomputed",
)
DISTRIBUTIONS = ("normal", "uniform", "clusters", "grid", "duplicates", "far-clusters", "outliers")
EARTH_RADIUS_KM = 6371.0088


def make_points(kind, n, d, seed=0):
    """Return `n` points in `d` dimensions. `kind` is one of `DISTRIBUTIONS`."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n, d))
    match kind:
        case "normal":
            return noise
        case "uniform":
            return rng.random((n, d))
        case "clusters":
            cluster = rng.choice(4, n, p=[0.55, 0.25, 0.15, 0.05])
            return rng.normal(size=(4, d))[cluster] * 6 + noise * 0.5 ** cluster[:, None]
        case "grid":
            return rng.integers(1, 5, (n, d)).astype(float)
        case "duplicates":
            return noise[rng.integers(0, max(1, n // 3), n) * (rng.random(n) < 0.7)]
        case "far-clusters":  # the spread of a cluster is below the float32 resolution
            return rng.normal(size=(3, d))[rng.integers(0, 3, n)] * 1e6 + noise * 1e-3
        case "outliers":
            noise[rng.integers(0, n, 3)] *= [[1e3], [1e6], [1e12]]
            return noise
    raise ValueError(kind)


def make_metric_data(metric, kind, n, d, seed=0):
    """Return `make_points` converted to valid input for `metric`."""
    X = make_points(kind, n, 2 if metric == "haversine" else d, seed)
    if metric == "haversine":
        return X / np.abs(X).max() * [90, 180]
    if metric == "jaccard":
        return np.median(X) < X
    if metric == "hamming":
        return np.floor(X) % 3
    return cdist(X, X) if metric == "precomputed" else X


def make_graph_metric(n, seed=0):
    """Return shortest-path distances of a random integer-weighted graph: a general metric."""
    lengths = np.random.default_rng(seed).integers(1, 12, n * (n - 1) // 2)
    return shortest_path(squareform(lengths).astype(float))


def make_small_instance(seed, largest=10):
    """Return `(X, metric, D, k)` with at most `largest` rows, often with ties or duplicates."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, largest + 1))
    k = int(rng.integers(1, n + 1) if seed % 3 == 0 else rng.integers(2, max(2, n // 2) + 1))
    if seed % 5 == 4:
        D = make_graph_metric(n, seed)
        return D, "precomputed", D, k
    X = make_points(
        ("normal", "clusters", "grid", "duplicates")[seed % 5], n, rng.integers(1, 4), seed
    )
    return X, "euclidean", cdist(X, X), k


def make_random_quotas(n, k, seed):
    """Return `n` labels and quotas that are feasible for `k`. The last label may have no quota."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, rng.integers(1, 5), n)
    feasible_labels = groups[rng.choice(n, k, replace=False)]
    quotas = {}
    for label in np.unique(groups)[:3].tolist():
        count = int((feasible_labels == label).sum())
        quotas[label] = (max(0, count - int(rng.integers(2))), count + int(rng.integers(2)))
    return groups, quotas


def compute_distance_matrix(X, metric="euclidean"):
    """Use SciPy if it implements `metric`, and otherwise a formula other than fairspread's."""
    X = np.asarray(X)
    if metric == "precomputed":
        return (squareform(X) if X.ndim == 1 else X).astype(float)
    X = X.astype(float).reshape(len(X), -1)
    if metric == "haversine":
        latitude, longitude = np.radians(X).T
        cos_latitude = np.cos(latitude)
        X = np.column_stack(
            [np.sin(latitude), cos_latitude * np.sin(longitude), cos_latitude * np.cos(longitude)]
        )
        return EARTH_RADIUS_KM * compute_distance_matrix(X, "angular")
    if metric == "angular":  # Kahan's formula, accurate at every angle
        unit = X / np.linalg.norm(X, axis=1, keepdims=True)
        return 2 * np.arctan2(cdist(unit, unit), cdist(unit, -unit))
    if metric == "jaccard":
        X = X != 0
    return cdist(X, X, "cityblock" if metric == "manhattan" else metric)


def compute_radii(D, k, weights=None, candidates=None):
    """Compute fair radii by sorting. `weights` must be integers; `candidates` is a mask."""
    if weights is None:
        rank = math.ceil(len(D) / k) - 1
        radii = np.partition(D, rank, axis=1)[:, rank]
    else:
        order = np.argsort(D, axis=1)
        cumulative_weights = np.asarray(weights, np.int64)[order].cumsum(axis=1)
        rows = np.arange(len(D))
        ranks = (cumulative_weights * k >= cumulative_weights[0, -1]).argmax(axis=1)
        radii = D[rows, order[rows, ranks]]
    return radii if candidates is None else np.maximum(radii, D[:, candidates].min(axis=1))


def compute_ratios(D, radii, picks, weights=None):
    min_distances = D[:, list(picks)].min(axis=1)
    if weights is not None:
        min_distances = np.where(np.asarray(weights) > 0, min_distances, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(min_distances == 0, 0, min_distances / radii)


def compute_alpha_max(D, radii, picks, weights=None):
    return float(compute_ratios(D, radii, picks, weights).max())


def compute_diversity(D, picks, objective):
    picks = list(picks)
    if len(picks) < 2:
        return 0.0
    submatrix = D[np.ix_(picks, picks)]
    if objective == "max-sum":
        return float(np.triu(submatrix, 1).sum())
    nearest_distances = (submatrix + np.diag(np.full(len(picks), np.inf))).min(axis=1)
    return float(nearest_distances.min() if objective == "max-min" else nearest_distances.sum())


def satisfies_quotas(picks, groups, quotas):
    labels = np.asarray(groups)[list(picks)].tolist()
    bounds = {label: q if isinstance(q, tuple) else (q, q) for label, q in quotas.items()}
    return all(low <= labels.count(label) <= high for label, (low, high) in bounds.items())


def enumerate_selections(
    D, k, alpha=math.inf, *, include=(), candidates=None, weights=None, groups=None, quotas=None
):
    """List the alpha-fair k-subsets that satisfy the side constraints. `candidates` is a mask."""
    radii = compute_radii(D, k, weights, candidates)
    rows = range(len(D)) if candidates is None else np.flatnonzero(candidates).tolist()
    return [
        picks
        for picks in itertools.combinations(rows, k)
        if set(include) <= set(picks)
        and (quotas is None or satisfies_quotas(picks, groups, quotas))
        and (alpha == math.inf or compute_alpha_max(D, radii, picks, weights) <= alpha)
    ]


def compute_optimum(D, k, objective, alpha=math.inf, **constraints):
    """Return the maximum diversity over `enumerate_selections`, or None if it is empty."""
    selections = enumerate_selections(D, k, alpha, **constraints)
    return max((compute_diversity(D, picks, objective) for picks in selections), default=None)


def assert_is_selection(indices, n, k):
    assert indices.dtype == np.int64
    assert len(indices) == k
    assert (np.diff(indices) > 0).all()
    assert 0 <= indices[0] <= indices[-1] < n


def assert_confirmed_by_audit(X, picked, **options):
    audit = fs.evaluate(X, picked, **options)
    assert (picked.alpha_max, picked.worst_row) == (audit.alpha_max, audit.worst_row)
    assert picked.alpha_max <= picked.alpha
    assert np.array_equal(picked.assignment, audit.assignment)

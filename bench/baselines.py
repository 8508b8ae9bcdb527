"""The baselines: other libraries at their best settings, with the run's thread count.

A baseline that is not installed is skipped, and the report names it. Converting the input to its
own types is not timed. Building its index is, and so is normalizing rows or packing bits.
"""

import functools
import queue
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import ThreadpoolController

import oracles
from fairspread import PackedBits
from harness import Measurement, choose_by_tier, compute_ratio, settings, time_best, time_once

INEXACT_BASELINES = ("NumPy float32", "Faiss flat")
_THREAD_POOLS = ThreadpoolController()


def compare_times(elapsed, times, minimum=None, heading="baseline"):
    """Return columns for the fastest baseline and the speedup, and a hidden one for each time."""
    name = min(times, key=times.get)
    return {
        f"fastest {heading}": f"{name}, {times[name]}",
        f"speedup over {heading}": compute_ratio(times[name], elapsed, minimum),
        **{f"_{name}": seconds for name, seconds in times.items()},
    }


def _pack_bits(X):
    return X.array if isinstance(X, PackedBits) else np.packbits(X != 0, axis=1)


def _preprocess(X, metric):
    """Return a baseline's rows and metric, and the time to normalize or pack the rows."""
    if metric in oracles.SPHERICAL_METRICS:
        rows, seconds = time_best(lambda: _normalize_rows(X, metric), 0.1)
        return rows, "euclidean", seconds
    is_unpacked = metric in ("jaccard", "hamming") and not isinstance(X, PackedBits)
    return X, metric, time_best(lambda: _pack_bits(X), 0.1)[1] if is_unpacked else 0


def _normalize_rows(X, metric):
    if metric == "haversine":
        return oracles.to_unit_vectors(X, metric).astype(X.dtype, copy=False)
    return X / np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]


def _to_rdkit_vectors(X):
    from rdkit.DataStructs import CreateFromBinaryText

    return [CreateFromBinaryText(row.tobytes()) for row in _pack_bits(X)]


# Radii. A builder takes the data and a rank. It returns a function from row indices to their radii,
# and the smallest batch size at which that function reaches its throughput.


def time_radii(X, k, metric="euclidean", only=None):
    """Return each baseline's time for all radii: its setup, plus a slice extrapolated to n."""
    n, expected = len(X), oracles.compute_radii(X, k, [0], metric)[0]
    is_spherical = metric in oracles.SPHERICAL_METRICS
    rows, baseline_metric, preprocessing_time = _preprocess(X, metric)
    times = {}
    for name, build_query in _find_radius_baselines(rows, baseline_metric):
        if only not in (None, name):
            continue
        (query, batch_size), setup_time = time_once(functools.partial(build_query, -(-n // k)))
        result = query(np.arange(settings.thread_count))[0]  # also the warm-up
        result = oracles.convert_chord_lengths(result, metric) if is_spherical else result
        assert abs(result - expected) <= 0.01 * max(expected, 1), name
        query_time = n * _time_per_row(query, n, batch_size * settings.thread_count)
        times[name] = Measurement(preprocessing_time + setup_time + query_time, "s")
    return times


def _time_per_row(query, n, count):
    order, min_seconds = np.random.default_rng(0).permutation(n), choose_by_tier(0, 0.05, 0.2)
    while True:
        rows = np.sort(order[:count])
        seconds = time_once(functools.partial(query, rows))[1]
        if seconds >= min_seconds / 2 or count >= n:
            return seconds / len(rows)
        count *= int(min_seconds / seconds)


def _find_radius_baselines(X, metric):
    bind, d = functools.partial, X.shape[1]
    if metric == "precomputed":
        yield "NumPy partition", bind(_build_partition_query, X.__getitem__, 16)
    elif metric == "jaccard" and find_spec("rdkit"):
        yield "RDKit", bind(_build_tanimoto_query, _to_rdkit_vectors(X))
    elif metric == "hamming" and find_spec("faiss"):
        yield "Faiss binary", bind(_build_faiss_binary_query, _pack_bits(X), d)
    elif metric in ("jaccard", "hamming"):  # far slower than those two
        bits = oracles.unpack_bits(X).astype(bool)
        yield (
            "SciPy cdist",
            bind(_build_partition_query, lambda rows: cdist(bits[rows], bits, metric), 1),
        )
    else:
        X = X.astype(np.float64, copy=False)
        if d <= 32:
            yield "SciPy cKDTree", bind(_build_kd_tree_query, X, metric)
            yield "scikit-learn BallTree", bind(_build_sklearn_query, X, metric, "ball_tree")
        yield "scikit-learn brute", bind(_build_sklearn_query, X, metric, "brute")
        if metric == "manhattan":
            yield (
                "SciPy cdist",
                bind(_build_partition_query, lambda rows: cdist(X[rows], X, "cityblock"), 4),
            )
            return
        yield "NumPy float64", bind(_build_gemm_query, X)
        X = X.astype(np.float32)
        yield "NumPy float32", bind(_build_gemm_query, X)
        if find_spec("faiss"):
            yield "Faiss flat", bind(_build_faiss_flat_query, X)


def _parallelize_query(compute_block_radii, block_size):
    """`partition` uses one thread, so blocks of rows go to a pool, with BLAS on one thread."""

    def query(rows):
        blocks = [rows[start : start + block_size] for start in range(0, len(rows), block_size)]
        with _THREAD_POOLS.limit(limits=1), ThreadPoolExecutor(settings.thread_count) as pool:
            return np.concatenate(list(pool.map(compute_block_radii, blocks)))

    return query, block_size


def _select_kth(distances, rank):
    distances.partition(rank - 1)
    return distances[:, rank - 1].copy()


def _build_partition_query(compute_distances, block_size, rank):
    return _parallelize_query(lambda rows: _select_kth(compute_distances(rows), rank), block_size)


def _build_gemm_query(X, rank):
    n, d = X.shape
    block_size = min(
        n, int(np.clip(2 * d, 32, 512))
    )  # few rows stay in cache; many suit the product
    squared_norms = np.einsum("ij,ij->i", X, X)
    right = np.column_stack([X, squared_norms]).T.copy()  # the product then adds the squares too
    buffers = queue.SimpleQueue()
    for _ in range(settings.thread_count):
        buffers.put(np.ones((block_size, n), X.dtype))

    def compute_block_radii(rows):
        left, buffer = np.column_stack([-2 * X[rows], np.ones(len(rows), X.dtype)]), buffers.get()
        result = _select_kth(np.matmul(left, right, out=buffer[: len(rows)]), rank)
        buffers.put(buffer)
        return np.sqrt(np.maximum(result + squared_norms[rows], 0))

    return _parallelize_query(compute_block_radii, block_size)


def _choose_batch_size(rows, rank):
    """At a high `rank` the neighbor heaps dominate the time, so large batches are no faster."""
    return int(np.clip(200_000 // rank, 1, rows))


def _build_kd_tree_query(X, metric, rank):
    tree, p = cKDTree(X, 32, balanced_tree=False), 1 if metric == "manhattan" else 2
    options = {"p": p, "workers": settings.thread_count}
    return lambda rows: tree.query(X[rows], [rank], **options)[0][:, 0], _choose_batch_size(8, rank)


def _build_sklearn_query(X, metric, algorithm, rank):
    options = {"metric": metric, "algorithm": algorithm, "n_jobs": settings.thread_count}
    index = NearestNeighbors(n_neighbors=rank, **options).fit(X)
    return lambda rows: index.kneighbors(X[rows])[0][:, -1], _choose_batch_size(32, rank)


def _build_faiss_flat_query(X, rank):
    import faiss

    return lambda rows: np.sqrt(faiss.knn(X[rows], X, rank)[0][:, -1]), _choose_batch_size(
        128, rank
    )


def _build_faiss_binary_query(codes, n_bits, rank):
    import faiss

    index = faiss.IndexBinaryFlat(8 * codes.shape[1])
    index.add(codes)
    index.use_heap = rank < 100  # counting is faster for a high rank
    return lambda rows: index.search(codes[rows], rank)[0][:, -1] / n_bits, _choose_batch_size(
        32, rank
    )


def _build_tanimoto_query(vectors, rank):
    from rdkit.DataStructs import BulkTanimotoSimilarity

    def compute_distances(rows):
        return 1 - np.array([BulkTanimotoSimilarity(vectors[row], vectors) for row in rows])

    return _build_partition_query(compute_distances, 1, rank)


# Farthest-first.


def time_traversals(X, k, metric="euclidean"):
    """Return each baseline's time for k picks. The NumPy loop's is extrapolated from 20."""
    timed_pick_count, times = min(k, 20), {}
    X, metric, preprocessing_time = _preprocess(X, metric)
    if metric == "jaccard" and find_spec("rdkit"):
        times["RDKit"] = time_best(_build_rdkit_selector(X, k, metric))[1]
    elif not isinstance(X, PackedBits):
        compute_distances, setup_time = time_once(lambda: _build_distance_function(X, metric))
        loop_time = time_best(
            lambda: _traverse_farthest_first(compute_distances, timed_pick_count)
        )[1]
        times["NumPy loop"] = Measurement(
            setup_time + loop_time * (k - 1) / (timed_pick_count - 1), "s"
        )
    if metric == "euclidean" and find_spec("fpsample"):
        times["fpsample"] = min(time_best(mode)[1] for mode in _build_fpsample_calls(X, k))
    return {name: Measurement(preprocessing_time + seconds, "s") for name, seconds in times.items()}


def _build_distance_function(X, metric):
    if metric == "precomputed":
        return X.__getitem__
    if metric == "euclidean":
        squared_norms = np.einsum("ij,ij->i", X, X)
        return lambda row: X @ (-2 * X[row]) + squared_norms + squared_norms[row]
    X = X.astype(np.float64, copy=False)
    return lambda row: cdist(X[[row]], X, oracles.SCIPY_METRIC_NAMES.get(metric, metric))[0]


def _traverse_farthest_first(compute_distances, k):
    picks, nearest_distances = [0], np.inf
    while len(picks) < k:
        nearest_distances = np.minimum(nearest_distances, compute_distances(picks[-1]))
        picks.append(nearest_distances.argmax())
    return picks


def _build_fpsample_calls(X, k):
    """Return a call for each competitive exact mode. The bucket modes take at most 8 columns."""
    import fpsample

    if X.shape[1] > 8:
        X = np.asfortranarray(X, np.float32)
        return [lambda: fpsample.fps_sampling(X, k, start_idx=0)]
    X, sample_buckets = X.astype(np.float32), fpsample.bucket_fps_kdline_sampling
    heights = [height for height in (3, 5, 7, 9) if 2**height <= len(X)]
    return [functools.partial(sample_buckets, X, k, height, start_idx=0) for height in heights]


# Selections. A builder returns a call that returns row indices.


def build_selectors(X, k, objective, metric="euclidean"):
    """Yield the name and call of each baseline without a time budget. Most have one objective."""
    if find_spec("selector"):
        yield "qc-selector", _build_qc_selector(X, k, objective, metric)
    if find_spec("rdkit"):
        yield "RDKit", _build_rdkit_selector(X, k, metric)
    if metric == "euclidean":
        if find_spec("fpsample"):
            yield "fpsample", min(_build_fpsample_calls(X, k), key=lambda mode: time_best(mode)[1])
        if find_spec("skmatter"):
            from skmatter.sample_selection import FPS

            yield "scikit-matter", lambda: FPS(n_to_select=k).fit(X).selected_idx_
        yield "k-means medoids", lambda: select_kmeans_medoids(X, k)


def _compute_distance_matrix(X, metric):
    if metric == "euclidean":
        return squareform(pdist(X))
    return oracles.compute_distances(
        X, np.arange(len(X)), metric=metric
    )  # far faster than pdist on bits


def _build_qc_selector(X, k, objective, metric):
    from selector.methods.distance import MaxMin, MaxSum

    method = MaxSum() if objective == "max-sum" else MaxMin()
    return lambda: method.select(_compute_distance_matrix(X, metric), k)


def _build_rdkit_selector(X, k, metric):
    from rdkit.SimDivFilters import MaxMinPicker

    if metric == "jaccard":
        vectors = _to_rdkit_vectors(X)
        return lambda: list(MaxMinPicker().LazyBitVectorPick(vectors, len(X), k, [0]))
    # `Pick` expects the lower triangle, which is the upper one of the reversed rows, reversed.
    return lambda: list(MaxMinPicker().Pick(pdist(X[::-1])[::-1].copy(), len(X), k, [0]))


def select_kmeans_medoids(X, k):
    """Return the index of the row nearest to its centroid, for each non-empty cluster."""
    model = KMeans(k, n_init=1, random_state=0).fit(X)
    blocks = oracles.split_blocks(np.arange(len(X)), 4096)
    residuals = (X[rows] - model.cluster_centers_[model.labels_[rows]] for rows in blocks)
    order = np.concatenate([np.einsum("ij,ij->i", r, r) for r in residuals]).argsort(kind="stable")
    return order[np.unique(model.labels_[order], return_index=True)[1]]


def run_max_div(X, k, objective, seconds, metric="euclidean"):
    """Return the picks and the total time. `seconds` excludes distances and worker startup."""
    import max_div as md

    diversity_metric = {
        "max-min": md.DiversityMetric.min_separation,
        "max-sum": md.DiversityMetric.mean_pairwise_distance,
        "sum-min": md.DiversityMetric.mean_separation,
    }[objective]()

    def solve():
        if metric == "euclidean":
            problem = md.MaxDivProblem.new(X, k, diversity_metric=diversity_metric)
        else:
            problem = md.MaxDivProblem.from_distances(
                _compute_distance_matrix(X, metric), k, diversity_metric
            )
        budget = md.seconds(seconds)
        if settings.thread_count == 1 or seconds < 2:  # workers take about that long to start
            builder = md.MaxDivSolverBuilder(problem).with_preset(budget)
        else:
            builder = md.ParallelMaxDivSolverBuilder(problem).with_workers(
                budget, settings.thread_count
            )
        return builder.build().solve(verbosity=0).i_selected

    _compile_max_div()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", md.MaxDivWarning)
        warnings.filterwarnings("ignore", "overflow", RuntimeWarning)  # its hashes, uncompiled
        return time_once(solve)


@functools.cache
def _compile_max_div():
    import max_div as md

    md.numba_precompile(settings.thread_count)

"""Dask arrays on the local schedulers give the results of the in-memory call."""

import pickle
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask_helpers import (
    LARGE,
    LOW_EFFORT,
    SAMPLED,
    assert_same_selection,
    make_chunked,
    make_observed_array,
)
from scipy.sparse import csr_array

import fairspread as fs
from common import (
    DISTRIBUTIONS,
    METRICS,
    OBJECTIVES,
    compute_alpha_max,
    compute_distance_matrix,
    compute_radii,
    make_metric_data,
    make_points,
)
from fairspread._backends.cpu import CpuBackend
from fairspread._data.dask import DaskDataset
from fairspread._data.dask.partitions import compute_partitions
from fairspread._runtime.progress import Progress
from fairspread._validation.options import check_metric

POINT_METRICS = [metric for metric in METRICS if metric != "precomputed"]


@pytest.fixture(autouse=True)
def one_partition_per_chunk():
    with dask.config.set({"fairspread.min-partition-rows": 1}):
        yield


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_sampled_radii_are_independent_of_chunking(objective):
    X, options = make_points("clusters", 40_000, 6), {"objective": objective, **LOW_EFFORT}
    assert_same_selection(
        fs.select(make_chunked(X, 9, 25_000), 12, **options), fs.select(X, 12, **options)
    )


@pytest.mark.parametrize("metric", POINT_METRICS)
@pytest.mark.parametrize("k", [1, 2, 7, 40])
def test_every_metric_against_scipy(metric, k):
    X = make_metric_data(metric, "normal", 40, 9, seed=k)
    actual = fs.select(make_chunked(X, 13, 0, 1), k, metric=metric, **LOW_EFFORT)
    assert_same_selection(actual, fs.select(X, k, metric=metric, **LOW_EFFORT))
    D = compute_distance_matrix(X, metric)
    np.fill_diagonal(D, 0)  # SciPy's cosine has rounding errors on the diagonal
    assert actual.alpha_max == pytest.approx(
        compute_alpha_max(D, compute_radii(D, k), actual.indices)
    )


@pytest.mark.parametrize("seed", range(36))
def test_random_edge_cases_match_in_memory_call(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 5, 60, 400, 1500]))
    metric, k = rng.choice(POINT_METRICS), min(n, int(rng.choice([1, 2, 3, 12, 60])))
    X = make_metric_data(
        metric, DISTRIBUTIONS[seed % len(DISTRIBUTIONS)], n, rng.integers(1, 9), seed
    )
    attributes = {}
    if rng.random() < 0.5:
        attributes["sample_weight"] = rng.integers(0, 3, n) * rng.random(n) ** 8 + (
            np.arange(n) == 0
        )
    if rng.random() < 0.5:
        attributes["candidates"] = rng.permutation(n) < rng.integers(k, n + 1)
    options = {"metric": str(metric), "objective": OBJECTIVES[seed % 3], **LOW_EFFORT}
    if rng.random() < 0.3:
        attributes["groups"], options["quotas"] = rng.integers(0, 3, n), {}

    def chunk_randomly(array):
        return make_chunked(array, *np.diff(np.sort(rng.integers(0, n + 1, 3)), prepend=0).tolist())

    def select_best(X, attributes):
        try:
            return fs.select(X, k, **attributes, **options)
        except fs.FairnessError as error:
            return error.best

    assert_same_selection(
        select_best(chunk_randomly(X), {name: chunk_randomly(s) for name, s in attributes.items()}),
        select_best(X, attributes),
    )


@pytest.mark.parametrize(
    "make_array",
    [
        pytest.param(lambda X: da.from_array(X, (70, 2)), id="column chunks"),
        pytest.param(lambda X: (A := make_chunked(X, 50, 50))[A[:, 0] > 0], id="unknown sizes"),
        pytest.param(lambda X: make_chunked(X[:, 0], 30), id="1-D"),
        pytest.param(lambda X: make_chunked(X.astype(">i2"), 30), id="big-endian integers"),
        pytest.param(lambda X: (A := make_chunked(X, 50, 50)) - A.max(axis=0), id="shared tasks"),
        pytest.param(lambda X: da.from_array(X.T.copy(), (2, 90)).T[::-2], id="transposed"),
        pytest.param(lambda X: make_chunked(X, 120).rechunk((25, 3)), id="rechunked"),
        pytest.param(lambda X: da.random.default_rng(0).random((99, 3), chunks=40), id="random"),
        pytest.param(
            lambda X: dd.from_pandas(pd.DataFrame(X), 3).to_dask_array(), id="from a dataframe"
        ),
    ],
)
def test_graph_types_match_in_memory_call(make_array):
    X = make_array(make_points("clusters", 200, 5))
    chunks = str(X.chunks)
    assert_same_selection(fs.select(X, 6, **LOW_EFFORT), fs.select(X.compute(), 6, **LOW_EFFORT))
    assert str(X.chunks) == chunks


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("alpha", ["auto", 1.5, np.inf])
@pytest.mark.parametrize("has_constraints", [False, True])
def test_sampled_radii_match_in_memory_call(has_constraints, alpha, objective):
    rows, options = np.arange(len(SAMPLED)), {"objective": objective, "alpha": alpha, **LOW_EFFORT}
    if has_constraints:
        options |= {"sample_weight": rows % 4, "candidates": rows % 3 > 0, "include": [1, 2]}
        options |= {"groups": rows % 2, "quotas": "proportional"}
    actual = fs.select(make_chunked(SAMPLED, 7, 0, 20_000), 8, **options)
    assert_same_selection(actual, fs.select(SAMPLED, 8, **options))


def test_reference_backend_on_synchronous_scheduler():
    X = make_points("normal", 30, 2)
    with dask.config.set(scheduler="synchronous"):
        assert_same_selection(
            fs.reference.select(make_chunked(X, 11), 4), fs.reference.select(X, 4)
        )


@pytest.mark.parametrize("convert", [list, set, np.array, da.asarray])
def test_candidate_indices_and_label_list(convert):
    X, row_indices = make_points("normal", 90, 3), [88, 0, 1, 1, 45, 30, 31, 29, 77]
    options = {"groups": [1, "a", (2, 3)] * 30, "quotas": {"a": 2}, **LOW_EFFORT}
    actual = fs.select(make_chunked(X, 30, 10, 5), 4, candidates=convert(row_indices), **options)
    assert_same_selection(actual, fs.select(X, 4, candidates=row_indices, **options))


def test_take_preserves_order_and_duplicates():
    weights = np.arange(len(LARGE)) % 3
    data = DaskDataset(
        make_chunked(LARGE, 10, 0, 5000),
        check_metric("euclidean"),
        CpuBackend,
        1,
        Progress(),
        weights,
    )
    for ids in (np.array([8999, 0, 10, 9, 0, 8999]), np.array([], np.int64)):
        block = data.take(ids)
        np.testing.assert_array_equal(block.ids, ids, strict=True)
        np.testing.assert_array_equal(block.rows.values, LARGE[ids], strict=True)
        np.testing.assert_array_equal(block.weights > 0, weights[ids] > 0)


def test_assignment_is_lazy_and_picklable():
    X, loads = make_points("normal", 60, 2), []
    picked = fs.select(
        make_observed_array(X, lambda chunk_index: loads.append(chunk_index)), 4, **LOW_EFFORT
    )
    loads.clear()
    assert picked.assignment.chunks == ((10,) * 6,)
    picked.assignment[25].compute()
    assert loads == [2]
    assert_same_selection(
        pickle.loads(pickle.dumps(fs.select(make_chunked(X, 7), 4))), fs.select(X, 4)
    )


def test_progress_advances_within_scan():
    progress, fractions = Progress(), []
    progress.update = fractions.append
    data = DaskDataset(
        make_chunked(LARGE, 10, 10, 10), check_metric("euclidean"), CpuBackend, 1, progress
    )
    fractions.clear()
    data.take(np.array([0, 10, 20, 30]))
    assert len(set(fractions)) > 4
    assert fractions == sorted(fractions)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("X", np.inf, "infinite value at row 77, column 0"),
        ("X", 0, "zero .* all along row 77"),
        ("X", np.ma.masked, "masked entry at row 77, column 0"),
        ("sample_weight", -1, "sample_weight is -1.0 at row 77"),
        ("groups", np.nan, "missing label at row 77"),
        ("candidates", np.ma.masked, "candidates has a masked entry at row 77"),
    ],
)
def test_errors_report_row_index(name, value, message):
    inputs = {"X": np.ones((99, 2)), "sample_weight": np.ones(99), "groups": np.ones(99)}
    inputs["candidates"] = np.ones(99, bool)
    inputs[name] = np.ma.array(inputs[name]) if value is np.ma.masked else inputs[name]
    inputs[name][77] = value
    arrays = {name: da.from_array(array, 30) for name, array in inputs.items()}
    with pytest.raises(ValueError, match=message):
        fs.select(k=2, metric="cosine", quotas="proportional", **arrays)


ONES = da.ones((20, 2), chunks=(8, 2))
FRAME = dd.from_pandas(pd.DataFrame({"a": range(20)}), 2)


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (ONES, {"metric": "precomputed"}, ValueError, "precomputed.* not take a Dask array"),
        (ONES, {"method": "exact"}, TypeError, "method='exact'.* not take a Dask array"),
        (FRAME, {}, TypeError, "X is a Dask DataFrame.*to_dask_array"),
        (ONES, {"sample_weight": FRAME.a}, TypeError, "sample_weight is a Dask Series"),
        (ONES, {"candidates": FRAME.a}, TypeError, "candidates is a Dask Series"),
        (ONES, {"sample_weight": da.ones(19)}, ValueError, "each of the 20 rows"),
        (ONES, {"sample_weight": da.zeros(20)}, ValueError, "zero for every row"),
        (ONES, {"candidates": da.zeros(20, dtype=bool)}, ValueError, "allows no row"),
        (ONES, {"candidates": da.ones(20, dtype=int)}, ValueError, "only 0 and 1"),
        (ONES, {"candidates": [3, 20]}, ValueError, "holds 20, which is not a row index"),
        (ONES[:0], {}, ValueError, "X is empty"),
        (ONES[:, :, None], {}, ValueError, r"shape \(n, d\)"),
        (ONES * 1j, {}, TypeError, "X is complex"),
        (ONES.map_blocks(csr_array), {}, TypeError, "X is sparse"),
        (ONES.map_blocks(lambda rows: rows[1:]), {}, ValueError, r"declares \d rows"),
        (ONES.map_blocks(lambda rows: rows[:, 1:]), {}, ValueError, "declares 2 columns"),
    ],
)
def test_invalid_input_is_refused(X, options, error, message):
    with pytest.raises(error, match=message):
        fs.select(X, 2, **options)


@pytest.mark.parametrize("name", ["fair_radii", "fair_regions", "evaluate", "fmmd_s"])
def test_quadratic_functions_are_refused_by_name(name):
    with pytest.raises(TypeError, match=f"{name} needs all rows in one process"):
        getattr(fs, name)(ONES, 2)


def test_small_chunks_are_merged_into_partitions():
    X = da.from_array(LARGE, (300, -1))
    with dask.config.set({"fairspread.min-partition-rows": 4000}):
        assert compute_partitions(X) == [range(4200), range(4200, 8400), range(8400, 9000)]
        assert_same_selection(fs.select(X, 8, **LOW_EFFORT), fs.select(LARGE, 8, **LOW_EFFORT))


@pytest.mark.parametrize("is_fusion_active", [False, True])
def test_legacy_tuple_graph(is_fusion_active):
    X = make_points("normal", 40, 2)
    graph = {"source": X, ("legacy", 0, 0): (np.negative, "source"), ("legacy", 1, 0): "source"}
    with dask.config.set({"optimization.fuse.active": is_fusion_active}):
        actual = fs.select(da.Array(graph, "legacy", ((40, 40), (2,)), float), 4, **LOW_EFFORT)
    assert_same_selection(actual, fs.select(np.vstack([-X, X]), 4, **LOW_EFFORT))


@pytest.mark.parametrize("metric", POINT_METRICS)
@pytest.mark.parametrize("kind", ["normal", "grid", "duplicates", "far-clusters"])
def test_batched_farthest_first_matches_in_memory_call(metric, kind, tmp_path):
    X = make_metric_data(metric, kind, 12_000, 3)  # more rows than one candidate batch
    np.save(tmp_path / "X.npy", X)
    threshold = fs.gmm(X, 10, metric=metric).distances[-1]
    for options in ({"start": [60, 2]}, {"min_distance": threshold}):
        expected = fs.gmm(X, 70, metric=metric, **options)
        for blocks in (make_chunked(X, 5000, 0, 1), np.load(tmp_path / "X.npy", mmap_mode="r")):
            actual = fs.gmm(blocks, 70, metric=metric, **options)
            assert actual.indices.tolist() == expected.indices.tolist()
            assert actual.distances.tolist() == expected.distances.tolist()


def test_selection_pickled_by_version_0_1_0_computes_its_assignment():
    # select(da.from_array([0.0, 1, 3, 7, 15], 2), 3)
    picked = pickle.loads(Path(__file__).with_name("dask_selection_0_1_0.pickle").read_bytes())
    assert picked.indices.tolist() == [1, 3, 4]
    assert picked.assignment.compute().tolist() == [1, 1, 1, 3, 4]


def test_chunks_that_are_nested_lists():
    X = make_points("normal", 20, 2)
    lists = make_chunked(X, 8).map_blocks(np.ndarray.tolist, meta=X[:0]).persist()
    assert_same_selection(fs.select(lists, 3, **LOW_EFFORT), fs.select(X, 3, **LOW_EFFORT))

"""Dask arrays on a loopback cluster of two worker processes."""

import gc
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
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
from distributed import Client, LocalCluster, wait

import fairspread as fs
from common import (
    compute_distance_matrix,
    make_points,
)
from fairspread._backends.cpu import CpuBackend
from fairspread._data.dask import DaskDataset
from fairspread._runtime.errors import InputValueError
from fairspread._runtime.progress import Progress
from fairspread._validation.options import check_metric


@pytest.fixture(autouse=True)
def one_partition_per_chunk():
    with dask.config.set({"fairspread.min-partition-rows": 1}):
        yield


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        # By default, a worker retries a dead peer for 30 s.
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    """Sets the cluster as the scheduler, and disables garbage collection to expose leaks."""
    cluster.wait_for_workers(2)
    gc.disable()
    try:
        with dask.config.set(scheduler=cluster), cluster.as_current():
            yield cluster
    finally:
        gc.enable()


@pytest.fixture
def data(client):
    X = make_chunked(LARGE, 4000)
    with closing(DaskDataset(X, check_metric("euclidean"), CpuBackend, 1, Progress())) as data:
        yield data


@pytest.fixture(scope="module")
def expected():
    return fs.select(LARGE, 8, **LOW_EFFORT)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_clean(client):
    scheduler = client.cluster.scheduler
    return not scheduler.tasks and not any("fairspread" in n for n in [*scheduler.worker_plugins])


def kill_all_workers(client):
    workers = set(client.nthreads())
    for pid in client.run(os.getpid).values():
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not workers & set(client.nthreads()))


def count_picks(kernels, block, count, picks):
    count = (count or 0) + len(picks)
    return count, count


def get_plugin_names(client):
    """Return the names of the fairspread plugins that each worker holds."""
    plugins = client.run(lambda dask_worker: [*dask_worker.plugins]).values()
    return [{name for name in names if name.startswith("fairspread")} for names in plugins]


@pytest.mark.parametrize(
    "make_array",
    [
        pytest.param(lambda X: da.from_array(X, (2250, -1)), id="even"),
        pytest.param(lambda X: make_chunked(X, 1, 5000, 37), id="uneven"),
        pytest.param(lambda X: make_chunked(X, 0, 4000, 0, 0, 5000), id="empty"),
        pytest.param(lambda X: da.from_array(X, (500, -1)).persist(), id="persisted"),
    ],
)
def test_picks_match_in_memory_call(client, expected, make_array):
    before = client.cluster.scheduler.n_tasks
    assert_same_selection(fs.select(make_array(LARGE), 8, **LOW_EFFORT), expected)
    assert client.cluster.scheduler.n_tasks > before
    wait_until(lambda: is_clean(client))


def test_row_attributes_match_in_memory_call(client):
    rng = np.random.default_rng(0)
    weights, allowed = rng.integers(0, 4, len(LARGE)) / 7, rng.random(len(LARGE)) < 0.8
    groups = np.where(np.arange(len(LARGE)) < 5000, "z", rng.choice(["b", "a"], len(LARGE)))
    options = {"quotas": "proportional", "include": np.flatnonzero(allowed)[-1], **LOW_EFFORT}
    actual = fs.select(
        make_chunked(LARGE, 3000, 0, 3000),
        8,
        sample_weight=make_chunked(weights, 100, 0, 7000).persist(),
        candidates=allowed,
        groups=make_chunked(groups),
        **options,
    )
    attributes = {"sample_weight": weights, "candidates": allowed, "groups": groups}
    assert_same_selection(actual, fs.select(LARGE, 8, **attributes, **options))


def test_frontier_and_gmm_match_in_memory_calls(client):
    X = LARGE[:800]
    actual, expected = (
        fs.frontier(A, 5, alphas=[2, math.inf], **LOW_EFFORT) for A in (make_chunked(X, 9), X)
    )
    for pair in zip(actual, expected, strict=True):
        assert_same_selection(*pair)
    actual, expected = (fs.gmm(A, 300, [7, 3]) for A in (make_chunked(LARGE, 4000, 0, 10), LARGE))
    assert actual.indices.tolist() == expected.indices.tolist()
    assert actual.distances.tolist() == expected.distances.tolist()


def test_invalid_value_reports_global_row_index(client):
    X = LARGE.copy()
    X[7123, 4] = np.nan
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 7123, column 4"):
        fs.select(da.from_array(X, (1000, 3)), 5)


@pytest.mark.parametrize(
    ("k", "options"),
    [
        pytest.param(5, {"sample_weight": -da.ones(len(LARGE))}, id="on a worker"),
        pytest.param(5, {"candidates": np.zeros(len(LARGE), bool)}, id="after the checks"),
        pytest.param(len(LARGE) + 1, {}, id="before the search"),
        pytest.param(5, {"alpha": 1, "include": range(5)}, id="after the search"),
    ],
)
def test_failed_call_releases_tasks_and_plugins(client, k, options):
    with pytest.raises(ValueError) as failure:
        fs.select(make_chunked(LARGE[np.argsort(LARGE[:, 0])], 4000), k, **options, **LOW_EFFORT)
    wait_until(lambda: is_clean(client))
    assert failure.tb is not None  # the traceback keeps the frames alive, as in a notebook


def test_state_and_broadcasts_survive_loss_of_all_workers(client, data):
    picks = [data.broadcast(data.take(np.arange(5000))), data.take(np.arange(5000, 8990))]
    for new_picks in picks:  # the second exceeds the inline size limit
        data.scan_with_state(count_picks, new_picks)
    kill_all_workers(client)
    assert data.scan_with_state(count_picks, picks[0]) == [5000 + 3990 + 5000] * 2


def test_keyboard_interrupt_cancels_pending_tasks(client, tmp_path):
    client_pid, release = os.getpid(), tmp_path / "release"

    def interrupt_and_block(chunk_index):
        Path(tmp_path, f"started-{chunk_index}").touch()
        try:
            Path(tmp_path, "interrupted").touch(exist_ok=False)
            os.kill(client_pid, signal.SIGINT)
        except FileExistsError:
            pass
        while not release.exists():
            time.sleep(0.01)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as interruption:
            fs.select(make_observed_array(LARGE, interrupt_and_block), 8)
        tasks = client.cluster.scheduler.tasks
        wait_until(lambda: not any("check_rows" in str(key) for key in [*tasks]))
    finally:
        release.touch()
        signal.signal(signal.SIGINT, handler)
    wait(client.map(abs, range(8)))
    assert len([*tmp_path.glob("started-*")]) <= 2
    wait_until(lambda: is_clean(client))
    assert interruption.tb is not None  # the traceback keeps the frames alive


def test_killed_worker_does_not_change_picks(client, tmp_path):
    trigger, log = tmp_path / "trigger", tmp_path / "loads"
    trigger.touch()

    def kill_worker_in_eighth_scan(chunk_index):
        with log.open("a") as file:
            file.write("x" * (chunk_index == 0))
        if chunk_index == 0 and log.stat().st_size == 8 and trigger.exists():
            trigger.unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    workers, X = set(client.nthreads()), make_observed_array(SAMPLED, kill_worker_in_eighth_scan)
    actual = fs.select(X, 8, sample_weight=da.ones(len(SAMPLED)), **LOW_EFFORT)
    assert len(workers & set(client.nthreads())) == 1
    expected = fs.select(SAMPLED, 8, sample_weight=np.ones(len(SAMPLED)), **LOW_EFFORT)
    assert_same_selection(actual, expected)


def test_broadcast_value_is_sent_once(client, data):
    picks = data.broadcast(data.take(np.arange(9000)))
    names = get_plugin_names(client)
    results = data.scan_with_state(count_picks, picks)  # keeps every plugin that its tasks need
    assert results == [9000, 9000]
    assert get_plugin_names(client) == names


@pytest.mark.parametrize("min_rows", [1, 2**14])
@pytest.mark.parametrize(
    "rechunk",
    [
        pytest.param(lambda X: da.from_array(X, (600, 1)).rechunk((50, 12)), id="default"),
        pytest.param(
            lambda X: da.from_array(X, (600, 2)).rechunk((200, 3), method="p2p") * 1,
            id="column chunks",
        ),
        pytest.param(
            lambda X: (
                da.from_array(X, (150, 12))
                .rechunk((600, 3), method="p2p")
                .rechunk((300, 12), method="p2p")
            ),
            id="two stages",
        ),
    ],
)
def test_p2p_rechunk_matches_in_memory_call(client, rechunk, min_rows):
    X = make_points("normal", 600, 12)
    with dask.config.set({"fairspread.min-partition-rows": min_rows}):
        actual = fs.select(rechunk(X), 5, **LOW_EFFORT)
    assert_same_selection(actual, fs.select(X, 5, **LOW_EFFORT))
    wait_until(lambda: is_clean(client))


@pytest.mark.parametrize(
    "shuffle",
    [
        pytest.param(lambda frame: frame.shuffle("key"), id="shuffle"),
        pytest.param(
            lambda frame: frame.merge(frame[["id"]], on="id", broadcast=False), id="merge"
        ),
    ],
)
def test_p2p_shuffle_is_consistent_or_refused(client, shuffle):
    rows, columns = make_points("normal", 600, 3), ["x", "y", "z"]
    table = pd.DataFrame(rows, columns=columns).assign(key=np.arange(600) % 7, id=range(600))
    X = shuffle(dd.from_pandas(table, 4))[columns].to_dask_array(lengths=True)
    try:
        with dask.config.set({"fairspread.min-partition-rows": 2**14}):
            picked = fs.select(X, 5, **LOW_EFFORT)
    except InputValueError as error:
        assert "X.persist()" in str(error)
    else:  # the row order was the same in every scan, but it is not known
        assert np.isclose(compute_distance_matrix(rows), picked.diversity, rtol=1e-12).any()
    X = X.persist()
    assert_same_selection(fs.select(X, 5, **LOW_EFFORT), fs.select(X.compute(), 5, **LOW_EFFORT))


def test_sorted_dataframe_matches_in_memory_call(client):
    rows = make_points("normal", 600, 3)
    frame = dd.from_pandas(pd.DataFrame(rows, columns=["x", "y", "z"]), 4).sort_values("x")
    with dask.config.set({"fairspread.min-partition-rows": 2**14}):
        actual = fs.select(frame.to_dask_array(lengths=True), 5, **LOW_EFFORT)
    assert_same_selection(actual, fs.select(rows[rows[:, 0].argsort()], 5, **LOW_EFFORT))


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_drop_rows_of_killed_client(client, signal_number):
    code = """if True:
        import sys, dask.array, distributed, fairspread
        with distributed.Client(sys.argv[1]):
            X = dask.array.random.default_rng(0).random((9000, 6), chunks=(4500, 6))
            fairspread.select(X, 50, effort=1e6)
    """
    with subprocess.Popen([sys.executable, "-c", code, client.scheduler.address]) as process:
        try:
            wait_until(lambda: all(get_plugin_names(client)))
        finally:
            process.send_signal(signal_number)
    assert process.returncode == -signal_number
    wait_until(lambda: is_clean(client) and not any(get_plugin_names(client)))


def test_persisted_chunks_that_change_after_worker_loss_are_refused(client):
    X = da.zeros((90, 2), chunks=30).map_blocks(lambda x: np.random.default_rng().random(x.shape))
    with closing(
        DaskDataset(X.persist(), check_metric("euclidean"), CpuBackend, 1, Progress())
    ) as data:
        data.take(np.arange(90))
        kill_all_workers(client)
        with pytest.raises(InputValueError, match="X changed"):
            data.take(np.arange(90))

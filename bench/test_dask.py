"""Dask.

Workers are processes of one thread each, on loopback. The calls are `select` on clustered float32
data, at `alpha=1.2` unless a table says otherwise.
"""

import contextlib
import json
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import checks
import data
import fairspread as fs
import oracles
from harness import (
    Measurement,
    choose_by_tier,
    compute_ratio,
    limit_cases,
    select_best_effort,
    time_once,
)

ALPHA = 1.2
MB = 10**6


@contextlib.contextmanager
def start_cluster(worker_count, **options):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=worker_count, threads_per_worker=1, **loopback, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("chunks", limit_cases([4, 16], quick=1))
def test_worker_scaling(bench, tmp_path, chunks):
    """Two workers against two threads, and against one worker, at d = 64 and k = 50.

    The array is persisted before the timing starts, and the picks must be equal. At a million rows,
    4 chunks are of the advised size and 16 are smaller.
    """
    X = data.generate_points("clustered", choose_by_tier(2000, 100_000, 1_000_000), 64)
    da.to_npy_stack(tmp_path, da.from_array(X, (len(X) // chunks, -1), name=False))
    expected, in_memory_time = time_once(lambda: select_best_effort(X, 50, alpha=ALPHA, n_jobs=2))
    checks.check_selection(X, 50, expected)

    def time_on_cluster(worker_count, timer):
        with start_cluster(worker_count):
            wait(array := da.from_npy_stack(tmp_path, mmap_mode=None).persist())
            fs.gmm(array, 2)  # the workers import fairspread
            selection, seconds = timer(lambda: select_best_effort(array, 50, alpha=ALPHA))
        assert selection.indices.tolist() == expected.indices.tolist()
        return seconds

    two_worker_time, one_worker_time = (
        time_on_cluster(2, bench.time_once),
        time_on_cluster(1, time_once),
    )
    bench.record_row(
        {"n": len(X), "chunks": chunks, "in memory, 2 threads": in_memory_time}
        | {"1 worker": one_worker_time, "2 workers": two_worker_time}
        | {
            "time ratio": compute_ratio(two_worker_time, in_memory_time, maximum=1.5),
            "speedup": compute_ratio(one_worker_time, two_worker_time, minimum=1.6),
        }
    )


CLIENT_SCRIPT = """
import json, sys, dask.array, distributed, fairspread
address, directory, k, alpha = sys.argv[1:]
with distributed.Client(address):
    X = dask.array.from_npy_stack(directory, mmap_mode=None)
    selection = fairspread.select(X, int(k), alpha=float(alpha))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([selection.indices.tolist(), selection.diversity, 1024 * int(peak.split()[1])]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_larger_than_memory(bench, tmp_path):
    """Files of three times the memory limits of two workers, at d = 256, k = 10 and `alpha=2`.

    Only the full tier has that size. The client is a process of its own, and no worker may be lost.
    """
    memory_limit, chunk_row_count, d, k = 400 * MB, choose_by_tier(500, 16_384, 16_384), 256, 10
    centers = data.generate_points("uniform", 30, d) * 8
    chunk_count = choose_by_tier(2, 8, -(-3 * 2 * memory_limit // (4 * d * chunk_row_count)))
    rng = da.random.default_rng(0)
    noise = rng.standard_normal(
        (chunk_count * chunk_row_count, d), chunks=(chunk_row_count, d), dtype=np.float32
    )
    X = noise.map_blocks(lambda rows: rows + np.resize(centers, rows.shape))
    da.to_npy_stack(tmp_path, X)

    with start_cluster(2, memory_limit=memory_limit) as client:
        addresses = set(client.nthreads())
        arguments = map(str, (client.scheduler.address, tmp_path, k, 2))
        command = [sys.executable, "-c", CLIENT_SCRIPT, *arguments]
        output, seconds = bench.time_once(lambda: subprocess.check_output(command))
        assert set(client.nthreads()) == addresses
    indices, diversity, peak = json.loads(output)
    assert diversity == pytest.approx(
        oracles.compute_diversity(X[indices].compute(), range(k), "max-min")
    )
    for file in tmp_path.glob("*.npy"):  # pytest would keep them
        file.unlink()
    bench.record_row(
        {"n": len(X), "on disk": Measurement(X.nbytes / MB, "MB"), "time": seconds}
        | {
            "size / worker memory": compute_ratio(
                X.nbytes, 2 * memory_limit, minimum=choose_by_tier(None, None, 3)
            )
        }
        | {"client peak memory": Measurement(peak / MB, "MB", maximum=500)}
    )


@pytest.mark.parametrize(
    ("n", "k", "chunks"),
    limit_cases([(100_000, 20, 4), (400_000, 20, 16), (400_000, 80, 16)], quick=1),
)
def test_pass_count(bench, n, k, chunks):
    """The number of passes over the data, at d = 16.

    A pass is n rows read from the array's chunks. The count does not depend on the machine.
    """
    X, read_sizes = data.generate_points("clustered", n // choose_by_tier(50, 1, 1), 16), []

    def load_chunk(rows):
        read_sizes.append(len(rows))
        return rows

    array = da.from_array(X, (len(X) // chunks, -1)).map_blocks(load_chunk, meta=X[:0])
    with dask.config.set(scheduler="synchronous"):
        selection, _ = bench.time_once(lambda: fs.select(array, k, alpha=ALPHA))
    checks.check_selection(X, k, selection)
    passes = Measurement(round(sum(read_sizes) / len(X), 1), maximum=15)
    bench.record_row({"n": len(X), "k": k, "chunks": chunks, "passes": passes})

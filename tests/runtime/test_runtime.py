"""Threads, instruction sets, fork, SIGINT, memory and progress."""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fairspread as fs
from common import METRICS, OBJECTIVES, make_metric_data, make_points
from fairspread._validation.options import check_thread_count

ISA_NAMES = ["baseline", "avx2", "avx512"]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
# The sanitizers reserve terabytes of address space, and abort when an allocation fails.
skip_under_asan = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan is on"
)


def compute_digests(n_jobs):
    """Return one line for each input, with SHA-256 digests of the results of several functions."""
    shapes = [("euclidean", 2), ("euclidean", 7), ("euclidean", 100)]
    lines = []
    for index, (metric, d) in enumerate(shapes + [(metric, 20) for metric in METRICS]):
        X = make_metric_data(metric, ("clusters", "grid")[index % 2], 700, d)
        X, options = X.astype(np.float32) if index % 3 else X, {"metric": metric, "n_jobs": n_jobs}
        objective = OBJECTIVES[index % 3]
        results = [
            fs.fair_radii(X, 9, **options),
            fs.fair_radii(X, 40, sample_weight=np.arange(700) % 5, **options),
            fs.gmm(X, 30, **options).distances,
            fs.greedy_pairs(X, 7, **options).indices,
            fs.select(X, 9, objective=objective, method="paper", **options).assignment,
            fs.select(X, 9, objective=objective, effort=0.03, **options).indices,
        ]
        digests = (hashlib.sha256(result.tobytes()).hexdigest()[:8] for result in results)
        lines.append(f"{metric} {d}: {' '.join(digests)}")
    X = make_points("clusters", 45_000, 6)  # large enough for sampled radii
    picked = fs.select(X, 12, alpha=1.2, effort=0.03, n_jobs=n_jobs)
    lines.append(f"{picked.indices.tolist()} {picked.alpha_max} {picked.worst_row}")
    return lines


@pytest.fixture(scope="module")
def expected_digests():
    return compute_digests(n_jobs=1)


def test_results_are_independent_of_the_thread_count(expected_digests):
    # The instruction-set test uses a third thread count, 2.
    assert compute_digests(n_jobs=5) == expected_digests


@pytest.mark.parametrize("isa", ISA_NAMES)
def test_results_are_independent_of_the_instruction_set(run_python, expected_digests, isa):
    if ISA_NAMES.index(isa) > ISA_NAMES.index(fs.isa):
        pytest.skip(f"{isa} is not available: the default is {fs.isa}")
    code = """
        import fairspread as fs
        from runtime.test_runtime import compute_digests

        print(fs.isa, fs.fair_radii([0, 1, 3, 7, 15], 2).tolist(), *compute_digests(2), sep="\\n")
    """
    output_lines = run_python(code, FAIRSPREAD_ISA=isa).stdout.splitlines()
    assert output_lines == [isa, "[3.0, 2.0, 3.0, 6.0, 12.0]", *expected_digests]


def test_unknown_instruction_set_fails_the_import(run_python):
    process = run_python("import fairspread", check=False, FAIRSPREAD_ISA="mmx")
    assert process.returncode == 1
    assert "FAIRSPREAD_ISA" in process.stderr.splitlines()[-1]


def test_concurrent_calls_match_sequential_calls():
    inputs = [make_points("clusters", 600, d) for d in (2, 5, 20, 100)] * 2

    def select_indices(X):
        return fs.select(X, 8, effort=0.03, n_jobs=2).indices.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(select_indices, inputs)) == [select_indices(X) for X in inputs]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_returns_the_same_picks(run_python):
    code = """
        import multiprocessing
        import numpy as np
        import fairspread as fs

        def select_indices():
            return fs.select(np.arange(5000), 10, n_jobs=2).indices.tolist()

        print(select_indices())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(select_indices).get(timeout=120))
    """
    parent, child = run_python(code).stdout.splitlines()
    assert child == parent


@linux_only
def test_default_thread_count_follows_cpu_affinity():
    X, original_affinity = np.arange(5000), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_affinity)})
    try:
        assert check_thread_count(None) == 1
        single_cpu_selection = fs.select(X, 10)
    finally:
        os.sched_setaffinity(0, original_affinity)
    assert np.array_equal(single_cpu_selection.indices, fs.select(X, 10, n_jobs=2).indices)


def test_thread_counts(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    core_count = check_thread_count(None)
    expected = [core_count, max(1, core_count - 1), 3]
    assert [check_thread_count(n_jobs) for n_jobs in (-1, -2, 3)] == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (check_thread_count(None), check_thread_count(3)) == (1, 3)


@pytest.mark.parametrize(
    "call",
    [
        "fs.select(np.arange(1_000_000), 1000, effort=1e6)",
        "fs.select(X[:2000], 50, effort=1e9)",
        "fs.fair_radii(X, 10)",
        "fs.gmm(X, 400_000)",
        "fs.greedy_pairs(X, 10)",
        "fs.max_sum_local_search(X, 10)",
    ],
)
def test_sigint_interrupts_a_call_and_the_next_call_succeeds(run_python, call):
    """Each call would run for minutes. A watchdog terminates the process after 15 s."""
    code = f"""
        import faulthandler, os, signal, threading
        import numpy as np
        import fairspread as fs

        X = np.random.default_rng(0).random((600_000, 24), np.float32)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.dump_traceback_later(15, exit=True)
        threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(fs.fair_radii([0, 1, 3, 7, 15], 2).tolist())
    """
    assert run_python(code).stdout == "[3.0, 2.0, 3.0, 6.0, 12.0]\n"


MEMORY_LIMIT_PRELUDE = """
        import resource
        import numpy as np
        import fairspread as fs

        def limit_address_space(headroom_mib):
            with open("/proc/self/statm") as file:
                used_bytes = int(file.read().split()[0]) * resource.getpagesize()
            limit = used_bytes + headroom_mib * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
"""


@linux_only
@skip_under_asan
@pytest.mark.parametrize("shape", [(70_000, 1), (20_000, 16)])
def test_radii_do_not_allocate_a_distance_matrix(run_python, shape):
    code = f"""
        X = np.random.default_rng(0).random({shape})
        limit_address_space(600)
        print(len(fs.fair_radii(X, 2, n_jobs=2)))
    """
    assert int(run_python(MEMORY_LIMIT_PRELUDE + code).stdout) == shape[0]


@linux_only
@skip_under_asan
@pytest.mark.parametrize("function_name", ["fair_radii", "gmm", "select"])
def test_allocation_failure_raises_memory_error(run_python, function_name):
    """The headroom increases from 0, so that many different allocations fail."""
    code = f"""
        X, outcomes = np.random.default_rng(0).random((150_000, 2)), []
        fs.{function_name}(X[:100], 3)
        for headroom_mib in [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 2000]:
            limit_address_space(headroom_mib)
            try:
                fs.{function_name}(X, 300, n_jobs=2)
            except MemoryError:
                outcomes.append("raised")
            else:
                outcomes.append("finished")
                break
        print(outcomes[0], outcomes[-1])
    """
    assert run_python(MEMORY_LIMIT_PRELUDE + code).stdout.split() == ["raised", "finished"]


def test_progress_bar_is_written_to_stderr_only_if_enabled(library, capsys):
    X = make_points("normal", 200, 3)
    library.fair_radii(X, 5)
    assert capsys.readouterr() == ("", "")
    library.fair_radii(X, 5, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "fair radii" in err

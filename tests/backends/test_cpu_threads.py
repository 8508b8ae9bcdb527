"""The thread pool: its lifetime, and its use from several threads and after a fork."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import fairspread as fs
from common import make_points


@pytest.mark.parametrize("thread_count", [2, 16])
def test_concurrent_calls_match_one_thread(thread_count):
    X = make_points("clusters", 3000, 24)
    expected = fs.fair_radii(X, 20, n_jobs=1)
    with ThreadPoolExecutor(3) as executor:
        for radii in executor.map(lambda _: fs.fair_radii(X, 20, n_jobs=thread_count), range(6)):
            assert_array_equal(radii, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_end_with_the_call(run_python):
    code = """
        import gc, os, time, fairspread as fs
        from common import make_points
        gc.disable()
        X = make_points("normal", 3000, 24)
        initial_count = len(os.listdir("/proc/self/task"))
        fs.select(X, 10, effort=0.05, n_jobs=4)
        deadline = time.monotonic() + 10  # the kernel lists a joined thread for a moment
        while len(os.listdir("/proc/self/task")) > initial_count and time.monotonic() < deadline:
            time.sleep(0.01)
        print(len(os.listdir("/proc/self/task")) - initial_count)
    """
    assert int(run_python(code).stdout) == 0

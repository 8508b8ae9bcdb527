"""Times one `select` call at each power of two up to the run's thread count."""

import functools

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from harness import Measurement, compute_ratio, settings, time_once

MIN_SPEEDUPS = {16: 8}
"""The target speedup over one thread, by thread count."""
MAX_SERIAL_FRACTION = 0.1


def record_thread_scaling(bench, select, columns):
    """Record `columns` and the time of `select(n_jobs=…)` per thread count. Return its result."""
    if settings.thread_count < 2:
        pytest.skip("needs two threads")
    powers = [2**exponent for exponent in range(settings.thread_count.bit_length())]
    runs = {}
    for thread_count in sorted({*powers, settings.thread_count}):
        timer = bench.time_once if thread_count == settings.thread_count else time_once
        with threadpool_limits(thread_count):  # `n_jobs` does not limit NumPy's BLAS
            runs[thread_count] = timer(functools.partial(select, n_jobs=thread_count))
    expected, serial_time = runs[1]
    for thread_count, (selection, elapsed) in runs.items():
        assert np.array_equal(selection.indices, expected.indices)
        row = columns | {"threads": thread_count, "time": elapsed}
        if thread_count > 1:
            speedup = compute_ratio(serial_time, elapsed, MIN_SPEEDUPS.get(thread_count))
            serial_fraction = (thread_count / speedup - 1) / (thread_count - 1)
            row["speedup"] = speedup
            row["serial fraction"] = Measurement(serial_fraction, "%", maximum=MAX_SERIAL_FRACTION)
        bench.record_row(row)
    return expected

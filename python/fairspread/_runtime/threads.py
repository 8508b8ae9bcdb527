"""The number of usable cores, and NumPy work split over threads."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from .._types import Array

CACHE_BLOCK_ENTRIES = 2**17
"""Array entries that stay in cache from one NumPy operation to the next."""
TASK_ENTRIES = 2**21
"""Array entries in one task of a thread."""


def count_usable_cores() -> int:
    return int(min(os.process_cpu_count() or 1, read_cpu_quota()))


@functools.cache
def read_cpu_quota(root: Path = Path("/")) -> float:
    """The lowest CPU limit, in whole cores, of this process's cgroups and their ancestors."""
    quota = math.inf
    for paths in _list_quota_files(root):
        with suppress(OSError, ValueError):  # no such file, or the value "max"
            runtime, period = (int(word) for path in paths for word in path.read_text().split())
            if runtime > 0:
                quota = min(quota, math.ceil(runtime / period))
    return quota


def _list_quota_files(root: Path) -> Iterator[list[Path]]:
    groups = {PurePosixPath("/")}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups |= {PurePosixPath(path), *PurePosixPath(path).parents}
    mount = root / "sys/fs/cgroup"
    for group in (group.relative_to("/") for group in groups):
        yield [mount / group / "cpu.max"]  # cgroup v2
        yield [mount / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]


def split_rows(table: Array, max_entries: int = CACHE_BLOCK_ENTRIES) -> list[slice]:
    """Consecutive slices of at least one row, and otherwise at most `max_entries` entries."""
    step = max(1, max_entries // max(1, table[:1].size))
    return [slice(start, start + step) for start in range(0, len(table), step)]


def map_in_threads[A, B](
    function: Callable[[A], B], items: Sequence[A], thread_count: int
) -> list[B]:
    """For work that NumPy does without the GIL. Of several errors, the first in order is raised."""
    if thread_count == 1 or len(items) < 3:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))

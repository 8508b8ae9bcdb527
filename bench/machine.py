"""The environment of a run, and its matrix multiplication throughput."""

import functools
import os
import platform
from importlib import metadata
from pathlib import Path

import joblib
import numpy as np
import psutil
from threadpoolctl import threadpool_info, threadpool_limits

import fairspread as fs
from harness import Measurement, choose_by_tier, settings, time_best

PACKAGES = ("fairspread", "numpy", "scipy", "scikit-learn", "highspy", "polars", "dask")
BASELINE_PACKAGES = ("faiss-cpu", "fpsample", "max-div", "qc-selector", "rdkit", "skmatter")
BLAS_HEADING = "BLAS kernels"


def limit_threads(requested_count):
    """Set one thread count for every library, also in child processes, and return it."""
    inherited_count = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    if requested_count is None and inherited_count.isdecimal():
        requested_count = int(inherited_count)
    core_count = joblib.cpu_count()  # respects the CPU affinity and the cgroup quota
    thread_count = min(requested_count or core_count, core_count)
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "POLARS_MAX"):
        os.environ[f"{library}_THREADS"] = str(thread_count)
    threadpool_limits(thread_count)
    return thread_count


@functools.cache
def _read_cpu_info():
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {name.strip(): text.strip() for name, _, text in (line.partition(":") for line in lines)}


def has_integer_dot_products():
    cpu_info = _read_cpu_info()
    flags = cpu_info.get("flags", cpu_info.get("Features", "")).split()
    return not {"avx512_vnni", "avx_vnni", "asimddp"}.isdisjoint(flags)


@functools.cache
def _measure_gemm_throughput():
    size = choose_by_tier(256, 2048, 4096)
    left, right, out = np.random.default_rng(0).random((3, size, size), np.float32)
    return size**3 / time_best(lambda: np.matmul(left, right, out=out))[1]


def estimate_gemm_time(pair_count, d):
    """Return the seconds for `pair_count` dot products at the speed of a large float32 GEMM."""
    return pair_count * d / _measure_gemm_throughput()


def time_all_pairs_product(X):
    """Return T, the time of the float32 product X Xᵀ, extrapolated from a slice of the rows."""
    right = np.asarray(X, np.float32)
    left = right[:1024].copy()  # on a view of `right`, NumPy may use the symmetric routine
    out = np.ones((len(left), len(right)), np.float32)  # page faults are not timed
    _, seconds = time_best(lambda: np.matmul(left, right.T, out=out), seconds=2)
    return Measurement(seconds * len(right) / len(left), "s")


@functools.cache
def _get_versions():
    installed = {package.name.replace("_", "-"): package for package in metadata.distributions()}
    names = [name for name in PACKAGES + BASELINE_PACKAGES if name in installed]
    versions = {name: installed[name].version for name in names}
    return {"Python": platform.python_version(), **versions, "fairspread": fs.__version__}


def describe_environment():
    """Return a dict from headings to lists of facts. Only loaded BLAS libraries are listed."""
    cpu_info, versions = _read_cpu_info(), _get_versions()
    processor = cpu_info.get("model name", platform.machine())
    if "cpu family" in cpu_info:
        processor += f" (family {cpu_info['cpu family']}, model {cpu_info['model']})"
    memory = psutil.virtual_memory().total / 2**30
    return {
        "Machine": [f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"],
        "Threads": [str(settings.thread_count)],
        "Instruction set": [fs.isa],
        BLAS_HEADING: [
            f"{pool.get('architecture')} in {pool['internal_api']} {pool['version']} "
            f"({Path(pool['filepath']).parent.name.removesuffix('.libs')})"
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ],
        "Versions": [f"{name} {version}" for name, version in versions.items()],
        "Baselines skipped as not installed": [n for n in BASELINE_PACKAGES if n not in versions],
    }

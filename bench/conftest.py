"""The suite's options, the `bench` fixture, and the saving and printing of results."""

import inspect
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("checks", "oracles")

import machine  # noqa: E402
import results  # noqa: E402
from harness import TIERS, BenchmarkRecorder, settings  # noqa: E402
from real_data import DEFAULT_CACHE_DIRECTORY  # noqa: E402
from summaries import summarize_results  # noqa: E402

RESULTS = pytest.StashKey[list]()
CASE_INDEX = pytest.StashKey[int]()
CASE_COUNT = pytest.StashKey[int]()
SOURCE_OPTIONS = ("data", "instances", "real_data")


def pytest_addoption(parser):
    add = parser.getgroup("fairspread").addoption
    add("--tier", choices=TIERS, default="quick", help="the sizes to run (default: quick)")
    add("--threads", type=int, metavar="N", help="for every library (default: all cores)")
    for name, default, description in [
        ("--data", None, "a directory of .npy data sets"),
        ("--instances", None, "a directory of published .npz instances"),
        ("--real-data", None, "a directory with the source files of the real data sets"),
        ("--data-cache", DEFAULT_CACHE_DIRECTORY, "for the real data sets (default: bench/cache)"),
    ]:
        add(name, type=Path, default=default, metavar="DIR", help=description)


def pytest_configure(config):
    option = config.option
    if option.threads is not None and option.threads < 1:
        raise pytest.UsageError(f"--threads must be at least 1, not {option.threads}.")
    if option.data and not any(option.data.glob("*.npy")):
        raise pytest.UsageError(f"--data: {option.data} contains no .npy file.")
    if option.instances and not (option.instances / "best_known.csv").exists():
        raise pytest.UsageError(f"--instances: {option.instances} contains no best_known.csv.")
    if option.real_data and not option.real_data.is_dir():
        raise pytest.UsageError(f"--real-data: {option.real_data} is not a directory.")
    for name in ("tier", "data_cache", *SOURCE_OPTIONS):
        setattr(settings, name, getattr(option, name))
    settings.thread_count = machine.limit_threads(option.threads)
    if settings.tier == "tiny":
        os.environ["NUMBA_DISABLE_JIT"] = "1"  # compiling max-div takes longer than this whole tier
    option.benchmark_quiet = True  # the suite prints its own tables; --benchmark-verbose overrides
    config.stash[RESULTS] = []


@pytest.fixture
def bench(benchmark, request):
    benchmark.group = request.node.originalname
    return BenchmarkRecorder(benchmark)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    """Number each function's cases before -k deselects any, so partial runs can be merged."""
    items = yield
    for index, item in enumerate(items if isinstance(items, list) else []):
        item.stash[CASE_INDEX], item.stash[CASE_COUNT] = index, len(items)
    return items


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_outcome = report.when == "call" or (report.when == "setup" and not report.passed)
    if is_outcome and "bench" in item.fixturenames:
        result = _build_result(item, report)
        result.save(settings.tier)
        item.config.stash[RESULTS].append(result)
    return report


def _build_result(item, report):
    message = None
    if report.skipped:
        message = report.longrepr[2]
    elif report.failed:
        message = f"**Failed: `{item.name}`**"
    sources = [f"--{n.replace('_', '-')}=DIR" for n in SOURCE_OPTIONS if getattr(settings, n)]
    return results.Result(
        file=item.path.name,
        function=item.originalname,
        case=item.callspec.id if hasattr(item, "callspec") else "",
        case_index=item.stash.get(CASE_INDEX, 0),
        case_count=item.stash.get(CASE_COUNT, 1),
        caption=inspect.getdoc(item.function) or item.originalname,
        options=" ".join([f"--tier={settings.tier}", *sources]),
        environment=machine.describe_environment(),
        rows=item.funcargs["bench"].rows if report.passed else [],
        message=message,
    )


def pytest_terminal_summary(terminalreporter, config):
    for table in results.group_by_function(config.stash[RESULTS]).values():
        terminalreporter.section(table[0].caption.splitlines()[0].rstrip("."), "-")
        terminalreporter.line("\n\n".join(summarize_results(table)))

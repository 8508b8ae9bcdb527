import numpy as np
import pytest

import fairspread as fs
from common import METRICS, make_metric_data, make_points
from fairspread._api.datasets import active_backend
from fairspread._backends.cpu import CpuBackend
from fairspread.reference._backend import ReferenceSolvers


def list_disagreements(comparison):
    return [check.kernel for check in comparison.checks if not check.agree]


@pytest.mark.parametrize("metric", METRICS)
def test_backends_agree(metric):
    comparison = fs.compare(make_metric_data(metric, "clusters", 150, 12), 5, metric=metric)
    assert list_disagreements(comparison) == []
    assert comparison.agree
    assert comparison.skipped == ()


def test_weights_and_candidates():
    rows = np.arange(90)
    X = make_points("duplicates", 90, 3)
    assert (
        list_disagreements(fs.compare(X, 6, sample_weight=rows % 4, candidates=rows % 3 > 0)) == []
    )


def test_table_has_a_row_for_each_kernel():
    comparison = fs.compare(make_points("normal", 40, 2), 4)
    header, *lines = str(comparison).splitlines()
    assert header.split() == ["kernel", "agree", "compiled", "reference", "speed-up"]
    for line, check in zip(lines, comparison.checks, strict=True):
        assert line.startswith(check.kernel)
        assert " yes " in line
    assert {"fair_radii", "fmmd_s", "search"} < {check.kernel for check in comparison.checks}


@pytest.mark.parametrize(
    ("kernel", "method", "faulty_method"),
    [
        ("greedy_pairs", "select_greedy_pairs", lambda self, rows, k: np.arange(k)),
        ("search", "run_local_search", lambda self, task: (np.arange(task.quotas.k), True)),
    ],
)
def test_disagreement_is_attributed_to_its_kernel(kernel, method, faulty_method):
    class FaultyBackend:
        def __init__(self, spec, *arguments):
            self.spec, self.backend = spec, CpuBackend(spec, *arguments)

        def __getattr__(self, name):
            return getattr(self.backend, name)

        def create_solvers(self):
            return type("FaultySolvers", (ReferenceSolvers,), {method: faulty_method})(self.spec)

    with active_backend.set(FaultyBackend):
        comparison = fs.compare(np.arange(40), 4)
    assert not comparison.agree
    assert list_disagreements(comparison) == [kernel]
    assert " NO " in str(comparison)


@pytest.mark.parametrize(("k", "reason"), [(1, "k=1"), (200, "k=n"), (150, "too slow")])
def test_reports_skipped_kernels(k, reason):
    comparison = fs.compare(make_points("normal", 200, 2), k)
    assert comparison.agree
    assert str(comparison).splitlines()[-1].startswith("Skipped the solvers")
    assert reason in comparison.skipped[0]


def test_non_metric_matrix_skips_only_the_regions():
    comparison = fs.compare([1, 9, 1], 2, metric="precomputed")
    assert comparison.agree
    assert comparison.skipped == ("fair_regions: the distances violate the triangle inequality.",)


def test_rejects_input_above_the_size_limit():
    with pytest.raises(ValueError, match=r"100,000 rows.*a sample of at most"):
        fs.compare(np.arange(100_000), 10)

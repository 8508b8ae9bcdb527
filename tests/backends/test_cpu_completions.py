"""The prefiltered greedy completions, checked against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from common import make_metric_data
from fairspread._backends.cpu import CpuBackend
from fairspread._data.local import LocalDataset
from fairspread._runtime.progress import Progress
from fairspread._validation.options import check_metric
from fairspread.reference._backend import ReferenceBackend


@pytest.mark.parametrize("objective", ["max-sum", "sum-min"])
@pytest.mark.parametrize("distribution", ["grid", "duplicates", "far-clusters", "outliers"])
@pytest.mark.parametrize(
    ("metric", "width"), [("euclidean", 64), ("manhattan", 64), ("cosine", 64), ("jaccard", 2048)]
)
def test_complete_greedily_in_high_dimension(metric, width, distribution, objective):
    X = make_metric_data(metric, distribution, 210, width)
    selections = []
    for factory in (CpuBackend, ReferenceBackend):
        data = LocalDataset(X, check_metric(metric), factory, 3, Progress())
        solvers = data.backend.create_solvers()
        selections.append(
            solvers.complete_greedily(data.all_rows.rows, np.arange(20), 36, objective)
        )
    assert_array_equal(*selections)

"""Files that version 0.1.0 wrote open without loss."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

import fairspread as fs
from fairspread._cli import main

FIXTURES = Path(__file__).parent / "fixtures" / "release_0_1"
FRAME = pd.read_csv(FIXTURES / "stations.csv", index_col="name")
X = FRAME.to_numpy()
PICKS = [0, 1, 3, 5, 7]  # their ids include =1+1 and '=1+1, neither of them escaped


@pytest.fixture(scope="module")
def results():
    return pickle.loads((FIXTURES / "results.pickle").read_bytes())


def compute_ratios(indices):
    """Each row's distance to its nearest pick over the radius that holds n / k rows."""
    radii = np.sort(cdist(X, X))[:, -(-len(X) // len(indices)) - 1]
    return cdist(X, X[indices]).min(axis=1) / radii


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx", "json"])
@pytest.mark.parametrize("options", [[], ["--id", "name"]])
def test_picks_file(capsys, suffix, options):
    table, picks = str(FIXTURES / "stations.csv"), str(FIXTURES / f"picks.{suffix}")
    assert main(["evaluate", table, picks, "--json", *options]) == 0
    audit = json.loads(capsys.readouterr().out)
    assert audit["indices"] == PICKS
    assert audit["max_min"] == pytest.approx(pdist(X[PICKS]).min())
    assert main(["select", table, "-k", "6", "--include", picks, "--json", *options]) == 0
    assert set(PICKS) < set(json.loads(capsys.readouterr().out)["indices"])


def test_pickled_results_have_every_field(results):
    classes = {"selection": fs.Selection, "frontier": fs.Frontier, "audit": fs.Audit}
    classes |= {"traversal": fs.Traversal, "solution": fs.Solution, "regions": fs.Regions}
    for name, result_class in classes.items():
        assert type(results[name]) is result_class
        assert repr(results[name])
        assert all(hasattr(results[name], f.name) for f in dataclasses.fields(result_class))


def test_pickled_selections(results):
    assert len(results["frontier"]) > 0
    for selection in [results["selection"], *results["frontier"]]:
        indices = selection.indices
        assert not indices.flags.writeable
        assert list(selection.labels) == list(FRAME.index[indices])
        assert selection.diversity == pytest.approx(pdist(X[indices]).min())
        assert selection.alpha_max == pytest.approx(compute_ratios(indices).max())
        assert selection.assignment.tolist() == indices[cdist(X, X[indices]).argmin(1)].tolist()


def test_pickled_audit_and_solver_results(results):
    np.testing.assert_allclose(results["audit"].ratios, compute_ratios([0, 3, 5]))
    assert results["audit"].max_sum == pytest.approx(pdist(X[[0, 3, 5]]).sum())
    traversal, solution, regions = (results[name] for name in ("traversal", "solution", "regions"))
    assert traversal.distances[-1] == pytest.approx(pdist(X[traversal.indices]).min())
    assert solution.diversity == pytest.approx(pdist(X[solution.indices]).sum())
    assert regions.groups[regions.centers].tolist() == list(range(len(regions.centers)))
    assert results["packed_bits"].array.tolist() == np.packbits(X > 5, axis=1).tolist()


def test_pickled_fairness_error(results):
    error = results["error"]
    assert isinstance(error, fs.FairnessError)
    assert "alpha" in str(error)
    assert error.best.indices.tolist() == [0, 2]
    assert error.alpha == pytest.approx(compute_ratios([0, 2]).max())
    assert isinstance(error.proved, bool)

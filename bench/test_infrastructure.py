"""Tests of the report and of the oracles' fast paths. They record no figures."""

import inspect
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import oracles
import page
import real_data
import report
from results import Result

PUBLISHED_PAGE = page.BENCH_DIRECTORY.parent / "docs" / "performance.md"
TEST_ID = "test_gmm.py::test_fingerprints"


def read_sections(path):
    return page.parse_page(path.read_text(encoding="utf-8"))


def build_result(case_count=1, message=None):
    rows, environment = [] if message else [{"n": 7}], {"Machine": ["Other"]}
    file, function = TEST_ID.split("::")
    return Result(file, function, "", 0, case_count, "Title.", "-x", environment, rows, message)


def test_published_page_is_unchanged_by_empty_update(tmp_path):
    shutil.copy(PUBLISHED_PAGE, tmp_path)
    assert report.update_page([], tmp_path) == []
    assert (tmp_path / "performance.md").read_bytes() == PUBLISHED_PAGE.read_bytes()


def test_published_captions_match_docstrings():
    for test_id, section in read_sections(PUBLISHED_PAGE).items():
        module, function = test_id.split(".py::")
        docstring = inspect.getdoc(getattr(pytest.importorskip(module), function))
        assert section.body.startswith(page.format_heading(3, docstring)), test_id


def test_update_keeps_other_sections_and_environments(tmp_path):
    shutil.copy(PUBLISHED_PAGE, tmp_path)
    report.update_page([build_result()], tmp_path)
    updated = page.Section("### Title\n\n| n |\n| - |\n| 7 |", "-x", ["- Machine: Other."])
    expected = read_sections(PUBLISHED_PAGE) | {TEST_ID: updated}
    assert read_sections(tmp_path / "performance.md") == expected


@pytest.mark.parametrize("result", [build_result(case_count=2), build_result(message="Skipped")])
def test_incomplete_results_replace_section_only_if_allowed(tmp_path, result):
    shutil.copy(PUBLISHED_PAGE, tmp_path)
    report.update_page([result], tmp_path)
    assert read_sections(tmp_path / "performance.md") == read_sections(PUBLISHED_PAGE)
    report.update_page([result], tmp_path, allow_partial=True)
    assert read_sections(tmp_path / "performance.md")[TEST_ID].body.startswith("### Title")


def test_missing_source_is_named(tmp_path):
    with pytest.raises(real_data.MissingSourceError, match=r"molecules\.smi\.gz"):
        real_data.ensure_built("molecules", tmp_path, tmp_path, thread_count=1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("column_count", [3, 40])
def test_large_k_oracles_match_brute_force(metric, column_count):
    X, picks = np.random.default_rng(0).normal(size=(1300, column_count)), np.arange(1100)
    distances = squareform(pdist(X[picks], metric))
    nearest = np.sort(distances)[:, 1]
    values = {"max-min": nearest.min(), "sum-min": nearest.sum(), "max-sum": distances.sum() / 2}
    for objective, expected in values.items():
        assert oracles.compute_diversity(X, picks, objective, metric) == pytest.approx(expected)
    expected = cdist(X, X[picks], metric).min(axis=1)
    assert oracles.compute_nearest_distances(X, picks, metric) == pytest.approx(expected)

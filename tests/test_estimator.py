"""FairSelector against scikit-learn's own checks, `select` and SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fairspread as fs

rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(80, 2)) * (1, 20), rng.normal(size=(9, 2)) * 10
BITS = rng.random((80, 70)) < 0.3


def test_scikit_learn_estimator_checks():
    results = check_estimator(fs.FairSelector(), on_skip=None)
    passed = {result["check_name"] for result in results if result["status"] == "passed"}
    assert {"check_clustering", "check_sample_weight_equivalence_on_dense_data"} <= passed


def test_pipeline_matches_select():
    pipeline = make_pipeline(StandardScaler(), fs.FairSelector(5, objective="max-sum")).fit(X)
    scaled = pipeline[0].transform(X)
    picked, fitted = fs.select(scaled, 5, objective="max-sum"), pipeline[-1]
    np.testing.assert_array_equal(fitted.indices_, picked.indices)
    np.testing.assert_array_equal(fitted.cluster_centers_, scaled[picked.indices])
    np.testing.assert_array_equal(fitted.indices_[fitted.labels_], picked.assignment)
    np.testing.assert_array_equal(pipeline.predict(X), fitted.labels_)
    assert (fitted.diversity_, fitted.alpha_max_) == (picked.diversity, picked.alpha_max)
    assert len(pipeline.get_feature_names_out()) == 5


def compute_great_circle_distances(a, b):
    return 6371.0088 * haversine_distances(np.radians(a), np.radians(b))


@pytest.mark.parametrize(
    ("metric", "X_train", "X_new", "compute_expected"),
    [
        ("euclidean", X, X_NEW.astype(np.float32), cdist),
        ("manhattan", X, X_NEW, lambda a, b: cdist(a, b, "cityblock")),
        ("cosine", X, X_NEW, lambda a, b: cdist(a, b, "cosine")),
        ("angular", X, X_NEW, lambda a, b: np.arccos(1 - cdist(a, b, "cosine"))),
        ("haversine", X, X_NEW, compute_great_circle_distances),
        ("jaccard", BITS, ~BITS[:9], lambda a, b: cdist(a, b, "jaccard")),
        ("hamming", BITS * 2, BITS[:9] * 1, lambda a, b: cdist(a, b, "hamming")),
    ],
)
def test_transform_and_predict_use_the_metric(metric, X_train, X_new, compute_expected):
    fitted = fs.FairSelector(4, metric=metric, method="greedy").fit(X_train)
    distances = compute_expected(X_new, X_train[fitted.indices_])
    np.testing.assert_allclose(fitted.transform(X_new), distances, atol=1e-9)
    np.testing.assert_array_equal(fitted.predict(X_new), distances.argmin(axis=1))


def test_precomputed_takes_distances_to_the_fitted_rows():
    direct = fs.FairSelector(4, method="greedy").fit(X)
    fitted = fs.FairSelector(4, method="greedy", metric="precomputed").fit(cdist(X, X))
    np.testing.assert_allclose(fitted.transform(cdist(X_NEW, X)), direct.transform(X_NEW))
    np.testing.assert_array_equal(fitted.predict(cdist(X_NEW, X)), direct.predict(X_NEW))


def test_weights_set_the_radii():
    weights = np.arange(80) % 5
    fitted = fs.FairSelector(6).fit(X, sample_weight=weights)
    assert fitted.alpha_max_ == fs.evaluate(X, fitted.indices_, sample_weight=weights).alpha_max
    assert weights[fitted.indices_].all()


def test_more_picks_than_distinct_rows():
    fitted = fs.FairSelector(4).fit([[2], [2], [2], [7], [7]])
    assert len(set(fitted.indices_)) == 4
    assert fitted.alpha_max_ == 0


def test_labels_are_the_nearest_picks_when_weights_reorder_the_rows():
    fitted = fs.FairSelector(6).fit(X, sample_weight=1 + np.arange(80) % 5)
    np.testing.assert_array_equal(fitted.labels_, cdist(X, fitted.cluster_centers_).argmin(axis=1))

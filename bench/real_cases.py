"""The real data sets at the size of the run's tier, with their cached exact radii."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np
import pytest

import checks
import data
import fairspread as fs
import real_data
from harness import choose_by_tier, settings

METRICS = {"wordnet": "cosine", "fashion_mnist": "euclidean", "molecules": "jaccard"}


@dataclass(frozen=True)
class RealSet:
    name: str
    label: str
    """The name in a table, which marks synthetic rows."""
    array: np.ndarray
    """The rows as they are stored; packed bits for the molecules."""

    @property
    def metric(self):
        return METRICS[self.name]

    @property
    def X(self):
        if self.metric == "jaccard":
            return fs.PackedBits(self.array, real_data.FINGERPRINT_BIT_COUNT)
        return self.array

    def describe_case(self, k):
        return {"data": self.label, "n": len(self.array), "k": k}

    def load_exact_radii(self, k):
        """Return `fair_radii`, cached by the rows' content, and checked on a sample of rows."""
        digest = hashlib.sha256(self.array).hexdigest()[:16]
        path = settings.data_cache / "radii" / f"{self.name}-{digest}-k{k}.npy"
        compute_radii = functools.partial(fs.fair_radii, self.X, k, metric=self.metric)
        if settings.tier == "full":
            radii = np.load(real_data.ensure_cached(path, compute_radii))
        else:
            radii = compute_radii()
        checks.check_radii(self.X, k, radii, self.metric)
        return radii


def scale_count(count):
    """Scale a number of rows or picks of the full tier to this run's tier."""
    return max(3, count // choose_by_tier(200, 20, 1))


def _generate_substitute(name, row_count):
    if name == "molecules":
        return data.generate_fingerprints(row_count, real_data.FINGERPRINT_BIT_COUNT).array
    if name == "wordnet":
        return data.generate_points("clustered", row_count, 384)
    return (255 * data.generate_points("uniform", row_count, 784)).astype(np.uint8)


@functools.lru_cache(1)
def load_real_set(name):
    """Return the set, or skip the test. Only the full tier builds a set that is not cached."""
    if settings.tier == "tiny":
        return RealSet(name, f"synthetic {name}", _generate_substitute(name, 500))
    if settings.tier == "quick" and not real_data.get_path(name, settings.data_cache).exists():
        pytest.skip(f"{name} is not cached; run bench/real_data.py")
    try:
        path = real_data.ensure_built(
            name, settings.real_data, settings.data_cache, settings.thread_count
        )
    except real_data.MissingSourceError as error:
        pytest.skip(f"{name} {error}")
    array = np.load(path)
    return RealSet(name, name, data.subsample_rows(scale_count(len(array)), array))

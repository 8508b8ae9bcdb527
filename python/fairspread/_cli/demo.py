"""Fair picks beside plain farthest-first, on generated data. Needs no extra."""

import numpy as np

from .. import evaluate, gmm, select
from .._types import Floats

_PICK_COUNT = 12


def generate_towns() -> Floats:
    """Return three dense clusters over a sparse uniform background."""
    rng = np.random.default_rng(0)
    towns = [((30, 35), 6, 1400), ((68, 62), 5, 900), ((72, 24), 4, 500)]
    homes = [rng.normal(center, spread, (count, 2)) for center, spread, count in towns]
    return np.concatenate([*homes, rng.uniform(0, 100, (200, 2))])


def format_demo() -> str:
    X = generate_towns()
    selections = {
        "plain farthest-first": gmm(X, _PICK_COUNT),
        "select": select(X, _PICK_COUNT),
        "select, alpha=1.5": select(X, _PICK_COUNT, alpha=1.5),
    }
    text = f"{_PICK_COUNT} picks among {len(X):,} generated homes, most of them in three towns.\n\n"
    text += f"{'':<22}{'diversity':>10}{'alpha_max':>11}{'homes served':>14}\n"
    for name, selection in selections.items():
        audit = evaluate(X, selection)
        served = (audit.ratios <= 1).mean()
        text += f"{name:<22}{audit.max_min:>10.2f}{audit.alpha_max:>11.2f}{served:>14.1%}\n"
    return text + (
        f"\nA home's fair radius holds its nearest 1/{_PICK_COUNT} of all homes.\n"
        "diversity     the smallest distance between two picks; higher is more diverse\n"
        "alpha_max     the farthest that a home is from a pick, in fair radii; lower is fairer\n"
        "homes served  those with a pick within their fair radius\n"
    )

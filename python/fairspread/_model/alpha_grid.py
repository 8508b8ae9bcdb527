"""The values that `alpha="auto"` chooses from: 1, 1.05, 1.1, and so on."""

import math

STEPS_PER_UNIT = 20
_MAX_GRID_ALPHA = 2.0**46
"""Above this value, float64 cannot resolve the steps, and every number is on the grid."""


def round_up_to_step(alpha: float) -> int:
    """The smallest grid value that is at least the finite `alpha`, in steps."""
    step = max(STEPS_PER_UNIT, math.floor(alpha * STEPS_PER_UNIT))
    return step if step / STEPS_PER_UNIT >= alpha else step + 1 + (step >> 48)


def round_up_alpha(alpha: float) -> float:
    """The smallest grid value that is at least `alpha`."""
    return alpha if alpha > _MAX_GRID_ALPHA else round_up_to_step(alpha) / STEPS_PER_UNIT


def get_previous_alpha(alpha: float) -> float:
    """The largest grid value below `alpha`, which is above 1."""
    if alpha > _MAX_GRID_ALPHA:
        return math.nextafter(alpha, 0)
    return (round_up_to_step(alpha) - 1) / STEPS_PER_UNIT

"""Learning-rate schedules, as the share of the peak at each step."""

import math
from typing import Literal


def warmup_cosine(step: int, steps: int, warmup: float) -> float:
    """A linear rise over the share `warmup` of the steps, and a cosine fall to 0."""
    rise = round(warmup * steps)
    if step < rise:
        return (step + 1) / rise
    return (1 + math.cos(math.pi * (step - rise) / (steps - rise))) / 2


def warmup_stable_decay(
    step: int, steps: int, warmup: float, cooldown: float, fall: Literal["linear", "cosine"]
) -> float:
    """A linear rise, a plateau, and a fall to 0 over the last share `cooldown` of the steps."""
    rise = (step + 1) / max(1, warmup * steps)
    left = min(1, (steps - step) / max(1, cooldown * steps))
    return min(rise, left if fall == "linear" else (1 - math.cos(math.pi * left)) / 2)

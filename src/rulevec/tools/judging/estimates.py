"""Percentages with their 95% intervals."""

import math
from dataclasses import dataclass
from statistics import NormalDist


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A score and its 95% interval, in percent."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f}% ({self.low:.1f}-{self.high:.1f})"


def wilson(share: float, trials: float) -> Estimate:
    """Compute Wilson's interval, which has a width even at 0%, where ARC scores often lie."""
    weight = NormalDist().inv_cdf(0.975) ** 2 / trials
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
    low = 0.0 if share == 0 else centre - margin
    high = 1.0 if share == 1 else centre + margin
    return Estimate(value=100 * share, low=100 * low, high=100 * high)


def paired_difference(wins: int, losses: int, trials: int) -> Estimate:
    """Agresti and Min's interval: Wald's, with half a task added to each of the four outcomes."""
    gap, total = wins - losses, trials + 2
    margin = NormalDist().inv_cdf(0.975) * math.sqrt(wins + losses + 1 - gap**2 / total)
    low, high = (100 * (gap + sign * margin) / total for sign in (-1, 1))
    return Estimate(value=100 * gap / trials, low=max(low, -100), high=min(high, 100))

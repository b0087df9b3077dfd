"""Estimating how likely each candidate is to be right, without the true answer.

The estimate is a logistic regression. Its weights belong to a backbone, so they are kept in the
model's `calibration`, and benchmarks/confidence.py fits them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from statistics import fmean

from rulevec.errors import warn
from rulevec.ttt.records import Losses
from rulevec.ttt.votes import Candidate

UNCALIBRATED = "confidences are not calibrated"
FEATURES = ("intercept", "share_of_votes", "log_nll", "log_loss_ratio")

PRIOR_VIEWS = 8
"""Added to the views in a share of votes, so that a few views that agree count less than many."""

CEILING = 0.9
"""The highest confidence. Of the surest answers on the tuning tasks, one in ten was wrong."""


def loss_ratio(losses: Losses) -> float:
    """Divide the loss at the end of fitting by the loss at its start.

    A single step's loss is noisy, so both ends are means over several steps.
    """
    curves = [curve for curve in losses.values() if curve] or [[1.0]]
    first, last = curves[0], curves[-1]
    start, end = fmean(first[: len(first) // 12 or 1]), fmean(last[-(len(last) // 4 or 1) :])
    return (max(end, 0) + 1e-4) / (max(start, 0) + 1e-4)  # a user's loss can be negative


def features(candidate: Candidate, views: int, loss_ratio: float) -> dict[str, float]:
    """Describe a candidate by the regression's inputs. `views` is how many could have voted."""
    nll = 1e-3 + max(0, -candidate.log_probability)
    values = (1.0, candidate.votes / (views + PRIOR_VIEWS), math.log(nll), math.log(loss_ratio))
    return dict(zip(FEATURES, values, strict=True))


def check_weights(weights: Mapping[str, float]) -> None:
    if not (weights.keys() <= set(FEATURES) and all(map(math.isfinite, weights.values()))):
        raise ValueError(f"the confidence takes a number for each of {', '.join(FEATURES)}")


def with_confidences(
    ranked: Sequence[Candidate], views: int, loss_ratio: float, weights: Mapping[str, float] | None
) -> tuple[Candidate, ...]:
    """Give each candidate its confidence.

    Without `weights`, that is its share of the votes times its probability. No confidence exceeds
    that of a candidate ranked before it, and their sum is at most `CEILING`.
    """

    def chance(candidate: Candidate) -> float:
        if not weights:
            return candidate.votes / views * math.exp(min(0, candidate.log_probability))
        given = features(candidate, views, loss_ratio)
        log_odds = sum(weight * given[name] for name, weight in weights.items())
        return (1 + math.tanh(log_odds / 2)) / 2

    chances = list(accumulate(map(chance, ranked), min))
    total = max(1.0, sum(chances) / CEILING)
    return tuple(replace(c, confidence=p / total) for c, p in zip(ranked, chances, strict=True))


def warn_uncalibrated(model: str) -> None:
    warn(f"{UNCALIBRATED} for the model {model}, so they order its answers but are no chances")

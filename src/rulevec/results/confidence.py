"""How likely an answer is to be right, from its votes and the fit. No true answer is involved."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from rulevec.results.stages import StageRecord
from rulevec.results.votes import Candidate, with_confidences

Losses = Mapping[str, Sequence[float]]

CALIBRATED_ON = "240b839a8e2a9152"  # the bundled backbone's hash begins so
UNCALIBRATED = "confidences were calibrated on the bundled model"

# Logistic regressions on `evidence`, by `state_of`. scripts/confidence.py fits them on the even
# half of ARC-AGI-1 evaluation.
WEIGHTS = {
    "frozen": (-3.78, 1.27, -0.93, -0.66),
    "trained": (-3.46, 1.82, -1.24, -0.11),
    "stopped": (-1.59, 1.86, -1.26, 0.17),
}


def is_calibrated(backbone: str) -> bool:
    return backbone.startswith(CALIBRATED_ON)


def state_of(stages: Sequence[StageRecord]) -> str:
    """Of the backbone. One that stopped early is less sure of answers that are as often right."""
    tuned = [stage for stage in stages if "backbone" in stage.trained]
    if not tuned:
        return "frozen"
    return "stopped" if tuned[-1].stopped else "trained"


def evidence(candidate: Candidate, losses: Losses, views: int) -> tuple[float, ...]:
    """A constant, its share of the votes, the doubt of its views, and how far the loss fell."""
    curves = [curve for curve in losses.values() if curve] or [[1.0]]
    first, last = curves[0], curves[-1]
    begin, end = fmean(first[: len(first) // 12 or 1]), fmean(last[-(len(last) // 4 or 1) :])
    fall = math.log((max(end, 0) + 1e-4) / (max(begin, 0) + 1e-4))  # a user's loss can be negative
    return 1.0, candidate.votes / views, math.log(1e-3 - candidate.log_probability), fall


def estimate_confidences(
    ranked: Sequence[Candidate], stages: Sequence[StageRecord], losses: Losses, views: int
) -> tuple[Candidate, ...]:
    """The same candidates with their confidences."""
    weights = WEIGHTS[state_of(stages)]
    chances = []
    for candidate in ranked:
        terms = zip(weights, evidence(candidate, losses, views), strict=True)
        chances.append(1 / (1 + math.exp(-sum(weight * value for weight, value in terms))))
    return with_confidences(ranked, chances)

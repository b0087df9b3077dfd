"""How likely an answer is to be right, from its votes and the fit. No true answer is involved."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from rulevec.errors import warn
from rulevec.tasks.grid import Grid
from rulevec.ttt.votes import Candidate, tally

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

CEILING = 0.9
"""Of a confidence. Among the surest answers of its calibration, one in ten was wrong."""


@dataclass(frozen=True, kw_only=True)
class StageRecord:
    """What a stage records of itself."""

    name: str
    trained: tuple[str, ...]
    """Of `embeddings` and `backbone`."""
    max_scale: int
    """The largest scale of its views, or 0 for any."""
    stopped: bool = False
    """Whether it ended before its last step, because the demonstrations were fitted."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "StageRecord":
        given: dict[str, Any] = data | {"trained": tuple(data["trained"])}
        return cls(**given)


def is_calibrated(backbone: str) -> bool:
    return backbone.startswith(CALIBRATED_ON)


def warn_if_uncalibrated(backbone: str, name: str) -> None:
    if not is_calibrated(backbone):
        warn(f"{UNCALIBRATED}; with the model {name} they rank answers, and are no chances")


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


def pool(*rankings: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """One vote among the views of several. An answer is in doubt only as far as all doubt it."""
    given = [candidate for ranked in rankings for candidate in ranked]
    pooled = tally((c.grid, c.log_probability) for c in given for _ in range(c.votes))
    doubts: dict[Grid, float] = defaultdict(lambda: 1.0)
    for candidate in given:
        doubts[candidate.grid] *= 1 - (candidate.confidence or 0)
    return with_confidences(pooled, [1 - doubts[candidate.grid] for candidate in pooled])


def with_confidences(
    ranked: Sequence[Candidate], chances: Sequence[float]
) -> tuple[Candidate, ...]:
    """Only one answer can be right, so chances are scaled down to add up to at most `CEILING`."""
    total = max(1.0, sum(chances) / CEILING)
    return tuple(replace(c, confidence=p / total) for c, p in zip(ranked, chances, strict=True))


def is_undisputed(ranked: Sequence[Candidate]) -> bool:
    """Whether the views leave the second attempt empty, or to one of them that slipped."""
    others = sum(candidate.votes for candidate in ranked[1:])
    return bool(ranked) and others <= 1 and others < ranked[0].votes


def with_rival(ranked: Sequence[Candidate], rival: Candidate) -> tuple[Candidate, ...]:
    """The demonstrations cannot tell the two rules apart, so their answers share the confidence."""
    best, *others = ranked
    same = [candidate for candidate in others if candidate.grid == rival.grid]
    second = same[0] if same else replace(rival, votes=0)
    half = ((best.confidence or 0) + (second.confidence or 0)) / 2
    rest = (candidate for candidate in others if candidate not in same)
    return replace(best, confidence=half), replace(second, confidence=half), *rest

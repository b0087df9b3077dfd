"""How likely an answer is to be right, from its votes and the fit. No true answer is involved."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import fmean
from typing import Any

from rulevec.errors import warn
from rulevec.tasks.grid import Grid
from rulevec.tasks.variants import Changes
from rulevec.ttt.votes import Candidate, tally

Losses = Mapping[str, Sequence[float]]

CALIBRATED_ON = "240b839a8e2a9152"  # the bundled backbone's hash begins so
UNCALIBRATED = "confidences were calibrated on the bundled model"

# Logistic regressions on `evidence`, by `state_of`. benchmarks/confidence.py fits them on the even
# half of ARC-AGI-1 evaluation, and those of turned views on a third of Mini-ARC too.
WEIGHTS = {
    "frozen": (-3.78, 1.27, -0.93, -0.66),
    "turned": (-3.93, 3.69, -0.14, -0.21, 0.38),
    "trained": (-3.46, 1.82, -1.24, -0.11),
    "stopped": (-1.59, 1.86, -1.26, 0.17),
}

_UNOPPOSED = -20.0  # the log-probability of an answer that no view gave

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
    turned_views: int = 0
    """Those that vote on each cell. With none, whole grids are counted."""
    kept: tuple[Changes, ...] = ()
    """For each variant, the changes that its pairs were augmented by in the end."""
    anew: bool = False
    """Whether it left aside the backbone of the stage before, to train another."""

    @property
    def is_second_opinion(self) -> bool:
        """Of a backbone on plain pairs. Its cells are never averaged with those of the others."""
        return self.anew and bool(self.turned_views) and not self.kept

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "StageRecord":
        kept = (Changes(tuple(x["symmetries"]), tuple(x["colours"])) for x in data.get("kept", ()))
        given: dict[str, Any] = data | {"trained": tuple(data["trained"]), "kept": tuple(kept)}
        return cls(**given)


def count_views(stages: Sequence[StageRecord], plain: int) -> int:
    """Of these stages together, where one without turned views has `plain`."""
    return sum(stage.turned_views or plain for stage in stages)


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
    if stages[-1].turned_views:
        return "turned"
    return "stopped" if tuned[-1].stopped else "trained"


def evidence(
    ranked: Sequence[Candidate], stages: Sequence[StageRecord], losses: Losses, views: int
) -> list[tuple[float, ...]]:
    """For each: a constant, its share of the votes, the doubt of its views, how far the loss fell,
    and its lead over the most probable other one."""
    plain = {stage.name for stage in stages if stage.is_second_opinion}  # its loss always falls
    curves = [curve for name, curve in losses.items() if curve and name not in plain] or [[1.0]]
    first, last = curves[0], curves[-1]
    begin, end = fmean(first[: len(first) // 12 or 1]), fmean(last[-(len(last) // 4 or 1) :])
    fall = math.log((max(end, 0) + 1e-4) / (max(begin, 0) + 1e-4))  # a user's loss can be negative
    logs = [candidate.log_probability for candidate in ranked]
    best, second, *_ = *sorted(logs, reverse=True), _UNOPPOSED, _UNOPPOSED
    leads = (math.asinh(log - (second if log == best else best)) for log in logs)
    return [
        (1.0, c.votes / views, math.log(1e-3 - c.log_probability), fall, lead)
        for c, lead in zip(ranked, leads, strict=True)
    ]


def estimate_confidences(
    ranked: Sequence[Candidate], stages: Sequence[StageRecord], losses: Losses, views: int
) -> tuple[Candidate, ...]:
    """The same candidates with their confidences."""
    rows = evidence(ranked, stages, losses, views)
    return with_confidences(ranked, chances_of(rows, state_of(stages)))


def chances_of(rows: Iterable[Sequence[float]], state: str) -> list[float]:
    """Only turned views weigh the last piece of `evidence`."""
    odds = (sum(w * x for w, x in zip(WEIGHTS[state], row, strict=False)) for row in rows)
    return [1 / (1 + math.exp(-each)) for each in odds]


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
    return tuple(replace(c, confidence=p) for c, p in zip(ranked, exclusive(chances), strict=True))


def exclusive(chances: Sequence[float]) -> list[float]:
    """None is above one that ranks before it, and together they are at most `CEILING`."""
    falling = list(accumulate(chances, min))
    total = max(1.0, sum(falling) / CEILING)
    return [chance / total for chance in falling]


def is_undisputed(ranked: Sequence[Candidate]) -> bool:
    """Whether the views leave the second attempt empty, or to the few that slipped."""
    others = sum(candidate.votes for candidate in ranked[1:])
    return bool(ranked) and others <= max(1, ranked[0].votes // 8) and others < ranked[0].votes


def with_rival(ranked: Sequence[Candidate], rival: Candidate) -> tuple[Candidate, ...]:
    """The demonstrations cannot tell the two rules apart, so their answers share the confidence."""
    best, *others = ranked
    same = [candidate for candidate in others if candidate.grid == rival.grid]
    second = same[0] if same else replace(rival, votes=0)
    half = ((best.confidence or 0) + (second.confidence or 0)) / 2
    rest = (candidate for candidate in others if candidate not in same)
    return replace(best, confidence=half), replace(second, confidence=half, rival=True), *rest

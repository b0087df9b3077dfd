"""Counting the answers of many views."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from rulevec.tasks.grid import Grid

CEILING = 0.9
"""Of a confidence. Among the surest answers of its calibration, one in ten was wrong."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One distinct answer to a test input."""

    grid: Grid
    votes: int
    """The views that gave it. A rival rule's answer may have none."""
    log_probability: float
    """The log of the probability that a view gave to all its cells, averaged over its views."""
    confidence: float | None = None
    """The estimated chance that it is right. None where no demonstrations were fitted."""

    def to_json(self) -> dict[str, Any]:
        return {
            "grid": self.grid.tolist(),
            "votes": self.votes,
            "log_probability": self.log_probability,
            "confidence": self.confidence,
        }


def tally(views: Iterable[tuple[Grid, float]]) -> tuple[Candidate, ...]:
    """Rank (grid, log-probability) views: most votes, then most probable, then smallest grid.

    The last key orders any two grids, so the order of the views never matters.
    """
    ballots: dict[Grid, list[float]] = defaultdict(list)
    for grid, log_probability in views:
        ballots[grid].append(log_probability)
    candidates = (
        Candidate(grid=grid, votes=len(values), log_probability=fmean(values))
        for grid, values in ballots.items()
    )
    return tuple(sorted(candidates, key=lambda c: (-c.votes, -c.log_probability, c.grid)))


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

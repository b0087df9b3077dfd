"""Counting the answers of many views."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from rulevec.tasks.grid import Grid


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One distinct answer to a test input."""

    grid: Grid
    votes: int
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
    """Only one answer can be right, so chances that add up to more than 1 are scaled down."""
    total = max(1.0, sum(chances))
    return tuple(replace(c, confidence=p / total) for c, p in zip(ranked, chances, strict=True))

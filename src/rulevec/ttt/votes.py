"""Counting the answers of many views."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rulevec.tasks.grid import Grid


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One distinct answer to a test input."""

    grid: Grid
    votes: int
    """The views that gave it. The joint answer of turned views, or a rival's, may have none."""
    log_probability: float
    """The log of the probability that a view gave to all its cells, averaged over its views."""
    confidence: float | None = None
    """The estimated chance that it is right. None where no demonstrations were fitted."""
    rival: bool = False
    """Whether it is the answer of a known rule that fits the demonstrations too."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"grid": self.grid.tolist()}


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

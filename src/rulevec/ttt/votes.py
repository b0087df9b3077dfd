"""From the answers of many views to a ranking of the distinct answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any, NamedTuple

from rulevec.arguments import expect, public
from rulevec.errors import ArgumentError
from rulevec.tasks.grid import Grid


class View(NamedTuple):
    """The answer that one view of a test input gave."""

    grid: Grid
    log_probability: float
    """The log of the probability that the view gave to all cells of `grid`."""
    stage: str = ""
    """The name of the stage after which it was drawn."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One distinct answer to a test input."""

    grid: Grid
    votes: int
    """The number of views that gave it."""
    log_probability: float
    """The mean over those views."""
    confidence: float | None = None
    """The estimated chance that it is right, or None if nothing was estimated."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"grid": self.grid.tolist()}


Rank = Callable[[Sequence[View]], Iterable[Candidate]]
"""A ranking turns the views of one test input into candidates, best first."""


@public
def tally(views: Iterable[View]) -> tuple[Candidate, ...]:
    """Count equal grids, as VARC does. Among equal counts, the more probable grid comes first.

    Any tie that remains is broken by the grids themselves, so the order of `views` never matters.
    """
    by_grid: dict[Grid, list[float]] = defaultdict(list)
    for view in views:
        expect("each of views", view, View)
        by_grid[view.grid].append(view.log_probability)
    candidates = (
        Candidate(grid=grid, votes=len(values), log_probability=mean(values))
        for grid, values in by_grid.items()
    )
    return tuple(sorted(candidates, key=lambda c: (-c.votes, -c.log_probability, c.grid)))


def ranked_by(rank: Rank, views: Sequence[View]) -> tuple[Candidate, ...]:
    """Call a ranking that may be a user's own, and check what it returns."""
    if not views:
        return ()
    returned = rank(views)
    ranked = tuple(returned) if isinstance(returned, Iterable) else (returned,)
    for each in ranked:
        if not isinstance(each, Candidate) or not isinstance(each.grid, Grid):
            raise ArgumentError(f"rank must return Candidates that hold a Grid, not {each!r:.40}")
    return ranked

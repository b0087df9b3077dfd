"""Choosing two of several solvers' attempts at one test input, without the true answer.

A grid's odds start from the fit's own opinion of it, and each solver that gives it raises them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

from rulevec.tasks.grid import Grid

DEFAULT_WEIGHT = 0.5
"""The chance that a solver's first attempt is right, if nothing is known of the solver."""
CHANCE_OF_SAME_MISTAKE = 0.1
"""The chance that a solver which is wrong gives one particular grid."""
ODDS_OF_LIKELIEST = 8.0
"""How much the grid that the fit finds most likely gains over the least likely one."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    """All that is known of one test input."""

    attempts: Sequence[Mapping[Grid, float | None]]
    """Each solver's attempts, best first, with their confidences if the solver states any."""
    weights: Sequence[float | None] = ()
    """For each solver, the chance that its first attempt is right, if the user gave one."""
    likelihoods: Mapping[Grid, float] = field(default_factory=dict)
    """The fit's log-probability of each grid. A grid that it could not judge is absent."""
    own: Mapping[Grid, float] = field(default_factory=dict)
    """The fit's own answers, with their confidences."""

    @cached_property
    def grids(self) -> list[Grid]:
        """The distinct attempts: all first ones, then all second ones, and so on."""
        return list(dict.fromkeys(g for rank in zip_longest(*self.attempts) for g in rank if g))


def best_two(pool: Pool) -> list[Grid]:
    """Choose the two grids with the best odds.

    A solver without a weight may be always right, although the fit doubts it. So if such solvers
    have at most two distinct first attempts, those are kept.
    """
    odds = _odds(pool)
    ranked = sorted(pool.grids, key=odds.__getitem__, reverse=True)
    solvers = zip_longest(pool.attempts, pool.weights)
    firsts = {next(iter(attempts)) for attempts, weight in solvers if attempts and weight is None}
    kept = firsts if len(firsts) <= 2 else set()
    chosen = sorted(ranked, key=lambda grid: grid not in kept)[:2]
    return sorted(chosen, key=ranked.index)


def _odds(pool: Pool) -> dict[Grid, float]:
    """Estimate the odds that each grid is right, against none of them being right."""
    none_right = 1 - sum(pool.own.values())
    odds = dict.fromkeys(pool.grids, CHANCE_OF_SAME_MISTAKE)
    odds |= {grid: pool.own[grid] / none_right for grid in pool.grids if grid in pool.own}

    for attempts, weight in zip_longest(pool.attempts, pool.weights):
        for place, (grid, confidence) in enumerate(attempts.items(), 1):
            if weight is not None or confidence is None:
                chance = (DEFAULT_WEIGHT if weight is None else min(weight, 0.99)) / place**2
            elif grid in pool.own:  # a run that agrees with the fit only repeats its opinion
                continue
            else:
                chance = confidence
            odds[grid] *= max(1, chance / (1 - chance) / CHANCE_OF_SAME_MISTAKE)

    # Only the order of the likelihoods counts, because a fit is far too sure of its own mistakes.
    likelihoods = {grid: pool.likelihoods.get(grid, -math.inf) for grid in pool.grids}
    levels = sorted(set(likelihoods.values()))
    for grid, likelihood in likelihoods.items():
        odds[grid] *= ODDS_OF_LIKELIEST ** (levels.index(likelihood) / max(1, len(levels) - 1))
    return odds

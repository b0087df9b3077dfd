"""Choosing two of several solvers' attempts, by how far each solver and a fit can be trusted.

No true answer is involved. A solver earns trust where another gives the same grid, or the fit is
sure of it: that is Dawid and Skene's estimate of raters' skill, with the fit's confidence as the
prior. A solver that shares the fit's doubtful guesses is of its kind, and tells it nothing new.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from statistics import fmean

from rulevec.tasks.grid import Grid

_COINCIDENCE = 0.1  # the chance that a solver who is wrong gives one particular grid
_LIKELIEST = 8.0  # the odds of the grid that the fit finds likeliest, against the least likely
_DOUBTFUL = 0.2  # a confidence below this is a guess
_ALIKE = 0.12  # of the test inputs: a solver of the fit's kind shares so many guesses too many
_LUCK = 1.0  # guesses that any solver may share too many
_DOUBT = 2.0  # test inputs that a solver's trust starts from
_ENOUGH = 50  # test inputs, to tell that a solver is mostly wrong
_ROUNDS = 30


@dataclass(frozen=True, kw_only=True)
class Ballot:
    """One test input."""

    attempts: Sequence[Mapping[Grid, float | None]]
    """Each solver's, best first, with the confidence that a run of rulevec states."""
    likelihoods: Mapping[Grid, float] = field(default_factory=dict)
    """The fit's log-probability of each. One that it could not judge is absent."""
    own: Mapping[Grid, float] = field(default_factory=dict)
    """The fit's own answers, with its confidence."""

    @cached_property
    def grids(self) -> list[Grid]:
        """All first attempts, then all second ones, and so on."""
        return list(dict.fromkeys(g for rank in zip_longest(*self.attempts) for g in rank if g))


Trust = Mapping[tuple[int, int], float]
"""The chance that an attempt is right, by its solver and its rank."""


def choose(ballots: Sequence[Ballot]) -> list[list[Grid]]:
    """The best two of each.

    The first attempt of the most trusted solver is always one of them. Where the solvers give only
    one other, so is that, unless those who give it have shown themselves to be mostly wrong.
    """
    solvers = range(len(ballots[0].attempts))
    novelty = [_novelty(ballots, solver) for solver in solvers]
    trust = _trust(ballots, novelty)

    def stated(solver: int) -> list[float]:
        return [c for b in ballots for c in [*b.attempts[solver].values()][:1] if c is not None]

    def standing(solver: int) -> float:
        return fmean(stated(solver) or [novelty[solver] * trust.get((solver, 0), 0)])

    best_first = sorted(solvers, key=standing, reverse=True)
    # A strong solver can pass for one of the fit's kind, if the fit's confidences are too low.
    is_clear = len(ballots) >= _ENOUGH and min(novelty) > 0.5 and not any(map(stated, solvers))
    weak = {solver for solver in best_first[1:] if is_clear and standing(solver) < 0.5}

    def kept(ballot: Ballot) -> list[Grid]:
        firsts = {s: next(iter(ballot.attempts[s])) for s in best_first if ballot.attempts[s]}
        grids = [grid for solver, grid in firsts.items() if solver not in weak]
        return [*firsts.values()][:1] + (grids if len(set(firsts.values())) <= 2 else [])

    return [_best_two(ballot, _odds(ballot, trust, novelty), kept(ballot)) for ballot in ballots]


def _novelty(ballots: Sequence[Ballot], solver: int) -> float:
    """1 if it shares no more of the fit's guesses than the true answers would, down to 0."""
    excess = [
        sum((grid == first) - chance for grid, chance in ballot.own.items() if chance < _DOUBTFUL)
        for ballot in ballots
        for first in [*ballot.attempts[solver]][:1]
    ]
    return min(1, max(0, 1 - (sum(excess) - _LUCK) / (_ALIKE * len(excess) + _LUCK)))


def _trust(ballots: Sequence[Ballot], novelty: Sequence[float]) -> Trust:
    trust: Trust = {}
    for _ in range(_ROUNDS):
        chances = defaultdict(list)
        for ballot in ballots:
            odds = _odds(ballot, trust, novelty)
            total = 1 + sum(odds.values())
            for solver, attempts in enumerate(ballot.attempts):
                for rank, grid in enumerate(attempts):
                    chances[solver, rank].append(odds[grid] / total)
        trust = {
            (solver, rank): (sum(each) + _DOUBT * _at_first(rank)) / (len(each) + _DOUBT)
            for (solver, rank), each in chances.items()
        }
    return trust


def _at_first(rank: int) -> float:
    return 0.5 / (rank + 1) ** 2


def _odds(ballot: Ballot, trust: Trust, novelty: Sequence[float]) -> dict[Grid, float]:
    """Of each grid being right, against none of them. A vote never counts against a grid."""
    unsure = 1 - sum(ballot.own.values())
    odds = {g: ballot.own[g] / unsure if g in ballot.own else _COINCIDENCE for g in ballot.grids}
    for solver, attempts in enumerate(ballot.attempts):
        for rank, (grid, stated) in enumerate(attempts.items()):
            chance = trust.get((solver, rank), _at_first(rank)) if stated is None else stated
            weight = novelty[solver] if stated is None else grid not in ballot.own
            odds[grid] *= max(1, chance / (1 - chance) / _COINCIDENCE) ** weight
    return odds


def _best_two(ballot: Ballot, odds: Mapping[Grid, float], kept: list[Grid]) -> list[Grid]:
    likelihoods = {g: ballot.likelihoods.get(g, -math.inf) for g in ballot.grids}
    levels = sorted(set(likelihoods.values()))

    def merit(grid: Grid) -> float:
        """Only the order of the likelihoods counts, as they are not calibrated."""
        place = levels.index(likelihoods[grid])
        return float(odds[grid] * _LIKELIEST ** (place / max(1, len(levels) - 1)))

    ranked = sorted(ballot.grids, key=merit, reverse=True)
    return sorted([*dict.fromkeys(kept + ranked)][:2], key=ranked.index)

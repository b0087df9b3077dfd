"""The search for two known rules that explain a task, one after the other.

There are too many pairs of rules to try. So the first rule is chosen by the grid that it leaves,
and the second is searched for as for any task, from those grids to the outputs.
"""

from typing import Any, NamedTuple

import numpy as np

from rulevec.model.canvas import longest_side
from rulevec.model.embeddings import Vectors
from rulevec.tasks.grid import COLOURS, Grid
from rulevec.tasks.roles import NO_ROLES, roles_of
from rulevec.tasks.task import Demonstrations
from rulevec.tools.familiarity.known import KnownRules
from rulevec.ttt.methods import Fitter
from rulevec.ttt.trials import Trial, Trials

_BRIEF: dict[str, Any] = {"method": "embed", "start": "mean", "embed_steps": 12, "embed_scale": 1}
"""The settings of the fit that proposes second rules."""
SECONDS = 12  # how many of those are tried after each first rule
TRIALS_PER_FIRST = 50  # about what these cost together, counted in trials
MAX_FIRSTS = 8


class Chain(NamedTuple):
    first: Trial
    second: Trial
    explained: float
    is_right: bool


def search_chains(known: KnownRules, fitter: Fitter, trials: Trials, hint: Vectors) -> Chain | None:
    """Find the best chain for the pairs of `trials`, after the search for a single rule."""
    count = min(MAX_FIRSTS, trials.budget * 3 // 2 // TRIALS_PER_FIRST)
    rests, settings = {}, fitter.settings
    for first in _firsts(known, trials, hint, count):
        trials.ranked([first], len(trials.pairs))
        grids = [trials.outcomes[first, n].grid for n in range(len(trials.pairs))]
        if all(grid and max(grid.shape) <= longest_side(known.model.canvas) for grid in grids):
            rests[first] = [(z, y) for z, (_, y) in zip(grids, trials.pairs, strict=True) if z]
    brief = Fitter.of(
        fitter.model, "quick", **_BRIEF, seed=settings.seed, precision=settings.precision
    )
    fits = brief.fit([Demonstrations(tuple(pairs)).as_task("") for pairs in rests.values()])
    chains = []
    for (first, pairs), fit in zip(rests.items(), fits, strict=True):
        rest = trials.after(first, pairs)
        screened = rest.screen(known.proposed(rest, fit.embedding.vector, SECONDS))
        second = rest.ranked(screened[:2], len(pairs))[0]
        chains.append(Chain(first, second, rest.explained(second), rest.is_right(second)))
        if chains[-1].is_right:
            break
    return max(chains, key=lambda chain: (chain.is_right, chain.explained), default=None)


def _firsts(known: KnownRules, trials: Trials, hint: Vectors, count: int) -> list[Trial]:
    """Choose first rules that leave different grids, in two ways in turn.

    If the second rule changes a part of the grid, the first explains the rest already. If it
    turns, moves, crops or repeats the grid, the first leaves the colours in the right proportions.
    """
    (x, y), by_grid = trials.pairs[0], dict[Grid, Trial]()
    tried = [trial for trial, number in trials.outcomes if number == 0]
    untried = [trial for trial in _plain(known, trials, hint) if (trial, 0) not in trials.outcomes]
    for trial in trials.screen([*tried, *untried[: trials.budget * 2 // 3]]):
        grid = trials.outcomes[trial, 0].grid
        if grid and grid not in (x, y) and trial.rank < by_grid.setdefault(grid, trial).rank:
            by_grid[grid] = trial

    def unlikeness(grid: Grid) -> float:
        """Count a bit for each percent of difference, and add the backbone's own doubt."""
        trial, gap = by_grid[grid], np.abs(_proportions(grid) - _proportions(y)).sum()
        return float(100 * gap + trials.outcomes[trial, 0].doubt + np.log2(trial.rank) / 4)

    orders = zip(sorted(by_grid, key=unlikeness), by_grid, strict=True)
    grids = dict.fromkeys(grid for two in orders for grid in two)
    return [by_grid[grid] for grid in grids][:count]


def _plain(known: KnownRules, trials: Trials, hint: Vectors) -> list[Trial]:
    """List the training tasks, in turn by the fit's proposal and by the roles of their colours.

    A second rule misleads the fit, but it often leaves the colours as they are.
    """
    table, own = known.model.embeddings, roles_of(trials.pairs).astype(float)
    by_fit = list(known.model.known_rows.by_rule(hint))
    by_roles = sorted(by_fit, key=lambda id: np.abs(known.roles.get(id, NO_ROLES) - own).sum())
    ids = dict.fromkeys(id for two in zip(by_fit, by_roles, strict=True) for id in two)
    return [Trial(id, table[id].vector, rank=rank) for rank, id in enumerate(ids, 1)]


def _proportions(grid: Grid) -> Vectors:
    """The share of each colour among the cells that are not black."""
    counts = np.bincount(np.ravel(grid), minlength=COLOURS)[1:]
    return np.asarray(counts / max(counts.sum(), 1), np.float32)

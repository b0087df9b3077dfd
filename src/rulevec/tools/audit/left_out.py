"""Does a fit explain the demonstrations that it never saw better than it would with no rule?

Each left-out cell is predicted by the best mixture of some guesses that need no rule. The margin
is how much more likely all these cells become once the fit joins the mixture.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rulevec.model.canvas import read_cells
from rulevec.tasks.grid import COLOURS, Grid, Shape
from rulevec.tasks.overlap import Example
from rulevec.ttt.fitted import Fitted

Shares = NDArray[np.floating[Any]]  # (row, column, colour) probabilities

CHECKED = 10  # demonstrations and test inputs of a task; generated tasks have thousands
_SINGLY, _FOLDS = 4, 3  # up to so many pairs are left out one at a time, and more in thirds
_WRONG_INPUTS = 3
_ROUNDS = 200  # of expectation-maximisation
_LEVEL = 0.01


class Margin(NamedTuple):
    bits: float
    share: float
    """Of the bits that the cells cost with no rule."""

    @property
    def is_significant(self) -> bool:
        """By a likelihood-ratio test of one weight that cannot be negative."""
        return math.erfc(math.sqrt(self.bits * math.log(2))) / 2 < _LEVEL


def folds_of(count: int) -> list[range]:
    """The numbers of the pairs that each fit leaves out."""
    step = count if count <= _SINGLY else _FOLDS
    return [range(first, min(count, CHECKED), step) for first in range(step if count > 1 else 0)]


def margin_of(left_out: Sequence[tuple[Fitted, Example, Shares]]) -> Margin:
    """From each left-out pair, with the fit that lacks it and what that makes of its input."""
    rows = [
        np.array([*_guesses(fit, *pair), given_to(pair[1], own)]) for fit, pair, own in left_out
    ]
    chances = np.hstack([each.reshape(len(each), -1) for each in rows])
    without, with_fit = _bits(chances[:-1]), _bits(chances)
    saved = max(0.0, without - with_fit)
    return Margin(saved, saved / max(without, 1))


def _guesses(fit: Fitted, source: Grid, target: Grid) -> Iterator[Shares]:
    """The chance of each cell of `target`: as any colour, as a colour of the other outputs or of
    the input, as the input's own cell, and as the fit's answer to the wrong inputs."""

    def by_colours(grid: Grid) -> Shares:
        counts = np.bincount(np.ravel(grid), minlength=COLOURS)
        return np.asarray(counts[np.asarray(target)] / len(grid.cells))

    yield np.full(target.shape, 1 / COLOURS)
    yield np.mean([by_colours(y) for _, y in fit.pairs[:CHECKED]], axis=0)
    yield by_colours(source)
    yield np.equal(source, target) * 1.0 if source.shape == target.shape else by_colours(source)
    wrong = [x for x, _ in fit.pairs[:_WRONG_INPUTS]]
    views = math.ceil(fit.voting.views / len(wrong))
    brief = replace(fit, voting=replace(fit.voting, views=views))
    yield given_to(target, np.mean([shares_of(brief, x, target.shape) for x in wrong], axis=0))


def _bits(chances: Shares) -> float:  # (guess, cell)
    """What the cells cost under the best mixture of the guesses."""
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(_ROUNDS):
        weights *= (chances / (weights @ chances)).mean(axis=1)
    return float(-np.log2(weights @ chances).sum())


@torch.no_grad()
def shares_of(fit: Fitted, source: Grid, shape: Shape) -> Shares:
    """The mean over the last stage's views, for an answer of this size."""
    solver = fit.solver
    views = [view for view in solver.views(source, shape) if view.row == 0]
    drawn = solver.passes.logits(solver.embeddings, views)
    seen = [read_cells(x, view.placement, shape).numpy(force=True) for view, x in drawn]
    return np.asarray(np.mean(seen, axis=0))


def given_to(grid: Grid, shares: Shares) -> Shares:
    """The probability of each cell's colour in `grid`, as (row, column)."""
    return np.take_along_axis(shares, np.asarray(grid)[..., None], -1)[..., 0]

"""Does a fit explain the demonstrations that it never saw better than guesses that need no rule?

Each left-out cell is predicted by the best mixture of those guesses. The margin is the number of
bits that are saved on all these cells once the fit joins the mixture.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rulevec.model.canvas import read_cells
from rulevec.tasks.grid import Grid, Shape
from rulevec.tasks.overlap import Example
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.likelihood import given_to
from rulevec.ttt.no_rule import bits, guesses, mixed

Shares = NDArray[np.floating[Any]]  # (row, column, colour) probabilities

MAX_PAIRS = 10  # demonstrations and test inputs that are checked; generated tasks have thousands
MAX_LEFT_OUT_SINGLY = 4  # a task with more demonstrations is split into `FOLDS` folds
FOLDS = 3
WRONG_INPUTS = 3
SIGNIFICANCE_LEVEL = 0.01


class Margin(NamedTuple):
    bits: float
    share: float
    """The margin as a share of the bits that the cells cost with no rule."""

    @property
    def is_significant(self) -> bool:
        """Apply a likelihood-ratio test to the fit's weight, which cannot be negative."""
        return math.erfc(math.sqrt(self.bits * math.log(2))) / 2 < SIGNIFICANCE_LEVEL


def folds_of(count: int) -> list[range]:
    """The numbers of the pairs that each fit leaves out."""
    step = count if count <= MAX_LEFT_OUT_SINGLY else FOLDS
    return [range(first, min(count, MAX_PAIRS), step) for first in range(step if count > 1 else 0)]


def margin_of(left_out: Sequence[tuple[Fitted, Example, Shares]]) -> Margin:
    """Each pair comes with the fit that lacks it, and that fit's probabilities for its output."""
    rows = [
        np.array([*_guesses(fit, *pair), given_to(pair[1], own)]) for fit, pair, own in left_out
    ]
    chances = np.hstack([each.reshape(len(each), -1) for each in rows])
    without, with_fit = bits(mixed(chances[:-1])), bits(mixed(chances))
    saved = max(0.0, without - with_fit)
    return Margin(saved, saved / max(without, 1))


def _guesses(fit: Fitted, source: Grid, target: Grid) -> Iterator[Shares]:
    """Yield the guesses that need no rule, of which the fit's answer to a wrong input is one."""
    yield from guesses(source, target, [y for _, y in fit.pairs[:MAX_PAIRS]])
    wrong = [x for x, _ in fit.pairs[:WRONG_INPUTS]]
    views = math.ceil(fit.voting.views / len(wrong))
    brief = replace(fit, voting=replace(fit.voting, views=views))
    yield given_to(target, np.mean([shares_of(brief, x, target.shape) for x in wrong], axis=0))


@torch.no_grad()
def shares_of(fit: Fitted, source: Grid, shape: Shape) -> Shares:
    """Each colour's probability in each cell of an answer of this size, averaged over views."""
    solver, seen = fit.solver_for(source), []
    for view, logits in solver.passes.logits(solver.embeddings, solver.views(source, shape)):
        variant = solver.variants[view.row]
        cells = read_cells(logits, view.placement, view.target.shape).numpy(force=True)
        seen.append(variant.inverse().move(cells)[..., variant.colours])
    return np.asarray(np.mean(seen, axis=0))

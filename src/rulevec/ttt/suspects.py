"""Cells of a demonstration that a fit to the others takes for mistakes."""

from collections.abc import Callable

import numpy as np

from rulevec.analysis.verdicts import SuspectCell
from rulevec.tasks.grid import Grid
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.known_rules import CHECKED
from rulevec.ttt.rivals import reproduces

_FEW = 3  # cells
_STEADY = 7 / 8  # of both fits' views


def suspect_cells(
    fit: Fitted, without: Callable[[], Fitted], source: Grid, target: Grid
) -> tuple[SuspectCell, ...]:
    """Where both `fit` and the fit `without` this pair want the same other colour.

    The others may leave a part of the rule open. Then `fit`, which has seen this pair, follows it.
    """
    own, others = _doubted(fit, source, target), set(fit.pairs[:CHECKED]) - {(source, target)}
    if all((share + 1) / 2 < _STEADY for share in own.values()):
        return ()
    if 2 * sum(reproduces(fit, [pair], attempts=2) for pair in others) < len(others):
        return ()  # it has not found the rule, so its doubts mean nothing
    left_out = _doubted(without(), source, target)
    return tuple(cell for cell in own if (own[cell] + left_out.get(cell, 0)) / 2 >= _STEADY)


def _doubted(fit: Fitted, source: Grid, target: Grid) -> dict[SuspectCell, float]:
    """The cells in which the best answer differs, if few, with the share of views that agree."""
    answers = [c for c in fit.vote(source) if c.grid.shape == target.shape]
    wrong = np.argwhere(np.not_equal(answers[0].grid, target)).tolist() if answers else []
    shares = {}
    for row, column in wrong if len(wrong) <= _FEW else ():
        given, expected = target[row][column], answers[0].grid[row][column]
        cell = SuspectCell(row=row, column=column, given=given, expected=expected)
        votes = sum(c.votes for c in answers if c.grid[row][column] == expected)
        shares[cell] = votes / (fit.voting.views * len(fit.variants))
    return shares

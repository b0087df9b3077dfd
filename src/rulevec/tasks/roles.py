"""The part that each colour plays in a task, from which a recolouring can be guessed."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from rulevec.tasks.grid import COLOURS, Grid

Roles = NDArray[np.uint8]
"""(colour, measure), from 0 to 255. The measures are the share of the pairs in which the colour is
in the input, is in the output, is only in the output, grows and shrinks, and then how much of the
input and of the output it covers."""

NO_ROLES: Roles = np.zeros((COLOURS, 7), np.uint8)
_COST_OF_A_CHANGE = 1e-5  # it only breaks ties


def roles_of(pairs: Sequence[tuple[Grid, Grid]]) -> Roles:
    counts = np.array([[np.bincount(np.ravel(g), minlength=COLOURS) for g in p] for p in pairs])
    (before, after), areas = counts.swapaxes(0, 1), counts / counts.sum(-1, keepdims=True)
    seen = [before > 0, after > 0, (after > 0) & (before == 0), after > before, after < before]
    measures = np.mean([*seen, *np.sqrt(areas).swapaxes(0, 1)], axis=1)
    return np.asarray((255 * measures.T).round(), np.uint8)


def guess_colours(rule: Roles, task: Roles) -> tuple[int, ...]:
    """For each colour of the rule, name the task's colour that plays the same part.

    A colour that the rule shows only now and then has no fixed part, and stays if it can.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    old, new = rule / 255, task / 255
    is_fixed = np.maximum(old[:, :2].max(1) ** 4, (old[:, 2] > 0) & (old[:, 0] == 0))
    costs = is_fixed[:, None] * np.square(old[:, None] - new).sum(-1)
    _, colours = linear_sum_assignment(costs + _COST_OF_A_CHANGE * (1 - np.eye(COLOURS)))
    return tuple(colours.tolist())


def matching_colours(
    answer: Grid, target: Grid, keep: Collection[int]
) -> tuple[tuple[int, ...], int]:
    """Recolour an answer so that it matches best, and count the cells that then still differ."""
    from scipy.optimize import linear_sum_assignment

    cells = COLOURS * np.ravel(answer) + np.ravel(target)
    counts = np.bincount(cells, minlength=COLOURS**2).reshape(COLOURS, COLOURS)
    stays = _COST_OF_A_CHANGE + len(cells) * np.isin(range(COLOURS), list(keep))
    old, new = linear_sum_assignment(counts + np.diag(stays), maximize=True)
    return tuple(new.tolist()), len(cells) - int(counts[old, new].sum())

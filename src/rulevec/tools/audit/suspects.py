"""Cells that look like slips: a fit that follows the rule all but rules them out.

A backbone that is trained on a slip learns it by heart, so an output is judged by a fit that never
saw it. A frozen backbone cannot do that, and its fit to all pairs must doubt the cell too. That
spares a part of the rule which only one demonstration shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import differing_cells
from rulevec.tools.audit.left_out import Shares, given_to

_RULED_OUT = 0.05  # the chance of a suspect cell
_DOUBTED = 0.2  # the same, by the fit that has seen it
_NEXT = 2  # times as likely as any suspect, all other cells must be
_FEW = 4  # cells of a task; more show that the fit is wrong


@dataclass(frozen=True, kw_only=True)
class SuspectCell:
    row: int
    column: int
    given: int
    expected: int

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column} is {self.given}, expected {self.expected}"


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A demonstration whose output differs in a few cells from what the others imply."""

    demonstration: int
    cells: tuple[SuspectCell, ...]

    def __str__(self) -> str:
        return f"train[{self.demonstration}].output: {' and '.join(map(str, self.cells))}"


class Judged(NamedTuple):
    """Of some outputs."""

    cells: Sequence[tuple[SuspectCell, ...]] = ()
    """The suspects of each."""
    rest_is_right: bool = False
    """Whether the fit would have all other cells as they are."""

    @property
    def is_clear(self) -> bool:
        return self.rest_is_right or any(self.cells)


@dataclass(frozen=True, kw_only=True)
class Expected:
    """A fit's answer to a test input. It is compared with the true one only on request."""

    grid: Grid
    sure: Grid
    """1 where every other colour is ruled out."""

    @classmethod
    def of(cls, shares: Shares) -> "Expected":
        sure = np.sort(shares)[..., -2] < _RULED_OUT
        return cls(grid=Grid(shares.argmax(-1)), sure=Grid(sure.astype(np.uint8)))

    def judge(self, answer: Grid) -> tuple[SuspectCell, ...] | None:
        """None if the two differ in more than a few cells, or in one that is not sure."""
        if answer.shape != self.grid.shape:
            return None
        wrong = differing_cells(self.grid, answer)
        is_clear = len(wrong) <= _FEW and all(self.sure[row][column] for row, column in wrong)
        return _cells(wrong, answer, self.grid) if is_clear else None


def judge(outputs: Sequence[Grid], left_out: Sequence[Shares], seen: Sequence[Shares]) -> Judged:
    """By the fits that lack each output, and by the frozen fit that has `seen` them all."""
    shares = [np.maximum(a, b * _RULED_OUT / _DOUBTED) for a, b in zip(left_out, seen, strict=True)]
    chances = [given_to(*each) for each in zip(outputs, shares, strict=True)]
    ranked = np.append(np.sort(np.concatenate([each.ravel() for each in chances])), 1)
    count = int(np.searchsorted(ranked, _RULED_OUT))
    stand_out = 0 < count <= _FEW and ranked[count] >= _NEXT * ranked[count - 1]
    expected = [Grid(each.argmax(-1)) for each in shares]
    cells = [
        _cells(np.argwhere(chance < _RULED_OUT).tolist() if stand_out else [], given, best)
        for chance, given, best in zip(chances, outputs, expected, strict=True)
    ]
    wrong = sum(len(differing_cells(*two)) for two in zip(outputs, expected, strict=True))
    return Judged(cells, wrong == sum(map(len, cells)))


def _cells(places: Sequence[Sequence[int]], given: Grid, best: Grid) -> tuple[SuspectCell, ...]:
    return tuple(
        SuspectCell(row=row, column=column, given=given[row][column], expected=best[row][column])
        for row, column in places
    )

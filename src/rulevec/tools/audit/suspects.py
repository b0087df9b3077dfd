"""Cells of the demonstrations that look mistyped.

A cell is named only if two fits rule it out. One never saw that demonstration, and has every other
cell of the task right. The other was fitted to all demonstrations, so it would have learnt the cell
if that were a part of the rule which only one demonstration shows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import Example, differing_cells
from rulevec.tools.audit.left_out import Shares, shares_of
from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.likelihood import given_to
from rulevec.ttt.loop import Loop

# The probability below which a fit rules a cell out, if it has seen that cell and if it has not.
# A model's calibration can raise these, if `benchmarks/alarms.py` still finds few false alarms.
UNCALIBRATED_LIMITS = {"seen": 0.001, "unseen": 0.001}
MAX_SUSPECT_CELLS = 4  # more wrong cells than this show that the fit is wrong
SHARE_OF_A_BACKBONE_STAGE = 1 / 3

Place = tuple[int, int, int]  # demonstration, row, column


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


def find_suspect(
    fit: Fitted, left_out: Sequence[tuple[Fitted, Example, Shares]], loop: Loop
) -> Suspect | None:
    """Look for a mistyped output, given the fit to all pairs and each pair's left-out fit.

    If the left-out fit has other cells wrong too, its backbone is trained to get them right.
    """
    limits = fit.model.calibration.get("suspect_cells", UNCALIBRATED_LIMITS)
    pairs = [pair for _, pair, _ in left_out]
    doubted = ruled_out(pairs, [shares for _, _, shares in left_out], limits["unseen"])
    if doubted:
        doubted &= ruled_out(pairs, [shares_of(fit, x, y.shape) for x, y in pairs], limits["seen"])
    numbers = {number for number, _, _ in doubted}
    if len(numbers) != 1 or len(doubted) > MAX_SUSPECT_CELLS:
        return None
    judge, _, _ = left_out[numbers.pop()]

    def confirmed_by(shares: Sequence[Shares]) -> Suspect | None:
        return only_mistakes(pairs, shares, doubted & ruled_out(pairs, shares, limits["unseen"]))

    frozen = confirmed_by([shares_of(judge, x, y.shape) for x, y in pairs])
    return frozen or confirmed_by(tuned_shares(judge, loop, pairs))


def ruled_out(pairs: Sequence[Example], shares: Sequence[Shares], limit: float) -> set[Place]:
    """The output cells to whose colours `shares` give a probability below `limit`."""
    return {
        (number, row, column)
        for number, ((_, output), own) in enumerate(zip(pairs, shares, strict=True))
        for row, column in np.argwhere(given_to(output, own) < limit).tolist()
    }


def only_mistakes(
    pairs: Sequence[Example], shares: Sequence[Shares], doubted: set[Place]
) -> Suspect | None:
    """The cells that a fit with these `shares` gets wrong, if all of them are `doubted`."""
    expected = [Grid(each.argmax(-1)) for each in shares]
    wrong = {
        (number, *cell)
        for number, (_, output) in enumerate(pairs)
        for cell in differing_cells(output, expected[number])
    }
    if not wrong or not wrong <= doubted:
        return None
    number, _, _ = min(wrong)
    return Suspect(demonstration=number, cells=suspect_cells(pairs[number][1], expected[number]))


def suspect_cells(given: Grid, expected: Grid) -> tuple[SuspectCell, ...]:
    return tuple(
        SuspectCell(
            row=row, column=column, given=given[row][column], expected=expected[row][column]
        )
        for row, column in differing_cells(given, expected)
    )


def tuned_shares(fit: Fitted, loop: Loop, pairs: Sequence[Example]) -> list[Shares]:
    """Train the backbone briefly on the fit's own demonstrations, and ask it about `pairs`."""
    steps = math.ceil(SHARE_OF_A_BACKBONE_STAGE * BackboneStage().steps_for(fit, loop))
    voting = replace(fit.voting, turned_views=min(fit.voting.turned_views, fit.voting.views))
    (tuned,) = BackboneStage(steps=steps).run([replace(fit, voting=voting)], loop)
    tuned.check_finite()
    return [shares_of(tuned, x, y.shape) for x, y in pairs]

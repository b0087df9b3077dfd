"""Data augmentation: turning and recolouring a task's pairs in the ways that keep its rule.

The rule is unknown, so a change counts as keeping it if the loss stays about as low. Unlike a
variant, an augmented pair has no embedding of its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rulevec.model.canvas import Placement, Sample, place
from rulevec.model.passes import Passes
from rulevec.tasks.grid import COLOURS, Grid
from rulevec.tasks.variants import SYMMETRIES, Changes, Variant

if TYPE_CHECKING:
    from rulevec.ttt.fitted import Fitted


class Tolerance(NamedTuple):
    """How far a change may raise the loss and still count as keeping the rule."""

    factor: float
    margin: float

    def admits(self, loss: float, unchanged: float) -> bool:
        # Written so that it also holds for a negative loss, and for one that is not a number.
        return not loss > max(unchanged, self.factor * unchanged + self.margin)


GUESS_TOLERANCE, CHECK_TOLERANCE = Tolerance(1.5, 0.02), Tolerance(2.0, 0.04)
MAX_PAIRS_TESTED, MAX_CELLS_CHECKED = 4, 900

# The subgroups of the square's eight symmetries: the identity alone; with one mirror or the half
# turn; with both mirrors; with all turns; and with both diagonals.
SUBGROUPS = [(0,), *((0, n) for n in (1, 2, 3, 4, 7)), (0, 1, 2, 3), (0, 3, 5, 6), (0, 3, 4, 7)]


def guess_changes(fit: "Fitted") -> tuple[Changes, ...]:
    """For each variant, find the symmetries that the fit tolerates, and the free colours."""
    found = []
    for row, variant in enumerate(fit.variants):
        pairs, rng = variant.of(fit.demonstrations).pairs, fit.stream("symmetries", row)
        samples = [place(x, y, row, rng, fit.model.canvas, 1) for x, y in pairs[:MAX_PAIRS_TESTED]]
        losses = _losses(fit.solver.passes, fit.vectors, samples, SYMMETRIES)
        kept = (n for n, loss in enumerate(losses) if GUESS_TOLERANCE.admits(loss, losses[0]))
        found.append(Changes(tuple(kept), free_colours(pairs)))
    return tuple(found)


def check_changes(
    fit: "Fitted",
    guessed: Sequence[Changes],
    passes: Passes,
    vectors: Tensor,
    rng: np.random.Generator,
) -> tuple[Changes, ...]:
    """Keep those of the `guessed` changes that a backbone tolerates once it has been trained.

    An embedding that has not found the rule cannot tell what breaks it, but a backbone that has
    learnt the unchanged pairs can. One loss is noisy, so each subgroup is judged by its mean.
    """
    found = []
    for row, changes in enumerate(guessed):
        pairs, placing = fit.variants[row].of(fit.demonstrations).pairs, fit.stream("again", row)
        sizes = np.cumsum([max(len(x.cells), len(y.cells)) for x, y in pairs])
        count = int(np.clip(np.searchsorted(sizes, MAX_CELLS_CHECKED), 1, MAX_PAIRS_TESTED))
        samples = [place(x, y, row, placing, fit.model.canvas, 1) for x, y in pairs[:count]]
        turns = [SYMMETRIES[number] for number in changes.symmetries]
        colouring = replace(changes, symmetries=(0,)).draw(rng)
        *losses, recoloured = _losses(passes, vectors, samples, [*turns, colouring])

        by_turn = dict(zip(changes.symmetries, losses, strict=True))
        groups = [changes.symmetries, *(g for g in SUBGROUPS if by_turn.keys() >= set(g))]
        means = {group: fmean(by_turn[n] for n in group[1:] or group) for group in groups}
        admitted = (group for group in groups if CHECK_TOLERANCE.admits(means[group], losses[0]))
        largest = max(admitted, key=lambda group: (len(group), -means[group]))
        colours = changes.colours if CHECK_TOLERANCE.admits(recoloured, losses[0]) else ()
        found.append(Changes(largest, colours))
    return tuple(found)


def free_colours(pairs: Sequence[tuple[Grid, Grid]]) -> tuple[int, ...]:
    """List the colours that may be permuted, leaving out those that a rule is likely to name.

    Those are black, the colours that every input has, and those that an output adds to its input.
    """
    common = set.intersection(*(set(x.cells) for x, _ in pairs))
    new = set().union(*(set(y.cells) - set(x.cells) for x, y in pairs))
    return tuple(colour for colour in range(1, COLOURS) if colour not in common | new)


def changed(sample: Sample, variant: Variant) -> Sample:
    scale, top, left = sample.placement
    placement = Placement(scale, left, top) if variant.transpose else sample.placement
    return sample._replace(variant=variant, placement=placement)


@torch.no_grad()
def _losses(
    passes: Passes, vectors: Tensor, samples: Sequence[Sample], variants: Sequence[Variant]
) -> list[float]:
    batches = [[changed(sample, variant) for sample in samples] for variant in variants]
    return passes.losses(vectors, batches).tolist()

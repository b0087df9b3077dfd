"""More pairs of the same rule: turned and recoloured in the ways that do not seem to change it.

A variant has an embedding of its own, as its rule may differ. These pairs share their task's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from rulevec.model.canvas import Placement, Sample, place
from rulevec.model.passes import Passes
from rulevec.tasks.grid import COLOURS, Grid
from rulevec.tasks.variants import SYMMETRIES, Changes, Variant
from rulevec.ttt.fitted import Fitted

_JUDGED_ON = 4  # demonstrations
# A change that keeps the rule may still raise the loss, by a factor and a little more.
_FIRST_RISE, _LATER_RISE = (1.5, 0.02), (2.0, 0.04)
_CELLS = 900  # of the inputs on which the changes are judged again
# The identity; with one mirror or the half turn; with both mirrors, all turns, or both diagonals.
_GROUPS = [(0,), *((0, n) for n in (1, 2, 3, 4, 7)), (0, 1, 2, 3), (0, 3, 5, 6), (0, 3, 4, 7)]


class Augmentation:
    """`kept` holds the changes of each variant under which the loss stays about as low."""

    def __init__(self, fit: Fitted, share: float, rng: np.random.Generator) -> None:
        self.fit, self.share, self.rng = fit, share, rng
        self.pairs = [variant.of(fit.demonstrations).pairs for variant in fit.variants]
        self.kept: list[Changes] = []
        for row, pairs in enumerate(self.pairs if share else ()):
            samples = self._samples(row, pairs[:_JUDGED_ON], "symmetries")
            losses = _losses(fit.solver.passes, fit.vectors, samples, SYMMETRIES)
            kept = (n for n, loss in enumerate(losses) if _is_near(loss, losses[0], _FIRST_RISE))
            self.kept.append(Changes(tuple(kept), free_colours(pairs)))

    def of(self, batches: Iterator[list[Sample]]) -> Iterator[list[Sample]]:
        """With a `share` of the samples changed."""
        for batch in batches:
            yield [
                _turned(sample, self.kept[sample.row].draw(self.rng))
                if self.share and self.rng.random() < self.share
                else sample
                for sample in batch
            ]

    def judge_again(self, passes: Passes, vectors: Tensor) -> None:
        """An embedding that has not found the rule cannot tell what breaks it, but by now the
        backbone has followed the unchanged pairs. What it still keeps is applied to all pairs.

        One loss is noisy, so symmetries are judged by their mean, in the groups that they form.
        """
        for row, changes in enumerate(self.kept):
            sizes = np.cumsum([max(len(x.cells), len(y.cells)) for x, y in self.pairs[row]])
            count = int(np.clip(np.searchsorted(sizes, _CELLS), 1, _JUDGED_ON))
            samples = self._samples(row, self.pairs[row][:count], "again")
            turns = [SYMMETRIES[number] for number in changes.symmetries]
            colouring = replace(changes, symmetries=(0,)).draw(self.rng)
            *losses, recoloured = _losses(passes, vectors, samples, [*turns, colouring])
            by_turn = dict(zip(changes.symmetries, losses, strict=True))
            groups = [changes.symmetries, *(g for g in _GROUPS if by_turn.keys() >= set(g))]
            means = {group: fmean(by_turn[n] for n in group[1:] or group) for group in groups}
            near = (group for group in groups if _is_near(means[group], losses[0], _LATER_RISE))
            self.kept[row] = Changes(
                max(near, key=lambda group: (len(group), -means[group])),
                changes.colours if _is_near(recoloured, losses[0], _LATER_RISE) else (),
            )
            self.share = 1.0

    def _samples(self, row: int, pairs: Sequence[tuple[Grid, Grid]], name: str) -> list[Sample]:
        rng = self.fit.stream(name, row)
        return [place(x, y, row, rng, self.fit.model.canvas, 1) for x, y in pairs]


@torch.no_grad()
def _losses(
    passes: Passes, vectors: Tensor, samples: Sequence[Sample], variants: Sequence[Variant]
) -> list[float]:
    batches = [[_turned(sample, variant) for sample in samples] for variant in variants]
    return passes.losses(vectors, batches).tolist()


def _is_near(loss: float, unchanged: float, rise: tuple[float, float]) -> bool:
    """A user's loss can be negative, and a diverged one is no number."""
    return not loss > max(unchanged, rise[0] * unchanged + rise[1])


def free_colours(pairs: Sequence[tuple[Grid, Grid]]) -> tuple[int, ...]:
    """A rule may well name black, a colour of every input, or one that only an output has."""
    common = set.intersection(*(set(x.cells) for x, _ in pairs))
    new = set().union(*(set(y.cells) - set(x.cells) for x, y in pairs))
    return tuple(colour for colour in range(1, COLOURS) if colour not in common | new)


def _turned(sample: Sample, variant: Variant) -> Sample:
    scale, top, left = sample.placement
    placement = Placement(scale, left, top) if variant.transpose else sample.placement
    return sample._replace(variant=variant, placement=placement)

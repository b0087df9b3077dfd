"""More pairs of the same rule: turned and recoloured in the ways that do not seem to change it.

A variant has an embedding of its own, as its rule may differ. These pairs share their task's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from rulevec.model.canvas import Placement, Sample, place
from rulevec.tasks.grid import COLOURS, Grid
from rulevec.tasks.variants import SYMMETRIES, Variant
from rulevec.ttt.fitted import Fitted

_JUDGED_ON = 4  # demonstrations
_RISE, _SLACK = 1.5, 0.02  # of the loss, which a symmetry of the rule may cause


def augmented(
    fit: Fitted, batches: Iterator[list[Sample]], share: float, rng: np.random.Generator
) -> Iterator[list[Sample]]:
    """`batches`, with a `share` of the samples changed."""
    rows = [variant.of(fit.demonstrations).pairs for variant in fit.variants]
    symmetries = [kept_symmetries(fit, row, pairs) for row, pairs in enumerate(rows)]
    free = [free_colours(pairs) for pairs in rows]

    def changed(sample: Sample) -> Sample:
        colours, own = np.arange(COLOURS), symmetries[sample.row]
        colours[free[sample.row]] = rng.permutation(free[sample.row])
        symmetry = own[rng.integers(len(own))]
        return _turned(sample, replace(symmetry, colours=tuple(colours.tolist())))

    for batch in batches:
        yield [changed(sample) if rng.random() < share else sample for sample in batch]


@torch.no_grad()
def kept_symmetries(fit: Fitted, row: int, pairs: Sequence[tuple[Grid, Grid]]) -> list[Variant]:
    """Those under which the embedding's loss stays about as low."""
    rng, canvas = fit.stream("symmetries", row), fit.model.canvas
    samples = [place(x, y, row, rng, canvas, 1) for x, y in pairs[:_JUDGED_ON]]
    batches = [[_turned(sample, symmetry) for sample in samples] for symmetry in SYMMETRIES]
    losses = fit.solver.passes.losses(fit.vectors, batches).tolist()
    limit = _RISE * losses[0] + _SLACK
    return [each for each, loss in zip(SYMMETRIES, losses, strict=True) if not loss > limit]


def free_colours(pairs: Sequence[tuple[Grid, Grid]]) -> list[int]:
    """A rule may well name black, a colour of every input, or one that only an output has."""
    common = set.intersection(*(set(x.cells) for x, _ in pairs))
    new = set().union(*(set(y.cells) - set(x.cells) for x, y in pairs))
    return [colour for colour in range(1, COLOURS) if colour not in common | new]


def _turned(sample: Sample, variant: Variant) -> Sample:
    scale, top, left = sample.placement
    placement = Placement(scale, left, top) if variant.transpose else sample.placement
    return sample._replace(variant=variant, placement=placement)

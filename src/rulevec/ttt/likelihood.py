"""How likely a backbone finds a given answer, which it need not be able to produce."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rulevec.model.backbone import Backbone
from rulevec.model.canvas import BORDER
from rulevec.model.forward import batch_outputs
from rulevec.model.samples import Sample
from rulevec.tasks.grid import COLOURS, Grid
from rulevec.tasks.variants import Variant


@dataclass(frozen=True)
class Likelihood:
    """The log-probabilities for all answers of one size, summed over the views of each variant."""

    variants: Sequence[Variant]
    cells: list[NDArray[np.float64]]  # for each variant, (row, column, colour)
    border: float
    views: int

    def of(self, answer: Grid) -> float:
        """The mean over the views, so an answer must be likely in every one of them."""
        total = self.border
        for variant, cells in zip(self.variants, self.cells, strict=True):
            colours = np.asarray(variant.apply(answer))[..., None]
            total += float(np.take_along_axis(cells, colours, -1).sum())
        return total / self.views


@torch.no_grad()
def likelihood(
    backbone: Backbone,
    embeddings: Tensor,  # (variant, depth, width)
    variants: Sequence[Variant],
    views: Sequence[Sample],
    token_budget: int,
) -> Likelihood:
    """A cell counts as the mean of its pixels, and the border as one more row and column."""
    cells, border = {view.row: np.zeros((*view.target.shape, COLOURS)) for view in views}, 0.0
    for output, batch in batch_outputs(backbone, embeddings, [views], token_budget):
        canvases = output.pack.scatter(output.logits.log_softmax(-1))[: len(batch.chosen)]
        for number, canvas in zip(batch.chosen, canvases.cpu().numpy(), strict=True):
            _, target, (scale, top, left), row, _ = views[number]
            height, width = target.shape
            area = canvas[top : top + scale * height + 1, left : left + scale * width + 1]
            cells[row] += (
                area[:-1, :-1, :COLOURS].reshape(height, scale, width, scale, -1).mean((1, 3))
            )
            border += float(area[-1, :, BORDER].sum() + area[:-1, -1, BORDER].sum()) / scale
    return Likelihood(variants, [cells[row] for row in range(len(variants))], border, len(views))

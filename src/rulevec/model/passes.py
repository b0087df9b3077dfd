"""The loss of any backbone, in the plain way: paint, call, cross-entropy.

A backbone is a module from canvases (sample, row, column) and embeddings (sample, width) to logits
(sample, symbol, row, column). For our ViT, `engine/packed.py` computes the same much faster.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.backbones import before_pass
from rulevec.model.canvas import BACKGROUND, Sample, paint
from rulevec.tasks.grid import COLOURS

Loss = Callable[[Tensor, Tensor], Tensor]
"""A function that maps one batch's logits (pixel, symbol) and targets (pixel,) to a scalar."""
Batches = Sequence[Sequence[Sample]]


@dataclass(eq=False)
class Passes:
    """Its methods take embeddings as (row, depth, width), and each sample names its row."""

    backbone: nn.Module
    canvas: int
    foreground: float = 1.0
    """The weight of the cells that are not black."""
    loss: Loss | None = None

    def logits(
        self, embeddings: Tensor, samples: Sequence[Sample]
    ) -> Iterator[tuple[Sample, Tensor]]:
        """Each sample with its logits (row, column, symbol), in any order."""
        return zip(samples, self._forward(embeddings, samples)[0], strict=True)

    def losses(self, embeddings: Tensor, batches: Batches) -> Tensor:  # (batch,)
        """The mean over the pixels of each batch's targets and their borders."""
        losses = []
        for batch in batches:
            logits, targets = self._forward(embeddings, batch)
            losses.append(self.mean_loss(logits, targets))
        return torch.stack(losses)

    def backward(self, embeddings: Tensor, batches: Batches) -> Tensor:  # (batch,)
        """The losses. The gradient of their sum is left in all that is being trained."""
        losses = self.losses(embeddings, batches)
        losses.sum().backward()
        return losses.detach()

    def mean_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        counted = targets != BACKGROUND
        if self.loss is None:
            return self.cross_entropy(logits[counted], targets[counted]).mean()
        value = self.loss(logits[counted], targets[counted])
        if not isinstance(value, Tensor) or value.ndim:
            raise ArgumentError(f"loss must return a tensor with one number, not {value!r:.40}")
        if logits.requires_grad and not value.requires_grad:
            raise ArgumentError("loss must return a tensor that depends on the logits")
        return value.float()

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:  # (pixel,)
        losses = F.cross_entropy(logits, targets, ignore_index=BACKGROUND, reduction="none")
        if self.foreground == 1:
            return losses
        return torch.where((targets > 0) & (targets < COLOURS), self.foreground * losses, losses)

    def _forward(self, embeddings: Tensor, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        if embeddings.shape[1] > 1:
            raise RulevecError("depth must be 1 for a backbone that is not rulevec's own")
        before_pass.get()()
        canvases = np.stack([paint(sample, self.canvas) for sample in samples])
        inputs, targets = embeddings.new_tensor(canvases, dtype=torch.long).unbind(1)
        logits = self.backbone(inputs, embeddings[[sample.row for sample in samples], 0])
        return logits.movedim(1, -1), targets

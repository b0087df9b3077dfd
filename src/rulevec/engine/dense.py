"""A user's own backbone on whole canvases, as many at a time as the token budget allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rulevec.model.canvas import Sample
from rulevec.model.passes import Batches, Passes

PIXELS_PER_TOKEN = 4


@dataclass(eq=False)
class DensePasses(Passes):
    token_budget: int = 2048
    share: slice = field(default_factory=lambda: slice(None))
    """This rank's share of each step's samples, if several ranks train together."""

    def logits(
        self, embeddings: Tensor, samples: Sequence[Sample]
    ) -> Iterator[tuple[Sample, Tensor]]:
        for some in self._passes(len(samples)):
            logits = self._forward(embeddings, samples[some])[0]
            yield from zip(samples[some], logits.cpu(), strict=True)

    def losses(self, embeddings: Tensor, batches: Batches) -> Tensor:
        return torch.stack(list(self._parts(embeddings, batches))).sum(0)

    def backward(self, embeddings: Tensor, batches: Batches) -> Tensor:
        leaf, losses = embeddings.detach().requires_grad_(), embeddings.new_zeros(len(batches))
        for part in self._parts(leaf, batches):
            part.sum().backward()
            losses += part.detach()
        if embeddings.requires_grad and leaf.grad is not None:
            (embeddings * leaf.grad).sum().backward()
        return losses

    def _parts(self, embeddings: Tensor, batches: Batches) -> Iterator[Tensor]:
        """Yield each pass's part of every batch's loss. A user's loss gets each batch whole."""
        ones = torch.eye(len(batches), dtype=embeddings.dtype, device=embeddings.device)
        if self.loss:
            for one, batch in zip(ones, batches, strict=True):
                yield one * self.mean_loss(*self._forward(embeddings, batch))
            return
        pixels = [sum(map(_counted_pixels, batch)) for batch in batches]
        numbered = [(n, sample) for n, batch in enumerate(batches) for sample in batch][self.share]
        for some in self._passes(len(numbered)):
            numbers, samples = zip(*numbered[some], strict=True)
            logits, targets = self._forward(embeddings, samples)
            losses = self.cross_entropy(logits.flatten(0, 2), targets.flatten()).view_as(targets)
            means = losses.sum((1, 2)) / losses.new_tensor([pixels[n] for n in numbers])
            yield means @ ones[list(numbers)]

    def _passes(self, samples: int) -> list[slice]:
        size = max(1, PIXELS_PER_TOKEN * self.token_budget // self.canvas**2)
        return [slice(first, first + size) for first in range(0, samples, size)]


def _counted_pixels(sample: Sample) -> int:
    """Count the pixels that have a loss, which are those of the target and of its border."""
    (height, width), scale = sample.target.shape, sample.placement.scale
    return (scale * height + 1) * (scale * width + 1)

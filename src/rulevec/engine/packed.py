"""The loss of `model/passes.py`, computed faster for the ViT. Tests check that both agree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.engine.batches import (
    Capacity,
    Integers,
    MicroBatch,
    count_tokens,
    micro_batches,
    tabulate,
)
from rulevec.engine.dense import PIXELS_PER_TOKEN, DensePasses
from rulevec.engine.graphs import Graphs
from rulevec.engine.processor import linear_for
from rulevec.model.backbones import before_pass
from rulevec.model.backend import NO_DROPOUT, Dropout, computing, selected
from rulevec.model.canvas import BACKGROUND, SYMBOLS, Sample
from rulevec.model.packing import Pack, exact_pack, needed_tokens, one_hot, padded_pack
from rulevec.model.passes import Batches, Loss, Passes
from rulevec.model.vit import Architecture, ViT
from rulevec.tasks.grid import COLOURS

_FIRST_LOSS_SCALE, _DOUBLE_SCALE_EVERY = 2.0**16, 1000  # Loss scaling is only for float16.


def passes_of(
    backbone: nn.Module,
    canvas: int,
    token_budget: int,
    foreground: float = 1.0,
    loss: Loss | None = None,
    share: slice = slice(None),
    **options: Any,
) -> Passes:
    """Choose the fastest passes for `backbone`. `options` are those of `PackedPasses`."""
    if isinstance(backbone, ViT):
        return PackedPasses(
            backbone, canvas, foreground, loss, token_budget, share=share, **options
        )
    return DensePasses(backbone, canvas, foreground, loss, token_budget, share)


@dataclass(eq=False)
class PackedPasses(Passes):
    """Nothing in `backward` waits for the device, except in float16, to learn of an overflow."""

    backbone: ViT
    token_budget: int = 2048
    dropout: Dropout = NO_DROPOUT
    replay: bool = False
    """Whether `backward` replays CUDA graphs, where the backend has them."""
    snug: bool = False
    share: slice = field(default_factory=lambda: slice(None))
    """This rank's share of each step's samples, if several ranks train together."""

    def __post_init__(self) -> None:
        backend = self.backbone.backend
        self.graphs = Graphs() if self.replay and backend.graphs and not self.loss else None
        self._linear = linear_for(backend)
        self._buffers: dict[Capacity | None, MicroBatch] = {}
        self._leaves: list[Tensor] = []  # what a graph reads and writes stays in place
        self._sums: list[Tensor] = []
        self._scale, self._clean_steps = _FIRST_LOSS_SCALE, 0

    def logits(
        self, embeddings: Tensor, samples: Sequence[Sample]
    ) -> Iterator[tuple[Sample, Tensor]]:
        for batch in self.micro_batches([samples]):
            before_pass.get()()
            pack, logits, _ = self._packed(embeddings, batch.to(self.backbone.device))
            canvases = pack.scatter(logits)[: len(batch.samples)].cpu()
            yield from zip(batch.samples, canvases, strict=True)

    def losses(self, embeddings: Tensor, batches: Batches) -> Tensor:
        parts = []
        for batch in self.micro_batches(batches):
            before_pass.get()()
            there = batch.to(self.backbone.device)
            parts.append(self._losses(embeddings, there, len(batches), NO_DROPOUT))
        return torch.stack(parts).sum(0)

    def backward(self, embeddings: Tensor, batches: Batches) -> Tensor:
        return self.backward_packed(embeddings, list(self.micro_batches(batches)), len(batches))

    def backward_packed(self, embeddings: Tensor, packed: list[MicroBatch], count: int) -> Tensor:
        """Do what `backward` does, for `count` batches that are already cut into micro-batches."""
        if not self._leaves:
            weights = [weight for weight in self.backbone.parameters() if weight.requires_grad]
            self._leaves = [torch.empty_like(embeddings, requires_grad=True), *weights]
            self._loss_scale = embeddings.new_ones(())
        self._leaves[0].detach().copy_(embeddings.detach())
        # On this thread, the backward pass shares no workspace with that of another.
        with selected(self.backbone.device), torch.autograd.set_multithreading_enabled(False):
            losses, to_embeddings, *to_weights = self._differentiate(packed, count)
            for weight, grad in zip(self._leaves[1:], to_weights, strict=True):
                weight.grad = grad
            if embeddings.requires_grad:  # given a gradient, `backward` would import SymPy
                (embeddings * to_embeddings).sum().backward()
        return losses.clone()

    def micro_batches(self, batches: Batches) -> Iterator[MicroBatch]:
        """A user's loss need not be a sum over pixels, so it gets each batch whole."""
        config, backend = self.backbone.config, self.backbone.backend
        budget = None if self.loss else self.token_budget
        return micro_batches(batches, config, backend, budget, snug=self.snug, share=self.share)

    def _differentiate(self, micro_batches: Sequence[MicroBatch], count: int) -> list[Tensor]:
        """Compute the losses and the gradients. After an overflow, try again at half the scale."""
        if self.backbone.backend.dtype != torch.float16:
            return self._summed(micro_batches, count)
        while True:
            self._loss_scale.fill_(self._scale)
            losses, *grads = self._summed(micro_batches, count)
            torch._foreach_div_(grads, self._scale)
            overflowed = ~torch.nn.utils.get_total_norm(grads).isfinite() & losses.isfinite().all()
            if self._scale <= 1 or not overflowed:
                self._clean_steps += 1
                self._scale *= 1 if self._clean_steps % _DOUBLE_SCALE_EVERY else 2
                return [losses, *grads]
            self._scale, self._clean_steps = self._scale / 2, 0

    def _summed(self, micro_batches: Sequence[MicroBatch], count: int) -> list[Tensor]:
        config, device = self.backbone.config, self.backbone.device
        sums = self._sums if self.graphs else []
        if sums:
            torch._foreach_zero_(sums)

        def accumulate(batch: MicroBatch) -> None:
            losses = self._losses(self._leaves[0], batch, count, self.dropout)
            total = losses.sum() * self._loss_scale
            grads = torch.autograd.grad(total, self._leaves, materialize_grads=True)
            if sums:
                torch._foreach_add_(sums, [losses.detach(), *grads])
            else:
                sums.extend(part.contiguous() for part in (losses.detach(), *grads))

        with self.dropout.drawing(device), torch.enable_grad():
            for batch in micro_batches:
                before_pass.get()()
                if self.graphs is None:
                    accumulate(batch.to(device))
                    continue
                if batch.capacity not in self._buffers:
                    self._buffers[batch.capacity] = batch.buffer(config, device)
                buffer = batch.fill(self._buffers[batch.capacity])
                self.graphs.run(batch.capacity, partial(accumulate, buffer))
        return sums

    def _losses(
        self, embeddings: Tensor, batch: MicroBatch, count: int, dropout: Dropout
    ) -> Tensor:
        """Compute this micro-batch's part of the loss of each of `count` batches."""
        pack, logits, targets = self._packed(embeddings, batch, dropout)
        if self.loss:
            is_own = torch.arange(count, device=logits.device) == batch["batch"][0]
            return torch.where(is_own, self.mean_loss(logits, targets), 0)
        by_token = (
            self.cross_entropy(logits.flatten(0, 1), targets.flatten()).view_as(targets).sum(1)
        )
        by_sample = by_token.new_zeros(len(batch.table)).index_add(0, pack.wanted.samples, by_token)
        return by_token.new_zeros(count).index_add(0, batch["batch"], by_sample / batch["pixels"])

    def _packed(
        self, embeddings: Tensor, batch: MicroBatch, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Pack, Tensor, Tensor]:
        """Compute the logits and the targets of the wanted tokens, as (token, pixel in patch, …).

        At depth 2 the backbone runs twice. The first embedding repaints the input's own pixels
        with soft colours, through which the gradient flows, and the second maps that to the target.
        """
        vit, (inputs, targets) = self.backbone, batch.canvases(self.canvas)
        on_input, on_target = inputs != BACKGROUND, targets != BACKGROUND
        *earlier, last = embeddings.index_select(0, batch["row"]).unbind(1)
        with vit.backend.autocast(vit.device), computing(self._linear):
            pack = pack_of(vit.config, batch, inputs, on_target)
            pixels = one_hot(pack.gather(inputs, pack.every))
            for embedding in earlier:
                # A padded pack has logits for all its tokens, so it serves both runs.
                own = pack if batch.capacity else pack_of(vit.config, batch, inputs, on_input)
                seen = one_hot(own.gather(inputs, own.every))
                logits = vit.packed(own, seen, embedding, dropout).float()
                colours = F.pad(logits[..., :COLOURS].softmax(-1), (0, SYMBOLS - COLOURS))
                colours = colours if own is pack else pack.gather(own.scatter(colours), pack.every)
                pixels = torch.where(pack.gather(on_input, pack.every)[..., None], colours, pixels)
            logits = vit.packed(pack, pixels, last, dropout)
        is_patch = pack.wanted.slots[:, None] > 0
        symbols = torch.where(is_patch, pack.gather(targets, pack.wanted), BACKGROUND)
        return pack, logits.float(), symbols


def pack_of(config: Architecture, batch: MicroBatch, inputs: Tensor, wanted: Tensor) -> Pack:
    masks = needed_tokens(inputs, wanted, config.patch)
    if batch.capacity is None:
        return exact_pack(*masks, config.canvas, config.patch)
    return padded_pack(*masks, config.canvas, config.patch, batch["blank"], batch.capacity.tokens)


def tokens_of(backbone: nn.Module, canvas: int, samples: Sequence[Sample]) -> Integers:
    """Count the tokens of each sample. For another backbone, count a few pixels as one."""
    if isinstance(backbone, ViT):
        return count_tokens(tabulate(samples), backbone.config.patch)[0]
    return np.full(len(samples), max(1, canvas**2 // PIXELS_PER_TOKEN))

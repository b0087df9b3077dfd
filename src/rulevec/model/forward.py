"""Running a backbone on a micro-batch: its logits, its losses, and the answers that it draws."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.model.backbone import Backbone
from rulevec.model.batches import MicroBatch, micro_batches
from rulevec.model.canvas import BACKGROUND, SYMBOLS, read_answer
from rulevec.model.dropout import NO_DROPOUT, Dropout
from rulevec.model.packing import Pack, exact_pack, padded_pack
from rulevec.model.samples import Sample
from rulevec.tasks.grid import COLOURS, Grid


class Output(NamedTuple):
    pack: Pack
    logits: Tensor  # (wanted token, pixel in patch, symbol)
    targets: Tensor  # (wanted token, pixel in patch) symbols; background where there is no loss


def forward(
    backbone: Backbone,
    embeddings: Tensor,  # (sample, depth, width)
    batch: MicroBatch,
    dropout: Dropout = NO_DROPOUT,
) -> Output:
    """The logits over each sample's target and border.

    At depth 2 the backbone runs twice. The first embedding repaints the input's own pixels with
    soft colours, through which the gradient flows, and the second maps that to the target.
    """
    inputs, targets = batch.canvases(backbone.config.canvas)
    on_input, on_target = inputs != BACKGROUND, targets != BACKGROUND
    *earlier, last = embeddings.unbind(1)
    with backbone.backend.autocast(backbone.device):
        pack = pack_of(backbone, batch, inputs, on_target)
        pixels = one_hot(pack.gather(inputs, pack.every))
        for embedding in earlier:
            # A padded pack has logits for all its tokens, so it serves both runs.
            own = pack if batch.capacity else pack_of(backbone, batch, inputs, on_input)
            seen = one_hot(own.gather(inputs, own.every))
            logits = backbone(own, seen, embedding, dropout).float()
            colours = F.pad(logits[..., :COLOURS].softmax(-1), (0, SYMBOLS - COLOURS))
            colours = colours if own is pack else pack.gather(own.scatter(colours), pack.every)
            pixels = torch.where(pack.gather(on_input, pack.every)[..., None], colours, pixels)
        logits = backbone(pack, pixels, last, dropout)
    is_patch = pack.wanted.slots[:, None] > 0
    symbols = torch.where(is_patch, pack.gather(targets, pack.wanted), BACKGROUND)
    return Output(pack, logits.float(), symbols)


def pack_of(backbone: Backbone, batch: MicroBatch, inputs: Tensor, wanted: Tensor) -> Pack:
    config, masks = backbone.config, backbone.needed_tokens(inputs, wanted)
    if batch.capacity is None:
        return exact_pack(*masks, config.canvas, config.patch)
    return padded_pack(*masks, config.canvas, config.patch, batch.blanks, batch.capacity.tokens)


def one_hot(symbols: Tensor) -> Tensor:
    return (symbols[..., None] == torch.arange(SYMBOLS, device=symbols.device)).float()


def mean_losses(output: Output, batch: MicroBatch, batches: int, foreground: float = 1.0) -> Tensor:
    """This micro-batch's part of each batch's cross-entropy, averaged over targets and borders.

    `foreground` weighs the cells that are not black.
    """
    symbols = output.targets
    losses = F.cross_entropy(
        output.logits.flatten(0, 1), symbols.flatten(), ignore_index=BACKGROUND, reduction="none"
    ).view_as(symbols)
    if foreground != 1:
        losses = torch.where((symbols > 0) & (symbols < COLOURS), foreground * losses, losses)
    samples = output.pack.wanted.samples
    by_sample = losses.new_zeros(len(batch.table)).index_add(0, samples, losses.sum(1))
    return losses.new_zeros(batches).index_add(0, batch.owners, by_sample / batch.pixels)


def batch_outputs(
    backbone: Backbone,
    embeddings: Tensor,  # (row, depth, width)
    batches: Sequence[Sequence[Sample]],
    token_budget: int | None,
) -> Iterator[tuple[Output, MicroBatch]]:
    for on_host in micro_batches(batches, backbone.config, backbone.backend, token_budget):
        batch = on_host.to(backbone.device)
        yield forward(backbone, embeddings.index_select(0, batch.rows), batch), batch


def read_answers(
    output: Output, batch: MicroBatch, samples: Sequence[Sample]
) -> Iterator[tuple[Sample, tuple[Grid, float] | None]]:
    """Each of the micro-batch's samples, with the grid that was drawn and its log-probability."""
    canvases = output.pack.scatter(output.logits)[: len(batch.chosen)].cpu()
    finite = canvases.flatten(1).sum(1).isfinite().tolist()
    for number, logits, usable in zip(batch.chosen, canvases, finite, strict=True):
        yield samples[number], read_answer(logits, samples[number].placement) if usable else None

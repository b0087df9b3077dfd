"""Samples, and running a backbone on them: logits, losses, and passes that fit in memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.model.backbone import Architecture, Backbone
from rulevec.model.canvas import BACKGROUND, SYMBOLS, Placement, paint
from rulevec.model.devices import precision
from rulevec.model.packing import Pack, count_tokens, pack
from rulevec.tasks.grid import COLOURS, Grid


class Sample(NamedTuple):
    """A placed pair, and the row of the embedding that is to explain it."""

    input: Grid
    target: Grid
    placement: Placement
    row: int

    @property
    def pixels(self) -> int:
        """How many pixels carry a loss: the scaled target and its border."""
        height, width = self.target.shape
        return (height * self.placement.scale + 1) * (width * self.placement.scale + 1)


class Output(NamedTuple):
    pack: Pack
    logits: Tensor  # (wanted token, pixel in patch, symbol)
    targets: Tensor  # (sample, row, column) symbols


def forward(
    backbone: Backbone,
    embeddings: Tensor,  # (row, depth, width)
    samples: Sequence[Sample],
    dropout: float = 0.0,
) -> Output:
    """The logits over each sample's target and border.

    At depth 2 the backbone runs twice. The first embedding repaints the input's own pixels with
    soft colours, through which the gradient flows, and the second maps that to the target.
    """
    canvas, patch, device = backbone.shape.canvas, backbone.shape.patch, backbone.device
    sources, goals, placements, rows = zip(*samples, strict=True)
    inputs = paint(sources, placements, canvas, device)
    targets = paint(goals, placements, canvas, device, border=True)
    *earlier, last = embeddings.index_select(0, torch.tensor(rows, device=device)).unbind(1)

    pixels = F.one_hot(inputs, SYMBOLS).float()
    with precision(device):
        for embedding in earlier:
            on_input = inputs != BACKGROUND
            packed = pack(inputs, on_input, patch)
            logits = backbone(packed, packed.gather(pixels, packed.every), embedding, dropout)
            colours = packed.scatter(logits.float())[..., :COLOURS].softmax(-1)
            pixels = torch.where(
                on_input[..., None], F.pad(colours, (0, SYMBOLS - COLOURS)), pixels
            )
        packed = pack(inputs, targets != BACKGROUND, patch)
        logits = backbone(packed, packed.gather(pixels, packed.every), last, dropout)
    return Output(packed, logits.float(), targets)


def summed_losses(output: Output, foreground: float = 1.0) -> Tensor:  # (sample,)
    """Each sample's cross-entropy, summed over its target and border.

    `foreground` weighs the cells that are not black.
    """
    wanted = output.pack.wanted
    symbols = output.pack.gather(output.targets, wanted)
    losses = F.cross_entropy(
        output.logits.flatten(0, 1), symbols.flatten(), ignore_index=BACKGROUND, reduction="none"
    )
    weights = torch.where((symbols > 0) & (symbols < COLOURS), foreground, 1.0)
    by_token = (weights * losses.view_as(symbols)).sum(1)
    return by_token.new_zeros(len(output.targets)).index_add(0, wanted.samples, by_token)


def passes(samples: Sequence[Sample], shape: Architecture, budget: int) -> Iterator[list[int]]:
    """Split sample numbers into passes of at most `budget` tokens, or of one sample.

    They are sorted by length, because attention takes equally long samples in one call.
    """
    counts = [
        count_tokens(s.input.shape, s.target.shape, s.placement, shape.patch) for s in samples
    ]
    chosen: list[int] = []
    tokens = 0
    for index in sorted(range(len(samples)), key=counts.__getitem__):
        if chosen and tokens + counts[index] > budget:
            yield chosen
            chosen, tokens = [], 0
        chosen.append(index)
        tokens += counts[index]
    if chosen:
        yield chosen

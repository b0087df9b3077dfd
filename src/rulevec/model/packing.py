"""Packed tokens: only the patches that matter, of all samples, laid end to end.

Only the task token and the patches that touch the input are keys. Any other patch is read by no
one, so unless its own logits are wanted it changes neither the loss nor a gradient, and is dropped.
The dense canvas is the case in which every patch is wanted.
"""

from dataclasses import dataclass
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.model.canvas import BACKGROUND, Placement
from rulevec.tasks.grid import Shape


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """Some of a pack's tokens, sample after sample."""

    rows: Tensor
    """Where each lies in the pack."""
    samples: Tensor
    slots: Tensor
    """0 for the task token; 1 + the patch's number, row after row, for a patch."""
    lengths: list[int]
    """How many each sample has."""
    offsets: Tensor
    """Where each sample begins, and the last ends, in int32."""


@dataclass(frozen=True, kw_only=True)
class Pack:
    canvas: int
    patch: int
    every: Tokens
    keys: Tokens
    wanted: Tokens

    def gather(self, canvases: Tensor, tokens: Tokens) -> Tensor:
        """(sample, row, column, …) to (token, pixel in patch, …). A task token gets patch 0."""
        patches = _patches(canvases, self.patch)
        rows = tokens.samples * patches.shape[1] + (tokens.slots - 1).clamp(min=0)
        return patches.flatten(0, 1).index_select(0, rows)

    def scatter(self, logits: Tensor) -> Tensor:
        """(wanted token, pixel in patch, symbol) to (sample, row, column, symbol), 0 elsewhere."""
        count, side, patch = len(self.every.lengths), self.canvas // self.patch, self.patch
        rows = self.wanted.samples * side**2 + self.wanted.slots - 1
        dense = logits.new_zeros(count * side**2, *logits.shape[1:]).index_copy(0, rows, logits)
        dense = dense.view(count, side, side, patch, patch, -1).transpose(2, 3)
        return dense.reshape(count, self.canvas, self.canvas, -1)


def pack(
    inputs: Tensor,  # (sample, row, column) symbols
    wanted: Tensor,  # (sample, row, column), true where logits are needed
    patch: int,
) -> Pack:
    is_key = F.pad(_patches(inputs != BACKGROUND, patch).any(-1), (1, 0), value=True)
    is_wanted = F.pad(_patches(wanted, patch).any(-1), (1, 0), value=False)
    is_kept = is_key | is_wanted

    def select(mask: Tensor) -> Tokens:
        samples, slots = mask.nonzero(as_tuple=True)
        lengths = mask.sum(1).tolist()
        return Tokens(
            rows=mask[is_kept].nonzero().squeeze(1),
            samples=samples,
            slots=slots,
            lengths=lengths,
            offsets=mask.new_tensor([0, *accumulate(lengths)], dtype=torch.int32),
        )

    return Pack(
        canvas=inputs.shape[1],
        patch=patch,
        every=select(is_kept),
        keys=select(is_key),
        wanted=select(is_wanted),
    )


def count_tokens(source: Shape, target: Shape, placement: Placement, patch: int) -> int:
    """How many tokens `pack` keeps of one placed pair, known without painting it."""
    (a, b), (c, d) = _span(source, placement, patch, 0), _span(target, placement, patch, 1)
    return 1 + a * b + c * d - min(a, c) * min(b, d)


def count_patches(shape: Shape, placement: Placement, patch: int, border: int = 0) -> int:
    rows, columns = _span(shape, placement, patch, border)
    return rows * columns


def _span(shape: Shape, placement: Placement, patch: int, border: int) -> Shape:
    scale, top, left = placement
    rows = (top + shape[0] * scale + border - 1) // patch - top // patch + 1
    return rows, (left + shape[1] * scale + border - 1) // patch - left // patch + 1


def _patches(canvases: Tensor, patch: int) -> Tensor:
    """(sample, row, column, …) to (sample, patch, pixel in patch, …)."""
    count, canvas, _, *rest = canvases.shape
    side = canvas // patch
    blocks = canvases.reshape(count, side, patch, side, patch, *rest).transpose(2, 3)
    return blocks.reshape(count, side**2, patch**2, *rest)

"""Packed tokens: only the patches that matter, of all samples, laid end to end.

This is the ViT's own claim, and holds for no backbone that reads a patch's neighbours. Only the
task token and the patches that touch the input are keys. Any other patch is read by no one, so
unless its own logits are wanted it changes neither the loss nor a gradient, and is dropped.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.model.canvas import BACKGROUND, SYMBOLS


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """Some of a pack's tokens, sample after sample."""

    samples: Tensor
    slots: Tensor
    """0 for the task token; 1 + the patch's number, row after row, for a patch."""
    rows: Tensor | None = None
    """Where each lies in the pack, or None for all of the pack."""
    lengths: list[int] | None = None
    """How many each sample has, in an exact pack."""
    offsets: Tensor | None = None
    """Where attention's segments begin and the last ends, in a padded pack."""

    def of(self, x: Tensor) -> Tensor:
        return x if self.rows is None else x.index_select(0, self.rows)


@dataclass(frozen=True, kw_only=True)
class Pack:
    canvas: int
    patch: int
    every: Tokens
    keys: Tokens
    wanted: Tokens
    """The tokens that get logits."""
    task_rows: Tensor
    """Where each sample's task token lies."""
    is_wanted: Tensor  # (sample, slot)

    def gather(self, canvases: Tensor, tokens: Tokens) -> Tensor:
        """(sample, row, column, …) to (token, pixel in patch, …). A task token gets patch 0."""
        patches = _patches(canvases, self.patch)
        rows = tokens.samples * patches.shape[1] + (tokens.slots - 1).clamp(min=0)
        return patches.flatten(0, 1).index_select(0, rows)

    def scatter(self, logits: Tensor) -> Tensor:
        """(wanted token, pixel in patch, symbol) to (sample, row, column, symbol), 0 elsewhere."""
        (count, slots), side, patch = self.is_wanted.shape, self.canvas // self.patch, self.patch
        rows = self.wanted.samples * slots + self.wanted.slots
        dense: Tensor = logits.new_zeros(count * slots, *logits.shape[1:])
        dense = dense.index_copy(0, rows, logits)
        dense = dense.unflatten(0, (count, slots)) * self.is_wanted[..., None, None]
        dense = dense[:, 1:].view(count, side, side, patch, patch, -1).transpose(2, 3)
        return dense.reshape(count, self.canvas, self.canvas, -1)


def needed_tokens(
    inputs: Tensor,  # (sample, row, column) symbols
    wanted: Tensor,  # (sample, row, column), true where logits are needed
    patch: int,
) -> tuple[Tensor, Tensor]:  # (sample, slot): the keys, and the tokens that get logits
    is_key = F.pad(_patches(inputs != BACKGROUND, patch).any(-1), (1, 0), value=True)
    return is_key, F.pad(_patches(wanted, patch).any(-1), (1, 0), value=False)


def exact_pack(is_key: Tensor, is_wanted: Tensor, canvas: int, patch: int) -> Pack:
    """No token more than needed. Its shapes depend on the data, which suits a CPU."""
    is_kept = is_key | is_wanted

    def select(mask: Tensor) -> Tokens:
        samples, slots = mask.nonzero(as_tuple=True)
        rows = None if mask is is_kept else mask[is_kept].nonzero().squeeze(1)
        return Tokens(samples=samples, slots=slots, rows=rows, lengths=mask.sum(1).tolist())

    every = select(is_kept)
    return Pack(
        canvas=canvas,
        patch=patch,
        every=every,
        keys=select(is_key),
        wanted=select(is_wanted),
        task_rows=(every.slots == 0).nonzero().squeeze(1),
        is_wanted=is_wanted,
    )


def padded_pack(
    is_key: Tensor, is_wanted: Tensor, canvas: int, patch: int, blanks: Tensor, tokens: int
) -> Pack:
    """Exactly `tokens` tokens, found without waiting for the device.

    `blanks` is -1 for a real sample. The others are padding, and keep that many tokens each. They
    attend like any sample, so no row of attention's output is left unwritten.

    A sample's keys come first. Attention then sees two segments for each sample: all its tokens
    as queries with its keys, and no queries with its other tokens.
    """
    count, slots = is_key.shape
    is_key = is_key & (blanks != 0)[:, None]
    is_blank = torch.arange(slots, device=blanks.device) < blanks[:, None]
    kept = torch.stack([is_key, (is_wanted | is_blank) & ~is_key], dim=1)
    before = kept.flatten().cumsum(0)
    found = torch.searchsorted(before, torch.arange(tokens, device=blanks.device), right=True)
    key_offsets = F.pad(before[slots - 1 :: slots], (1, 0))
    query_offsets = key_offsets[::2, None].expand(count + 1, 2).flatten()[1:]
    every = Tokens(samples=found // (2 * slots), slots=found % slots, offsets=query_offsets.int())
    return Pack(
        canvas=canvas,
        patch=patch,
        every=every,
        keys=replace(every, offsets=key_offsets.int()),
        wanted=every,
        # An empty sample has no task token. It is given the last token, which is always padding.
        task_rows=key_offsets[:-1:2].clamp(max=tokens - 1),
        is_wanted=is_wanted,
    )


def _patches(canvases: Tensor, patch: int) -> Tensor:
    """(sample, row, column, …) to (sample, patch, pixel in patch, …)."""
    count, canvas, _, *rest = canvases.shape
    side = canvas // patch
    blocks = canvases.reshape(count, side, patch, side, patch, *rest).transpose(2, 3)
    return blocks.reshape(count, side**2, patch**2, *rest)


def one_hot(symbols: Tensor) -> Tensor:
    return (symbols[..., None] == torch.arange(SYMBOLS, device=symbols.device)).float()

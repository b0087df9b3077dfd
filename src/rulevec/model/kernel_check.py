"""A fused attention kernel on its own, held against attention that is written out."""

from collections.abc import Callable

import torch
from torch import Tensor

from rulevec.model.attention import Pattern, attend, written_out
from rulevec.model.backend import relative_error
from rulevec.model.dropout import Dropout, generator
from rulevec.seeds import stream

_HEADS, _DIM = 2, 64

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


def kernel_errors(pattern: Pattern, dtype: torch.dtype, p: float) -> dict[str, float]:
    """Of the output and of each gradient apart, on unit-normal q, k and v, at a dropout of `p`."""
    slots, dropout = pattern.keys.slots, Dropout(p)
    drawn = torch.empty(4, len(slots), _HEADS, _DIM, device=slots.device)
    *qkv, back = drawn.normal_(generator=generator(stream(0, "kernel"), slots.device)).to(dtype)

    def kernel(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        dropout.seed(stream(0, "kernel", "dropout"), slots.device)  # the same masks in each call
        with dropout.drawing(slots.device):
            return attend(q, k, v, pattern, dropout)

    kept = _kept(kernel, pattern, back) / (1 - p) if p else 1.0

    def plain(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return written_out(q.float(), k.float(), v.float(), lambda w: w * kept, pattern.mask)

    def computed(attention: Attention) -> list[Tensor]:
        leaves = [part.clone().requires_grad_() for part in qkv]
        out = attention(*leaves)
        return [out.detach(), *torch.autograd.grad(out, leaves, back.to(out.dtype))]

    parts = zip(("output", "dq", "dk", "dv"), computed(kernel), computed(plain), strict=True)
    return {name: relative_error([ours], [expected]) for name, ours, expected in parts}


def _kept(kernel: Attention, pattern: Pattern, like: Tensor) -> Tensor:  # (head, query, key)
    """The weights that its dropout spares. With one-hot values, the output is the weights."""
    slots, zeros = pattern.keys.slots, torch.zeros_like(like)
    weights = []
    for first in range(0, len(pattern.freqs_cis), _DIM):
        one_hot = slots[:, None, None] == torch.arange(first, first + _DIM, device=slots.device)
        weights.append(kernel(zeros, zeros, zeros + one_hot))
    return (torch.cat(weights, -1).index_select(-1, slots) > 0).transpose(0, 1)

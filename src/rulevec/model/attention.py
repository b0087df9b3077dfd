"""Attention within each sample of a pack: one function, and a kernel for each kind of device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.model.backend import Dropout, Kernel
from rulevec.model.packing import Tokens


@dataclass(frozen=True)
class Pattern:
    """Which tokens attend to which, and how each is rotated."""

    queries: Tokens
    keys: Tokens
    freqs_cis: Tensor  # (slot, pair of dims, cos | sin)
    kernel: Kernel

    @cached_property
    def query_freqs(self) -> Tensor:
        return self.freqs_cis.index_select(0, self.queries.slots)[:, None]

    @cached_property
    def key_freqs(self) -> Tensor:
        return self.freqs_cis.index_select(0, self.keys.slots)[:, None]

    @cached_property
    def mask(self) -> Tensor:  # (query, key), of a padded pack
        assert self.keys.offsets is not None
        samples, ends = self.keys.samples, self.keys.offsets[1::2]
        is_key = torch.arange(len(samples), device=samples.device) < ends[samples]
        return (samples[:, None] == samples) & is_key


def attend(
    q: Tensor,  # (query, head, dim)
    k: Tensor,  # (key, head, dim)
    v: Tensor,  # (key, head, dim)
    pattern: Pattern,
    dropout: Dropout,
) -> Tensor:  # (query, head, dim)
    kernel = exact if pattern.keys.offsets is None else KERNELS[pattern.kernel]
    return kernel(q, k, v, pattern, dropout)


def flash(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, dropout: Dropout) -> Tensor:
    """Attend by FlashAttention, which needs an Ampere card or a later one.

    torch's `varlen_attn` wraps this operator, but has no dropout, and on some cards hands the work
    to cuDNN, which builds and keeps a plan for each number of tokens.
    """
    offsets, longest = (pattern.queries.offsets, pattern.keys.offsets), len(pattern.freqs_cis)
    result: Tensor = torch.ops.aten._flash_attention_forward(
        q, k, v, *offsets, longest, longest, dropout.p, False, False
    )[0]
    return result


def memory_efficient(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, dropout: Dropout) -> Tensor:
    """Attend by the memory-efficient kernel, which also runs on older cards such as the T4.

    On packed samples this kernel's backward pass draws other dropout masks than its forward pass.
    So the dropout is applied to the values: a head loses a key for all its queries at once.
    """
    offsets, longest = (pattern.queries.offsets, pattern.keys.offsets), len(pattern.freqs_cis)
    if dropout.p:
        v = v * dropout(torch.ones_like(v[..., :1]))
    result: Tensor = torch.ops.aten._efficient_attention_forward(
        q[None], k[None], v[None], None, *offsets, longest, longest, 0.0, 0, True
    )[0]
    return result[0]


def plain(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, dropout: Dropout) -> Tensor:
    """Every query against every key, with a mask. It needs nothing but matrix products."""
    return written_out(q, k, v, dropout, pattern.mask)


def exact(q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, dropout: Dropout) -> Tensor:
    """One call for each stretch of equally long samples, so nothing is padded or masked."""
    lengths = zip(pattern.queries.lengths or (), pattern.keys.lengths or (), strict=True)
    stretches = [(len(list(equal)), *pair) for pair, equal in groupby(lengths)]
    q_sizes = [count * length for count, length, _ in stretches]
    k_sizes = [count * length for count, _, length in stretches]
    results = []
    pieces = q.split(q_sizes), k.split(k_sizes), v.split(k_sizes)
    for (count, _, _), *parts in zip(stretches, *pieces, strict=True):
        q_, k_, v_ = (part.unflatten(0, (count, -1)) for part in parts)
        if dropout.p:  # torch's would draw from its global generator
            results.append(written_out(q_, k_, v_, dropout).flatten(0, 1))
        else:
            q_, k_, v_ = (part.transpose(1, 2) for part in (q_, k_, v_))
            results.append(F.scaled_dot_product_attention(q_, k_, v_).transpose(1, 2).flatten(0, 1))
    return torch.cat(results)


def written_out(
    q: Tensor,  # (…, query, head, dim)
    k: Tensor,  # (…, key, head, dim)
    v: Tensor,  # (…, key, head, dim)
    on_weights: Callable[[Tensor], Tensor],  # of (…, head, query, key)
    mask: Tensor | None = None,
) -> Tensor:  # (…, query, head, dim)
    q, k, v = (part.transpose(-2, -3).contiguous() for part in (q, k, v))
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    return (on_weights(scores.softmax(-1)) @ v).transpose(-2, -3)


KERNELS = {"flash": flash, "memory-efficient": memory_efficient, "plain": plain}

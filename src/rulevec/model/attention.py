"""Attention within each sample of a pack: one function, two back ends."""

from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.model.packing import Tokens


def attend(
    q: Tensor,  # (query, head, dim)
    k: Tensor,  # (key, head, dim)
    v: Tensor,  # (key, head, dim)
    queries: Tokens,
    keys: Tokens,
    dropout: float = 0.0,
) -> Tensor:  # (query, head, dim)
    if not dropout and _flash_takes(q):
        return flash(q, k, v, queries, keys)
    return portable(q, k, v, queries, keys, dropout)


def _flash_takes(q: Tensor) -> bool:
    return (
        q.is_cuda
        and q.dtype == torch.bfloat16
        and q.shape[-1] % 8 == 0
        and q.shape[-1] <= 256
        and torch.backends.cuda.is_flash_attention_available()
    )


def flash(q: Tensor, k: Tensor, v: Tensor, queries: Tokens, keys: Tokens) -> Tensor:
    """One CUDA kernel for the whole pack. It has no dropout."""
    from torch.nn.attention.varlen import varlen_attn  # slow to import, and only CUDA needs it

    longest = max(queries.lengths), max(keys.lengths)
    result = varlen_attn(q, k, v, queries.offsets, keys.offsets, *longest)
    assert isinstance(result, Tensor)
    return result


def portable(
    q: Tensor, k: Tensor, v: Tensor, queries: Tokens, keys: Tokens, dropout: float = 0.0
) -> Tensor:
    """One call for each stretch of equally long samples, so nothing is padded or masked."""
    lengths = zip(queries.lengths, keys.lengths, strict=True)
    stretches = [(len(list(equal)), *pair) for pair, equal in groupby(lengths)]
    q_sizes = [count * length for count, length, _ in stretches]
    k_sizes = [count * length for count, _, length in stretches]
    results = []
    for (count, _, _), *qkv in zip(
        stretches, q.split(q_sizes), k.split(k_sizes), v.split(k_sizes), strict=True
    ):
        q_, k_, v_ = (part.unflatten(0, (count, -1)).transpose(1, 2) for part in qkv)
        result = F.scaled_dot_product_attention(q_, k_, v_, dropout_p=dropout)
        results.append(result.transpose(1, 2).flatten(0, 1))
    return torch.cat(results)

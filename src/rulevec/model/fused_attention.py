# mypy: ignore-errors
"""Flash attention with RoPE for padded packs, in Triton.

A sample has about a hundred tokens. torch's kernel is made for thousands: its tiles of 128 are half
empty, and it gathers the queries' gradient in float32 in main memory. This one has tiles of 64,
reads q, k and v where one product left them, and writes their gradients in the same layout.

Triton's annotations are not Python's types, so mypy leaves this file out.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from rulevec.model.attention import Pattern

_TILE = 64
_LAUNCH = {"num_warps": 4, "num_stages": 2}
_LOG2_E = tl.constexpr(1.4426950408889634)


def fused_attention(qkv: Tensor, pattern: Pattern) -> Tensor:
    """(token, q | k | v, head, dim), not yet rotated, to (token, head, dim)."""
    tiles = triton.cdiv(len(pattern.freqs_cis), _TILE)
    return _Attention.apply(qkv.contiguous(), pattern.query_freqs, pattern.keys.offsets, tiles)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, qkv: Tensor, freqs_cis: Tensor, offsets: Tensor, tiles: int) -> Tensor:
        tokens, _, heads, dim = qkv.shape
        qk, out = qkv.new_empty(tokens, 2, heads, dim), qkv.new_empty(tokens, heads, dim)
        log_sums = qkv.new_empty(tokens, heads, dtype=torch.float32)
        ctx.grid, ctx.sizes = (tiles * heads, len(offsets) // 2), (heads, dim, _TILE)
        _rotate_qk[triton.cdiv(tokens, 32), heads](qkv, freqs_cis, qk, tokens, heads, dim, 32)
        _forward[ctx.grid](qk, qkv, offsets, out, log_sums, *ctx.sizes, **_LAUNCH)
        ctx.save_for_backward(qk, qkv, offsets, freqs_cis, log_sums, out)
        return out

    @staticmethod
    def backward(ctx, d_out: Tensor) -> tuple[Tensor | None, ...]:
        *shared, out = ctx.saved_tensors
        d_qkv, deltas = torch.empty_like(shared[1]), torch.empty_like(shared[4])
        shared += [d_out.contiguous(), deltas, d_qkv]
        _backward_queries[ctx.grid](*shared, out, *ctx.sizes, **_LAUNCH)
        _backward_keys[ctx.grid](*shared, *ctx.sizes, **_LAUNCH)
        return d_qkv, None, None, None


@triton.jit
def _tile(base, rows, stride: tl.constexpr, dim: tl.constexpr):
    return base + rows[:, None] * stride + tl.arange(0, dim)[None, :]


@triton.jit
def _load(base, rows, end, stride: tl.constexpr, dim: tl.constexpr):
    return tl.load(_tile(base, rows, stride, dim), mask=rows[:, None] < end, other=0.0)


@triton.jit
def _store(base, rows, end, stride: tl.constexpr, dim: tl.constexpr, x):
    tl.store(_tile(base, rows, stride, dim), x.to(base.dtype.element_ty), mask=rows[:, None] < end)


@triton.jit
def _rotated(x, freqs_cis, rows, end, sign: tl.constexpr, dim: tl.constexpr, tile: tl.constexpr):
    """RoPE, or with a sign of -1 its inverse, which is also its gradient."""
    cos, sin = tl.split(tl.reshape(_load(freqs_cis, rows, end, dim, dim), (tile, dim // 2, 2)))
    a, b = tl.split(tl.reshape(x.to(tl.float32), (tile, dim // 2, 2)))
    return tl.reshape(tl.join(a * cos - sign * b * sin, sign * a * sin + b * cos), (tile, dim))


@triton.jit
def _locate(offsets, heads: tl.constexpr, tile: tl.constexpr):
    """This program's head and first row, and where its sample begins, its keys end, and it ends."""
    own = offsets + 2 * tl.program_id(1)
    start = tl.load(own)
    first = start + tl.program_id(0) // heads * tile
    return tl.program_id(0) % heads, first, start, tl.load(own + 1), tl.load(own + 2)


@triton.jit(do_not_specialize=["tokens"])
def _rotate_qk(
    qkv, freqs_cis, qk, tokens, heads: tl.constexpr, dim: tl.constexpr, tile: tl.constexpr
):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)
    for part in tl.static_range(2):
        column = (part * heads + tl.program_id(1)) * dim
        x = _load(qkv + column, rows, tokens, 3 * heads * dim, dim)
        x = _rotated(x, freqs_cis, rows, tokens, 1, dim, tile)
        _store(qk + column, rows, tokens, 2 * heads * dim, dim, x)


@triton.jit
def _forward(
    qk, qkv, offsets, out, log_sums, heads: tl.constexpr, dim: tl.constexpr, tile: tl.constexpr
):
    head, first, start, keys_end, end = _locate(offsets, heads, tile)
    if first >= end:
        return
    width: tl.constexpr = heads * dim
    rows = first + tl.arange(0, tile)
    q = _load(qk + head * dim, rows, end, 2 * width, dim)
    peak = tl.full((tile,), -float("inf"), tl.float32)
    total = tl.zeros((tile,), tl.float32)
    mixed = tl.zeros((tile, dim), tl.float32)
    for first_key in range(start, keys_end, tile):
        keys = first_key + tl.arange(0, tile)
        k = _load(qk + width + head * dim, keys, keys_end, 2 * width, dim)
        v = _load(qkv + 2 * width + head * dim, keys, keys_end, 3 * width, dim)
        scores = tl.dot(q, tl.trans(k)) * (_LOG2_E * dim**-0.5)
        scores = tl.where(keys[None, :] < keys_end, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fading = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * fading + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(v.dtype), v, mixed * fading[:, None])
        peak = new_peak
    _store(out + head * dim, rows, end, width, dim, mixed / total[:, None])
    tl.store(log_sums + rows * heads + head, peak + tl.log2(total), mask=rows < end)


@triton.jit
def _backward_queries(
    qk, qkv, offsets, freqs_cis, log_sums, d_out, deltas, d_qkv, out,
    heads: tl.constexpr, dim: tl.constexpr, tile: tl.constexpr,
):  # fmt: skip
    head, first, start, keys_end, end = _locate(offsets, heads, tile)
    if first >= end:
        return
    width: tl.constexpr = heads * dim
    rows = first + tl.arange(0, tile)
    q = _load(qk + head * dim, rows, end, 2 * width, dim)
    d_mixed = _load(d_out + head * dim, rows, end, width, dim)
    mixed = _load(out + head * dim, rows, end, width, dim)
    delta = tl.sum(d_mixed.to(tl.float32) * mixed.to(tl.float32), 1)
    tl.store(deltas + rows * heads + head, delta, mask=rows < end)
    log_sum = tl.load(log_sums + rows * heads + head, mask=rows < end, other=0.0)
    d_q = tl.zeros((tile, dim), tl.float32)
    for first_key in range(start, keys_end, tile):
        keys = first_key + tl.arange(0, tile)
        k = _load(qk + width + head * dim, keys, keys_end, 2 * width, dim)
        v = _load(qkv + 2 * width + head * dim, keys, keys_end, 3 * width, dim)
        weights = tl.exp2(tl.dot(q, tl.trans(k)) * (_LOG2_E * dim**-0.5) - log_sum[:, None])
        weights = tl.where(keys[None, :] < keys_end, weights, 0.0)
        d_scores = weights * (tl.dot(d_mixed, tl.trans(v)) - delta[:, None])
        d_q = tl.dot(d_scores.to(k.dtype), k, d_q)
    d_q = _rotated(d_q * dim**-0.5, freqs_cis, rows, end, -1, dim, tile)
    _store(d_qkv + head * dim, rows, end, 3 * width, dim, d_q)


@triton.jit
def _backward_keys(
    qk, qkv, offsets, freqs_cis, log_sums, d_out, deltas, d_qkv,
    heads: tl.constexpr, dim: tl.constexpr, tile: tl.constexpr,
):  # fmt: skip
    """A token that is no key gets a gradient of 0."""
    head, first, start, keys_end, end = _locate(offsets, heads, tile)
    if first >= end:
        return
    width: tl.constexpr = heads * dim
    keys = first + tl.arange(0, tile)
    k = _load(qk + width + head * dim, keys, keys_end, 2 * width, dim)
    v = _load(qkv + 2 * width + head * dim, keys, keys_end, 3 * width, dim)
    d_k = tl.zeros((tile, dim), tl.float32)
    d_v = tl.zeros((tile, dim), tl.float32)
    for first_row in range(start, tl.where(first < keys_end, end, start), tile):
        rows = first_row + tl.arange(0, tile)
        q = _load(qk + head * dim, rows, end, 2 * width, dim)
        d_mixed = _load(d_out + head * dim, rows, end, width, dim)
        log_sum = tl.load(log_sums + rows * heads + head, mask=rows < end, other=0.0)
        delta = tl.load(deltas + rows * heads + head, mask=rows < end, other=0.0)
        weights = tl.exp2(tl.dot(k, tl.trans(q)) * (_LOG2_E * dim**-0.5) - log_sum[None, :])
        weights = tl.where(keys[:, None] < keys_end, weights, 0.0)
        d_v = tl.dot(weights.to(q.dtype), d_mixed, d_v)
        d_scores = weights * (tl.dot(v, tl.trans(d_mixed)) - delta[None, :])
        d_k = tl.dot(d_scores.to(q.dtype), q, d_k)
    d_k = _rotated(d_k * dim**-0.5, freqs_cis, keys, end, -1, dim, tile)
    _store(d_qkv + width + head * dim, keys, end, 3 * width, dim, d_k)
    _store(d_qkv + 2 * width + head * dim, keys, end, 3 * width, dim, d_v)

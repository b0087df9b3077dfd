"""torch's fused attention operators on a CPU, with the conditions that the real ones set."""

from itertools import pairwise

import torch

from simulated.tensors import counts, state

shapes = set()
"""The tokens and segments of every call."""
faults = {}
"""By kernel: `raises`, `wrong`, or `other masks` in the backward pass."""


def _segments(name, q, k, v, q_offsets, k_offsets, longest, p, seed):
    """The slices of each segment that has queries, with its weights before and after dropout."""
    if faults.get(name) == "raises" or (name == "flash" and not state.bfloat16):
        raise RuntimeError("CUDA error: no kernel image is available\nfor this device")
    assert q.dtype == k.dtype == v.dtype
    assert q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
    assert q.shape[-1] % 8 == 0
    for tensor, offsets in ((q, q_offsets), (k, k_offsets)):
        assert (offsets.dtype, offsets.is_contiguous()) == (torch.int32, True)
        assert offsets[-1] == len(tensor), "a real kernel leaves the further rows unwritten"
        assert 0 <= offsets.diff().min() <= offsets.diff().max() <= longest <= len(tensor)
    random = torch.Generator().manual_seed(int(seed))
    scale = q.shape[-1] ** (-0.25 if faults.get(name) == "wrong" else -0.5)
    bounds = zip(pairwise(q_offsets.tolist()), pairwise(k_offsets.tolist()), strict=True)
    for rows, keys in ((slice(*a), slice(*b)) for a, b in bounds if a[1] > a[0]):
        assert keys.stop > keys.start
        weights = (torch.einsum("qhd,khd->hqk", q[rows].float(), k[keys].float()) * scale).softmax(
            -1
        )
        kept = (torch.rand(weights.shape, generator=random) >= p) / (1 - p) if p else 1.0
        yield rows, keys, weights, kept


def _forward(name, q, k, v, *layout):
    counts.update(["attention", name])
    shapes.add((len(q), len(layout[0])))
    out = torch.empty_like(q, memory_format=torch.contiguous_format)
    for rows, keys, weights, kept in _segments(name, q, k, v, *layout):
        out[rows] = torch.einsum("hqk,khd->qhd", weights * kept, v[keys].float())
    return out


def _backward(name, d_out, q, k, v, *layout):
    assert d_out.dtype == q.dtype
    d_q, d_k, d_v = (x.new_zeros(x.shape) for x in (q, k, v))
    for rows, keys, weights, kept in _segments(name, q, k, v, *layout):
        d_weights = kept * torch.einsum("qhd,khd->hqk", d_out[rows].float(), v[keys].float())
        d_scores = weights * (d_weights - (d_weights * weights).sum(-1, keepdim=True))
        d_scores = d_scores * q.shape[-1] ** -0.5
        d_q[rows] = torch.einsum("hqk,khd->qhd", d_scores, k[keys].float())
        d_k[keys] = torch.einsum("hqk,qhd->khd", d_scores, q[rows].float())
        d_v[keys] = torch.einsum("hqk,qhd->khd", weights * kept, d_out[rows].float())
    return d_q, d_k, d_v


def flash(q, k, v, q_offsets, k_offsets, longest, _, p, *__, **___):
    assert q.dtype in (torch.bfloat16, torch.float16)
    seed = torch.randint(2**31, (1,)) if p else torch.zeros(1, dtype=torch.long)
    out = _forward("flash", q, k, v, q_offsets, k_offsets, longest, p, seed)
    return out, torch.zeros(1), seed, torch.zeros(1), torch.zeros(1)


def flash_backward(
    d_out, q, k, v, _, __, q_offsets, k_offsets, longest, ___, p, causal, seed, *a, **b
):
    seed = seed + (faults.get("flash") == "other masks")
    return _backward("flash", d_out, q, k, v, q_offsets, k_offsets, longest, p, seed)


def efficient(q, k, v, bias, q_offsets, k_offsets, longest, _, p, *__, **___):
    assert not p, "with offsets, its backward pass would draw other masks"
    assert state.bfloat16 or q.dtype != torch.bfloat16
    out = _forward("memory-efficient", q[0], k[0], v[0], q_offsets, k_offsets, longest, 0, 0)
    return out[None].clone(), torch.zeros(1), torch.zeros(1), torch.zeros(1), longest, longest


def efficient_backward(d_out, q, k, v, bias, out, q_offsets, k_offsets, longest, *_, **__):
    layout = q_offsets, k_offsets, longest, 0, 0
    grads = _backward("memory-efficient", d_out[0], q[0], k[0], v[0], *layout)
    return *(grad[None].clone() for grad in grads), None


def register():
    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", flash, "CPU")
    library.impl("_flash_attention_backward", flash_backward, "CPU")
    library.impl("_efficient_attention_forward", efficient, "CPU")
    library.impl("_efficient_attention_backward", efficient_backward, "CPU")
    return library

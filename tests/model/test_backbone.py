from dataclasses import asdict, dataclass
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from helpers import random_model

from rulevec import Grid, RulevecError
from rulevec.model import attention
from rulevec.model.backbone import Architecture
from rulevec.model.batches import Output, Sample, forward, summed_losses
from rulevec.model.canvas import Placement, paint
from rulevec.model.devices import pick_device
from rulevec.model.packing import pack

SAMPLES = [
    Sample(Grid([[1, 2], [3, 4]]), Grid([[5]]), Placement(2, 1, 3), 0),
    Sample(Grid([[4, 3], [2, 1]]), Grid([[6]]), Placement(2, 1, 3), 1),
    Sample(Grid([[6]]), Grid([[7, 8, 9], [0, 1, 2]]), Placement(3, 2, 1), 2),
]


def canvases(side, device="cpu"):
    sources, targets, placements, _ = zip(*SAMPLES, strict=True)
    return (
        paint(sources, placements, side, device),
        paint(targets, placements, side, device, border=True),
    )


@pytest.mark.parametrize(
    "shape",
    [{}, {"patch": 1, "depth": 1}, {"canvas": 15, "patch": 3, "width": 24, "heads": 3, "depth": 3}],
)
def test_packed_equals_dense_in_loss_and_every_gradient(shape):
    model = random_model(**shape)
    backbone = model.backbone.requires_grad_()
    table = torch.tensor(model.embeddings.vectors, requires_grad=True)
    inputs, targets = canvases(backbone.shape.canvas)
    everything = pack(inputs, inputs >= 0, backbone.shape.patch)
    pixels = everything.gather(F.one_hot(inputs, 12).float(), everything.every)
    dense = summed_losses(Output(everything, backbone(everything, pixels, table), targets))
    output = forward(backbone, table[:, None], SAMPLES)
    packed = summed_losses(output)

    assert sum(output.pack.every.lengths) < sum(everything.every.lengths) / 2
    torch.testing.assert_close(packed, dense)
    gradients = [
        torch.autograd.grad(x.mean(), [table, *backbone.parameters()]) for x in (packed, dense)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_sample_alone_equals_it_batched(tiny, depth):
    table = torch.tensor(tiny.embeddings.vectors)[:, None].repeat(1, depth, 1)
    alone = torch.cat([forward(tiny.backbone, table, [sample]).logits for sample in SAMPLES])
    torch.testing.assert_close(forward(tiny.backbone, table, SAMPLES).logits, alone)


def test_the_backbone_runs_in_bfloat16(tiny):
    table = torch.tensor(tiny.embeddings.vectors)[:, None].repeat(1, 2, 1).requires_grad_()
    exact = summed_losses(forward(tiny.backbone, table, SAMPLES))
    with torch.autocast("cpu", torch.bfloat16):
        rough = summed_losses(forward(tiny.backbone, table, SAMPLES))
    rough.sum().backward()
    torch.testing.assert_close(rough, exact, rtol=0.02, atol=0)
    assert table.grad.abs().amax(-1).gt(0).all()


def attention_inputs(device, dtype):
    inputs, targets = canvases(12, device)
    packed = pack(inputs, targets != 10, 2)
    torch.manual_seed(0)
    q, k, v = (
        torch.randn(len(tokens.rows), 2, 16, device=device, dtype=dtype, requires_grad=True)
        for tokens in (packed.every, packed.keys, packed.keys)
    )
    return q, k, v, packed.every, packed.keys


def written_out(q, k, v, q_offsets, k_offsets, max_q, max_k):
    """What torch documents `varlen_attn` to compute from its seven positional arguments."""
    assert q_offsets.dtype == k_offsets.dtype == torch.int32
    assert (q_offsets[-1], k_offsets[-1]) == (len(q), len(k))
    assert (q_offsets.diff().max(), k_offsets.diff().max()) == (max_q, max_k)
    results = []
    for (a, b), (c, d) in zip(pairwise(q_offsets), pairwise(k_offsets), strict=True):
        weights = (torch.einsum("qhd,khd->hqk", q[a:b], k[c:d]) / q.shape[-1] ** 0.5).softmax(-1)
        results.append(torch.einsum("hqk,khd->qhd", weights, v[c:d]))
    return torch.cat(results)


def test_the_cuda_back_end_describes_the_same_attention_to_its_kernel(monkeypatch):
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", written_out)
    arguments = attention_inputs("cpu", torch.float32)
    torch.testing.assert_close(attention.flash(*arguments), attention.portable(*arguments))


@pytest.mark.cuda
def test_the_two_back_ends_agree_on_cuda():
    arguments = attention_inputs("cuda", torch.bfloat16)
    results = [back_end(*arguments) for back_end in (attention.flash, attention.portable)]
    gradients = [torch.autograd.grad(result.square().sum(), arguments[:3]) for result in results]
    torch.testing.assert_close(*results, atol=0.03, rtol=0.03)
    torch.testing.assert_close(*gradients, atol=0.1, rtol=0.05)


@pytest.mark.parametrize("shape", [{"canvas": 13}, {"heads": 3}, {"depth": 0}])
def test_an_impossible_architecture_is_refused(shape):
    with pytest.raises(RulevecError):
        random_model(**shape)


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_prefers_cuda_then_mps(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device().type == expected


def test_a_new_field_of_the_architecture_changes_a_hash_only_where_it_is_used(tiny):
    @dataclass(frozen=True, kw_only=True)
    class Later(Architecture):
        registers: int = 1

    shape = tiny.backbone.shape
    assert Later(**asdict(shape)).fingerprint() == shape.fingerprint() == "(12, 2, 16, 2, 2, 24)"
    assert Later(**asdict(shape), registers=2).fingerprint() != shape.fingerprint()

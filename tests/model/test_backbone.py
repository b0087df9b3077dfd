import copy
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import fit, mirror_task, packed, random_model

from rulevec import Grid, RulevecError
from rulevec.engine.devices import find_device
from rulevec.engine.packed import PackedPasses, pack_of
from rulevec.engine.selfcheck import relative_error
from rulevec.model.backend import Backend
from rulevec.model.canvas import BACKGROUND, Placement, Sample
from rulevec.model.passes import Passes
from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.embedding_stage import EmbeddingStage

SAMPLES = [
    Sample(Grid([[1, 2], [3, 4]]), Grid([[5]]), Placement(2, 1, 3), 0),
    Sample(Grid([[4, 3], [2, 1]]), Grid([[6]]), Placement(2, 1, 3), 1),
    Sample(Grid([[6]]), Grid([[7, 8, 9], [0, 1, 2]]), Placement(3, 2, 1), 2),
]


def logits(backbone, table, samples):
    """Over each sample's canvas, in the order given."""
    found = dict(packed(backbone).logits(table, samples))
    return torch.stack([found[sample] for sample in samples])


def with_backend(backbone, **options):
    backbone = copy.deepcopy(backbone).requires_grad_()
    backbone.backend = Backend(**options)
    return backbone


SHAPES = [
    {},
    {"patch": 1, "depth": 1},
    {"canvas": 15, "patch": 3, "width": 24, "heads": 3, "depth": 3},
]


@pytest.mark.parametrize("options", [{}, {"foreground": 7.0}, {"loss": F.multi_margin_loss}])
@pytest.mark.parametrize("attention", ["exact", "plain"])
@pytest.mark.parametrize("shape", SHAPES)
def test_packed_equals_plain_in_each_loss_and_every_gradient(shape, attention, options):
    model, found = random_model(**shape), []
    for kind in (partial(PackedPasses, token_budget=100), Passes):
        backbone = with_backend(model.backbone, attention=attention)
        table = torch.tensor(model.embeddings.vectors, requires_grad=True)
        passes = kind(backbone, model.canvas, **options)
        losses = passes.backward(table[:, None], [SAMPLES, SAMPLES[1:]])
        found.append([losses, *(weight.grad for weight in (table, *backbone.parameters()))])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


class Wrapped(torch.nn.Module):
    """It is no ViT, so it takes the plain way."""

    def __init__(self, inner):
        super().__init__()
        self.inner = copy.deepcopy(inner)

    def forward(self, canvas, embedding):
        return self.inner(canvas, embedding)


def test_the_loop_fits_and_answers_alike_through_the_plain_loss(tiny):
    class Wrap:
        def run(self, fits, loop):
            return (replace(each, backbone=Wrapped(each.backbone)) for each in fits)

    stages, grid = [EmbeddingStage(), BackboneStage()], mirror_task().test[0].input
    plain, fast = (fit(tiny, stages=first + stages, order="given") for first in ([Wrap()], []))
    assert isinstance(plain.backbone, Wrapped)
    for name, curve in fast.losses.items():
        assert plain.losses[name] == pytest.approx(curve, rel=1e-4)
    assert plain.log_probability(grid, grid) == pytest.approx(
        fast.log_probability(grid, grid), 1e-3
    )


def test_a_cpu_computes_only_the_tokens_that_are_needed(tiny):
    (batch,) = packed(tiny.backbone).micro_batches([SAMPLES])
    inputs, targets = batch.canvases(tiny.canvas)
    pack = pack_of(tiny.backbone.config, batch, inputs, targets != BACKGROUND)
    assert pack.every.lengths == [1 + 3 * 3, 1 + 3 * 3, 1 + 4 * 6]


@pytest.mark.parametrize("attention", ["exact", "plain"])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_sample_alone_equals_it_batched_and_padded(tiny, depth, attention):
    table = torch.tensor(tiny.embeddings.vectors)[:, None].repeat(1, depth, 1)
    alone = torch.cat([logits(tiny.backbone, table, [sample]) for sample in SAMPLES])
    together = logits(with_backend(tiny.backbone, attention=attention), table, SAMPLES)
    torch.testing.assert_close(together, alone)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("attention", "dtype"),
    [
        ("flash", torch.bfloat16),
        ("memory-efficient", torch.float16),
        ("memory-efficient", torch.float32),
        ("plain", torch.float32),
    ],
)
def test_each_kernel_gives_the_cpus_gradients(attention, dtype):
    if attention == "flash" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs Ampere or later")
    model = random_model(width=64, heads=1)
    found = []
    for device, options in (("cuda", {"attention": attention, "dtype": dtype}), ("cpu", {})):
        backbone = with_backend(model.backbone, **options).to(device)
        table = torch.tensor(model.embeddings.vectors, device=device, requires_grad=True)
        weights = [table, *(weight for weight in backbone.parameters() if weight.ndim > 1)]
        grads = torch.autograd.grad(
            256 * packed(backbone).losses(table[:, None], [SAMPLES]), weights
        )
        found.append([grad.cpu() for grad in grads])
    assert relative_error(*found) < 10 * torch.finfo(dtype).eps + 1e-4


@pytest.mark.parametrize("shape", [{"canvas": 13}, {"heads": 3}, {"depth": 0}])
def test_an_impossible_architecture_is_refused(shape):
    with pytest.raises(RulevecError):
        random_model(**shape)


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "cpu"), (False, False, "cpu")]
)
def test_auto_takes_cuda_or_else_the_cpu(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    assert find_device().type == expected

import copy
from dataclasses import asdict, dataclass

import pytest
import torch
import torch.nn.functional as F
from helpers import canvases, dense_logits, mean_loss, random_model

from rulevec import Grid, RulevecError
from rulevec.model.architecture import Architecture
from rulevec.model.backend import Backend, relative_error
from rulevec.model.canvas import BACKGROUND, Placement
from rulevec.model.devices import find_device
from rulevec.model.forward import batch_outputs
from rulevec.model.samples import Sample

SAMPLES = [
    Sample(Grid([[1, 2], [3, 4]]), Grid([[5]]), Placement(2, 1, 3), 0),
    Sample(Grid([[4, 3], [2, 1]]), Grid([[6]]), Placement(2, 1, 3), 1),
    Sample(Grid([[6]]), Grid([[7, 8, 9], [0, 1, 2]]), Placement(3, 2, 1), 2),
]


def logits(backbone, table, samples):
    """Over each sample's canvas, in the order given."""
    ((output, batch),) = batch_outputs(backbone, table, [samples], None)
    return output.pack.scatter(output.logits)[: len(batch.chosen)]


def with_backend(backbone, **options):
    backbone = copy.deepcopy(backbone).requires_grad_()
    backbone.backend = Backend(**options)
    return backbone


SHAPES = [
    {},
    {"patch": 1, "depth": 1},
    {"canvas": 15, "patch": 3, "width": 24, "heads": 3, "depth": 3},
]


@pytest.mark.parametrize("attention", ["exact", "plain"])
@pytest.mark.parametrize("shape", SHAPES)
def test_packed_equals_dense_in_loss_and_every_gradient(shape, attention):
    model = random_model(**shape)
    backbone = with_backend(model.backbone, attention=attention)
    table = torch.tensor(model.embeddings.vectors, requires_grad=True)
    inputs, targets = canvases(SAMPLES, backbone.config.canvas)
    everything = dense_logits(backbone, table, inputs).flatten(0, 2)
    dense = F.cross_entropy(everything, targets.flatten(), ignore_index=BACKGROUND)
    packed = mean_loss(backbone, table[:, None], SAMPLES, token_budget=100)
    torch.testing.assert_close(packed, dense)
    gradients = [torch.autograd.grad(x, [table, *backbone.parameters()]) for x in (packed, dense)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


def test_a_cpu_computes_only_the_tokens_that_are_needed(tiny):
    table = torch.tensor(tiny.embeddings.vectors)[:, None]
    ((output, _),) = batch_outputs(tiny.backbone, table, [SAMPLES], None)
    assert output.pack.every.lengths == [1 + 3 * 3, 1 + 3 * 3, 1 + 4 * 6]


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
        grads = torch.autograd.grad(256 * mean_loss(backbone, table[:, None], SAMPLES), weights)
        found.append([grad.cpu() for grad in grads])
    assert relative_error(*found) < 10 * torch.finfo(dtype).eps + 1e-4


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
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    assert find_device().type == expected


def test_a_new_field_of_the_architecture_changes_a_hash_only_where_it_is_used(tiny):
    @dataclass(frozen=True, kw_only=True)
    class Later(Architecture):
        registers: int = 1

    shape = tiny.backbone.config
    assert Later(**asdict(shape)).fingerprint() == shape.fingerprint() == "(12, 2, 16, 2, 2, 24)"
    assert Later(**asdict(shape), registers=2).fingerprint() != shape.fingerprint()

"""Against what VARC's official code computes for a small random checkpoint."""

import json

import numpy as np
import pytest
import torch
from helpers import FIXTURES, canvases, packed

import rulevec
from rulevec import Grid
from rulevec.model.canvas import Placement, Sample

PARITY = FIXTURES / "parity"
EXPECTED = dict(np.load(PARITY / "expected.npz"))
SAMPLES = [
    Sample(
        Grid(case["input"]),
        Grid(case["output"]),
        Placement(case["scale"], case["row_offset"], case["column_offset"]),
        case["task_row"],
    )
    for case in json.loads((PARITY / "cases.json").read_text())
]


def load(device="cpu"):
    model = rulevec.load_model(PARITY / "tiny-varc.pt", device=device)
    return model.backbone, torch.tensor(model.embeddings.vectors, device=device)


def assert_close(ours, name, tolerance=1e-4):
    np.testing.assert_allclose(ours.detach().cpu().numpy(), EXPECTED[name], atol=tolerance, rtol=0)


def test_canvases_are_equal():
    inputs, targets = canvases(SAMPLES, 64)
    assert_close(inputs, "input_canvas", 0)
    assert_close(targets, "target_canvas", 0)


def test_dense_logits_match():
    backbone, table = load()
    inputs = torch.tensor(EXPECTED["input_canvas"]).long()
    assert_close(backbone(inputs, table[[sample.row for sample in SAMPLES]]), "logits")


def test_packed_logits_match_wherever_there_is_a_loss():
    backbone, table = load()
    found = dict(packed(backbone).logits(table[:, None], SAMPLES))
    where = EXPECTED["target_canvas"] != 10
    official = EXPECTED["logits"].transpose(0, 2, 3, 1)[where]
    np.testing.assert_allclose(np.stack([found[s] for s in SAMPLES])[where], official, atol=1e-4)


@pytest.mark.parametrize(
    ("device", "budget", "tolerance"),
    [
        ("cpu", 1, 1e-4),
        ("cpu", 10_000, 1e-4),
        pytest.param("cuda", 10_000, 3e-2, marks=pytest.mark.cuda),
    ],
)
def test_packed_loss_and_gradients_match(device, budget, tolerance):
    """CUDA computes in bfloat16, hence its wider tolerance."""
    backbone, table = load(device)
    backbone.requires_grad_()
    table.requires_grad_()
    (loss,) = packed(backbone, budget).backward(table[:, None], [SAMPLES])
    first = backbone.blocks[0].attention
    qkv = torch.cat([layer.weight.grad for layer in (first.query, first.key, first.value)])
    assert_close(loss, "loss", tolerance)
    assert_close(table.grad, "task_table_grad", tolerance)
    assert_close(qkv, "first_qkv_grad", tolerance)
    # The gradients are small, so an absolute tolerance alone would say little.
    for ours, name in ((table.grad, "task_table_grad"), (qkv, "first_qkv_grad")):
        assert_close(ours, name, 10 * tolerance * np.abs(EXPECTED[name]).max())

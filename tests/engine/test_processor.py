"""Each way to multiply gives float32's numbers, up to its rounding."""

import json
import os
import subprocess
import sys

import pytest
import torch
from helpers import BRIEF, fit, mirror_task, state

import rulevec
from rulevec.engine import processor
from rulevec.model.backend import Backend

ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()


@pytest.fixture(autouse=True)
def every_layer_is_large(monkeypatch):
    monkeypatch.setattr(processor, "_LARGE", 0)
    monkeypatch.setattr(processor, "has_bfloat16", lambda: False)


@pytest.fixture
def hardware(monkeypatch):
    """torch multiplies bfloat16 on any CPU, slowly."""
    monkeypatch.setattr(processor, "has_bfloat16", lambda: True)
    monkeypatch.setattr(processor, "prefers_onednn", lambda: ONEDNN)


def layer_and_gradients(linear):
    generator = torch.Generator().manual_seed(0)
    shapes = [(37, 24), (40, 24), (40,), (37, 40)]
    *leaves, back = (torch.randn(s, generator=generator, requires_grad=True) for s in shapes)
    out = linear(*leaves)
    return [out.detach(), *torch.autograd.grad(out, leaves, back)]


def largest_error(found, wanted):
    return max(float((a - b).norm() / b.norm()) for a, b in zip(found, wanted, strict=True))


@pytest.mark.parametrize(("dtype", "most"), [(torch.float32, 1e-6), (torch.bfloat16, 5e-3)])
def test_a_layer_and_its_gradients_are_torchs_up_to_rounding(hardware, dtype, most):
    found = layer_and_gradients(processor.linear_for(Backend(dtype=dtype)))
    assert {each.dtype for each in found} == {torch.float32}
    error = largest_error(found, layer_and_gradients(torch.nn.functional.linear))
    assert error < most
    assert dtype == torch.float32 or error > 1e-4


def test_products_come_in_few_shapes_and_waste_little(monkeypatch):
    rows = []
    monkeypatch.setattr(processor, "emulated", lambda a, b: rows.append(len(a)) or a @ b)
    linear = processor.linear_for(Backend(dtype=torch.bfloat16))
    for count in range(1, 2049):
        assert len(linear(torch.ones(count, 2), torch.ones(2, 2), torch.ones(2))) == count
    assert len(set(rows)) <= 40
    assert sum(rows) < 1.05 * sum(range(1, 2049))


def test_the_emulation_gives_the_numbers_of_real_bfloat16(request):
    emulated = layer_and_gradients(processor.linear_for(Backend(dtype=torch.bfloat16)))
    request.getfixturevalue("hardware")
    real = layer_and_gradients(processor.linear_for(Backend(dtype=torch.bfloat16)))
    assert largest_error(emulated, real) < 3e-4


def test_both_stages_learn_in_bfloat16_as_in_float32_and_keep_float32_weights(tiny):
    steps = {"embed_steps": 8, "backbone_steps": 8, "backbone_rate": 3e-3}
    high, low = (fit(tiny, precision=name, **steps) for name in ("float32", "bfloat16"))
    for stage, curve in high.losses.items():
        assert low.losses[stage] != curve
        assert low.losses[stage] == pytest.approx(curve, rel=0.01)
    assert {weight.dtype for weight in low.backbone.parameters()} == {torch.float32}
    assert tiny.backbone.backend == Backend()


def test_auto_follows_the_hardware_and_a_run_goes_on_as_it_began(tiny, tmp_path, request):
    tasks = [mirror_task("a"), mirror_task("b", seed=1)]
    whole = rulevec.solve(tiny, tasks, **BRIEF)
    assert rulevec.solve(tiny, tasks[:1], out=tmp_path, **BRIEF).settings["precision"] == "float32"
    request.getfixturevalue("hardware")
    assert rulevec.solve(tiny, tasks, **BRIEF).settings["precision"] == "bfloat16"
    resumed = rulevec.solve(tiny, tasks, out=tmp_path, **BRIEF)
    for stage, curve in whole.results["b"].losses.items():
        assert resumed.results["b"].losses[stage] == pytest.approx(curve, rel=1e-5)


def test_a_saved_fit_predicts_in_its_own_precision(tiny, tmp_path):
    fitted, (x, y) = fit(tiny, precision="bfloat16"), mirror_task().train[0].grids
    rulevec.save_fitted(fitted, tmp_path / "fit")
    loaded = rulevec.load_fitted(tmp_path / "fit", tiny)
    assert state(loaded) == state(fitted)
    assert loaded.log_probability(x, y) == fitted.log_probability(x, y)


def test_pretraining_takes_the_precision_too(tmp_path):
    settings = {"canvas": 12, "width": 16, "depth": 1, "steps": 4, "check_every": 4, "batch": 4}
    losses = []
    for name in ("float32", "bfloat16"):
        rulevec.pretrain("small", [mirror_task()], out=tmp_path / name, precision=name, **settings)
        losses.append(json.loads((tmp_path / name / "metrics.jsonl").read_text())["loss"])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.01)


def test_a_gpu_keeps_its_checked_precision_or_takes_the_plain_way_in_float32():
    t4 = Backend(dtype=torch.float16, attention="memory-efficient", graphs=True)
    assert processor.backend_in("auto", t4) == t4
    assert processor.backend_in("float32", t4) == Backend(attention="plain")
    with pytest.raises(rulevec.RulevecError, match="precision must be auto or float32"):
        processor.backend_in("bfloat16", t4)


def test_a_library_of_either_precision_serves_without_a_fit(bundled, monkeypatch):
    monkeypatch.setattr("rulevec.tools.similar.fits.embed", None)
    task = rulevec.load_tasks("arc1/eval")["27f8ce4f"]
    assert rulevec.similar(bundled, task, precision="bfloat16")[task.id][0].id == "c3e719e8"


def test_this_machines_own_choice_solves_a_mirror():
    """The other tests hide from torch what the processor has beyond AVX2."""
    free = {name: value for name, value in os.environ.items() if name != "ONEDNN_MAX_CPU_ISA"}
    command = ["solve", "arc1/train:67a3c6ac", "--embed-steps=20", "--backbone-steps=2", "--json"]
    command += ["--embed-scale=1", "--backbone-scale=1", "--device=cpu"]
    done = subprocess.run(
        [sys.executable, "-m", "rulevec", *command], env=free, capture_output=True
    )
    assert json.loads(done.stdout)["tasks"]["67a3c6ac"]["solved"]

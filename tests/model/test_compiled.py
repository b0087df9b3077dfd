import copy
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest
import torch
from helpers import FIXTURES, fit, mirror_task
from torch._dynamo.testing import CompileCounterWithBackend

import rulevec
from rulevec.model import compiled
from rulevec.model.backend import Backend


def test_compiled_blocks_fit_the_same_and_all_shapes_and_copies_share_the_code(tiny, monkeypatch):
    counter = CompileCounterWithBackend("aot_eager")
    compile = cache(lambda f: torch.compile(f, dynamic=False, fullgraph=True, backend=counter))
    monkeypatch.setattr(compiled, "_compile", compile)
    model = replace(tiny, backbone=copy.deepcopy(tiny.backbone))
    model.backbone.backend = Backend(attention="plain")
    for block in model.backbone.blocks:
        block.__class__ = compiled.CompiledBlock
    assert fit(model).losses["backbone"] == pytest.approx(fit(tiny).losses["backbone"], rel=1e-3)
    assert (counter.frame_count, compiled.tier_used(model.device)) == (4, "compiled")
    fit(model, mirror_task(seed=1, side=9), backbone_batch=9)
    assert counter.frame_count == 4
    assert fit(model, method="embed", dropout=0.1).losses != fit(model, method="embed").losses
    assert compiled.faults[model.device] == {}


def test_the_fused_kernel_equals_plain_attention_in_tritons_interpreter():
    pytest.importorskip("triton", "3.9")  # that of 3.6 does not work with NumPy 2.4
    script = [sys.executable, FIXTURES.parent / "model/check_fused_attention.py"]
    done = subprocess.run(script, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.cuda
@pytest.mark.filterwarnings("error::rulevec.RulevecWarning")
def test_the_fastest_path_passes_its_checks_and_solves_training_tasks(monkeypatch):
    monkeypatch.setattr("rulevec.runner.plan._WORTH_COMPILING", 0)
    model, tasks = (
        rulevec.load_model(device="cuda"),
        rulevec.load_tasks("arc1/train:007bbfb7,00d62c1b"),
    )
    assert rulevec.score(rulevec.solve(model, tasks), tasks).pass_at_2.task.value == 100
    assert model.backbone.backend.graphs
    assert compiled.tier_used(model.device) != "eager"

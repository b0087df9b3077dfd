import copy
from dataclasses import replace
from functools import cache

import pytest
import torch
from helpers import fit, mirror_task

import rulevec
from rulevec.engine import compiled
from rulevec.model.backend import Backend


@pytest.fixture
def compile_with(monkeypatch):
    """Gives a model whose blocks are compiled by a backend, here on the CPU."""

    def prepare(model, backend):
        compile = cache(lambda f: torch.compile(f, dynamic=False, fullgraph=True, backend=backend))
        for name, value in (("_compile", compile), ("faults", {}), ("_passed", set())):
            monkeypatch.setattr(compiled, name, value)
        model = replace(model, backbone=copy.deepcopy(model.backbone))
        model.backbone.backend = Backend(attention="plain")
        for block in model.backbone.blocks:
            block.__class__ = compiled.CompiledBlock
        return model

    yield prepare
    torch.compiler.reset()


def test_compiled_blocks_fit_the_same_and_all_shapes_and_copies_share_the_code(tiny, compile_with):
    graphs, calls = [], []

    def backend(graph, _):
        graphs.append(graph)
        return lambda *arguments: calls.append(graph) or graph(*arguments)

    model = compile_with(tiny, backend)
    assert fit(model).losses["backbone"] == pytest.approx(fit(tiny).losses["backbone"], rel=1e-3)
    assert (len(graphs), compiled.is_used(model.device)) == (4, True)
    calls.clear()
    fit(model, mirror_task(seed=1, side=9), backbone_batch=9)
    assert (len(graphs), len(calls)) == (4, 2 * 2 * (3 + 3))  # parts, blocks and steps
    assert fit(model, method="embed", dropout=0.1).losses != fit(model, method="embed").losses
    assert compiled.faults == {}


def test_lost_gradients_of_q_and_k_show_on_the_bundled_models_sharp_attention(
    bundled, compile_with
):
    def backend(graph, _):
        def run(*arguments):
            outputs = graph(*arguments)
            return [x.detach() + 0 * x for x in outputs[:-1]] + [outputs[-1]]

        return run

    with pytest.warns(rulevec.RulevecWarning, match="compiled blocks failed .its error is 1"):
        found = fit(compile_with(bundled, backend), method="embed", embed_steps=2, embed_scale=1)
    expected = fit(bundled, method="embed", embed_steps=2, embed_scale=1)
    assert found.losses["embedding"] == pytest.approx(expected.losses["embedding"], rel=0.01)


def test_the_compilers_options_exist():
    assert set(compiled._OPTIONS) <= set(torch._inductor.list_options())

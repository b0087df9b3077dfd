"""`loss`, `trace`, `walk`, and the arithmetic of embeddings."""

import numpy as np
import pytest
import torch
from helpers import fit, mirror_task, random_model

import rulevec
from rulevec import Embedding, Embeddings, Grid, RulevecError
from rulevec.engine.packed import PackedPasses
from rulevec.model.canvas import Placement, Sample, read_answer, read_cells

TASK = mirror_task()
GRID = Grid([[1, 2, 0], [0, 3, 3], [4, 0, 5]])
MIRROR, FLIP = "67a3c6ac", "68b16354"


def test_the_loss_is_the_same_on_every_call_and_for_every_form(tiny):
    embedding, tuples = tiny.embeddings["a"], [(p.input.tolist(), p.output) for p in TASK.train]
    vectors = (embedding, embedding.vector, torch.tensor(embedding.vector, dtype=torch.float64))
    values = {float(rulevec.loss(tiny, v, p)) for v in vectors for p in (TASK, TASK.train, tuples)}
    assert len(values) == 1
    assert float(rulevec.loss(tiny, embedding, TASK, seed=1)) not in values


def test_the_losss_gradient_is_its_slope(tiny):
    vector = torch.tensor(tiny.embeddings["a"].vector, requires_grad=True)
    (gradient,) = torch.autograd.grad(rulevec.loss(tiny, vector, TASK), vector)
    step = 0.02 * gradient / gradient.norm()
    up, down = (rulevec.loss(tiny, vector.detach() + s, TASK) for s in (step, -step))
    assert float(up - down) == pytest.approx(float(2 * step @ gradient), rel=0.02)
    assert all(weight.grad is None for weight in tiny.backbone.parameters())


def test_a_rules_own_embedding_has_the_lower_loss(bundled):
    right, wrong = (rulevec.loss(bundled, bundled.embeddings[id], TASK) for id in (MIRROR, FLIP))
    assert 10 * right < wrong


@pytest.mark.parametrize(("scale", "offset"), [(1, (1, 1)), (3, (4, 7))])
def test_a_trace_equals_the_packed_path(bundled, scale, offset):
    embedding, placement = bundled.embeddings[MIRROR], Placement(scale, *offset)
    traced = rulevec.trace(bundled, embedding, GRID, scale=scale, offset=offset)
    table = torch.tensor(embedding.vector)[None, None]
    ((_, packed),) = PackedPasses(bundled.backbone, 32).logits(
        table, [Sample(GRID, GRID, placement, 0)]
    )
    assert traced.answer == read_answer(packed, placement)[0] == Grid(np.fliplr(GRID))
    torch.testing.assert_close(traced.probabilities, read_cells(packed, placement, (3, 3)))
    assert [tuple(x.shape) for x in traced.hidden] == [(257, 384)] * 10
    assert traced.attention is None


def test_a_cells_token_holds_the_state_that_gives_its_colour(tiny):
    traced = rulevec.trace(tiny, tiny.embeddings["a"], GRID, shape=(2, 3), offset=(2, 3))
    logits = tiny.backbone.head(tiny.backbone.norm(traced.hidden[-1][traced.tokens[1, 2]]))
    torch.testing.assert_close(
        logits.view(2, 2, 12)[1, 1, :10].softmax(-1), traced.probabilities[1, 2]
    )


def test_attention_falls_only_on_the_embedding_and_the_input(tiny):
    traced = rulevec.trace(tiny, tiny.embeddings["a"], GRID, attention=True, shape=(3, 3))
    for weights in traced.attention:
        torch.testing.assert_close(weights.sum(-1), torch.ones(2, 37))
        assert weights.sum((0, 1)).nonzero().ravel().tolist() == [0, *traced.tokens.unique()]


def test_hooks_that_return_what_they_got_or_nothing_change_nothing(tiny):
    plain = rulevec.trace(tiny, tiny.embeddings["a"], GRID)
    hooks = {"input": lambda x: x, "attention.0": lambda x: x, "hidden.1": lambda x: None}
    assert torch.equal(
        rulevec.trace(tiny, tiny.embeddings["a"], GRID, hooks=hooks).logits, plain.logits
    )


def test_patching_in_another_rules_activations_gives_its_answer(bundled):
    mirror, flip = (bundled.embeddings[id] for id in (MIRROR, FLIP))
    donor = rulevec.trace(bundled, flip, GRID)

    def other_token(x):
        x[0] = torch.tensor(flip.vector)
        return x

    for hooks in ({"hidden.4": lambda x: donor.hidden[4]}, {"input": other_token}):
        patched = rulevec.trace(bundled, mirror, GRID, hooks=hooks)
        assert patched.answer == Grid(np.flipud(GRID))
        assert torch.equal(patched.hidden[-1], donor.hidden[-1])


def test_without_attention_to_the_embedding_it_has_no_effect(tiny):
    def blind(weights):
        weights[..., 0] = 0
        return weights / weights.sum(-1, keepdim=True)

    hooks = dict.fromkeys(("attention.0", "attention.1"), blind)
    a, b = (rulevec.trace(tiny, tiny.embeddings[id], GRID, hooks=hooks).logits for id in "ab")
    torch.testing.assert_close(a, b)


def test_a_trace_is_differentiable_and_takes_a_tuned_backbone(tiny):
    fitted = fit(tiny, backbone_rate=0.01)
    vector = torch.tensor(fitted.embedding.vector, requires_grad=True)
    tuned, frozen = (rulevec.trace(owner, vector, GRID) for owner in (fitted, tiny))
    assert not torch.allclose(tuned.logits, frozen.logits)
    assert torch.autograd.grad(tuned.probabilities[0, 0, 0], vector)[0].abs().sum() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hooks": {"hidden.2": print}}, "N from 0 to 1"),
        ({"hooks": {"input": lambda x: x[0]}}, r"must return None or a tensor of \(37, 16\)"),
        ({"scale": 4}, "does not fit"),
        ({"shape": (3, 11)}, "does not fit"),
        ({"offset": (-1, 0)}, "offset at least 0"),
    ],
)
def test_a_trace_that_cannot_be_made_is_refused(tiny, options, message):
    with pytest.raises(RulevecError, match=message):
        rulevec.trace(tiny, tiny.embeddings["a"], GRID, **options)


def test_arithmetic_is_about_the_training_mean_and_equals_mix(tiny):
    known = tiny.embeddings
    a, b, c = known.values()
    for found, weights in (
        (0.5 * a + 0.5 * b, {"a": 0.5, "b": 0.5}),
        (a - b + c * np.float32(2), {"a": 1, "b": -1, "c": 2}),
        (sum([a, b]) / 4, {"a": 0.25, "b": 0.25}),
        (np.float64(3) * -a, {"a": -3}),
    ):
        np.testing.assert_allclose(found.vector, known.mix(weights).vector, atol=1e-6)
        assert (found.backbone, found.vector.dtype) == (known.backbone, np.float32)
    np.testing.assert_allclose((0 * fit(tiny).embedding).vector, known.centre)


def test_arithmetic_needs_one_backbone_and_a_centre(tiny):
    a = tiny.embeddings["a"]
    bare = Embedding(vector=a.vector, backbone=a.backbone, method="mine")
    np.testing.assert_allclose((a - bare).vector, tiny.embeddings.centre, atol=1e-6)
    with pytest.raises(RulevecError, match="no centre"):
        2 * bare
    with pytest.raises(RulevecError, match="different backbones"):
        a + random_model(seed=1).embeddings["a"]
    with pytest.raises(TypeError):
        a * a


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_probes_directions_are_those_that_were_planted(regression, classes):
    rng = np.random.default_rng(0)
    planted, which = np.eye(20)[:classes], np.arange(90) % classes
    numbers = rng.normal(size=(90, classes)) if regression else np.eye(classes)[which]
    vectors = numbers @ planted + 0.05 * rng.normal(size=(90, 20)) + 3 * np.eye(20)[-1]
    table = Embeddings(map(str, range(90)), vectors, centre=vectors.mean(0))
    labels = map(tuple, numbers.tolist()) if regression else (f"class {n}" for n in which)
    found = rulevec.probe(table, dict(zip(table.ids, labels, strict=True)), regression=regression)
    assert len(found.directions) == classes
    for number in range(classes):
        offset = found.directions[number if regression else f"class {number}"].vector - table.centre
        assert offset.argmax() == number
        assert offset[number] > 0.6 * np.linalg.norm(offset)


def test_a_walk_leads_from_one_rules_answer_to_the_others(bundled):
    a, b = bundled.embeddings[MIRROR], bundled.embeddings[FLIP]
    walked = rulevec.walk(bundled, a, b, GRID, points=3, views=2)
    assert walked.shares == (0, 0.5, 1)
    first, middle, last = ([c.grid for c in ranked] for ranked in walked.answers)
    assert (first[0], last[0]) == (Grid(np.fliplr(GRID)), Grid(np.flipud(GRID)))
    assert middle == [c.grid for c in rulevec.apply(bundled, 0.5 * a + 0.5 * b, GRID, views=2)]


def test_a_fit_at_depth_two_runs_whole_wherever_its_embedding_goes(tiny):
    task, brief = mirror_task(), {"method": "embed", "embed_steps": 3, "views": 2}
    fitted = rulevec.adapt(tiny, task, depth=2, **brief)
    chain, grid = fitted.vectors[0], task.test[0].input
    stored = rulevec.embed(tiny, task, depth=2, embed_steps=3).embeddings.subset([task.id])
    forms = [fitted.embedding, stored[task.id], chain.numpy(), list(chain)]
    whole = rulevec.loss(tiny, chain, task)
    assert [rulevec.loss(tiny, form, task) for form in forms] == [whole] * 4
    assert rulevec.loss(tiny, chain[1], task) != whole
    watched = rulevec.loss(tiny, chain, task, hooks={"hidden.3": lambda x: None})
    assert float(watched) == pytest.approx(float(whole), rel=1e-5)
    assert len(rulevec.trace(fitted, fitted.embedding, grid).hidden) == 4
    with pytest.raises(rulevec.RulevecError, match="chain of two"):
        rulevec.trace(fitted, chain[1], grid)
    again = rulevec.adapt(tiny, task, start=fitted.embedding, embed_rate=0, **brief)
    assert torch.equal(again.vectors[0], chain)


def test_a_chain_carries_out_two_rules_and_a_hook_acts_on_every_view(bundled):
    mirror, flip = bundled.embeddings["67a3c6ac"], bundled.embeddings["68b16354"]
    grid = np.array([[1, 2, 0], [0, 3, 3], [4, 0, 5]])
    both = rulevec.apply(bundled, [mirror, flip], grid, views=3)
    assert both[0].grid.tolist() == grid[::-1, ::-1].tolist()
    swap = {"input": lambda x: torch.cat([torch.tensor(flip.vector)[None], x[1:]])}
    hooked = rulevec.apply(bundled, mirror, grid, views=2, hooks=swap)
    assert hooked[0].grid.tolist() == grid[::-1].tolist()


def test_an_mlps_hooks_see_its_neurons_and_its_output(tiny):
    rule, mlp = tiny.embeddings["a"], tiny.backbone.blocks[1].feed_forward
    plain = rulevec.trace(tiny, rule, GRID)
    torch.testing.assert_close(mlp.linear2(plain.neurons[1]), plain.mlp[1])
    hooks = {"neurons.1": torch.zeros_like}, {"mlp.1": lambda x: mlp.linear2.bias.expand_as(x)}
    silenced, replaced = (rulevec.trace(tiny, rule, GRID, hooks=each) for each in hooks)
    torch.testing.assert_close(silenced.logits, replaced.logits)
    assert not torch.allclose(silenced.logits, plain.logits, atol=1e-3)


def test_the_lens_reads_each_block_and_ends_at_the_answer(bundled, tmp_path):
    found = rulevec.trace(bundled, bundled.embeddings[MIRROR], GRID)
    assert (len(found.lens.grids), found.lens.grids[-1]) == (10, found.answer)
    assert found.lens.grids[0] != found.answer
    torch.testing.assert_close(found.lens.probabilities[-1], found.probabilities)
    found.lens.save(tmp_path / "lens.png")
    assert (tmp_path / "lens.png").read_bytes().startswith(b"\x89PNG")
    assert "block 9" in found._repr_html_()

from collections import Counter
from dataclasses import fields

import numpy as np
import pytest
import torch
from helpers import BRIEF, GIVEN, INPUTS, fit, mirror_task, random_model, state

import rulevec
from rulevec import Grid, Pair, RulevecError, Task, adapt
from rulevec.model.backbones import hash_backbone
from rulevec.tasks.variants import SYMMETRIES
from rulevec.ttt.augmentation import free_colours, guess_changes
from rulevec.ttt.methods import Fitter
from rulevec.ttt.settings import Settings, resolve

TASK = mirror_task()
METHODS = ["embed", "full", "two-step"]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_trains_what_it_says_and_never_the_model(tiny, method):
    fitted = fit(tiny, method=method)
    unfitted = fit(tiny, method=method, embed_rate=0, backbone_rate=0)
    assert hash_backbone(tiny.backbone) == tiny.embeddings.backbone
    assert all(weight.grad is None for weight in tiny.backbone.parameters())
    assert (hash_backbone(fitted.backbone) == tiny.embeddings.backbone) == (method == "embed")
    assert not torch.equal(fitted.vectors, unfitted.vectors)
    assert fitted.embedding.method == method


def test_after_two_stages_the_views_of_both_vote(tiny):
    grid = TASK.test[0].input
    first, last, both = (
        Counter({c.grid: c.votes for c in fit(tiny, **settings, **GIVEN).predict(grid)})
        for settings in ({"method": "embed"}, {"voters": "last"}, {})
    )
    assert both == first + last
    assert first.total() > 0 < last.total()


def test_the_second_stage_leaves_the_embeddings_bit_for_bit(tiny):
    first, both = (fit(tiny, method=method, variants=3) for method in ("embed", "two-step"))
    assert torch.equal(first.vectors, both.vectors)
    assert list(both.losses) == ["embedding", "backbone"]


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_repeats_a_fit_exactly_even_with_dropout(tiny, method):
    before = torch.get_rng_state()
    first = state(fit(tiny, method=method, dropout=0.1, variants=7))
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(3)
    assert state(fit(tiny, method=method, dropout=0.1, variants=7)) == first
    assert state(fit(tiny, method=method, dropout=0.1, variants=7, seed=1)) != first


@pytest.mark.parametrize(
    "extra",
    [{}, {"dropout": 0.1}, {"starts": 2, "depth": 2}, {"embed_steps": 0, "embed_epochs": 2}],
)
def test_a_task_alone_equals_it_batched(tiny, extra):
    settings = BRIEF | {"variants": 2} | extra
    tasks = [mirror_task(str(n), seed=n, side=n, pairs=n) for n in (2, 3, 5)]
    for together in rulevec.embed(tiny, tasks, **settings).results.values():
        alone = adapt(tiny, together.task, method="embed", **settings)
        np.testing.assert_allclose(alone.vectors, together.vectors, atol=1e-4, rtol=0)
        assert alone.losses["embedding"] == pytest.approx(together.losses["embedding"], abs=1e-5)


def test_the_embedding_is_the_identity_variants_whatever_else_is_fitted(tiny):
    one, many = (fit(tiny, method="embed", variants=count) for count in (1, 6))
    np.testing.assert_allclose(many.embedding.vector, one.embedding.vector, atol=1e-4)


def test_breadth_keeps_each_variants_start_with_the_lowest_loss(tiny):
    def run(marks):
        """The marks stand in for the losses by which the starts are compared."""

        def loss(logits, targets):
            if logits.requires_grad:
                return torch.nn.functional.cross_entropy(logits, targets)
            compared.append(targets.tolist())
            return torch.tensor(marks.pop(0))

        return fit(tiny, method="embed", variants=2, starts=3, loss=loss)

    compared = []
    fitted = run([3.0, torch.nan, 1.0, 5.0, 2.0, 4.0])  # both variants of each start
    assert compared[0] == compared[2] == compared[4] != compared[1]
    assert np.array_equal(fitted.path, fitted.tried[1].path)
    assert torch.equal(fitted.vectors[0], fitted.tried[1].vectors[0])
    assert torch.equal(fitted.vectors[1], fitted.tried[2].vectors[1])
    assert len({each.embedding.vector.tobytes() for each in fitted.tried}) == 3


def test_depth_fits_both_embeddings(tiny):
    (first, second) = fit(tiny, method="embed", depth=2).vectors[0].numpy()
    for one, other in (
        (first, tiny.embeddings.centre),
        (second, tiny.embeddings.centre),
        (first, second),
    ):
        assert np.abs(one - other).max() > 0.01


def test_a_short_batch_still_takes_its_steps(tiny):
    (task,) = rulevec.load_tasks(INPUTS / "other/one-demo-one-cell.json")
    fitted = adapt(tiny, task, embed_epochs=3, embed_batch=8, backbone_steps=4, backbone_batch=8)
    assert [len(curve) for curve in fitted.losses.values()] == [1, 4]
    assert not np.array_equal(fitted.embedding.vector, tiny.embeddings.centre)


def test_the_paper_preset_is_varcs_recipe(tiny):
    fitted = adapt(tiny, TASK, preset="paper", method="full", backbone_epochs=1)
    recipe = resolve("paper", {})
    assert (recipe.backbone_epochs, recipe.backbone_rate, recipe.dropout) == (100, 3e-4, 0.1)
    assert recipe.variants * recipe.views == 510
    assert len(fitted.losses["joint"]) == 20  # 51 variants × 3 pairs, in batches of 8
    assert fitted.vectors.std() == pytest.approx(0.02, rel=0.2)


def test_the_default_preset_follows_the_device():
    assert resolve(None, {}) == resolve("quick", {})
    assert resolve(None, {}, True) == resolve("standard", {}, True) != resolve("quick", {}, True)


CHANGES = {
    "order": "given",
    "method": "full",
    "depth": 2,
    "start": "random",
    "embed_optimiser": "sgd",
    "embed_scale": 1,
    "backbone_scale": 2,
    "backbone_optimiser": "adamw",
    "backbone_augment": 0.1,
    "backbone_tokens": 700,
}


TESTED_APART = ("views", "voters", "sure", "token_budget", "starts")
TESTED_APART += ("precision", "turned_views", "backbone_clip")


@pytest.mark.parametrize("name", [f.name for f in fields(Settings) if f.name not in TESTED_APART])
def test_every_setting_changes_the_fit(tiny, name):
    base = resolve("quick", {}, **BRIEF)
    old = getattr(base, name)
    new = CHANGES.get(name) or old + (2 if isinstance(old, int) else 0.5)
    lengths = {"embed_steps": 0} if name == "embed_epochs" else {}
    lengths |= {"backbone_steps": 0} if name in ("backbone_epochs", "backbone_tokens") else {}
    assert state(fit(tiny, **{name: new}, **lengths)) != state(fit(tiny))


def test_augmentation_keeps_the_symmetries_and_colours_that_a_rule_needs(bundled):
    pairs = [
        Pair(grid, grid[:, ::-1]) for grid in np.random.default_rng(0).integers(0, 10, (3, 4, 4))
    ]
    fitted = adapt(bundled, Task("mirror", pairs), method="embed", embed_scale=1)
    (kept,) = guess_changes(fitted)
    assert [SYMMETRIES[number].transpose for number in kept.symmetries] == [False] * 4
    marked = [(Grid([[0, 5, colour]]), Grid([[2, 5, colour]])) for colour in (3, 4)]
    assert free_colours(marked) == (1, 3, 4, 6, 7, 8, 9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embed_step": 3}, "did you mean 'embed_steps'"),
        ({"method": "both"}, "one of embed, full, two-step"),
        ({"preset": "fast"}, "one of quick"),
        ({"starts": 9}, "from 1 to 8"),
        ({"views": 2.5}, "whole number"),
        ({"embed_rate": float("nan")}, "embed_rate must be"),
        ({"embed_steps": 3, "embed_epochs": 3}, "exactly one"),
        ({"plain_steps": 5}, "unknown setting"),
        ({"method": "full", "starts": 2}, "needs an embedding stage"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tiny, settings, message):
    with pytest.raises(RulevecError, match=message):
        adapt(tiny, TASK, **settings)


def test_only_adamw_is_clipped_as_the_normalized_one_knows_no_length(tiny):
    def losses(**settings):
        return fit(tiny, backbone_rate=0.01, **settings).losses["backbone"]

    def scaled(factor):
        return lambda logits, targets: factor * torch.nn.functional.cross_entropy(logits, targets)

    adamw = {"backbone_optimiser": "adamw"}
    assert losses(**adamw) != losses(backbone_clip=1e-6, **adamw)
    small, whole = (losses(loss=scaled(factor), backbone_augment=0) for factor in (2**-22, 1))
    assert np.multiply(small, 2**22) == pytest.approx(whole, rel=1e-4)


def test_a_length_in_tokens_gives_small_grids_more_steps_up_to_a_limit():
    model, stage = random_model(canvas=32), rulevec.BackboneStage(tokens=15_000)
    fitter = Fitter.of(model)
    fits = [fitter.unfitted(mirror_task(side=side)) for side in (2, 5, 15, 30)]
    assert [stage.steps_for(each, fitter.loop) for each in fits] == [100, 100, 54, 16]

"""Each seam: the default passed explicitly changes nothing, and anything else does what it says."""

import copy
import json
import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import BRIEF, files_of, fit, mirror_task, random_model, state

import rulevec
from rulevec import BackboneStage, EmbeddingStage, RulevecError
from rulevec.optim import NormalizedAdam

TASK = mirror_task()
TASKS = [mirror_task(id, seed) for seed, id in enumerate("abc")]
GRID = TASK.test[0].input


def assert_close(one, other):
    torch.testing.assert_close(one.vectors, other.vectors, atol=1e-5, rtol=0)
    assert list(one.losses) == list(other.losses)
    for stage, curve in one.losses.items():
        assert curve == pytest.approx(other.losses[stage], rel=1e-5)


@pytest.mark.parametrize("form", [np.array, torch.tensor, None])
def test_the_mean_as_a_start_changes_nothing(tiny, form):
    start = form(tiny.embeddings.centre) if form else 0 * tiny.embeddings["a"]
    assert state(fit(tiny, start=start, starts=2)) == state(fit(tiny, starts=2))


@pytest.mark.parametrize("method", ["embed", "full"])
def test_a_fit_begins_at_the_start_and_leaves_it_alone(tiny, method):
    start = torch.tensor(tiny.embeddings["b"].vector)
    fitted = fit(tiny, method=method, start=start)
    assert np.array_equal(fitted.path[0], tiny.embeddings["b"].vector)
    assert np.array_equal(start, fitted.path[0])
    assert not np.array_equal(start, fitted.path[1])


def test_a_start_of_another_backbone_or_width_is_refused(tiny):
    with pytest.raises(RulevecError, match="different backbones"):
        fit(tiny, start=random_model(seed=1).embeddings["a"])
    with pytest.raises(RulevecError, match=r"start must have the shape \(16,\)"):
        fit(tiny, start=np.zeros(3))


@pytest.mark.parametrize("method", ["embed", "full", "two-step"])
def test_on_step_sees_the_losses_and_the_path_and_changes_nothing(tiny, method):
    def meddle(step):
        steps.append(replace(step, vector=step.vector.copy()))
        step.vector[:] = 0
        return True

    steps, options = [], {"method": method, "variants": 2}
    fitted = fit(tiny, on_step=meddle, **options)
    assert state(fitted) == state(fit(tiny, **options))
    assert [(s.task, s.stage, s.step) for s in steps] == [
        ("mirror", stage, number) for stage in fitted.losses for number in range(3)
    ]
    assert [s.loss for s in steps] == pytest.approx(np.ravel(list(fitted.losses.values())))
    assert [s.lr for s in steps[-3:]] == pytest.approx(
        (0.4 if method == "embed" else 1.5e-4) * np.array([1, 0.75, 0.25])
    )
    assert fitted.path.shape == (len(steps) + 1, 16)
    assert np.array_equal(fitted.path[1:], [s.vector for s in steps])
    assert np.array_equal(fitted.path[-1], fitted.embedding.vector)


def test_on_step_tells_tasks_apart_even_if_they_are_equal(tiny):
    steps = []
    run = rulevec.embed(tiny, [*TASKS, mirror_task("twin")], on_step=steps.append, **BRIEF)
    for id, result in run.results.items():
        assert [step.loss for step in steps if step.task == id] == result.losses["embedding"]


def test_our_optimizers_passed_explicitly_change_nothing(tiny):
    adam = partial(NormalizedAdam, lr=0.4, weight_decay=0.2, spread=tiny.spread, adaptive=True)
    assert state(fit(tiny, method="embed", optimizer=adam)) == state(fit(tiny, method="embed"))
    adamw = partial(torch.optim.AdamW, lr=1.5e-4, weight_decay=0, fused=True)
    ours = fit(tiny, method="full", backbone_optimiser="adamw")
    assert state(fit(tiny, method="full", optimizer=adamw)) == state(ours)


DENSE = [name for name in torch.optim.__all__ if name[0].isupper()]
DENSE = sorted(set(DENSE) - {"Optimizer", "SparseAdam"})


@pytest.mark.parametrize("name", DENSE)
def test_any_optimizer_of_torch_trains_both_stages(tiny, name):
    def make(tensors):
        given.append([tuple(tensor.shape) for tensor in tensors])
        options = {"max_iter": 2} if name == "LBFGS" else {}
        return getattr(torch.optim, name)([t for t in tensors if t.ndim == 2], lr=0.01, **options)

    given = []
    fitted = fit(tiny, optimizer=make, variants=2)
    assert (given[0], len(given[1])) == ([(2, 16)], len(list(tiny.backbone.parameters())))
    assert not np.array_equal(fitted.path[0], fitted.path[-1])
    assert not torch.equal(fitted.backbone.head.weight, tiny.backbone.head.weight)


def test_a_step_of_sgd_is_the_gradient_of_the_public_loss(tiny):
    task = mirror_task(side=10, pairs=1)  # it fills the canvas, so there is one placement
    options = {"embed_steps": 1, "embed_noise": 0, "optimizer": partial(torch.optim.SGD, lr=2)}
    fitted = fit(tiny, task, method="embed", **options)
    start = torch.tensor(fitted.path[0], requires_grad=True)
    loss = rulevec.loss(tiny, start, task)
    loss.backward()
    assert fitted.losses["embedding"] == pytest.approx([loss.item()])
    np.testing.assert_allclose(fitted.path[1], fitted.path[0] - 2 * start.grad.numpy(), atol=1e-6)


def test_an_optimizer_that_couples_rows_does_not_couple_tasks(tiny):
    muon = partial(torch.optim.Muon, lr=0.1)
    run = rulevec.embed(tiny, TASKS, optimizer=muon, **BRIEF)
    alone = fit(tiny, TASKS[1], method="embed", optimizer=muon)
    assert np.array_equal(run.embeddings["b"].vector, alone.embedding.vector)


@pytest.mark.parametrize("options", [{}, {"method": "full"}, {"starts": 2, "depth": 2}])
def test_cross_entropy_passed_explicitly_changes_nothing(tiny, options):
    options = options | {"variants": 2, "embed_batch": 2, "token_budget": 20}
    assert_close(fit(tiny, loss=F.cross_entropy, **options), fit(tiny, **options))


def test_a_loss_gets_each_batch_whole_and_may_be_negative(tiny):
    def loss(logits, targets):
        shapes.append((tuple(logits.shape), tuple(targets.shape)))
        return -logits.softmax(-1).gather(1, targets[:, None]).mean()

    shapes = []
    fitted = fit(tiny, method="full", loss=loss, backbone_scale=1, token_budget=1)
    assert shapes == [((3 * 4 * 4, 12), (3 * 4 * 4,))] * 3
    assert max(fitted.losses["joint"]) < 0
    assert all(0 <= candidate.confidence <= 1 for candidate in fitted.predict(GRID))


@pytest.mark.parametrize(
    "seam",
    [
        {"loss": lambda logits, targets: F.cross_entropy(logits, targets, reduction="none")},
        {"loss": lambda logits, targets: torch.tensor(1.0)},
        {"loss": lambda logits, targets: 1.0},
        {"optimizer": lambda tensors: None},
        {"stages": [EmbeddingStage]},
        {"stages": ["embedding"]},
        {"stages": []},
    ],
)
def test_a_seam_that_gives_the_wrong_thing_is_named(tiny, seam):
    for call in (rulevec.adapt, rulevec.solve):
        with pytest.raises(RulevecError, match=f"{next(iter(seam))} must"):
            call(tiny, TASK, **seam, **BRIEF)


@pytest.mark.parametrize(
    ("stages", "settings"),
    [
        ([EmbeddingStage()], {"method": "embed"}),
        ([EmbeddingStage(), BackboneStage()], {}),
        (
            [BackboneStage(name="joint", trains_embeddings=True)],
            {"method": "full", "start": "mean"},
        ),
        (
            [EmbeddingStage(epochs=2, lr=0.1, starts=2), BackboneStage(steps=2, max_scale=1)],
            {"embed_steps": 0, "embed_epochs": 2, "embed_rate": 0.1, "starts": 2}
            | {"backbone_steps": 2, "backbone_scale": 1},
        ),
    ],
)
def test_our_stages_passed_explicitly_change_nothing(tiny, stages, settings):
    ours, theirs = fit(tiny, stages=stages), fit(tiny, **settings)
    assert (state(ours), ours.predict(GRID)) == (state(theirs), theirs.predict(GRID))


def test_a_stage_refuses_a_field_by_its_own_name():
    with pytest.raises(RulevecError, match="lr must be at least 0"):
        EmbeddingStage(lr=-1)
    with pytest.raises(TypeError, match="steps must be int"):
        BackboneStage(steps="3")


@dataclass
class Snap:
    """Moves the embedding to the nearest known rule, without any gradient."""

    def run(self, fits, loop):
        for each in fits:
            known = each.model.embeddings
            vector = torch.tensor(known[known.nearest(each.embedding, 1)[0].id].vector)
            yield each.after("snap", vectors=vector.expand_as(each.vectors))


def test_stages_run_in_any_order_and_each_starts_from_the_last(tiny):
    stages = [BackboneStage(), EmbeddingStage(), Snap(), EmbeddingStage(lr=0), BackboneStage(lr=0)]
    fitted, first = fit(tiny, stages=stages), fit(tiny, stages=stages[:1])
    assert [(stage.name, stage.trained) for stage in fitted.stages] == [
        ("backbone", ("backbone",)),
        ("embedding", ("embeddings",)),
        ("snap", ("embeddings",)),
        ("embedding-2", ("embeddings",)),
        ("backbone-2", ("backbone",)),
    ]
    assert fitted.embedding.vector.tolist() in tiny.embeddings.vectors.tolist()
    assert state(fitted)[1] == state(first)[1] != tiny.embeddings.backbone
    assert fitted.losses["embedding"] != fit(tiny, method="embed").losses["embedding"]
    assert (fitted.path.shape, fitted.embedding.method) == ((1 + 4 * 3 + 1, 16), "custom")


def test_a_stage_trains_only_the_parameters_that_it_asks_for(tiny):
    class HeadOnly:
        def run(self, fits, loop):
            for each in fits:
                backbone = copy.deepcopy(each.backbone)
                backbone.head.requires_grad_()
                yield BackboneStage(name="head").train(backbone, each, loop)

    before, after = tiny.backbone.state_dict(), fit(tiny, stages=[HeadOnly()]).backbone.state_dict()
    changed = [key for key in before if not torch.equal(before[key], after[key])]
    assert changed == ["head.weight", "head.bias"]


def test_a_stage_that_drops_a_task_is_refused(tiny):
    class Forgetful:
        def run(self, fits, loop):
            return []

    with pytest.raises(RulevecError, match="one Fitted for each"):
        fit(tiny, stages=[Forgetful()])


def scaled(factor):
    return lambda logits, targets: factor * F.cross_entropy(logits, targets)


SEAMS = {
    "start": (np.zeros(16), np.ones(16)),
    "loss": (scaled(1), scaled(2)),
    "optimizer": (partial(torch.optim.SGD, lr=0.1), partial(torch.optim.SGD, lr=0.2)),
    "stages": ([EmbeddingStage(steps=1), Snap()], [EmbeddingStage(steps=2), Snap()]),
}


@pytest.mark.parametrize("command", [rulevec.solve, rulevec.embed])
@pytest.mark.parametrize("name", SEAMS)
def test_a_run_records_a_seam_and_never_mixes_it_with_another_or_none(
    tiny, tmp_path, command, name
):
    one, other = ({name: value} for value in SEAMS[name])
    run = command(tiny, TASKS[:2], out=tmp_path / "with", **one, **BRIEF)
    command(tiny, TASKS[:2], out=tmp_path / "without", **BRIEF)
    assert list(json.loads((tmp_path / "with/run.json").read_text())["custom"]) == [name]
    assert rulevec.load_run(tmp_path / "with").custom == run.custom
    np.testing.assert_allclose(
        run.results["b"].vectors, fit(tiny, TASKS[1], **one).vectors, atol=1e-5
    )
    before = files_of(tmp_path)
    for folder, seam in (("with", {}), ("with", other), ("without", one)):
        with pytest.raises(RulevecError, match=f"custom {name}"):
            command(tiny, TASKS, out=tmp_path / folder, **seam, **BRIEF)
    assert files_of(tmp_path) == before
    assert len(command(tiny, TASKS, out=tmp_path / "with", **one, **BRIEF).results) == 3


def test_on_step_is_recorded_but_may_come_and_go(tiny, tmp_path):
    rulevec.embed(tiny, TASKS[:1], out=tmp_path, on_step=[].append, **BRIEF)
    assert list(rulevec.embed(tiny, TASKS, out=tmp_path, **BRIEF).custom) == ["on_step"]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "embed"},
        {"method": "full", "voters": "last"},
        {"variants": 7, "depth": 2},
        {"stages": [BackboneStage(), Snap(), EmbeddingStage(), BackboneStage(max_scale=1)]},
    ],
)
def test_a_saved_fit_predicts_the_same(tiny, tmp_path, options):
    fitted = fit(tiny, backbone_rate=0.03, backbone_steps=8, **options)
    rulevec.save_fitted(fitted, tmp_path / "fit")
    loaded = rulevec.load_fitted(tmp_path / "fit", tiny)
    assert (state(loaded), loaded.stages) == (state(fitted), fitted.stages)
    assert loaded.predict(GRID) == fitted.predict(GRID)
    assert np.array_equal(loaded.path, fitted.path)


def test_a_fit_of_the_bundled_model_is_small_and_needs_no_model_named(bundled, tmp_path):
    fitted = fit(bundled, method="embed", embed_scale=1)
    rulevec.save_fitted(fitted, tmp_path / "fit")
    assert (tmp_path / "fit").stat().st_size < 20_000
    loaded = rulevec.load_fitted(tmp_path / "fit")
    assert [c.grid for c in loaded.predict(GRID)][:1] == [fitted.predict(GRID)[0].grid]


def test_a_damaged_fit_or_another_model_is_refused(tiny, tmp_path):
    path = tmp_path / "fit"
    rulevec.save_fitted(fit(tiny), path)
    for model in (None, random_model(seed=1)):
        with pytest.raises(RulevecError, match="fitted with the model 'random'"):
            rulevec.load_fitted(path, model)
    data = path.read_bytes()
    for damaged, message in ((data[:-40] + bytes(40), "checksum"), (data[:-40], "damaged")):
        path.write_bytes(damaged)
        with pytest.raises(RulevecError, match=message):
            rulevec.load_fitted(path, tiny)


def weighted(weights):
    return lambda logits, targets: F.cross_entropy(logits, targets, weight=weights)


def keyword_only(factor):
    def loss(logits, targets, *, smoothing=factor / 10):
        return F.cross_entropy(logits, targets, label_smoothing=smoothing)

    return loss


def through(inner):
    return lambda logits, targets: inner(logits, targets)


class Tuned:
    def run(self, fits, loop):
        return BackboneStage(lr=Tuned.lr).run(fits, loop)


def tuned(n):
    Tuned.lr = n * 1e-4
    return [EmbeddingStage(), Tuned()]


LOOK_ALIKE = {
    "class weights": lambda n: {"loss": weighted(torch.linspace(1, n, 12))},
    "keyword-only default": lambda n: {"loss": keyword_only(n)},
    "inner function": lambda n: {"loss": through(scaled(n))},
    "partial": lambda n: {"loss": partial(F.cross_entropy, weight=torch.linspace(1, n, 12))},
    "optimizer": lambda n: {"optimizer": partial(torch.optim.Adam, betas=(0.9 / n, 0.999))},
    "class attribute": lambda n: {"stages": tuned(n)},
}


@pytest.mark.parametrize("name", LOOK_ALIKE)
def test_code_that_looks_alike_and_computes_something_else_is_refused(tiny, tmp_path, name):
    def embed(tasks, n, folder="run"):
        return rulevec.embed(tiny, tasks, out=tmp_path / folder, **LOOK_ALIKE[name](n), **BRIEF)

    embed(TASKS[:1], 1)
    before = files_of(tmp_path)
    with pytest.raises(RulevecError, match="was started with the custom"):
        embed(TASKS, 2)
    assert files_of(tmp_path) == before
    assert len(embed(TASKS, 1).results) == 3
    embed(TASKS[1:], 2, "other")
    with pytest.raises(RulevecError, match="was started with the custom"):
        rulevec.merge(tmp_path / "run", tmp_path / "other", out=tmp_path / "merged")


def test_code_that_draws_from_torchs_generator_resumes(tiny, tmp_path):
    def noisy(logits, targets):
        return F.cross_entropy(logits + torch.randn_like(logits), targets)

    for count in (1, 2):
        run = rulevec.embed(tiny, TASKS[:count], out=tmp_path, loss=noisy, **BRIEF)
    assert len(run.results) == 2


def test_any_changed_digit_of_a_fits_metadata_is_refused_by_name(tiny, tmp_path):
    path = tmp_path / "fit"
    rulevec.save_fitted(fit(tiny, method="embed", variants=2), path)
    data = path.read_bytes()
    header = data[8 : 8 + int.from_bytes(data[:8], "little")]
    about = re.search(rb'"about":"(\\.|[^"])*', header)
    # A float's last digits can stand for the same number.
    places = [
        8 + m.start()
        for m in re.finditer(rb"\d+", header)
        if about.start() < m.start() < about.end()
    ]
    assert len(places) > 80
    for place in places:
        digit = b"2" if data[place : place + 1] == b"1" else b"1"
        path.write_bytes(data[:place] + digit + data[place + 1 :])
        with pytest.raises(RulevecError, match=re.escape(str(path))):
            rulevec.load_fitted(path, tiny)

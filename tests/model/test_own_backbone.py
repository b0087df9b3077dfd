"""A user's own module in place of the ViT, and a ViT that a user has changed."""

import copy
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BRIEF, FIXTURES, fit, mirror_task, random_model

import rulevec
from rulevec import RulevecError, RulevecWarning
from rulevec.engine.dense import DensePasses
from rulevec.model.canvas import place
from rulevec.model.passes import Passes

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(EXAMPLES))
Looped = __import__("looped").Looped

RECIPE = {"canvas": 6, "width": 32, "steps": 250, "batch": 8, "foreground": 1.0}
TASK = mirror_task()
pytestmark = pytest.mark.filterwarnings("ignore:confidences are not calibrated")


def looped(loops=2):
    return Looped(canvas=6, width=32, patch=1, loops=loops)


class Noisy(torch.nn.Module):
    """With dropout, running statistics, a weight under two names, and no linear layer."""

    def __init__(self, gain=1):
        super().__init__()
        self.gain, self.norm = gain, torch.nn.BatchNorm2d(32)
        self.symbols = self.tied = torch.nn.Embedding(12, 32)

    def forward(self, canvas, embedding):
        x = self.norm((self.symbols(canvas) + embedding[:, None, None]).movedim(-1, 1))
        x = torch.nn.functional.dropout(x, 0.5, self.training)
        return self.gain * torch.einsum("nwrc,sw->nsrc", x, self.tied.weight)


def recolouring(colour):
    def rule(rng):
        grid = rng.integers(0, 3, (3, 3))
        return grid, np.where(grid == 1, colour, grid)

    return rule


RULES = {f"to {colour}": recolouring(colour) for colour in (4, 5, 6)}
DATA = rulevec.generate(RULES, pairs=60)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("looped") / "model"
    torch.manual_seed(0)
    rulevec.pretrain("small", DATA, out=folder, backbone=looped(), **RECIPE)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return rulevec.load_model(folder, backbone=looped())


def test_the_looped_example_is_trained_reloaded_and_finds_its_rules(model):
    tasks = rulevec.generate(RULES, split="test", seed=1)
    run = rulevec.solve(model, tasks, method="embed", embed_steps=20, views=2)
    assert rulevec.score(run, tasks).pass_at_1.task.value == 100
    nearest = [found[0].id for found in run.neighbours(model.embeddings).values()]
    assert [DATA.labels[id] for id in nearest] == [tasks.labels[id] for id in tasks.ids]
    assert len((EXAMPLES / "looped.py").read_text(encoding="utf-8").splitlines()) < 100


@pytest.mark.parametrize("budget", [1, 20, 10**4])
def test_any_budget_gives_the_plain_loss_and_its_gradients(model, budget):
    rng, pairs = np.random.default_rng(0), mirror_task(side=2, pairs=5).train
    samples = [place(p.input, p.output, n % 2, rng, 6, 0) for n, p in enumerate(pairs)]
    found = []
    for kind, more in ((Passes, ()), (DensePasses, (budget,))):
        backbone = copy.deepcopy(model.backbone).requires_grad_()
        table = torch.tensor(model.embeddings.vectors[:2, None]).requires_grad_()
        losses = kind(backbone, 6, 3.0, None, *more).backward(table, [samples[:2], samples[2:]])
        found.append([losses, table.grad, backbone.head.weight.grad])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("method", ["full", "two-step", "auto"])
def test_every_method_trains_a_copy_that_can_be_saved(model, tmp_path, method):
    fitted = fit(model, method=method, preset="thorough", sure=1)
    assert not torch.equal(fitted.backbone.head.weight, model.backbone.head.weight)
    rulevec.save_fitted(fitted, tmp_path / "fit")
    grid = TASK.test[0].input
    assert rulevec.load_fitted(tmp_path / "fit", model).predict(grid) == fitted.predict(grid)


def test_the_tools_take_it(model, cache, tmp_path):
    rule, grid = model.embeddings[DATA.ids[0]], [[1, 0, 2]] * 3
    assert rulevec.apply(model, rule, grid)[0].grid.tolist() == [[4, 0, 2]] * 3
    seen = rulevec.trace(model, rule, grid, hooks={"block": lambda x: None})
    assert (seen.answer.tolist(), len(seen.hidden)) == ([[4, 0, 2]] * 3, 2)
    cut = rulevec.loss(model, rule, DATA[0].train[:2], hooks={"block": torch.zeros_like})
    assert cut > 10 * rulevec.loss(model, rule, DATA[0].train[:2])
    task = rulevec.generate(RULES, split="test", seed=2)[1]
    rulevec.save_pack([task], cache / "mini-arc.pack")
    rulevec.build_library(model, sets=["mini-arc"], embed_steps=10, views=2)
    with pytest.warns(RulevecWarning, match="lacks"):
        assert rulevec.audit(model, task)[task.id].nearest[0].relation == "copy"
    new = rulevec.generate({"to 7": recolouring(7)}, pairs=20)
    tuned = rulevec.finetune(model, new, old=DATA, out=tmp_path / "more", steps=2, batch=2)
    assert (type(tuned.model.backbone), len(tuned.model.embeddings)) == (Looped, 4)


def test_a_folder_names_no_code_and_takes_only_its_own_backbone(folder, tmp_path):
    with pytest.raises(RulevecError, match="a backbone of its own, a 'Looped'; give a new one"):
        rulevec.load_model(folder)
    with pytest.raises(RulevecError, match=r"saved with another backbone, .* 'steps'"):
        rulevec.load_model(folder, backbone=looped(loops=3))
    with pytest.raises(RulevecError, match="leave backbone out"):
        rulevec.load_model(backbone=looped())
    with pytest.raises(RulevecError, match=r"backbone fails on canvases of \(2, 8, 8\)"):
        rulevec.pretrain("small", DATA, out=tmp_path, backbone=looped(), **RECIPE | {"canvas": 8})


def test_dropout_and_statistics_resume_and_other_code_gets_another_hash(tmp_path):
    def train(name, **options):
        torch.manual_seed(0)
        recipe = RECIPE | {"steps": 4, "backbone": Noisy()} | options
        torch.manual_seed(len(options))
        return rulevec.pretrain("small", DATA, out=tmp_path / name, **recipe).embeddings.backbone

    whole = train("whole")
    assert train("parts", minutes=1e-9) != whole == train("parts")
    again = rulevec.load_model(tmp_path / "whole", backbone=Noisy())
    assert (again.embeddings.backbone, again.backbone.norm.num_batches_tracked) == (whole, 4)
    with pytest.warns(RulevecWarning, match="does not compute what"):
        assert (
            rulevec.load_model(tmp_path / "whole", backbone=Noisy(2)).embeddings.backbone != whole
        )
    again.backbone.gain = 2
    assert fit(again).embedding.backbone != whole


def test_the_commands_take_it_by_name(cli, cli_json, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    rulevec.save_pack(DATA, "data.pack")
    Path("task.json").write_text(json.dumps(TASK.to_json()))
    own = ("--backbone", f"{EXAMPLES / 'looped.py'}:Looped")
    cli_json(
        "pretrain",
        "small",
        "--data",
        "data.pack",
        "--out",
        "m",
        "--steps",
        1,
        "--held-out",
        1,
        *own,
    )
    brief = ("--embed-steps", 1, "--backbone-steps", 1, "--views", 1)
    assert cli_json("solve", "task.json", "--model", "m", *brief, *own)["model"] == "m"
    assert "Wrote 3 embeddings" in cli("export", "m", "--out", "m.csv")[1]
    status, _, error = cli("solve", "task.json", "--model", "m", "--backbone", "absent:make")
    assert (status, "No module named 'absent'" in error) == (2, True)


@pytest.mark.parametrize("blocks", [[0, 0], [0, 1, 1]])
def test_a_repeated_block_gets_a_new_hash_computes_right_and_is_not_saved(tmp_path, blocks):
    model, untied = random_model(), random_model()
    old, own = model.embeddings.backbone, model.backbone.blocks
    model.backbone.blocks = torch.nn.ModuleList(own[n] for n in blocks)
    untied.backbone.blocks = torch.nn.ModuleList(copy.deepcopy(own[n]) for n in blocks)
    crop = rulevec.Task("crop", [rulevec.Pair(np.ones((6, 6), int), [[1]])])
    fitted = fit(model, crop, method="embed")
    assert fitted.losses == fit(untied, crop, method="embed").losses
    assert old != fitted.embedding.backbone == model.embeddings.backbone
    with pytest.raises(RulevecError, match="could not be loaded; wrap it"):
        rulevec.save_model(model, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_changed_weights_are_recorded_under_their_own_hash(tiny, tmp_path):
    changed = replace(tiny, backbone=copy.deepcopy(tiny.backbone))
    changed.backbone.head.bias.data[0] += 1
    run = rulevec.embed(changed, TASK, **BRIEF)
    rulevec.save_model(changed, tmp_path)
    assert (
        tiny.embeddings.backbone != run.backbone == rulevec.load_model(tmp_path).embeddings.backbone
    )


def test_a_stored_model_with_a_backbone_of_its_own_keeps_its_hash():
    folder = FIXTURES / "formats/model-3-own"
    stated = json.loads((folder / "model.json").read_text())["backbone"]
    assert rulevec.load_model(folder, backbone=Noisy()).embeddings.backbone == stated

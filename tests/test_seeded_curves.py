"""Twenty seeded steps of each kind of training, as release 1dde28f took them.

They pin the random streams, momentum, decay and schedules. A change to the code must leave them as
they are, so `curves.json` is never made again.
"""

import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, mirror_task

import rulevec

TASK = mirror_task(side=4)
TWENTY = {"embed_steps": 20, "backbone_steps": 20, "views": 2, "backbone_scale": 3}
TWENTY |= {"order": "given", "backbone_optimiser": "adamw", "backbone_augment": 0}
FITS = {
    "embed": {"method": "embed"},
    "full": {"method": "full", "backbone_decay": 0.1, "backbone_rate": 1e-3},
    "two-step": {"variants": 7, "backbone_rate": 1e-3, "backbone_clip": 0.1, "token_budget": 50},
    "auto": {"method": "auto", "embed_optimiser": "sgd", "foreground": 10},
    "breadth and depth": {"starts": 3, "depth": 2, "variants": 2, "embed_batch": 2},
    "random starts": {"method": "embed", "start": "random", "starts": 2},
    "dropout": {"dropout": 0.1, "variants": 2},
    "epochs": {"embed_steps": 0, "embed_epochs": 7, "backbone_steps": 0, "backbone_epochs": 20},
}

TASKS = [mirror_task(id, seed, side=2 + seed) for seed, id in enumerate("abc")]
TINY = {"canvas": 12, "patch": 2, "width": 8, "depth": 2, "heads": 2, "mlp": 12, "batch": 6}
RECIPES = {
    "small": {},
    "arc1-10m": {"variants": 7, "task_noise": 0.1, "token_budget": 60},
    "varc-18m": {"epochs": 0},
}


def fit(name):
    model = rulevec.load_model(FIXTURES / "parity/tiny-varc.pt", device="cpu")
    fitted = rulevec.adapt(model, TASK, **TWENTY | FITS[name])
    return fitted.losses | {"vector": fitted.embedding.vector.tolist()}


def pretrain(preset, out, **options):
    settings = TINY | {"steps": 20, "check_every": 1} | RECIPES[preset] | options
    model = rulevec.pretrain(preset, TASKS, out=out, device="cpu", **settings)
    rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    curves = {name: [row[name] for row in rows] for name in ("loss", "held_out_loss")}
    return curves | {"vector": model.embeddings.vectors[0].tolist()}


def assert_pinned(found, name):
    pinned = json.loads((FIXTURES / "curves.json").read_text())[name]
    assert list(found) == list(pinned)
    for key, values in pinned.items():
        np.testing.assert_allclose(found[key], values, rtol=2e-5, atol=2e-5, err_msg=key)


@pytest.mark.parametrize("name", FITS)
def test_fitting_takes_the_pinned_steps(name):
    assert_pinned(fit(name), name)


@pytest.mark.parametrize("preset", RECIPES)
def test_pretraining_takes_the_pinned_steps(preset, tmp_path):
    assert_pinned(pretrain(preset, tmp_path), preset)


def test_a_stored_checkpoint_goes_on_along_the_pinned_curve(tmp_path):
    folder = shutil.copytree(FIXTURES / "formats/pretraining-1-half-way", tmp_path / "model")
    assert_pinned(pretrain("arc1-10m", folder), "arc1-10m")

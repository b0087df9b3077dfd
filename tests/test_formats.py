"""Files that each version of each format wrote. They are never changed, and must always open."""

import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, files_of, mirror_task

import rulevec

FORMATS = FIXTURES / "formats"
TASKS = [mirror_task("a", 0), mirror_task("b", 1).without_answers()]


def test_pack_1_opens():
    tasks = rulevec.load_tasks(FORMATS / "tasks-1.pack")
    assert (list(tasks), tasks.labels) == (TASKS, {"a": "mirror", "b": (1, -2)})


def test_model_1_keeps_its_hash_and_computes_what_it_did():
    model, run = (
        rulevec.load_model(FORMATS / "pretraining-1", device="cpu"),
        rulevec.load_run(FORMATS / "run-1"),
    )
    assert (model.embeddings.ids, model.embeddings.backbone) == (("a", "b"), run.backbone)
    again = rulevec.adapt(model, TASKS[0], **run.settings)
    assert again.losses["embedding"] == pytest.approx(
        run.results["a"].losses["embedding"], rel=1e-3
    )


def test_run_1_opens_whole():
    run = rulevec.load_run(FORMATS / "run-1")
    a, b, wide = run.results.values()
    assert [a.task, b.task] == TASKS
    assert (a.vectors.shape, len(a.variants), list(a.losses)) == (
        (2, 1, 8),
        2,
        ["embedding", "backbone"],
    )
    assert sum(candidate.votes for candidate in a.candidates[0]) == 4
    assert "7×7" in wide.error
    assert run.submission() == json.loads((FORMATS / "run-1/submission.json").read_text())


def test_run_1_resumes(tmp_path):
    folder = shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    model = rulevec.load_model(FORMATS / "pretraining-1")
    rulevec.solve(
        model, [*TASKS, mirror_task("c", 2)], out=folder, **rulevec.load_run(folder).settings
    )
    assert list(rulevec.load_run(folder).results) == ["a", "b", "c", "wide"]


def test_embeddings_1_open():
    exported = rulevec.read_embeddings(FORMATS / "embeddings-1.npz")
    original = rulevec.load_run(FORMATS / "run-1").embeddings
    assert (exported.ids, exported.backbone) == (original.ids, original.backbone)
    assert np.array_equal(exported.vectors, original.vectors)
    assert np.array_equal(exported.centre, original.centre)


def test_pretraining_1_restores_its_model_from_the_checkpoint(tmp_path):
    folder = shutil.copytree(FORMATS / "pretraining-1", tmp_path / "pretraining-1")
    (folder / "weights.safetensors").unlink()
    recipe = json.loads((folder / "pretraining.json").read_text())
    settings = {k: v for k, v in recipe.items() if k not in ("format", "version", "data", "start")}
    rulevec.pretrain("small", TASKS, out=folder, device="cpu", **settings)
    assert files_of(folder) == files_of(FORMATS / "pretraining-1")

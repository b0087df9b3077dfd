"""Files that each version of each format wrote. They are never changed, and must always open."""

import base64
import gzip
import json
import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import FIXTURES, files_of, mirror_task

import rulevec
from rulevec.checkpoints.folder import _read_variants
from rulevec.experiments import table
from rulevec.tasks import larc
from rulevec.tasks.variants import Variant
from rulevec.tools.audit.audit import load_audit
from rulevec.tools.similar.files import read_library

FORMATS = FIXTURES / "formats"
TASKS = [mirror_task("a", 0), mirror_task("b", 1).without_answers()]
VARIANTS = [Variant(), Variant(transpose=True, colours=(0, 2, 1, *range(3, 10)))]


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


def test_run_1_resumes_with_the_settings_of_its_day_and_keeps_its_voters(tmp_path):
    folder = shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    stated = json.loads((folder / "run.json").read_text())["settings"]
    model = rulevec.load_model(FORMATS / "pretraining-1")
    run = rulevec.solve(model, mirror_task("c", 2), out=folder, **stated)
    assert ("voters" in stated, run.settings["voters"]) == (False, "last")
    assert sum(candidate.votes for candidate in run.results["c"].candidates[0]) <= 4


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
    stored = files_of(FORMATS / "pretraining-1")
    manifest = json.loads(stored.pop(Path("model.json"))) | {"version": 3}
    assert files_of(folder).items() >= stored.items()
    assert json.loads((folder / "model.json").read_text()).items() >= manifest.items()


def test_result_1_gets_the_confidences_that_a_new_fit_gives():
    run = rulevec.load_run(FORMATS / "run-1")
    model = rulevec.load_model(FORMATS / "pretraining-1", device="cpu")
    (new,) = rulevec.solve(model, TASKS[0], **run.settings).results["a"].candidates
    (old,) = run.results["a"].candidates
    assert [c.confidence for c in old] == pytest.approx([c.confidence for c in new], rel=1e-2)


def test_result_2_keeps_the_confidences_that_it_stored():
    (result,) = rulevec.load_run(FORMATS / "run-1-result-2").results.values()
    (path,) = (FORMATS / "run-1-result-2/tasks").iterdir()
    stored = json.loads(path.read_text())
    assert stored["version"] == 2
    expected = [[c | {"rival": False} for c in ranked] for ranked in stored["candidates"]]
    assert [[c.to_json() for c in ranked] for ranked in result.candidates] == expected


def test_exposure_1_still_knows_its_tasks_under_other_ids():
    exposure = rulevec.load_run(FORMATS / "run-1-result-2").exposure
    assert mirror_task("renamed", 0) in exposure
    assert mirror_task("new", 5) not in exposure


def test_variants_1_open():
    rows = _read_variants(FORMATS / "variants-1/variants.safetensors")
    assert (rows.variants("b"), rows.variants("c")) == (VARIANTS, [])
    assert rows.vectors.ravel().tolist() == list(range(8))


def test_descriptions_1_open(cache):
    shutil.copy(FORMATS / "descriptions-1.json", cache / "larc.json")
    assert larc.descriptions() == {"a": "Mirror each row."}


def test_results_1_keep_their_rows_when_more_are_added(tmp_path):
    path = shutil.copy(FORMATS / "results-1.json", tmp_path / "results.json")
    before = json.loads(path.read_text())["rows"]
    table.store(tmp_path, [before[0] | {"experiment": "transfer"}])
    assert json.loads(path.read_text())["rows"][:-1] == before
    assert "| lucd | probe_refit | embed |" in (tmp_path / "results.md").read_text()


def test_results_before_version_3_get_the_records_of_their_stages():
    run = rulevec.load_run(FORMATS / "run-1")
    model = rulevec.load_model(FORMATS / "pretraining-1", device="cpu")
    old, new = run.results["a"], rulevec.solve(model, TASKS[0], **run.settings).results["a"]
    assert (old.stages, old.steps_left_out, run.custom) == (new.stages, 0, {})


def test_run_1_resumes_without_the_defaults_that_its_model_has_gained(tmp_path):
    folder = shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    model = replace(rulevec.load_model(FORMATS / "pretraining-1"), defaults={"foreground": 7})
    stated = {k: v for k, v in rulevec.load_run(folder).settings.items() if k != "foreground"}
    assert (
        rulevec.solve(model, mirror_task("c", 2), out=folder, **stated).results["c"].error is None
    )


def test_model_2_keeps_its_defaults():
    defaults = rulevec.load_model(FORMATS / "model-2").defaults
    assert (defaults["foreground"], defaults["embed_optimiser"]) == (10, "sgd")


def test_run_2_and_result_3_open_and_resume(tmp_path):
    folder = shutil.copytree(FORMATS / "run-2-result-3", tmp_path / "run")
    run, model = rulevec.load_run(folder), rulevec.load_model(FORMATS / "model-2", device="cpu")
    assert [(stage.name, stage.trained) for stage in run.results["a"].stages] == [
        ("embedding", ("embeddings",)),
        ("backbone", ("backbone",)),
    ]
    settings = run.settings | {"start": model.embeddings["b"]}
    assert rulevec.solve(model, TASKS, out=folder, **settings).custom == run.custom != {}


def test_fitted_1_predicts_what_it_did():
    model = rulevec.load_model(FORMATS / "model-2", device="cpu")
    fitted = rulevec.load_fitted(FORMATS / "fitted-1.safetensors", model)
    best = fitted.predict(TASKS[0].test[0].input)[0]
    assert (best.grid.tolist(), best.votes) == ([[8, 5, 5], [8, 5, 8], [8, 8, 8]], 5)
    assert best.log_probability == pytest.approx(-12.0617, abs=1e-3)
    assert fitted.path.shape == (7, 8)


def test_reranking_1_resumes(tmp_path):
    path = shutil.copy(FORMATS / "reranking-1.json", tmp_path / "best.json.partial")
    stored, steps = json.loads(path.read_text())["done"], []
    model = rulevec.load_model(FORMATS / "model-2", device="cpu")
    answers = {id: mirror_task(id, n).test[0].output.tolist() for n, id in enumerate("ab")}
    given = {id: [{"attempt_1": [[1]], "attempt_2": grid}] for id, grid in answers.items()}
    options = {"embed_steps": 2, "backbone_steps": 2, "on_step": steps.append}
    found = rulevec.rerank(model, [given], TASKS, out=tmp_path / "best.json", **options)
    assert {step.task for step in steps} == {"b"}
    assert sorted(found["a"][0].values()) == sorted(stored["a"][0].values())


def test_labels_1_open(cache):
    shutil.copy(FORMATS / "labels-1.json", cache / "tags.json")
    assert rulevec.load_labels("tags") == {"a": "mirror", "b": ("crop", "mirror")}


@pytest.fixture
def with_library_1(cache):
    model = rulevec.load_model(FORMATS / "model-2", device="cpu")
    (folder := cache / "libraries" / model.embeddings.backbone[:16]).mkdir(parents=True)
    shutil.copy(FORMATS / "library-1.npz", folder / "library.npz")
    return model


def test_library_1_still_knows_its_tasks_and_their_statistics(with_library_1):
    first, second = rulevec.similar(with_library_1, TASKS[1], among="all")["b"]
    assert (first.id, first.set, first.relation, second.id) == ("b", "mini-arc", "copy", "a")
    assert first.similarity == pytest.approx(1)


def test_audit_1_and_finding_1_resume(with_library_1, tmp_path):
    folder, steps = shutil.copytree(FORMATS / "audit-1", tmp_path / "audit"), []
    found = rulevec.audit(with_library_1, TASKS[0], out=folder, on_step=steps.append)["a"]
    (path,) = (folder / "tasks").iterdir()
    stored = json.loads(path.read_text())["explanation"]
    opened = json.loads(json.dumps(found.explanation.to_json()))
    assert opened["nearest"].pop("looks_alike") is None
    assert ({name: opened[name] for name in stored}, steps) == (stored, [])
    assert found.checks["suspect cells"].status == "unchecked"


def test_model_3_opens_with_its_hash():
    model, manifest = rulevec.load_model(FORMATS / "model-3"), FORMATS / "model-3/model.json"
    assert model.embeddings.backbone == json.loads(manifest.read_text())["backbone"]
    assert model.defaults == rulevec.load_model(FORMATS / "model-2").defaults


def test_run_3_and_asked_1_resume_only_with_code_that_does_the_same(tmp_path):
    folder = shutil.copytree(FORMATS / "run-3", tmp_path / "run")
    run, model = rulevec.load_run(folder), rulevec.load_model(FORMATS / "model-3", device="cpu")
    assert (run.asked, list(run.results)) == ({"a", "b"}, ["a"])

    def resume(top):
        loss = partial(torch.nn.CrossEntropyLoss(torch.linspace(1, top, 12)))
        return rulevec.embed(model, TASKS, out=folder, loss=loss, **run.settings)

    with pytest.raises(rulevec.RulevecError, match="computes something else"):
        resume(3)
    assert list(resume(2).results) == ["a", "b"]


def test_fitted_2_holds_the_fit_of_fitted_1():
    model = rulevec.load_model(FORMATS / "model-2", device="cpu")
    one, two = (rulevec.load_fitted(FORMATS / f"fitted-{n}.safetensors", model) for n in (1, 2))
    assert one.predict(TASKS[0].test[0].input) == two.predict(TASKS[0].test[0].input)


@pytest.mark.parametrize("version", [2, 3])
def test_reranking_2_and_3_resume(tmp_path, version):
    if version == 2:
        shutil.copy(FORMATS / "reranking-2.json", tmp_path / "best.json.partial")
    else:
        shutil.copytree(FORMATS / "reranking-3", tmp_path / "best.json.work")
    model, steps = rulevec.load_model(FORMATS / "model-2", device="cpu"), []
    given = [{id: [{"attempt_1": [[1]], "attempt_2": [[2, 2]]}] for id in "ab"}]
    options = {"embed_steps": 2, "backbone_steps": 2}
    out = tmp_path / "best.json"
    found = rulevec.rerank(model, given, TASKS, out=out, on_step=steps.append, **options)
    assert {step.task for step in steps} == {"b"}
    assert found == rulevec.rerank(model, given, TASKS, **options)


@pytest.mark.parametrize("name", ["audit-2", "audit-2-finding-2", "audit-2-margin"])
def test_audit_2_and_audited_1_open_and_resume(with_library_1, tmp_path, name):
    folder = shutil.copytree(FORMATS / name, tmp_path / "audit")
    _, kept = load_audit(folder, with_library_1, 3)
    answers = name == "audit-2-margin"
    found = rulevec.audit(
        with_library_1, TASKS[0], out=folder, on_step=pytest.fail, answers=answers
    )["a"]
    assert found == kept["a"]
    assert found.public_copies == ("mini-arc:a",)


def test_audit_1_gives_a_report(with_library_1, tmp_path):
    rulevec.report(FORMATS / "audit-1", out=tmp_path / "audit.html", model=with_library_1)
    packed = re.search('id="data">(.*?)<', (tmp_path / "audit.html").read_text("utf-8"))[1]
    assert b"a copy of mini-arc:a" in gzip.decompress(base64.b64decode(packed))


def test_a_run_of_0_2_goes_on_with_the_backbone_stage_that_it_began_with(tmp_path):
    folder = shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    stored = rulevec.load_run(folder).settings
    changed = ("backbone_steps", "backbone_tokens", "backbone_scale", "backbone_augment")
    stated = {name: x for name, x in stored.items() if name not in (*changed, "turned_views")}
    model = rulevec.load_model(FORMATS / "pretraining-1")
    run = rulevec.solve(model, mirror_task("c", 2), out=folder, **stated)
    assert len(run.results["c"].losses["backbone"]) == stored["backbone_steps"]
    assert (run.results["c"].stages[-1].turned_views, run.results["c"].stages[-1].kept) == (0, ())


def test_run_3_keeps_its_turned_views():
    run = rulevec.load_run(FORMATS / "run-3-turned-views")
    (result,) = run.results.values()
    assert (run.views(result), result.stages[-1].kept[0].symmetries[0]) == (6, 0)


def test_library_2_and_result_4_hold_the_profiles_that_their_model_computes():
    model, library = (
        rulevec.load_model(FORMATS / "model-2"),
        read_library(FORMATS / "library-2.npz"),
    )
    result = rulevec.load_run(FORMATS / "run-3-result-4").results["a"]
    computed = profile_of(model, result.vectors[0, -1], result.task)
    assert result.profile == pytest.approx(computed, abs=2e-4)
    assert library.profiles["a"] == pytest.approx(computed, abs=0.01)

"""Files that each version of each format wrote. They are never changed, and must always open."""

import base64
import gzip
import json
import re
import shutil
from contextlib import nullcontext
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
from rulevec.ttt.settings import Settings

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
    del stated["warmup"]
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
    manifest = json.loads(stored.pop(Path("model.json"))) | {"version": 4}
    assert files_of(folder).items() >= stored.items()
    assert json.loads((folder / "model.json").read_text()).items() >= manifest.items()


def test_result_1_has_no_confidences_and_says_that_it_lacks_its_tallies():
    run = rulevec.load_run(FORMATS / "run-1")
    assert {c.confidence for c in run.results["a"].candidates[0]} == {None}
    with pytest.raises(rulevec.RulevecError, match="lacks the votes of each stage for a, b"):
        run.ranked(stage="embedding")


def test_result_2_keeps_the_confidences_that_it_stored():
    (result,) = rulevec.load_run(FORMATS / "run-1-result-2").results.values()
    (path,) = (FORMATS / "run-1-result-2/tasks").iterdir()
    stored = json.loads(path.read_text())
    assert stored["version"] == 2
    assert [[c.to_json() for c in ranked] for ranked in result.candidates] == stored["candidates"]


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
    stored = read_library(FORMATS / "library-1.npz").settings
    settings = {name: x for name, x in stored.items() if name.startswith("embed_")}
    first, second = rulevec.similar(with_library_1, TASKS[1], among="all", **settings)["b"]
    assert (first.id, first.set, first.relation, second.id) == ("b", "mini-arc", "copy", "a")
    assert first.similarity == pytest.approx(1)


def test_audit_1_and_finding_1_resume(with_library_1, tmp_path):
    folder, steps = shutil.copytree(FORMATS / "audit-1", tmp_path / "audit"), []
    found = rulevec.audit(
        with_library_1, TASKS[0], out=folder, on_step=steps.append, embed_steps=2
    )["a"]
    (path,) = (folder / "tasks").iterdir()
    stored = json.loads(path.read_text())["explanation"]
    opened = json.loads(json.dumps(found.explanation.to_json()))
    assert {opened["nearest"].pop(x) for x in ("looks_alike", "explains", "disguise")} == {None}
    assert ({name: opened[name] for name in stored}, steps) == (stored, [])
    assert found.checks["suspect cells"].status == "unchecked"


def test_model_3_opens_with_its_hash():
    model, manifest = rulevec.load_model(FORMATS / "model-3"), FORMATS / "model-3/model.json"
    assert model.embeddings.backbone == json.loads(manifest.read_text())["backbone"]
    assert model.defaults == rulevec.load_model(FORMATS / "model-2").defaults


def test_run_3_and_asked_1_open_but_do_not_resume_with_code_that_was_not_recorded(tmp_path):
    folder = shutil.copytree(FORMATS / "run-3", tmp_path / "run")
    run, model = rulevec.load_run(folder), rulevec.load_model(FORMATS / "model-3", device="cpu")
    assert (run.asked, list(run.results)) == ({"a", "b"}, ["a"])

    loss = partial(torch.nn.CrossEntropyLoss(torch.linspace(1, 2, 12)))
    with pytest.raises(rulevec.RulevecError, match="cannot be compared"):
        rulevec.embed(model, TASKS, out=folder, loss=loss, **run.settings)


@pytest.mark.parametrize("version", [2, 3])
def test_later_fitted_files_hold_the_fit_of_fitted_1(version):
    model = rulevec.load_model(FORMATS / "model-2", device="cpu")
    one, two = (
        rulevec.load_fitted(FORMATS / f"fitted-{n}.safetensors", model) for n in (1, version)
    )
    assert one.predict(TASKS[0].test[0].input) == two.predict(TASKS[0].test[0].input)


@pytest.mark.parametrize("version", [1, 2])
def test_the_single_file_of_a_reranking_before_version_3_is_left_alone(tmp_path, version):
    old = shutil.copy(FORMATS / f"reranking-{version}.json", tmp_path / "best.json.partial")
    model, given = rulevec.load_model(FORMATS / "model-2"), {"a": [{"attempt_1": [[1]]}]}
    found = rulevec.rerank(model, [given], TASKS[0], out=tmp_path / "best.json")
    assert found["a"][0]["attempt_1"] == [[1]]
    assert old.read_bytes() == (FORMATS / f"reranking-{version}.json").read_bytes()


@pytest.mark.parametrize("version", [3, 4])
def test_reranking_3_and_4_resume(tmp_path, version):
    shutil.copytree(FORMATS / f"reranking-{version}", tmp_path / "best.json.work")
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
        with_library_1, TASKS[0], out=folder, on_step=pytest.fail, answers=answers, embed_steps=2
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


def test_a_run_that_voted_on_each_cell_keeps_its_attempts_and_is_not_resumed(tmp_path):
    folder = shutil.copytree(FORMATS / "run-3-turned-views", tmp_path / "run")
    run, before = rulevec.load_run(folder), files_of(folder)
    assert run.submission() == json.loads((folder / "submission.json").read_text())
    assert run.settings["ranking"] == "by a vote on each cell"
    with pytest.raises(rulevec.RulevecError, match=r"vote on each cell.*choose another folder"):
        rulevec.solve(rulevec.load_model(FORMATS / "model-3"), TASKS, out=folder)
    assert files_of(folder) == before


def run_of_0_3(folder, **changes):
    """Copy a run of 0.3.0, as if it had been started with other settings."""
    shutil.copytree(FORMATS / "run-3-turned-views", folder)
    shutil.rmtree(folder / "tasks")
    stored = json.loads((folder / "run.json").read_text())
    stored["settings"] |= {"reach": 7.0, "second_length": 0.0} | changes
    (folder / "run.json").write_text(json.dumps(stored))
    return rulevec.load_run(folder)


PLAIN = {"turned_views": 0, "backbone_augment": 0.0}


@pytest.mark.parametrize(
    ("changes", "gone"),
    [
        ({"method": "embed", "plain_steps": 40}, None),
        (PLAIN, None),
        ({"turned_views": 0}, "augmentation"),
        (PLAIN | {"backbone_stop": 0.1}, "backbone_stop 0.1"),
        (PLAIN | {"second_length": 4.0}, "second_length 4.0"),
        (PLAIN | {"method": "auto", "backbone_tokens": 600, "backbone_steps": 0}, "reach 7.0"),
        ({"method": "embed", "warmup": 0.5}, "warmup 0.5"),
    ],
)
def test_a_run_of_0_3_resumes_only_if_its_settings_mean_the_same(tmp_path, changes, gone):
    run, model = run_of_0_3(tmp_path / "run", **changes), rulevec.load_model(FORMATS / "model-3")
    settings = {name: x for name, x in run.settings.items() if hasattr(Settings, name)}
    with pytest.raises(rulevec.RulevecError, match=gone) if gone else nullcontext():
        rulevec.solve(model, TASKS[0], out=tmp_path / "run", **settings)
    assert list(rulevec.load_run(tmp_path / "run").results) == ([] if gone else ["a"])


def test_a_run_that_gave_an_attempt_to_another_rule_opens_and_is_not_resumed(tmp_path):
    folder = shutil.copytree(FORMATS / "run-1-result-2", tmp_path / "run")
    (path,) = (folder / "tasks").iterdir()
    stored = json.loads(path.read_text())
    rival = {"grid": [[1]], "votes": 0, "log_probability": 0, "confidence": 0.4, "rival": True}
    stored["candidates"][0].insert(1, rival)
    path.write_text(json.dumps(stored))
    run = rulevec.load_run(folder)
    assert run.submission()["a"][0]["attempt_2"] == [[1]]
    with pytest.raises(rulevec.RulevecError, match="other known rules"):
        run.check_resumable(folder)


def test_library_2_and_result_4_open_although_they_hold_profiles():
    library = read_library(FORMATS / "library-2.npz")
    result = rulevec.load_run(FORMATS / "run-3-result-4").results["a"]
    assert library.embeddings["a"].vector == pytest.approx(result.vectors[0, -1], abs=0.01)


def test_model_4_keeps_its_calibration():
    weights = rulevec.load_model(FORMATS / "model-4").calibration["confidence"]
    assert weights == {"intercept": -1.0, "share_of_votes": 2.0}


def test_run_4_and_result_5_keep_each_stages_tally_and_resume(tmp_path):
    folder = shutil.copytree(FORMATS / "run-4-result-5", tmp_path / "run")
    run, model = rulevec.load_run(folder), rulevec.load_model(FORMATS / "model-4", device="cpu")
    assert (run.calibrated, list(run.results["a"].tallies[0])) == (True, ["embedding", "backbone"])
    assert run.ranked().submission() == json.loads((folder / "submission.json").read_text())
    assert list(rulevec.solve(model, TASKS, out=folder, **run.settings).results) == ["a", "b"]

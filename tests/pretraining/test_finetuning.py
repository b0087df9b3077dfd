import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import BRIEF, files_of, mirror_task

import rulevec
from rulevec import RulevecError, RulevecWarning, Task

SHAPE = {"canvas": 8, "patch": 1, "width": 32, "depth": 2, "heads": 2, "mlp": 32, "batch": 8}


def painter(colour, grid):
    return grid, grid * colour


def rules(*colours):
    draw = {f"paint{c}": lambda rng, c=c: painter(c, rng.integers(0, 2, (3, 3))) for c in colours}
    return rulevec.generate(draw, pairs=20)


def hasty(model):
    return replace(model, defaults={**model.defaults, "embed_steps": 3})


OLD, NEW = rules(2, 3, 4), rules(7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    rulevec.pretrain("small", OLD, out=path, device="cpu", steps=250, **SHAPE)
    return path


@pytest.fixture(scope="module")
def model(folder):
    return rulevec.load_model(folder, device="cpu")


def test_a_new_rule_is_learnt_and_the_old_stay_and_both_are_retrieved(model, tmp_path):
    tuned = rulevec.finetune(model, NEW, old=OLD, out=tmp_path, steps=120, rate=3e-3, batch=8)
    assert tuned.before["new"].accuracy < 20 < 90 < tuned.after["new"].accuracy
    assert tuned.after["old"].accuracy >= tuned.before["old"].accuracy > 90
    assert [(f.pairs, f.rules, f.retrieval) for f in tuned.after.values()] == [
        (20, 1, 100),
        (60, 3, 100),
    ]
    stored = rulevec.load_model(tmp_path)
    assert (stored.embeddings.ids, stored.defaults) == ((*OLD.ids, *NEW.ids), model.defaults)
    assert np.array_equal(stored.embeddings.vectors[:3], model.embeddings.vectors)
    assert NEW[0] in stored.exposure


def test_new_rows_start_from_embed_ttt_and_unrehearsed_rules_keep_their_rows(tmp_path):
    model = hasty(rulevec.pretrain("small", OLD, out=tmp_path / "a", steps=1, variants=3, **SHAPE))
    still = {"steps": 1, "rate": 0, "task_rate": 0}
    with pytest.warns(RulevecWarning, match=r"2 old rules \(paint3.* cannot be rehearsed"):
        tuned = rulevec.finetune(model, NEW, old=OLD[0], out=tmp_path / "b", **still).model
    rows = [*model.embeddings.vectors, *rulevec.embed(model, NEW, order="given").embeddings.vectors]
    assert tuned.embeddings.vectors == pytest.approx(np.array(rows), abs=1e-6)
    assert tuned.variant_rows.vectors == pytest.approx(model.variant_rows.vectors, abs=1e-6)


def test_the_command_resumes_to_the_same_model_and_prints_before_and_after(
    cli, cli_json, model, tmp_path
):
    folder = tmp_path / "start"
    rulevec.save_model(hasty(model), folder)
    unanswered = [Task(task.id, task.train) for task in NEW] + [mirror_task("wide", side=9)]
    rulevec.save_pack(unanswered, tmp_path / "new.pack")
    rulevec.save_pack(OLD[:1], tmp_path / "old.pack")
    command = ["finetune", "--data", tmp_path / "new.pack", "--old", tmp_path / "old.pack"]
    command += ["--model", folder, "--steps", 3, "--out"]
    before = files_of(folder)
    status, out, err = cli(*command, tmp_path / "legs", "--minutes", 1e-9)
    assert (status, "The same command goes on" in " ".join(out.split())) == (0, True)
    assert all(
        line in out for line in ("new rules: held-out accuracy", "old rules: self-retrieval")
    )
    assert "left out the task 'wide'" in err
    assert err.index("embedding: 2 of 2 tasks") < err.index("fine-tuning: 1 of 3 steps")
    legs, whole = (cli_json(*command, tmp_path / name) for name in ("legs", "whole"))
    assert (legs["after"], legs["after"]["new"]["pairs"]) == (whole["after"], 2)
    hashes = [json.loads((tmp_path / n / "model.json").read_text()) for n in ("legs", "whole")]
    assert hashes[0]["weights_sha256"] == hashes[1]["weights_sha256"]
    assert (cli(*command, folder)[0], files_of(folder)) == (2, before)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (OLD, {"old": OLD}, "already has rules called paint2"),
        (NEW, {}, "old must be the tasks that the model"),
        (NEW, {"old": NEW}, "has no rules called paint7"),
        (NEW, {"old": OLD, "width": 8}, "width is the model's own"),
    ],
)
def test_what_would_lose_a_rule_is_refused(model, tmp_path, data, options, message):
    with pytest.raises(RulevecError, match=message):
        rulevec.finetune(model, data, out=tmp_path, **options)


def test_pretraining_from_a_model_says_which_rules_it_drops(model, tmp_path):
    with pytest.warns(RulevecWarning, match="drops 2 rules .* finetune keeps them"):
        rulevec.pretrain("small", [OLD[0], *NEW], start=model, out=tmp_path, steps=1)


def test_another_backbones_confidences_and_library_are_not_used_silently(model, bundled):
    assert "confidence" in bundled.calibration
    for answer in (rulevec.solve, rulevec.adapt):
        with pytest.warns(RulevecWarning, match="confidences are not calibrated"):
            answer(model, NEW[0], **BRIEF)
    with pytest.warns(RulevecWarning, match="has no library"):
        rulevec.similar(model, NEW, among="all")

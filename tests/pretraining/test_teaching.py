"""Training on the family, which is drawn on the fly."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import mirror_task

import rulevec
from rulevec import Family, RulevecError, TaskSet
from rulevec.family.family import is_held_out
from rulevec.family.words import Rule
from rulevec.pretraining import data
from rulevec.pretraining.distributed import World
from rulevec.pretraining.recipes import resolve_recipe
from rulevec.pretraining.trainer import Trainer

TINY = {"canvas": 10, "patch": 2, "width": 16, "depth": 1, "heads": 2, "mlp": 16, "batch": 6}
TINY |= {"held_out": 4, "steps": 6, "check_every": 3, "variants": 3}
OLD, NEW = TaskSet([mirror_task("old")]), TaskSet([mirror_task("new", seed=1)])
FAMILY = Family()


def pretrain(out, sets, **options):
    return rulevec.pretrain("small", sets, out=out, device="cpu", **TINY | options)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return pretrain(tmp_path_factory.mktemp("base"), [OLD])


@pytest.fixture(scope="module")
def taught(base, tmp_path_factory):
    return pretrain(tmp_path_factory.mktemp("taught"), [OLD, NEW, FAMILY], start=base)


def test_teaching_keeps_the_old_rows_and_learns_new_rules_and_words(base, taught):
    assert np.array_equal(taught.embeddings["old"].vector, base.embeddings["old"].vector)
    rows = taught.variant_rows
    np.testing.assert_allclose(rows.vectors[rows.numbers["old"]], base.variant_rows.vectors[0])
    assert len(rows.variants("new")) == 3
    assert list(taught.words) == [word.text for word in FAMILY.words]
    assert any(vector.any() for vector in taught.words.values())
    assert taught.embeddings.backbone != base.embeddings.backbone


def test_the_words_are_stored_with_the_model(taught):
    stored = rulevec.load_model(taught.folder, device="cpu").words
    assert list(stored) == list(taught.words)
    assert all(np.array_equal(stored[text], taught.words[text]) for text in stored)


def test_a_stopped_teaching_resumes_to_the_same_model(base, taught, tmp_path):
    for minutes in (1e-9, None):
        model = pretrain(tmp_path, [OLD, NEW, FAMILY], start=base, minutes=minutes)
    assert model.embeddings.backbone == taught.embeddings.backbone
    assert all(np.array_equal(model.words[text], taught.words[text]) for text in model.words)


def test_a_word_that_was_edited_does_not_resume(tmp_path):
    def family(steps):
        shear = rulevec.word("layout", "shear")(lambda grid: np.roll(grid, steps, 1))
        return Family(shear)

    pretrain(tmp_path, [OLD, family(1)], minutes=1e-9)
    with pytest.raises(RulevecError, match="was started with data"):
        pretrain(tmp_path, [OLD, family(2)])


@pytest.mark.parametrize("held_out", [False, True])
def test_each_sample_follows_its_words_and_only_checks_see_held_out_rules(held_out):
    recipe = resolve_recipe("small", "cpu", batch=200, held_out=66)
    corpus = data.gather([OLD], [1], recipe, family=FAMILY)
    samples, flags = data.family_batch(corpus, recipe, 0, held_out=held_out)
    assert (len(samples), len(data.batch(corpus, recipe, 0))) == (66, 134)
    for sample, row in zip(samples, flags, strict=True):
        rule = Rule(tuple(FAMILY.words[number] for number in np.flatnonzero(row)))
        assert (rule(sample.input), is_held_out(rule)) == (sample.target, held_out)


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
def test_workers_make_the_same_batches():
    recipe = resolve_recipe("small", "cpu", **TINY)
    corpus, curves = data.gather([OLD], [1], recipe, family=FAMILY), []
    for workers in (0, 2):
        trainer = Trainer(corpus, recipe, None, World(device=torch.device("cpu")))
        trainer.workers = workers
        curves.append([float(trainer.step(step)) for step in (0, 1, 2, 5)])
    assert curves[0] == curves[1]


def test_finetune_takes_the_family_from_the_command_line(base, tmp_path, cli_json):
    rulevec.save_pack(OLD, tmp_path / "old.pack")
    rulevec.save_model(replace(base, defaults={"embed_steps": 1}), tmp_path / "base")
    flags = ["--model", tmp_path / "base", "--old", tmp_path / "old.pack", "--out", tmp_path / "m"]
    found = cli_json("finetune", "--data", "family", *flags, "--steps=2", "--held-out=2")
    assert (found["step"], "family_accuracy" in found) == (2, True)
    assert len(rulevec.load_model(tmp_path / "m").words) == len(FAMILY.words)


def test_a_users_word_is_taught_and_then_known_to_apply(base, tmp_path):
    shear = rulevec.word("layout", "shear", weight=1000)(lambda grid: np.roll(grid, 1, 1))
    family, brief = Family([shear]), replace(base, defaults={"embed_steps": 1})
    with pytest.raises(RulevecError, match="was not taught 'shear'"):
        rulevec.apply(base, family.parse("shear"), [[1, 2]])
    model = rulevec.finetune(brief, family, old=OLD, out=tmp_path, steps=3, held_out=2).model
    vector = model.embeddings.centre + model.words["shear"]
    assert model.words["shear"].any()
    by_rule, by_vector = (
        rulevec.apply(model, x, [[1, 2]]) for x in (family.parse("shear"), vector)
    )
    assert by_rule == by_vector


@pytest.mark.parametrize(
    ("sets", "options", "message"),
    [
        ([FAMILY], {}, "must hold tasks"),
        ([OLD, FAMILY, Family()], {}, "one family"),
        ([OLD, FAMILY], {"canvas": 6}, "needs a canvas of 8"),
    ],
)
def test_data_that_cannot_be_taught_is_refused(tmp_path, sets, options, message):
    with pytest.raises(RulevecError, match=message):
        pretrain(tmp_path, sets, **options)


def test_training_with_derived_rules_is_refused_and_its_model_still_opens(tmp_path):
    model = pretrain(tmp_path, [OLD], minutes=1e-9)
    manifest = tmp_path / "pretraining.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"derived": 2}))
    with pytest.raises(RulevecError, match="derived rules"):
        pretrain(tmp_path, [OLD])
    assert rulevec.load_model(tmp_path).embeddings.backbone == model.embeddings.backbone

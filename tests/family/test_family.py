"""Sentences, and the rules and tasks that a family draws."""

import json
import subprocess
import sys

import numpy as np
import pytest

import rulevec
from rulevec import Family, RulevecError
from rulevec.checkpoints import bundled
from rulevec.family.family import is_held_out
from rulevec.family.sentences import parts_by_text

FAMILY = Family()
MIRROR = "Mirror left to right"


def test_every_drawn_rule_is_read_back_from_its_sentence():
    rng = np.random.default_rng(0)
    for rule in (FAMILY.draw_rule(rng) for _ in range(2000)):
        assert FAMILY.parse(str(rule)) == rule


def test_no_two_parts_have_the_same_text():
    kinds = [word.kind for word in FAMILY.words]
    selectors, actions = kinds.count("selector"), kinds.count("action")
    others = len(kinds) - selectors - actions
    assert len(parts_by_text(FAMILY.words)) == selectors * actions + others


def test_case_spaces_and_punctuation_do_not_matter():
    rule = FAMILY.parse(" delete THE red  cells then\nzoom 2 times.\n")
    assert str(rule) == "Delete the red cells, then zoom 2 times"


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [
        ("Mirror from left to right", "did you mean 'mirror left to right'"),
        ("Paint the red cells gray", "did you mean 'paint the red cells grey'"),
        ("", "has no rule ''"),
        ("Zoom 2 times, then mirror left to right", "in another order"),
        ("Mirror left to right, then mirror top to bottom", "each at most once"),
        ("Turn red into blue and turn red into green", "replaces red twice"),
    ],
)
def test_a_faulty_sentence_is_refused_with_its_cause(sentence, cause):
    with pytest.raises(RulevecError, match=cause):
        FAMILY.parse(sentence)


def test_training_never_draws_a_held_out_rule_or_a_held_out_part():
    rng = np.random.default_rng(0)
    trained = [FAMILY.draw(rng)[0] for _ in range(400)]
    assert not any(is_held_out(rule) for rule in trained)
    assert not any(is_held_out(rulevec.Rule(part)) for rule in trained for part in rule.parts)
    held_out = map(FAMILY.parse, FAMILY.tasks(10, held_out=True).labels.values())
    assert all(map(is_held_out, held_out))


def test_the_bundled_model_knows_exactly_the_built_in_words():
    folder = bundled.folders()["taught-10m"]
    manifest = json.loads((folder / "model.json").read_bytes())
    assert manifest["words"] == [word.text for word in FAMILY.words]


@pytest.mark.parametrize("parts", [1, 2])
def test_each_pair_of_a_task_follows_its_label(parts):
    tasks = FAMILY.tasks(12, parts=parts, each=2, pairs=2, seed=3)
    assert (len(tasks), len(set(tasks.labels.values()))) == (24, 12)
    for task in tasks:
        rule = FAMILY.parse(tasks.labels[task.id])
        assert (len(rule.parts), len(task.train), len(task.test)) == (parts, 2, 1)
        assert all(rule(pair.input) == pair.output for pair in task.train + task.test)


def test_a_rules_grids_depend_on_the_seed_and_not_on_the_other_rules():
    alone = FAMILY.tasks(FAMILY.parse(MIRROR))[0].train
    assert FAMILY.tasks(["Zoom 2 times", MIRROR])[1].train == alone
    assert FAMILY.tasks(MIRROR, seed=np.int64(1))[0].train != alone


@pytest.mark.parametrize(
    ("rules", "options", "cause"),
    [
        (0, {}, "number of rules must be from 1"),
        (1, {"parts": 3}, "parts must be from 1 to 2"),
        (MIRROR, {"pairs": 0}, "pairs must be from 1"),
        (MIRROR, {"held_out": True}, "only if rules is a number"),
    ],
)
def test_tasks_refuses_numbers_that_make_no_sense(rules, options, cause):
    with pytest.raises(RulevecError, match=cause):
        FAMILY.tasks(rules, **options)


@pytest.mark.parametrize("name", ["tasks.json", "tasks.pack"])
@pytest.mark.parametrize("rules", [[MIRROR, "Zoom 2 times"], 3])
def test_generate_writes_the_tasks_with_their_sentences_as_labels(cli, tmp_path, name, rules):
    path, expected = tmp_path / name, FAMILY.tasks(rules, each=2, seed=4)
    assert cli("generate", 1, "--out", path)[0] == 0
    arguments = [rules] if isinstance(rules, int) else rules
    assert cli("generate", *arguments, "--each=2", "--seed=4", "--out", path)[0] == 0
    found = rulevec.load_tasks(path)
    assert list(found) == list(expected)
    assert found.labels == rulevec.load_labels(path) == expected.labels


@pytest.mark.parametrize("name", ["mine.json", "mine.pack", "mine.txt"])
def test_generate_keeps_a_file_that_is_not_its_own(cli, tmp_path, name):
    (tmp_path / name).write_text('{"train": []}')
    assert cli("generate", MIRROR, "--out", tmp_path / name)[0] == 2
    assert (tmp_path / name).read_text() == '{"train": []}'


def test_generate_imports_no_torch(tmp_path):
    script = (
        "import sys, rulevec.family.search; from rulevec.cli.main import main; "
        "assert main(['generate', '2', '--out', sys.argv[1]]) == 0; "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "tasks.json"], check=True)

"""Rules in words in `explain`, `similar`, the report and `apply`, and never in `solve`."""

import base64
import gzip
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import BRIEF, SHARED, mirror_task

import rulevec
from rulevec import Pair, RulevecError, Task
from rulevec.family.words import Word

MIRROR, GRID = "Mirror left to right", [[1, 2, 0, 0], [0, 3, 0, 0], [0, 0, 0, 0]]
FLAGS = ("--embed-steps=2", "--views=2", "--device=cpu")
NOISE = Task("noise", [Pair(*np.random.default_rng(n).integers(0, 10, (2, 3, 3))) for n in (0, 1)])


@pytest.fixture(scope="module")
def taught():
    return rulevec.load_model("taught-10m", device="cpu")


@pytest.fixture
def files(tiny, tmp_path):
    rulevec.save_model(tiny, tmp_path / "model")
    rulevec.save_pack([mirror_task(), NOISE], tmp_path / "tasks.pack")
    return tmp_path / "tasks.pack", "--model", tmp_path / "model", *FLAGS


def test_a_fitted_embedding_names_a_rule_of_two_parts(taught):
    sentence = "Paint the largest object grey, then mirror top to bottom"
    task = rulevec.Family().tasks(sentence, pairs=3, seed=3)[0]
    run = rulevec.embed(taught, task)
    assert rulevec.similar(taught, run).words == {task.id: sentence}
    assert rulevec.similar(replace(taught, words={}), run).words == {task.id: None}


@pytest.mark.parametrize("command", ["explain", "similar"])
def test_a_model_that_knows_no_words_still_names_a_common_rule(cli, cli_json, files, command):
    assert cli(command, *files)[1].count("In words: ") == 1
    found = cli_json(command, *files)
    mirror, noise = (x[0] if command == "similar" else x for x in found.values())
    assert (mirror["words"], mirror["other_words"], noise["words"]) == (MIRROR, None, None)


@pytest.mark.filterwarnings("ignore:random has no library")
def test_the_report_has_the_words_of_a_run_and_of_an_audit(tiny, tmp_path):
    rulevec.explain(tiny, mirror_task(), out=tmp_path / "audit", **BRIEF)
    run = rulevec.embed(tiny, [mirror_task("embedded", seed=1), NOISE], **BRIEF)
    rulevec.report(run, tmp_path / "audit", out=tmp_path / "page.html", model=tiny)
    packed = re.search(r"H4sI[\w+/=]+", (tmp_path / "page.html").read_text(encoding="utf-8"))[0]
    rows = json.loads(gzip.decompress(base64.b64decode(packed)))["rows"]
    named = {row["id"]: row["rule"]["words"] for row in rows if row["rule"]["words"]}
    assert named == {"mirror": MIRROR, "embedded": MIRROR}


@pytest.mark.parametrize("command", ["solve", "embed"])
def test_solving_runs_no_words_program(cli, files, monkeypatch, command):
    monkeypatch.setattr("rulevec.family.search.Checker", None)
    monkeypatch.setattr(Word, "__call__", None)
    status, out, _ = cli(command, *files, "--method=embed")
    assert status == 0
    assert MIRROR not in out


def test_the_backbone_carries_out_the_sum_of_a_sentences_words(taught):
    sentence = "Move the red cells 1 down, then mirror left to right"
    rule = rulevec.Family().parse(sentence)
    vector = taught.embeddings.centre + sum(taught.words[word.text] for word in rule.words)
    answers = rulevec.apply(taught, sentence, GRID, views=2)
    assert answers == rulevec.apply(taught, vector, GRID, views=2)
    assert answers == rulevec.apply(taught, rule, GRID, views=2)
    assert answers[0].grid == rule(GRID)


def test_the_apply_command_takes_a_sentence(cli_json):
    ((best, *_),) = cli_json("apply", MIRROR, "--to", GRID, "--views=2", "--device=cpu")
    assert best["grid"] == np.fliplr(GRID).tolist()


def test_apply_takes_an_id_too_and_says_what_it_does_not_know(tiny):
    assert rulevec.apply(tiny, "a", GRID) == rulevec.apply(tiny, tiny.embeddings["a"], GRID)
    with pytest.raises(RulevecError, match="not taught 'mirror left to right'; taught-10m"):
        rulevec.apply(tiny, MIRROR, GRID)
    with pytest.raises(RulevecError, match="no embedding has the id 'mirror'"):
        rulevec.apply(tiny, "mirror", GRID)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
def test_life_and_running_sums_get_no_words(taught):
    tasks = rulevec.load_tasks(f"{SHARED}/inputs/rules/benchmark.json:life,cumsum,gravity")
    words = rulevec.similar(taught, tasks, embed_steps=3).words
    assert words == {"life": None, "cumsum": None, "gravity": "Let every cell fall down"}

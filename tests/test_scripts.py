"""Each measurement at toy size, and the published tables from their committed outcomes."""

import json
import re
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import accuracy
import backbones
import confidence
import errata
import harness
import numpy as np
import offline
import pooling
import presets
import pytest
import rankings
import speed
import stages
import tallies
import verdicts
from helpers import mirror_task

import rulevec
from rulevec import load_model

ROOT = Path(__file__).parents[1]
OF_0_3 = ROOT / "benchmarks/outcomes/0.3.0"


@pytest.fixture(autouse=True)
def briefly(bundled, monkeypatch):
    model = replace(
        bundled, defaults={"embed_steps": 16, "backbone_steps": 2, "views": 4, "turned_views": 4}
    )
    monkeypatch.setattr(rulevec, "load_model", lambda *_, **__: model)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """A rule that the bundled model knows, and one that nothing can learn."""
    tasks = [mirror_task("mirror"), mirror_task("noise", seed=1)]
    pairs = [*tasks[1].train, *tasks[1].test]
    unpaired = [rulevec.Pair(a.input, b.output) for a, b in zip(pairs, pairs[::-1], strict=True)]
    tasks[1] = rulevec.Task("noise", unpaired[:3], unpaired[3:])
    path = tmp_path_factory.mktemp("toy") / "toy.json"
    path.write_text(json.dumps({task.id: task.to_json() for task in tasks}))
    return str(path)


def test_a_measurement_resumes_with_the_tasks_that_it_lacks(tmp_path):
    tasks, seen = rulevec.TaskSet(mirror_task(id) for id in "abc"), []

    def measure(group):
        seen.extend(group.ids)
        if seen == ["a", "b"]:
            raise KeyboardInterrupt
        return [{"upper": id.upper()} for id in group.ids]

    with pytest.raises(KeyboardInterrupt):
        harness.outcomes(tmp_path / "x.jsonl", tasks, measure)
    rows = harness.outcomes(tmp_path / "x.jsonl", tasks, measure)
    assert seen == ["a", "b", "b", "c"]
    assert [row["upper"] for row in rows] == ["A", "B", "C"]


def test_accuracy_tells_a_fit_from_no_fit(toy, tmp_path, capsys):
    accuracy.main(toy, ["method=embed,embed_rate=0", "method=embed"], outcomes_in=tmp_path)
    unfitted, fitted = capsys.readouterr().out.split("method=embed\n")
    assert "pass@1: 0" in unfitted
    assert "pass@1: 50" in fitted
    assert "pass@1 over method=embed,embed_rate=0: +50.0" in fitted


def test_the_manuals_scores_follow_from_the_committed_outcomes(capsys):
    presets.main()
    table = capsys.readouterr().out
    assert table.count("\n") == 7
    assert table in (ROOT / "docs/results.md").read_text(encoding="utf-8")


def test_the_manuals_control_follows_from_the_committed_outcomes(capsys, monkeypatch):
    monkeypatch.setattr(rulevec, "solve", None)
    accuracy.main("arc1/eval", ["control", "preset=quick"], "2:4", OF_0_3)
    scores = re.findall(r"pass@2: (.*)%(.*) of 100", capsys.readouterr().out)
    row = " | ".join(map("".join, scores))
    assert f"| 100 | {row} |" in (ROOT / "docs/results.md").read_text(encoding="utf-8")


def test_a_set_that_is_not_finished_gets_no_score(tmp_path):
    rows = harness.stored(harness.PUBLISHED / "conceptarc-method-embed.jsonl")
    harness.store(tmp_path / "conceptarc-method-embed.jsonl", rows)
    assert len([*presets.table(tmp_path)]) == 1
    rows.popitem()
    harness.store(tmp_path / "conceptarc-method-embed.jsonl", rows)
    assert [*presets.table(tmp_path)] == []


def test_the_manuals_comparison_of_the_methods_follows_from_the_committed_outcomes(capsys):
    stages.main()
    table = capsys.readouterr().out
    assert "| all, 509 |" in table
    assert table in (ROOT / "docs/experiments.md").read_text(encoding="utf-8")


def test_an_outcome_ranks_as_its_fit_did(toy):
    model, task = rulevec.load_model(), rulevec.load_tasks(toy)["noise"]
    (result,) = rulevec.solve(model, task, embed_steps=2).results.values()
    row = json.loads(json.dumps(tallies.row_of(result, plain_views=4)))
    (again,) = tallies.ranked(row, ["embedding", "backbone"], model.calibration["confidence"])
    for stored, fitted in zip(again[:2], result.candidates[0][:2], strict=True):
        assert stored.votes == fitted.votes
        assert stored.confidence == pytest.approx(fitted.confidence, rel=0.01)


def test_confidence_recovers_the_weights_that_made_the_outcomes():
    rng, rows = np.random.default_rng(0), []
    for votes, log_nll, log_ratio in rng.uniform((1, -3, -6), (9, 3, 0), (3000, 3)):
        log_odds = -3 + 8 * int(votes) / 16 - 0.5 * log_nll
        number = int(rng.random() > 1 / (1 + np.exp(-log_odds)))
        stage = {"views": 8, "loss ratio": np.exp(log_ratio)}
        tests = [{"one": [(number, int(votes), -float(np.exp(log_nll)))]}]
        rows.append({"stages": {"one": stage}, "tests": tests})
    assert list(confidence.fit(rows).values()) == pytest.approx([-3, 8, -0.5, 0], rel=0.1, abs=0.1)


def test_the_bundled_confidence_follows_from_the_committed_outcomes(capsys):
    confidence.main(
        [
            *OF_0_3.glob("arc1-eval-preset-*"),
            OF_0_3.parent / "teaching-arc1-eval-even-two-step-arc1-10m.jsonl",
        ]
    )
    weights = json.loads(capsys.readouterr().out)["confidence"]
    assert weights == pytest.approx(load_model("arc1-10m").calibration["confidence"], abs=0.02)
    confidence.main([OF_0_3.parent / "teaching-arc1-eval-even-two-step-taught-10m.jsonl"])
    weights = json.loads(capsys.readouterr().out)["confidence"]
    assert weights == pytest.approx(load_model().calibration["confidence"], abs=0.02)


def test_the_manuals_table_of_rankings_follows_from_the_committed_outcomes(capsys):
    rankings.main()
    rows = re.findall(r"^\|.*", capsys.readouterr().out, re.MULTILINE)
    manual = (ROOT / "docs/method.md").read_text(encoding="utf-8")
    assert [row for row in rows if row not in manual] == [] != rows


def test_errata_are_put_back_and_named(toy, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(rulevec, "load_model", load_model)
    wrong = (mirror_task().train[1].output[0][2] + 1) % 10
    line = {"task": f"{toy}:mirror", "cells": [["train", 1, "output", 0, 2, wrong]]}
    (tmp_path / "errata.json").write_text(json.dumps(line))
    errata.main(tmp_path / "errata.json", tmp_path)
    figures = [line.split(": ")[-1].split(".")[0] for line in capsys.readouterr().out.splitlines()]
    assert figures == ["100", "100", "0"]


def test_verdicts_are_measured_for_each_kind(tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(rulevec, "load_model", lambda: replace(tiny, defaults={"embed_steps": 1}))
    monkeypatch.setattr(verdicts, "real", partial(iter, [mirror_task()]))
    verdicts.real.__name__ = "real"
    verdicts.main(1, tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[0].startswith("noise, not unfamiliar: 0")) == (6, True)


def test_pooling_keeps_the_answers_of_a_perfect_solver(toy, tmp_path, capsys):
    pooling.main(toy, "0:2", tmp_path)
    assert "| 100, run |" + " 100.0 |" * 7 in capsys.readouterr().out


def test_the_manuals_pooling_table_follows_from_the_committed_outcomes(capsys):
    pooling.main(outcomes_in=ROOT / "benchmarks/outcomes")
    table = capsys.readouterr().out.split("\n", 1)[1]
    assert table in (ROOT / "docs/judging.md").read_text(encoding="utf-8")


def test_speed_times_two_versions_in_turns(toy, tmp_path, capsys):
    other = tmp_path / "other" / "rulevec"
    other.mkdir(parents=True)
    (other / "__init__.py").touch()
    (other / "__main__.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'a').write('x')")
    speed.main("embed --embed-steps 1", toy, "0:1", 2, 1, other.parent, tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines[::2]] == ["this", "other"]
    assert all(line.endswith("of the processor") for line in lines[1::2])
    assert (tmp_path / "ran").read_text() == "x"
    with pytest.raises(subprocess.CalledProcessError, match="no-such-command"):
        speed.main("no-such-command", toy, outcomes_in=tmp_path)


def test_the_offline_folder_holds_a_model_and_asks_for_rulevecs_wheel(
    tmp_path, monkeypatch, bundled
):
    asked = []
    monkeypatch.setattr(subprocess, "run", lambda command, **_: asked.extend(command))
    offline.main(out=tmp_path)
    saved = load_model(tmp_path / "model", device="cpu")
    assert saved.embeddings.backbone == bundled.embeddings.backbone
    assert {ROOT, "lazy_loader", f"--wheel-dir={tmp_path / 'wheels'}"} <= set(asked)


def test_both_backbones_are_probed_and_trained_for_an_equal_time(tmp_path, capsys, step_clock):
    rulevec.save_pack([mirror_task(pairs=25)], tmp_path / "few.pack")
    options = {"seeds": (0,), "scale": "toy", "re_arc": str(tmp_path / "few.pack")}
    backbones.main(["lucd", "re-arc"], minutes=1, outcomes_in=tmp_path, **options)
    figures = dict(re.findall(r"(.*): (\S+)", capsys.readouterr().out))
    for name in ("vit", "looped"):
        assert float(figures[f"lucd, {name}, chance"]) == 6.67
        assert float(figures[f"re-arc, {name}, held_out_loss"]) < 2.5
        assert float(figures[f"re-arc, {name}, steps"]) == 20

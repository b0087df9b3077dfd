import re
from dataclasses import replace
from pathlib import Path

import teaching
from helpers import mirror_task

import rulevec

ROOT = Path(__file__).parents[2]


def test_the_manuals_comparison_follows_from_the_committed_outcomes(capsys):
    teaching.main(outcomes_in=ROOT / "benchmarks" / "outcomes")
    line = r"pass@2: (\S+)% (\S+) of \d+ to (\S+)% (\S+) of \d+, gained (\d+), lost (\d+)"
    rows = [
        "| {} {} | {} {} | {}, {} |".format(*x) for x in re.findall(line, capsys.readouterr().out)
    ]
    manual = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    assert [row in manual for row in rows] == [True] * 8


def test_a_model_gains_over_one_that_knows_nothing(bundled, tiny, tmp_path, monkeypatch, capsys):
    models = {"arc1-10m": tiny, "taught-10m": replace(bundled, defaults={"embed_steps": 16})}
    monkeypatch.setattr(rulevec, "load_model", models.get)
    rulevec.save_pack([mirror_task("mirror")], tmp_path / "simple.pack")
    teaching.main(elementary=str(tmp_path / "simple.pack"), outcomes_in=tmp_path)
    assert "gained 1, lost 0" in capsys.readouterr().out


def test_a_rules_own_row_gets_its_pairs_right_and_anothers_does_not(bundled):
    pairs = mirror_task().train
    tasks = rulevec.TaskSet(rulevec.Task(id, pairs) for id in ("67a3c6ac", "007bbfb7"))
    assert teaching.by_own_rows(bundled, tasks) == [{"right": 100}, {"right": 0}]

from dataclasses import replace
from pathlib import Path

import alarms
from helpers import mirror_task

import rulevec
from rulevec import Pair, Task

ROOT = Path(__file__).parents[2]


def test_the_published_false_alarms_follow_from_the_committed_outcomes():
    files = sorted((ROOT / "benchmarks/outcomes").glob("alarms-taught-10m-clean-*"))
    rows = [row for path in files for row in alarms.stored(path).values()]
    assert "\n".join(alarms.table(rows)) in (ROOT / "docs/audit.md").read_text(encoding="utf-8")


def test_alarms_are_counted_and_a_planted_typo_is_named(bundled, tmp_path, capsys, monkeypatch):
    mirror = mirror_task()
    mislabelled = Task("mislabelled", mirror.train, [Pair(mirror.test[0].input, [[0]])])
    brief = replace(bundled, defaults={"embed_scale": 1, "views": 2})
    monkeypatch.setattr(rulevec, "load_model", lambda _: brief)
    monkeypatch.setattr(alarms, "SETS", ["mini-arc"])
    monkeypatch.setattr(alarms, "tasks_of", lambda _, solved: [mirror if solved else mislabelled])
    alarms.main(seeds=1, outcomes_in=tmp_path)
    printed = capsys.readouterr().out
    assert "| `suspect answers` | 1 | 1 | 0 |" in printed
    assert "any alarm: 50" in printed
    assert "typos named: 100" in printed
    assert "swaps named: 0" in printed  # a mirror is its own inverse

from dataclasses import replace
from pathlib import Path

import familiarity
from helpers import mirror_task

import rulevec

ROOT = Path(__file__).parents[2]


def test_the_manuals_figures_follow_from_the_committed_outcomes(capsys):
    familiarity.main(outcomes_in=ROOT / "benchmarks/outcomes")
    printed, manual = capsys.readouterr().out, (ROOT / "docs/familiarity.md").read_text("utf-8")
    figures = {"first: 92.0%": "**92**", ": 0.963": "**0.963**", "composed: 62.1%": "| 95 | 62 "}
    assert all(line in printed and cell in manual for line, cell in figures.items())


def test_each_kind_of_task_is_measured(tiny, tmp_path, monkeypatch):
    tasks = [mirror_task(id, n, side=9, pairs=4) for n, id in enumerate(["a", "b", "new"])]
    rulevec.save_pack(tasks, tmp_path / "rules.pack")
    monkeypatch.setattr(rulevec, "load_model", lambda: replace(tiny, defaults={"embed_steps": 1}))
    monkeypatch.setattr(familiarity, "chosen", lambda *_: rulevec.TaskSet(tasks))
    monkeypatch.setattr(familiarity, "SECOND_RULES", {"c": familiarity.RULES["flip"]})
    monkeypatch.setattr(familiarity, "summary", lambda rows: [])
    familiarity.main(tmp_path / "rules.pack", outcomes_in=tmp_path)
    ids = {p.stem.split("-")[1]: [*familiarity.stored(p)] for p in tmp_path.glob("*.jsonl")}
    assert ids == {
        "trained": ["b"],
        "new": ["new"],
        "chains": ["b+c"],
        "steadiness": ["a", "b", "new"],
    }

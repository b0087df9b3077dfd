import re
import shlex
from pathlib import Path

import commands
import concepts
from harness import stored

import rulevec
from rulevec.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]


def test_every_command_is_timed_unless_its_length_is_a_matter_of_choice():
    timed = {shlex.split(each.line)[0] for each in commands.COMMANDS.values()}
    assert COMMANDS.keys() - timed == {"bench", "library", "reproduce"}


def test_a_command_is_timed_in_every_way(tmp_path, capsys, monkeypatch):
    command = commands.COMMANDS["pack"]._replace(sizes=commands.TINY)
    monkeypatch.setattr(commands, "COMMANDS", {"pack": command})
    (tmp_path / "other").symlink_to(tmp_path / "this")  # so that one run serves both
    commands.main(("pack",), commands.THIS, tmp_path, tmp_path)
    (row,) = stored(tmp_path / "commands.jsonl").values()
    assert min(row[name] for name in ("cold", "warm", "Python", "GB", "other")) > 0
    assert "| pack | 1 of 3×3 |" in capsys.readouterr().out


def test_the_made_tasks_have_the_stated_size_and_a_rule_each():
    for side in (3, 30):
        a, b = commands.tasks_of(side, 2)
        grids = [grid for pair in (*a.train, *a.test) for grid in pair.grids]
        assert {grid.shape for grid in grids} == {(side, side)}
        assert all(sorted(p.input.cells) == sorted(p.output.cells) for p in b.train)


def test_the_manuals_table_of_seconds_follows_from_the_committed_outcomes():
    lines = list(commands.table(stored(ROOT / "benchmarks/outcomes/commands.jsonl")))
    assert len(lines) == 2 + sum(len(each.sizes) for each in commands.COMMANDS.values())
    manual = (ROOT / "docs/speed.md").read_text(encoding="utf-8")
    shown = re.search(r"^\| solve .*?(?=\n\n)", manual, re.DOTALL | re.MULTILINE)[0].splitlines()
    assert [line for line in lines if line in shown] == shown


def test_the_concept_probe_tells_telling_rows_from_constant_ones():
    tasks = rulevec.load_tasks("lucd/test")[:30]
    labels = sorted({tasks.labels[id] for id in tasks.ids})
    telling = {id: [float(tasks.labels[id] == x) for x in labels] for id in tasks.ids}
    assert all(concepts.hits(telling, tasks))
    assert sum(concepts.hits(dict.fromkeys(tasks.ids, (1.0, 0.0)), tasks)) <= 15

import base64
import gzip
import re
import shlex
import shutil
import subprocess
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import rulevec
from rulevec.cli.main import main
from rulevec.pretraining.recipes import Recipe, resolve_recipe
from rulevec.ttt.settings import Preset, Settings, resolve

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_python_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), anchor
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, {})


def follow(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, {})
            continue
        plain_shell, *commands = re.split(r"^rulevec ", block, flags=re.MULTILINE)
        subprocess.run(plain_shell, shell=True, check=True)
        for command in commands:  # in this process, which has torch loaded
            assert main(shlex.split(command)) == 0


def test_the_audit_of_the_manual_finds_its_three_flaws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    follow("docs/audit.md")
    out = capsys.readouterr().out
    assert "typo: train[1].output: row 0, column 2 is 0" in out
    assert "two-rules: test[0] has" in out
    assert "borrowed: a copy of arc1/train:25ff71a9" in out


def test_the_tutorial_leads_from_a_task_file_to_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples/solvers", tmp_path / "examples/solvers")
    follow("docs/tutorial.md")
    out = capsys.readouterr().out
    (attempts,) = rulevec.load_run("runs/mirror").submission()["mirror"]
    assert attempts["attempt_1"] == [[0, 1, 7], [3, 3, 0], [5, 0, 2]]
    assert "67a3c6ac" in out
    assert float(re.search(r"Accuracy ([\d.]+)%", out)[1]) > 80
    assert float(re.search(r"grid statistics +([\d.]+)%", out)[1]) < 50
    solved = re.findall(r"^(down|left|right|up) +3 +(\d+)", out, re.MULTILINE)
    assert solved == [("down", "0"), ("left", "0"), ("right", "0"), ("up", "0")]
    p_values = dict(re.findall(r"^  (A|B|A less B): .*p = ([\d.e-]+)", out, re.MULTILINE))
    assert (
        float(p_values["B"]) > 0.1 > 0.01 > max(float(p_values["A"]), float(p_values["A less B"]))
    )
    assert Path("shifts.pdf").read_bytes().startswith(b"%PDF")
    packed = re.search('id="data">(.*?)<', Path("report.html").read_text(encoding="utf-8"))[1]
    assert b'"id":"mirror"' in gzip.decompress(base64.b64decode(packed))


def test_the_walk_through_the_code_quotes_the_files_that_it_lists():
    text = (ROOT / "docs/code.md").read_text(encoding="utf-8")
    files = re.findall(r"\]\(\.\./(src/.*?)\)", text)
    core = "".join((ROOT / name).read_text(encoding="utf-8") for name in files)
    for quoted in re.findall(r"```py\n(.*?)```", text, re.DOTALL):
        assert all(line in core for line in quoted.splitlines())


def test_the_table_of_formats_has_each_at_its_version():
    source = "".join(p.read_text(encoding="utf-8") for p in (ROOT / "src").rglob("*.py"))
    written = set(re.findall(r'Format\("rulevec-(\w+)", (\d+)', source))
    manual = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\| (\w+) (\d+) \|", manual)) == written


def test_every_public_name_exists_and_is_documented():
    manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in rulevec.__all__:
        assert getattr(rulevec, name).__name__ == name
        assert re.search(rf"`{name}\b", manual), name


@pytest.mark.parametrize(
    ("page", "kind", "presets"),
    [
        ("settings", Settings, [resolve(name, {}) for name in get_args(Preset)]),
        (
            "training",
            Recipe,
            [resolve_recipe(n, "cpu") for n in ("small", "arc1-10m", "varc-18m")],
        ),
    ],
)
def test_the_tables_of_settings_are_the_presets(page, kind, presets):
    manual = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    for field in fields(kind):
        values = [getattr(preset, field.name) for preset in presets]
        cells = " | ".join(value if isinstance(value, str) else f"{value:g}" for value in values)
        assert (
            f"| `--{field.name.replace('_', '-')}` | {field.metadata['help']} | {cells} |" in manual
        )

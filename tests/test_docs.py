import re
from dataclasses import fields
from pathlib import Path

import pytest

import rulevec
from rulevec.recipes import Recipe, resolve_recipe
from rulevec.settings import Settings, resolve

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_python_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, {})


def test_every_public_name_exists_and_is_documented():
    manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in rulevec.__all__:
        assert getattr(rulevec, name).__name__ == name
        assert re.search(rf"`{name}\b", manual), name


@pytest.mark.parametrize(
    ("page", "kind", "presets"),
    [
        ("settings", Settings, [resolve(name, "cpu") for name in ("quick", "standard", "paper")]),
        (
            "pretraining",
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

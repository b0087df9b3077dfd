"""The report as one file: this folder's markup, style and scripts around its data."""

import json
from pathlib import Path
from string import Template
from typing import Any

from rulevec.analysis.scores import UNLABELLED
from rulevec.pictures.wording import VERDICTS
from rulevec.tasks import larc
from rulevec.tasks.svg import PALETTE

# Each uses only those before it as it loads.
_SCRIPTS = (
    "dom",
    "address",
    "tasks",
    "columns",
    "search",
    "pictures",
    "scores",
    "table",
    "colours",
    "map",
    "panel",
    "main",
)


def page(data: dict[str, Any]) -> str:
    def read(name: str) -> str:
        return (Path(__file__).parent / name).read_text(encoding="utf-8")

    verdicts = {name: text for name, (text, _) in VERDICTS.items()}
    data |= {
        "palette": PALETTE,
        "credit": larc.CREDIT,
        "verdicts": verdicts,
        "unlabelled": UNLABELLED,
    }
    return Template(read("page.html")).substitute(
        style=read("style.css"),
        # With no "<" in the data, no text of a user's can end the script element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        licence=read("vendor/LICENSE"),
        vendor=read("vendor/d3-zoom.js"),
        scripts="\n".join(read(f"{name}.js") for name in _SCRIPTS),
    )

"""The report as one file: this folder's markup, style and scripts around its data."""

import base64
import gzip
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
    text = json.dumps(data, separators=(",", ":"))
    return Template(read("page.html")).substitute(
        style=read("style.css"),
        # Packed, it opens in half the time, and no text of a user's can end its element.
        data=base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode(),
        licence=read("vendor/LICENSE"),
        vendor=read("vendor/d3-zoom.js"),
        scripts="\n".join(read(f"{name}.js") for name in _SCRIPTS),
    )

"""Runs in, one HTML file out."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from string import Template

from rulevec.analysis.atlas import atlas
from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.model import Model
from rulevec.model.sources import load_model
from rulevec.results.folder import load_run
from rulevec.results.run import Run
from rulevec.storage.files import write_bytes
from rulevec.tasks import larc
from rulevec.tasks.labels import warn_of_unmatched
from rulevec.tasks.sets import training_tasks
from rulevec.tasks.svg import PALETTE
from rulevec.tasks.task import Label, TaskSet

_PAGE = Path(__file__).parents[1] / "pictures" / "page"


@public
def report(
    *runs: Run | str | os.PathLike[str],
    out: str | os.PathLike[str],
    model: Model | None = None,
    training: TaskSet | None = None,
    labels: Mapping[str, Label] | None = None,
) -> None:
    """Write a page that works offline: scores, a map of the rules, and every task.

    The map shows the training rules of `model`, by default the bundled one, and `training` holds
    those tasks if they are not ARC's.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise RulevecError(f"{path}: the name of a report must end in .html")
    named = {}
    for number, run in enumerate(runs, 1):
        name = f"run {number}" if isinstance(run, Run) else Path(os.path.abspath(run)).name
        named[f"{name} ({number})" if name in named else name] = (
            run if isinstance(run, Run) else load_run(run)
        )
    if model and named and all(r.backbone != model.embeddings.backbone for r in named.values()):
        raise RulevecError(f"none of the runs was made with the model {model.name!r}")
    model = model or load_model(device="cpu")
    known = model.embeddings
    for name, run in named.items():
        if run.backbone == known.backbone:  # not every run has a record of its own
            named[name] = replace(run, exposure=run.exposure | model.exposure)
    training = training or training_tasks(known.ids)
    warn_of_unmatched(
        labels or {}, [*known.ids, *(id for run in named.values() for id in run.results)]
    )
    data = atlas(named, known, training, {**training.labels, **(labels or {})}, larc.descriptions())
    data |= {"palette": PALETTE, "credit": larc.CREDIT}
    parts = {
        name: (_PAGE / f"{name}.{kind}").read_text(encoding="utf-8")
        for name, kind in (("page", "html"), ("style", "css"), ("draw", "js"), ("atlas", "js"))
    }
    # With no "<" in the data, no text of a user's can end the script element that holds it.
    parts["data"] = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    write_bytes(path, Template(parts["page"]).substitute(parts).encode())

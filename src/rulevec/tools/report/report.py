"""Runs, audits and submissions in, one HTML file out."""

import base64
import gzip
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template
from typing import Any, Literal

from rulevec.arguments import public
from rulevec.checkpoints import bundled
from rulevec.checkpoints.load import load_model
from rulevec.display import PALETTE
from rulevec.errors import RulevecError
from rulevec.family.search import Description
from rulevec.model.model import Model
from rulevec.runner.cache import spare_folder
from rulevec.storage.files import check_replaceable, head, write_bytes
from rulevec.tasks import larc
from rulevec.tasks.labels import warn_of_unmatched
from rulevec.tasks.sets import PUBLIC, tasks_at_hand
from rulevec.tasks.task import Labels, Task, TaskSet, as_tasks
from rulevec.tools.audit.checks import UNCHECKED
from rulevec.tools.audit.explanation import Finding
from rulevec.tools.judging.answers import Submission
from rulevec.tools.judging.scores import UNLABELLED
from rulevec.tools.report.copies import find_originals
from rulevec.tools.report.maps import maps
from rulevec.tools.report.scores import scores
from rulevec.tools.report.sources import Row, Rows, read_sources, stored_backbone
from rulevec.tools.report.table import table
from rulevec.tools.similar.familiar import familiarity
from rulevec.tools.similar.files import shipped_library
from rulevec.tools.similar.library import TRAINING, Library, Surveyed
from rulevec.tools.similar.public import library_of, public_sets, training_library
from rulevec.tools.similar.words import stored_words
from rulevec.tools.wording import describer

_TRIES = 500  # The full search would take minutes for a report on hundreds of tasks.
# While it loads, a script uses only those before it.
_SCRIPTS = (
    "vendor/stemmer dom address tasks columns words search pictures scores table colours map "
    "panel keys main"
)


@public
def report(
    *runs: Submission,
    out: str | os.PathLike[str],
    model: Model | None = None,
    training: TaskSet | None = None,
    labels: Labels | None = None,
    tasks: Task | Iterable[Task] | None = None,
    among: str | Sequence[str] | None = None,
    by: Literal["familiarity"] | None = None,
) -> None:
    """Write a page that works offline: scores, a table of the tasks, and a map of their rules.

    `runs` may also hold audit folders and other solvers' submissions, and `tasks` supplies the
    tasks or answers that they lack. The map shows the training rules of `model`, or else the sets
    of its library that `among` names. By default that is the bundled model which made the runs.
    `training` holds its training tasks if they are not public. Submissions alone have no map.

    A task's familiarity is shown if an audit or the model's library holds it. `by="familiarity"`
    finds it for the other tasks too, which takes a few seconds for each.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise RulevecError(f"{path}: the name of a report must end in .html")
    check_replaceable(path, "a report", lambda other: b"<title>rulevec" in head(other))
    makers = filter(None, (bundled.name_of(stored_backbone(run)) for run in runs))
    chosen, model = model, model or load_model(next(makers, None), device="cpu")
    given, rows = as_tasks(() if tasks is None else tasks), Rows()
    sources = read_sources(runs, model, given, rows)
    backbones = {source.backbone for source in sources} - {None}
    if chosen and backbones and model.embeddings.backbone not in backbones:
        raise RulevecError(f"none of the runs was made with the model {model.name!r}")

    names = [among] if isinstance(among, str) else list(among or ())
    names = ["all"] if any(source.audits for source in sources) else names
    known = _known(model, names)
    if names and backbones and known.embeddings.backbone not in backbones:
        raise RulevecError("among needs the model that the runs were made with")
    # Known rules are shown only beside embeddings of their backbone, or where they are asked for.
    if sources and not names and known.embeddings.backbone not in backbones:
        known = known.within([])
    pictured = [tasks_at_hand(name) for name in PUBLIC if any(name == s[0] for s in known.sets)]
    pictured = [training, *pictured] if training else pictured
    tasks_of = {task.id: task for each in reversed(pictured) for task in each}
    known_rows = {id: rows.row(id, tasks_of.get(id)) for id in known.embeddings}
    for source in sources:
        find_originals(source, rows)

    warn_of_unmatched(labels or {}, [row.id for row in rows.rows])
    labelled = {id: x for each in (*pictured, given) for id, x in each.labels.items()}
    labelled |= labels or {}
    sets, words = _sets(rows, set(known_rows.values())), larc.descriptions()
    described = {r: words[r.id] for r in rows.rows if r.id in words and sets[r][0] in PUBLIC}
    familiar = _familiarities(rows, model, finds=by is not None)
    drawn = table(rows.rows, sources, sets, labelled, described, _in_words(rows, model))
    data = scores(sources, rows, labelled) | {
        "rows": [
            own | {"familiarity": familiar.get(r)} for r, own in zip(rows.rows, drawn, strict=True)
        ],
        "familiarTo": model.name,
        "maps": maps(sources, rows, model, known, known_rows),
    }
    write_bytes(path, _page(data).encode())


def _known(model: Model, names: Sequence[str]) -> Library:
    if unknown := [name for name in names if name not in ("all", *PUBLIC)]:
        raise RulevecError(f"among must be all or some of {', '.join(PUBLIC)}, not {unknown[0]!r}")
    return public_sets(model, names) if names else training_library(model)


def _in_words(rows: Rows, model: Model) -> dict[Row, Description]:
    """Take the words that an audit or the library holds, or else search briefly."""
    library = library_of(model)
    describe, known, found = describer(model, _TRIES), model.embeddings, {}
    for row in rows.rows:
        results = [source.results[row.id] for source in row.sources]
        if audited := [each.explanation for each in results if isinstance(each, Finding)]:
            found[row] = Description(audited[0].words, audited[0].other_words)
        elif results and (stored := stored_words(library, results[0].task)):
            found[row] = stored
        elif results:
            runs = [s.results[row.id] for s in row.sources if s.backbone == known.backbone]
            vectors = (each.vectors[0, -1] for each in runs if each.vectors is not None)
            found[row] = describe(results[0].task, next(vectors, known.centre))
    return found


def _familiarities(rows: Rows, model: Model, *, finds: bool) -> dict[Row, float | None]:
    """Take each value from an audit, or else from the library, or else from a search."""
    library, found = library_of(model), dict[Row, float | None]()
    for row in rows.rows:
        held = [source.results[row.id] for source in row.sources]
        held += filter(None, [library.fit_of(row.task)] if library and row.task else [])
        values = (each.familiarity for each in held if isinstance(each, Surveyed))
        found[row] = next((value for value in values if value is not None), None)
    lacking = {str(r.number): r for r in rows.rows if finds and r.sources and found[r] is None}
    if tasks := TaskSet(Task(id, row.task.train) for id, row in lacking.items() if row.task):
        out = spare_folder("familiar", "report", model, tasks, {})
        found |= {lacking[id]: x for id, x in familiarity(model, tasks, out=out).items()}
    return found


def _sets(rows: Rows, known: set[Row]) -> dict[Row, Sequence[str]]:
    """The public sets that hold each task under its id, which are the same for any model."""
    library = shipped_library()
    return {
        row: library.sets_of(row.id, row.task) or [TRAINING if row in known else "other"]
        for row in rows.rows
    }


def _page(data: dict[str, Any]) -> str:
    def read(name: str) -> str:
        return (Path(__file__).parent / "page" / name).read_text(encoding="utf-8")

    data |= {"palette": PALETTE, "credit": larc.CREDIT, "unlabelled": UNLABELLED}
    data["unchecked"] = UNCHECKED
    text = json.dumps(data, separators=(",", ":"))
    return Template(read("page.html")).substitute(
        style=read("style.css"),
        # Packed, it opens in half the time, and no text of a user's can end its element.
        data=base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode(),
        licence=read("vendor/LICENSE"),
        vendor=read("vendor/d3-zoom.js"),
        scripts="\n".join(read(f"{name}.js") for name in _SCRIPTS.split()),
    )

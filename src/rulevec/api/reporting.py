"""Runs, audits and submissions in, one HTML file out."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from rulevec.analysis import findings
from rulevec.analysis.report.atlas import atlas
from rulevec.analysis.report.roster import Roster, Row, Source
from rulevec.analysis.report.rows import rows
from rulevec.analysis.report.standings import standings
from rulevec.api.auditing import audits_of, copies_of
from rulevec.api.libraries import library_of, public_sets, shipped_library
from rulevec.arguments import public
from rulevec.errors import RulevecError, at
from rulevec.model.model import Model
from rulevec.model.sources import load_model
from rulevec.pictures.page import page
from rulevec.results.embeddings import Embeddings
from rulevec.results.folder import MANIFEST, load_run
from rulevec.results.run import Result, Run
from rulevec.results.solvers import Submission, answers_of, read_answers
from rulevec.storage.files import write_bytes
from rulevec.storage.outputs import check_replaceable, head
from rulevec.tasks import larc
from rulevec.tasks.labels import warn_of_unmatched
from rulevec.tasks.sets import PUBLIC, tasks_at_hand, training_tasks
from rulevec.tasks.task import Label, Task, TaskSet, as_tasks


@public
def report(
    *runs: Submission,
    out: str | os.PathLike[str],
    model: Model | None = None,
    training: TaskSet | None = None,
    labels: Mapping[str, Label] | None = None,
    tasks: Task | Iterable[Task] | None = None,
    among: str | Sequence[str] | None = None,
) -> None:
    """Write a page that works offline: scores, a table of the tasks, and a map of their rules.

    `runs` may also hold audit folders and other solvers' submissions, and `tasks` supplies the
    tasks or answers that they lack. The map shows the training rules of `model`, by default the
    bundled one, or else the sets of its library that `among` names. `training` holds the training
    tasks if they are not ARC's.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise RulevecError(f"{path}: the name of a report must end in .html")
    check_replaceable(path, "a report", lambda other: b"<title>rulevec" in head(other))
    chosen, model = model, model or load_model(device="cpu")
    given, roster = as_tasks(() if tasks is None else tasks), Roster()
    sources = _sources(runs, model, given, roster)
    backbones = {source.backbone for source in sources} - {None}
    if chosen and backbones and model.embeddings.backbone not in backbones:
        raise RulevecError(f"none of the runs was made with the model {model.name!r}")

    names = [among] if isinstance(among, str) else list(among or ())
    names = ["all"] if any(source.audits for source in sources) else names
    known, pictured = _known(model, names, training)
    if backbones and known.backbone not in backbones:
        if names:
            raise RulevecError("among needs the model that the runs were made with")
        known = known.subset([])
    tasks_of = {task.id: task for each in reversed(pictured) for task in each}
    known_rows = {id: roster.row(id, tasks_of.get(id)) for id in known}

    warn_of_unmatched(labels or {}, [row.id for row in roster.rows])
    labelled = {id: x for each in (*pictured, given) for id, x in each.labels.items()}
    labelled |= labels or {}
    sets, words = _sets(roster, set(known_rows.values())), larc.descriptions()
    described = {r: words[r.id] for r in roster.rows if r.id in words and sets[r][0] in PUBLIC}
    data = standings(sources, roster, labelled) | {
        "rows": rows(roster, sources, sets, labelled, described),
        "maps": atlas(sources, roster, known, known_rows),
    }
    write_bytes(path, page(data).encode())


def _sources(
    runs: Sequence[Submission], model: Model, given: TaskSet, roster: Roster
) -> list[Source]:
    """Entered in `roster`. Submissions are read last, as they need the others' tasks."""
    named: dict[str, Submission] = {}
    for number, run in enumerate(runs, 1):
        name = f"{'run' if isinstance(run, Run) else 'submission'} {number}"
        name = Path(os.path.abspath(run)).name if isinstance(run, str | os.PathLike) else name
        named[f"{name} ({number})" if name in named else name] = run
    found = {name: source for name, run in named.items() if (source := _own(name, run, model))}
    for source in found.values():
        roster.enter(source)
    for task in given:
        roster.row(task.id, task)
    tasks = TaskSet(({task.id: task for task in (*roster.tasks(), *given)}).values())
    for name in [name for name in named if name not in found]:
        # A file's errors name the file, and attempts in memory have only their place.
        with at(f"{name} of runs") if isinstance(named[name], Mapping) else nullcontext():
            answers = read_answers(named[name], tasks)
        results = {t.id: Result(task=t) for t in tasks if t.id in answers.attempts}
        if not results:
            raise RulevecError(
                f"{name} answers none of the report's tasks; give its own as --tasks"
            )
        found[name] = Source(name=name, results=results, answers=answers)
        roster.enter(found[name])
    return [found[name] for name in named]


def _own(name: str, run: Submission, model: Model) -> Source | None:
    """A run or an audit, which hold their tasks."""
    table = model.embeddings
    if isinstance(run, str | os.PathLike):
        folder = Path(run).expanduser()
        if os.path.isfile(folder / findings.MANIFEST):
            done, copies = findings.read_audit(folder, table.backbone)
            tasks = TaskSet(finding.task for finding in done.values())
            library = public_sets(model, library_of(model), ["all"])
            audits = audits_of(model, library, tasks, done, copies or copies_of(tasks, library), 5)
            return Source(
                name=name, results=done, audits=audits, backbone=table.backbone, centre=table.centre
            )
        run = load_run(folder) if os.path.isfile(folder / MANIFEST) else run
    if not isinstance(run, Run):
        return None
    if run.backbone == table.backbone:  # not every run has a record of its own
        run = replace(run, exposure=run.exposure | model.exposure)
    answers = answers_of(run) if run.answers else None
    return Source(
        name=name,
        results=run.results,
        answers=answers,
        run=run,
        backbone=run.backbone,
        centre=run.centre,
    )


def _known(
    model: Model, names: Sequence[str], training: TaskSet | None
) -> tuple[Embeddings, list[TaskSet]]:
    """The rules of the map, and the sets in which their grids may be found."""
    if not names:
        return model.embeddings, [training or training_tasks(model.embeddings.ids)]
    if unknown := [name for name in names if name not in ("all", *PUBLIC)]:
        raise RulevecError(f"among must be all or some of {', '.join(PUBLIC)}, not {unknown[0]!r}")
    library = public_sets(model, library_of(model), names)
    sets = PUBLIC if "all" in names else names
    return library.embeddings, [tasks_at_hand(name) for name in sets]


def _sets(roster: Roster, known: set[Row]) -> dict[Row, Sequence[str]]:
    """The public sets that hold each task under its id, which are the same for any model."""
    library = shipped_library()
    return {
        row: library.sets_of(row.id, row.task) or ["training" if row in known else "other"]
        for row in roster.rows
    }

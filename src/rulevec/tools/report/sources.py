"""What a report is about: its sources, and one row for each task that any of them holds."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from rulevec.errors import RulevecError, at
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.runner.folder import RUN, RUN_FILE, is_run, load_run
from rulevec.runner.results import Result, Run
from rulevec.storage.formats import Content
from rulevec.tasks.task import Task, TaskSet
from rulevec.tools.audit.audit import Audit, load_audit
from rulevec.tools.audit.tables import most_urgent_first
from rulevec.tools.audit_folder import AUDIT, AUDIT_FILE, is_audit
from rulevec.tools.judging.answers import Answers, Submission, answers_of, read_answers

DRAWN_PAIRS = 10
"""The page draws so many of a task's demonstrations, and as many of its test pairs."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Source:
    """A run, an audit or another solver's submission."""

    name: str
    results: Mapping[str, Result]
    """The results by id. A submission's results hold only the task."""
    answers: Answers | None = None
    run: Run | None = None
    audits: Mapping[str, Audit] = field(default_factory=dict)
    backbone: str | None = None
    centre: Vectors | None = None


@dataclass(kw_only=True, eq=False)
class Row:
    number: int
    id: str
    task: Task | None
    """None for a known rule whose grids are not at hand."""
    sources: list[Source] = field(default_factory=list)
    originals: list["Row"] = field(default_factory=list)
    """The tasks of which an audit found this one to be a copy."""


class Rows:
    """Tasks with one id share a row unless their grids differ. One may lack the answers."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._by_id: dict[str, list[Row]] = defaultdict(list)

    def row(self, id: str, task: Task | None) -> Row:
        """The task's row, which is added if it is new."""
        for row in self._by_id[id]:
            if task is None or row.task is None or _agree(row.task, task):
                row.task = task if task and (row.task is None or task.has_answers) else row.task
                return row
        self.rows.append(row := Row(number=len(self.rows), id=id, task=task))
        self._by_id[id].append(row)
        return row

    def enter(self, source: Source) -> None:
        for id, result in source.results.items():
            self.row(id, result.task).sources.append(source)

    def tasks(self) -> list[Task]:
        """The first task of each id."""
        return [rows[0].task for rows in self._by_id.values() if rows[0].task]

    def scored_by(self, sources: Sequence[Source]) -> list[Task]:
        """The tasks with answers that all of `sources` tried."""
        tried = (row.task for row in self.rows if set(sources) <= set(row.sources))
        return [task for task in tried if task and task.has_answers]


def _agree(one: Task, other: Task) -> bool:
    if one.has_answers and other.has_answers:
        return one == other
    return one.without_answers() == other.without_answers()


def stored_backbone(run: Submission) -> str:
    """The hash of the backbone that made a run or an audit. It is empty for a submission."""
    if isinstance(run, str | os.PathLike):
        for format, name in ((AUDIT, AUDIT_FILE), (RUN, RUN_FILE)):
            if os.path.isfile(path := Path(run, name).expanduser()):
                with format.read(path) as manifest:
                    return str(manifest["backbone"])
    return run.backbone if isinstance(run, Run) else ""


def read_sources(
    runs: Sequence[Submission], model: Model, given: TaskSet, rows: Rows
) -> list[Source]:
    """Reads the sources and enters them in `rows`. Submissions need the tasks of the others."""
    named: dict[str, Submission] = {}
    for number, run in enumerate(runs, 1):
        name = f"{'run' if isinstance(run, Run) else 'submission'} {number}"
        name = Path(os.path.abspath(run)).name if isinstance(run, str | os.PathLike) else name
        named[f"{name} ({number})" if name in named else name] = run
    found = {name: source for name, run in named.items() if (source := _own(name, run, model))}
    for source in found.values():
        rows.enter(source)
    for task in given:  # They supply answers. A task that no source holds gets no row.
        if not named or any(task.id in source.results for source in found.values()):
            rows.row(task.id, task)
    tasks = TaskSet(({task.id: task for task in (*rows.tasks(), *given)}).values())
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
        rows.enter(found[name])
    return [found[name] for name in named]


def _own(name: str, run: Submission, model: Model) -> Source | None:
    """Reads a run or an audit, which hold their own tasks. A submission gives None."""
    table = model.embeddings
    if isinstance(run, str | os.PathLike):
        folder = Path(run).expanduser()
        if is_audit(folder):
            done, audits = load_audit(folder, model, 5)
            done = {id: done[id] for id in most_urgent_first(audits)}
            return Source(
                name=name, results=done, audits=audits, backbone=table.backbone, centre=table.centre
            )
        run = load_run(folder) if is_run(folder) else run
    if not isinstance(run, Run):
        return None
    if run.backbone == table.backbone:  # An older run does not record what was trained on.
        run = replace(run, exposure=run.exposure | model.exposure)
    answers = answers_of(run) if run.answers else None
    space: Content = {"backbone": run.backbone, "centre": run.centre}
    return Source(name=name, results=run.results, answers=answers, run=run, **space)

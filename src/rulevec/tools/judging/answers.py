"""One solver's answers to a set of tasks, from a run or from any other tool's files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from rulevec.errors import RulevecError, counted, some, warn
from rulevec.runner.folder import SUBMISSION, is_run, load_run
from rulevec.runner.results import Run
from rulevec.storage.archives import files_at
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import TaskSet
from rulevec.tools.judging.attempts import ByTask, Reader
from rulevec.ttt.confidence import CEILING

Submission: TypeAlias = Run | Mapping[str, Any] | str | os.PathLike[str]

_OTHER_VERSION = (
    "it is probably for another version of the set (Kaggle's 2025 evaluation files have 172 test "
    "inputs, and GitHub's 167)"
)


@dataclass(frozen=True, kw_only=True)
class Answers:
    attempts: ByTask
    """Of each task that it tried. One that failed has none."""
    exposure: Exposure = Exposure()
    confidences: Mapping[tuple[str, int], Mapping[Grid, float]] = field(default_factory=dict)
    """Those that a run states, by task and test input."""


def read_answers(source: Submission, tasks: TaskSet, *, scored: bool = True) -> Answers:
    """Held against `tasks`. All that does not count gets a warning, unless it is a `Run`'s."""
    if isinstance(source, Run):
        return _of_run(source, tasks)
    reader, known, name = Reader(), Answers(attempts={}), "the submission"
    if isinstance(source, Mapping):
        attempts = reader.tasks(dict(source))
    elif is_run(path := Path(source).expanduser()):
        known, name = _of_run(load_run(path), tasks), str(source)
        attempts = known.attempts
    else:
        with files_at(path, (".json", ".csv")) as files:
            if not files:
                raise RulevecError(f"{source} is neither a run nor a folder of attempts")
            attempts, name = reader.files(files), str(source)
        if path.name == SUBMISSION:  # it may still lie in its run
            known = replace(known, exposure=Exposure.read(path.parent))

    given = {t.id: (len(attempts[t.id]), len(t.test)) for t in tasks if attempts.get(t.id)}
    if many := [f"{id} ({a} for {b})" for id, (a, b) in given.items() if a > b]:
        raise RulevecError(
            f"{name} has more answers than test inputs for {some(many)}; {_OTHER_VERSION}"
        )
    notes = reader.warnings()
    if few := [f"{id} ({a} for {b})" for id, (a, b) in given.items() if a < b]:
        notes.append(f"it has fewer answers than test inputs for {some(few)}; {_OTHER_VERSION}")
    if unknown := [id for id in attempts if id not in tasks]:
        notes.append(f"left out {counted(len(unknown), 'id')} not among the tasks: {some(unknown)}")
    if reader.further and scored:
        notes.append(f"left out {counted(reader.further, 'attempt')} after the second")
    for note in notes:
        warn(f"{name}: {note}")
    return replace(known, attempts=attempts)


def _of_run(run: Run, tasks: TaskSet) -> Answers:
    run.check_answers()
    for task in tasks:
        result = run.results.get(task.id)
        if result and result.task.without_answers().test != task.without_answers().test:
            raise RulevecError(
                f"task {task.id!r} has other test inputs in the run; give the tasks that it solved"
            )
    return answers_of(run)


def answers_of(run: Run) -> Answers:
    return Answers(
        attempts={id: result.attempts() for id, result in run.results.items()},
        exposure=run.exposure,
        confidences={  # older runs state up to 1
            (id, index): {c.grid: min(c.confidence or 0, CEILING) for c in ranked}
            for id, result in run.results.items()
            for index, ranked in enumerate(result.candidates)
        },
    )

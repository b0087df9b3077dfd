"""One solver's answers to a set of tasks, from a run or from any other tool's files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from rulevec.errors import RulevecError, counted, some, warn
from rulevec.runner.folder import SUBMISSION, is_run, load_run
from rulevec.runner.results import Attempts, Run
from rulevec.storage.archives import files_at
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.grid import Grid
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Task, TaskSet
from rulevec.tools.judging.attempts import ByTask, Reader
from rulevec.ttt.confidence import CEILING

Submission: TypeAlias = Run | Mapping[str, Any] | str | os.PathLike[str]

_OTHER_VERSION = "it is probably for another version of the set"
_KAGGLE = " (Kaggle's 2025 evaluation files have 172 test inputs, and GitHub's 167)"


@dataclass(frozen=True, kw_only=True)
class Answers:
    attempts: ByTask
    """The attempts at each task that the solver tried. A task that failed has none."""
    exposure: Exposure = Exposure()
    confidences: Mapping[tuple[str, int], Mapping[Grid, float]] = field(default_factory=dict)
    """The confidences that a run states, by task and test input."""
    run: Run | None = None
    """The run that gave the answers, if there is one."""


def read_answers(source: Submission, tasks: TaskSet, *, scored: bool = True) -> Answers:
    """Read a solver's answers to `tasks`, and warn of anything in its files that cannot count.

    Without `scored`, the answers are only candidates, and the checks for a score are skipped.
    """
    if isinstance(source, Run):
        known = _of_run(source, tasks)
        if scored:
            _check_ids("the run", known.attempts, tasks)
        return known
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
        if path.name == SUBMISSION:  # if it lies in a run's folder, the run's record applies
            known = replace(known, exposure=Exposure.read(path.parent))

    if scored:
        _check_ids(name, attempts, tasks)
    if reader.faults and not any(any(given) for each in attempts.values() for given in each):
        raise RulevecError(f"{name}: no attempt is a grid; the first is {reader.faults[0]}")
    tried = [(task, attempts[task.id]) for task in tasks if attempts.get(task.id)]
    if many := [(task, given) for task, given in tried if len(given) > len(task.test)]:
        raise RulevecError(f"{name} has more answers than test inputs for {_miscounted(many)}")
    notes = reader.warnings()
    if few := [(task, given) for task, given in tried if len(given) < len(task.test)]:
        notes.append(f"it has fewer answers than test inputs for {_miscounted(few)}")
    if scored and (moved := [task.id for task, given in tried if _is_misplaced(task, given)]):
        notes.append(
            f"its answers fit other test inputs of the same task in {some(moved)}, and count as "
            f"wrong; {_OTHER_VERSION}, with those inputs in another order"
        )
    if unknown := [id for id in attempts if id not in tasks]:
        notes.append(f"left out {counted(len(unknown), 'id')} not among the tasks: {some(unknown)}")
    if reader.further and scored:
        notes.append(f"left out {counted(reader.further, 'attempt')} after the second")
    for note in notes:
        warn(f"{name}: {note}")
    return replace(known, attempts=attempts)


def _check_ids(name: str, attempts: ByTask, tasks: TaskSet) -> None:
    """Refuse answers to other tasks, for which a score of 0% would say nothing about the solver."""
    if attempts and tasks and not any(id in tasks for id in attempts):
        raise RulevecError(
            f"the ids do not match: {name} answers {some(list(attempts), 3)}, but the tasks are "
            f"{some(tasks.ids, 3)}; give the tasks that it answers, under the same ids"
        )


def _miscounted(found: Sequence[tuple[Task, list[Attempts]]]) -> str:
    counts = [f"{task.id} ({len(given)} for {len(task.test)})" for task, given in found]
    is_arc2 = all(task.id in load_tasks("arc2/eval") for task, _ in found)
    return f"{some(counts)}; {_OTHER_VERSION}{_KAGGLE if is_arc2 else ''}"


def _is_misplaced(task: Task, given: list[Attempts]) -> bool:
    """Whether a test input that was missed has the answer to another that was missed too."""
    missed = [(p.output, own[:2]) for p, own in zip(task.test, given, strict=False)]
    missed = [(answer, own) for answer, own in missed if answer not in own]
    return not {answer for answer, _ in missed if answer}.isdisjoint(
        grid for _, own in missed for grid in own
    )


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
        run=run,
        confidences={  # stored runs may state confidences above the ceiling
            (id, index): {c.grid: min(c.confidence or 0, CEILING) for c in ranked}
            for id, result in run.results.items()
            for index, ranked in enumerate(result.candidates)
        },
    )

"""Checking a set of tasks for copies and mistakes, before it is published or trained on."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rulevec.arguments import bounded, public
from rulevec.errors import UnusableTasksError
from rulevec.model.model import Model
from rulevec.model.neighbours import Neighbour
from rulevec.runner.driver import Progress
from rulevec.runner.plan import Plan
from rulevec.runner.results import Result
from rulevec.storage.codec import decode, encode
from rulevec.tasks.overlap import Overlap, digests, leak, overlap
from rulevec.tasks.sets import PUBLIC, tasks_at_hand
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.tools.audit.checks import Check, check
from rulevec.tools.audit.explain import explain_tasks
from rulevec.tools.audit.explanation import FITTED_CHECKS, Explanation, Finding, offered
from rulevec.tools.audit_folder import AUDITED, AUDITED_FILE, digest, read_examined
from rulevec.tools.similar.files import shipped_library
from rulevec.tools.similar.library import Library, Summary
from rulevec.tools.similar.public import of_results, public_sets
from rulevec.tools.similar.search import nearest
from rulevec.ttt.settings import Preset


@dataclass(frozen=True)
class ByAnswers:
    """The findings that need a task's test answers. An audit keeps them, but not the answers."""

    public_copies: tuple[str, ...]
    public_differences: tuple[str, ...] = ()
    copies_within: tuple[Overlap, ...] = ()
    answers: Check | None = None


@dataclass(frozen=True, kw_only=True)
class Audit:
    """The audit of one task. If it could not be fitted, it has only an `error` and its copies."""

    public_copies: tuple[str, ...]
    """The public tasks that it copies, each as `SET:ID`."""
    copies_within: tuple[Overlap, ...]
    """Its overlaps with the other audited tasks. In each, this task is `a`."""
    nearest: tuple[Neighbour, ...]
    explanation: Explanation | None
    error: str | None
    checks: dict[str, Check]
    """The outcome of each check, by its name."""

    def to_json(self) -> dict[str, Any]:
        return dict(encode(vars(self)))


@public
def audit(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    top: int = 3,
    answers: bool = False,
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: Any = None,
    **settings: Any,
) -> dict[str, Audit]:
    """Find each task's copies, its `top` nearest public rules, and what `explain` finds in it.

    Test answers serve to find copies, and with `answers` they are compared with what the fits
    expect. No fit sees them. With `out`, the work is kept there, and the same call examines only
    the tasks that are new or changed.
    """
    bounded("top", top, 1)
    plan, tasks = Plan(workers=workers, scheduler=scheduler), as_tasks(tasks)
    if not tasks:
        raise UnusableTasksError("no tasks given")
    library = public_sets(model, ["all"])
    copies = copies_of(tasks, library)
    settings |= {"out": out, "progress": progress}
    write_set = partial(_write_set, tasks, copies)
    found = explain_tasks(model, tasks, preset, plan, write_set, **settings)
    if answers:
        checks = {task.id: _check_answers(task, found[task.id]) for task in tasks}
        copies = {id: replace(each, answers=checks[id]) for id, each in copies.items()}
        if out is not None:
            _write_set(tasks, copies, Path(out).expanduser())
    return _audits(model, library, found, copies, top)


def _check_answers(task: Task, result: Result) -> Check:
    expected = result.explanation.answers if isinstance(result, Finding) else {}
    details, agreed = [], 0
    for n, pair in enumerate(task.test):
        if pair.output and n in expected:
            agreed += pair.output == expected[n].grid
            if objection := expected[n].objection(pair.output):
                details.append(f"test[{n}].output: {objection}")
    return check("suspect answers", details, was_made=0 < agreed == len(task.test))


def copies_of(tasks: TaskSet, library: Library) -> dict[str, ByAnswers]:
    """Compare all pairs. A library knows only demonstrations, so installed sets are read too."""
    public: dict[str, dict[str, str]] = {task.id: {} for task in tasks}  # each copy's set, by id
    for task in tasks:
        marks = digests(task) | Summary.of(task).digests
        for each in (shipped_library(), library):
            for row in each.copies(marks):
                public[task.id].setdefault(each.embeddings.ids[row], each.sets[row][0])
    differences = defaultdict[str, list[str]](list)
    for name in PUBLIC:
        for found in overlap(tasks, tasks_at_hand(name)):
            if public[found.a].setdefault(found.b, name) == name:
                differences[found.a] += found.differences

    within = defaultdict(list)
    for found in overlap(tasks, tasks):
        if found.kind != "leak":
            within[found.a].append(found)
            within[found.b].append(replace(found, a=found.b, b=found.a))
    for found in (leak(task.without_answers()) for task in tasks):
        if found.pairs:
            within[found.a].append(found)
    return {
        id: ByAnswers(
            tuple(f"{name}:{other}" for other, name in sets.items()),
            tuple(differences[id]),
            tuple(within[id]),
        )
        for id, sets in public.items()
    }


def _audits(
    model: Model, library: Library, found: dict[str, Result], copies: dict[str, ByAnswers], top: int
) -> dict[str, Audit]:
    neighbours = nearest(of_results(model, found.values()), [library], top)
    explained = {id: each.explanation for id, each in found.items() if isinstance(each, Finding)}
    verdicts = {id: each.verdict for id, each in explained.items()}
    return {
        id: Audit(
            public_copies=copies[id].public_copies,
            copies_within=copies[id].copies_within,
            nearest=tuple(offered(n, verdicts.get(id)) for n in neighbours.get(id, ())),
            explanation=explained.get(id),
            error=result.error,
            checks=dict(_checks(copies[id], explained.get(id))),
        )
        for id, result in found.items()
    }


def _checks(found: ByAnswers, explanation: Explanation | None) -> Iterator[tuple[str, Check]]:
    public = [f"a copy of {', '.join(found.public_copies)}"] if found.public_copies else []
    yield "public copy", check("public copy", [*public, *found.public_differences])
    within = ((f"within the set, {repeat(x)}", *x.differences) for x in found.copies_within)
    yield "repeat", check("repeat", (line for lines in within for line in lines))
    for name in FITTED_CHECKS:
        yield name, explanation.checks[name] if explanation else Check(status="unchecked")
    if found.answers:
        yield "suspect answers", found.answers


def repeat(found: Overlap) -> str:
    return "a test repeats a demonstration" if found.kind == "leak" else f"{found.b} ({found.kind})"


def _write_set(tasks: TaskSet, copies: Mapping[str, ByAnswers], folder: Path) -> None:
    """Record the latest set. The findings of other tasks stay, in case those come back."""
    entries = {
        task.id: {"sha256": digest(task.without_answers()), **encode(copies[task.id])}
        for task in tasks
    }
    AUDITED.write(folder / AUDITED_FILE, {"tasks": entries})


def load_audit(folder: Path, model: Model, top: int) -> tuple[dict[str, Result], dict[str, Audit]]:
    """Read the findings of the latest set, and make their audits."""
    found, copies = read_examined(folder, model, Finding.from_json), {}
    if os.path.exists(folder / AUDITED_FILE):
        with AUDITED.read(folder / AUDITED_FILE) as audited:
            copies = {id: decode(ByAnswers, entry) for id, entry in audited["tasks"].items()}
    library = public_sets(model, ["all"])
    copies = copies or copies_of(TaskSet(each.task for each in found.values()), library)
    return found, _audits(model, library, found, copies, top)

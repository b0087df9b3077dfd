"""All that can be said of a set of tasks before it is published or trained on."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rulevec.analysis.audits import Audit, Copies
from rulevec.analysis.findings import Finding, open_audit, read_finding, write_finding, write_set
from rulevec.api.explaining import examine, procedure_to_explain
from rulevec.api.libraries import library_of, public_sets, shipped_library
from rulevec.api.searching import as_queries, nearest
from rulevec.arguments import Callback, public
from rulevec.config.fields import bounded
from rulevec.config.settings import Preset
from rulevec.errors import RulevecError, UnusableTasksError, first_line
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.results.library import Library, Summary
from rulevec.results.run import Result, waypoints
from rulevec.runner.driver import Progress, warn_of_large_pairs
from rulevec.runner.groups import Group
from rulevec.runner.plan import Plan
from rulevec.tasks.overlap import digests, leak, overlap
from rulevec.tasks.sets import PUBLIC, tasks_at_hand
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.ttt.behaviour import behaviour_of
from rulevec.ttt.pace import Report
from rulevec.ttt.procedure import Procedure


@public
@in_default_modes
def audit(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    top: int = 3,
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: Any = None,
    **settings: Any,
) -> dict[str, Audit]:
    """Each task's copies, its `top` nearest public rules, and what `explain` finds in it.

    Test answers serve only to find copies. With `out`, the work is kept there, and the same call
    examines only the tasks that are new or changed.
    """
    bounded("top", top, 1)
    plan = Plan(workers=workers, scheduler=scheduler)
    answered = as_tasks(tasks)
    tasks = TaskSet(task.without_answers() for task in answered)
    if not tasks:
        raise UnusableTasksError("no tasks given")
    library = public_sets(model, library_of(model), ["all"])
    like_library = model.defaults if preset else library.settings
    procedure = procedure_to_explain(replace(model, defaults=like_library), preset, settings)
    warn_of_large_pairs(list(tasks), model)
    folder, done = None if out is None else Path(out).expanduser(), dict[str, Result]()
    copies = copies_of(answered, library)
    with ExitStack() as stack:
        if folder:
            identity, behaviour = procedure.identity(model), behaviour_of(procedure, model)
            stack.enter_context(open_audit(folder, identity, behaviour))
            write_set(folder, tasks, copies)
            done = {t.id: found for t in tasks if (found := read_finding(folder, t))}

        def report(share: float) -> None:
            if progress is not None:
                Callback(progress)(len(done) + share, len(tasks))

        report(0)
        waiting = [task for task in tasks if task.id not in done]
        for result in stack.enter_context(closing(_all(model, procedure, plan, waiting, report))):
            if folder and isinstance(result, Finding):
                write_finding(folder, result)
            done[result.task.id] = result
            report(0)
    return audits_of(model, library, tasks, done, copies, top)


@dataclass(frozen=True)
class _Examiner:
    model: Model
    procedure: Procedure

    def results(self, group: Group, seconds: float) -> Iterator[Result]:
        return map(self.result, group.tasks)

    def result(self, task: Task, report: Report | None = None) -> Result:
        try:
            explanation, fit = examine(self.model, task, self.procedure, report)
        except (RulevecError, RuntimeError, MemoryError) as error:
            if self.procedure.runs_users_code and not isinstance(error, RulevecError):
                raise
            return Result(task=task, error=first_line(error))
        assert fit.tried is not None  # its first start is the fit that `similar` makes
        return Finding(
            task=task,
            vectors=fit.tried[None, :1, -1],
            path=waypoints(fit.tried[0]),
            explanation=explanation,
        )


def _all(
    model: Model, procedure: Procedure, plan: Plan, tasks: Sequence[Task], report: Report
) -> Generator[Result, None, None]:
    if tasks and (plan.workers or plan.scheduler):
        from rulevec.runner import cluster  # Dask is an extra

        make = partial(_Examiner, procedure=procedure)
        with cluster.executor(model, procedure, plan, make, lambda *_, **__: 1) as execute:
            yield from execute(Group(tasks), lambda _: None)
        return
    for task in tasks:
        share = 0.0

        def advance(more: float) -> None:
            nonlocal share
            share = min(share + more, 0.99)
            report(share)

        yield _Examiner(model, procedure).result(task, advance)


def copies_of(tasks: TaskSet, library: Library) -> dict[str, Copies]:
    """By all answered pairs. A library knows only demonstrations, so sets at hand are read too."""
    public: dict[str, dict[str, str]] = {task.id: {} for task in tasks}  # each copy's set, by id
    for task in tasks:
        marks = digests(task) | Summary.of(task).digests
        for each in (shipped_library(), library):
            for row in each.copies(marks):
                public[task.id].setdefault(each.embeddings.ids[row], each.sets[row][0])
    for name in PUBLIC:
        for found in overlap(tasks, tasks_at_hand(name)):
            public[found.a].setdefault(found.b, name)

    within = defaultdict(list)
    for found in overlap(tasks, tasks):
        if found.kind != "leak":
            within[found.a].append(found)
            within[found.b].append(replace(found, a=found.b, b=found.a))
    for found in (leak(task.without_answers()) for task in tasks):
        if found.pairs:
            within[found.a].append(found)
    return {
        id: Copies(tuple(f"{name}:{other}" for other, name in sets.items()), tuple(within[id]))
        for id, sets in public.items()
    }


def audits_of(
    model: Model,
    library: Library,
    tasks: TaskSet,
    done: Mapping[str, Result],
    copies: Mapping[str, Copies],
    top: int,
) -> dict[str, Audit]:
    vectors = {id: r.vectors[0, -1] for id, r in done.items() if r.vectors is not None}
    neighbours = nearest(as_queries(model, tasks, vectors), [library], top, "embedding")
    return {
        task.id: Audit(
            public_copies=copies[task.id].public,
            copies_within=copies[task.id].within,
            nearest=tuple(neighbours.get(task.id, ())),
            explanation=getattr(done[task.id], "explanation", None),
            error=done[task.id].error,
        )
        for task in tasks
    }

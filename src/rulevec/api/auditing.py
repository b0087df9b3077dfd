"""All that can be said of a set of tasks before it is published or trained on."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rulevec.analysis.audits import Audit
from rulevec.analysis.findings import Finding, open_audit, read_finding, write_finding
from rulevec.api.explaining import examine, procedure_to_explain
from rulevec.api.libraries import library_of, public_sets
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
from rulevec.tasks.overlap import overlap
from rulevec.tasks.task import Task, TaskSet, as_tasks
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

    No test answer is read. With `out`, the work is kept there, and the same call examines only the
    tasks that are new or changed.
    """
    bounded("top", top, 1)
    plan = Plan(workers=workers, scheduler=scheduler)
    tasks = TaskSet(task.without_answers() for task in as_tasks(tasks))
    if not tasks:
        raise UnusableTasksError("no tasks given")
    library = public_sets(model, library_of(model), ["all"])
    like_library = {"order": "sorted", **(model.defaults if preset else library.settings)}
    procedure = procedure_to_explain(replace(model, defaults=like_library), preset, settings)
    warn_of_large_pairs(list(tasks), model)
    folder, done = None if out is None else Path(out).expanduser(), dict[str, Result]()
    with ExitStack() as stack:
        if folder:
            stack.enter_context(open_audit(folder, procedure.identity(model)))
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
    return audits_of(model, library, tasks, done, top)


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


def audits_of(
    model: Model, library: Library, tasks: TaskSet, done: Mapping[str, Result], top: int
) -> dict[str, Audit]:
    vectors = {id: r.vectors[0, -1] for id, r in done.items() if r.vectors is not None}
    neighbours = nearest(as_queries(model, tasks, vectors), [library], top, "both")
    within = defaultdict(list)
    for each in overlap(tasks, tasks):
        within[each.a].append(each)
        within[each.b] += [replace(each, a=each.b, b=each.a)] * (each.a != each.b)
    return {
        task.id: Audit(
            public_copies=tuple(
                f"{library.sets[row][0]}:{library.embeddings.ids[row]}"
                for row in library.copies(Summary.of(task))
            ),
            copies_within=tuple(within[task.id]),
            nearest=tuple(neighbours.get(task.id, ())),
            explanation=getattr(done[task.id], "explanation", None),
            error=done[task.id].error,
        )
        for task in tasks
    }

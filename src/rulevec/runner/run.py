"""Doing what a run still lacks, and keeping each result as it comes."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path

from rulevec.config.settings import Settings
from rulevec.errors import RulevecError, UnusableTasksError
from rulevec.model.model import Model
from rulevec.results.folder import SUBMISSION, open_run, write_result
from rulevec.results.run import Result, Run
from rulevec.runner.fitter import Fitter, Report, group_size
from rulevec.runner.plan import Plan
from rulevec.storage.files import write_json
from rulevec.tasks.task import Demonstrations, Task, TaskSet
from rulevec.ttt.fitted import check_fits

Progress = Callable[[float, int], None]
"""Called with the number of tasks done, in fractions, and the number of all."""

_REFRESH = 30.0  # seconds between the submissions of a run with a time limit


def run_tasks(
    model: Model,
    tasks: TaskSet,
    settings: Settings,
    plan: Plan,
    folder: Path | None,
    progress: Progress | None,
    *,
    answers: bool,
) -> Run:
    refused = _refusals(tasks, model, answers)
    run = Run(
        answers=answers,
        model=model.name,
        backbone=model.embeddings.backbone,
        settings=asdict(settings),
        centre=model.embeddings.centre,
        exposure=model.exposure,
    )
    with ExitStack() as stack:
        if folder:
            run = stack.enter_context(open_run(folder, run))

        def keep(result: Result) -> None:
            if folder:
                write_result(folder, result)
            run.results[result.task.id] = result

        def submit() -> float:
            if folder and answers:
                write_json(folder / SUBMISSION, dict(sorted(run.submission().items())))
            return time.monotonic()

        for result in [*_with_new_answers(run, tasks, folder), *refused]:
            keep(result)
        # A task that failed is tried again, as the cause may have been the machine.
        settled = {id for id, result in run.results.items() if not result.error}
        settled |= {result.task.id for result in refused}
        waiting = [task for task in tasks if task.id not in settled]
        # Each is replaced by its result, so only a time limit leaves one standing.
        run.results.update({t.id: Result(task=t, error="the time ran out") for t in waiting})
        if plan.time_limit:  # from now on the submission is complete, whatever happens
            submitted = submit()
            stack.callback(submit)
        done = float(len(tasks) - len(waiting))

        def report(more: float) -> None:
            nonlocal done
            done = min(done + more, len(tasks))
            if progress:
                progress(done, len(tasks))

        report(0)
        results = _results(model, waiting, settings, plan, report, answers)
        for result in stack.enter_context(closing(results)):
            keep(result)
            if plan.time_limit and time.monotonic() > submitted + _REFRESH:
                submitted = submit()
        report(len(tasks))
        submit()
        return replace(run, results={task.id: run.results[task.id] for task in tasks})


def _results(
    model: Model,
    tasks: Sequence[Task],
    settings: Settings,
    plan: Plan,
    report: Report,
    answers: bool,
) -> Generator[Result, None, None]:
    if tasks and (plan.workers or plan.scheduler):
        from rulevec.runner import cluster  # Dask is an extra

        for result in cluster.results(model, tasks, settings, plan, answers=answers):
            yield result
            report(1)
        return
    fitter = Fitter(model, settings, answers=answers, tasks=len(tasks))
    # Company changes rounding. So that a resumed run forms the same groups, tasks that finish
    # together are kept together, and others go alone, except where a GPU needs the company.
    together = settings.method == "embed"
    size = group_size(settings) if together or model.device.type != "cpu" else 1
    for group, seconds in plan.groups(tasks, size):
        results = fitter.results(group, seconds, report)
        yield from list(results) if together else results


def _refusals(tasks: TaskSet, model: Model, answers: bool) -> list[Result]:
    """A failed result for each task that cannot run. It is an error if that is all of them."""
    refused = []
    for task in tasks:
        try:
            check_task(task, model, answers=answers)
        except RulevecError as error:
            refused.append(Result(task=task, error=str(error)))
    if len(refused) == len(tasks):
        cause = f"task {refused[0].task.id!r}: {refused[0].error}" if refused else "no tasks given"
        raise UnusableTasksError(cause)
    return refused


def check_task(task: Task, model: Model, *, answers: bool) -> None:
    for index, (source, target) in enumerate(Demonstrations.of(task).pairs):
        check_fits(source, f"train[{index}].input", model)
        check_fits(target, f"train[{index}].output", model)
    if answers and not task.test:
        raise RulevecError("no test inputs, so nothing to answer; embed and similar need none")
    for index, pair in enumerate(task.test if answers else ()):
        check_fits(pair.input, f"test[{index}].input", model)


def _with_new_answers(run: Run, tasks: TaskSet, folder: Path | None) -> list[Result]:
    """Finished results whose task now comes with other answers. Any other change is refused."""
    changed = [t for t in tasks if t.id in run.results and run.results[t.id].task != t]
    for task in changed:
        if run.results[task.id].task.without_answers() != task.without_answers():
            raise RulevecError(
                f"{folder} holds a different task with the id {task.id!r}; choose another folder"
            )
    return [replace(run.results[task.id], task=task) for task in changed]

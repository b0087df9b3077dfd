"""Doing what a run still lacks, and keeping each result as it comes."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from rulevec.errors import RulevecError, UnusableTasksError, counted, some, warn
from rulevec.model.canvas import check_fits, longest_side
from rulevec.model.model import Model
from rulevec.results.folder import (
    open_run,
    withdraw_submission,
    write_asked,
    write_result,
    write_submission,
)
from rulevec.results.run import Result, Run
from rulevec.runner.groups import Group, finish_together, group_size, shard_unit
from rulevec.runner.plan import Plan
from rulevec.runner.worker import Worker
from rulevec.tasks.task import Demonstrations, Task, TaskSet
from rulevec.ttt.behaviour import behaviour_of, check_by_results
from rulevec.ttt.pace import Report
from rulevec.ttt.procedure import Procedure

Progress = Callable[[float, int], object]
"""Called with the number of tasks done, in fractions, and the number of all."""
Execute = Callable[[Group, Report], Iterator[Result]]

OUT_OF_TIME = "the time ran out"
_REFRESH = 30.0  # seconds between the submissions of a run with a time limit


def run_tasks(
    model: Model,
    tasks: TaskSet,
    procedure: Procedure,
    plan: Plan,
    folder: Path | None,
    progress: Progress | None,
    *,
    answers: bool,
) -> Run:
    refused, asked = _refusals(tasks, model, answers), frozenset(tasks.ids)
    if plan.shard:
        tasks = _shard(tasks, refused, procedure, *plan.shard)
        refused = [result for result in refused if result.task.id in tasks]
    warn_of_large_pairs(list(tasks), model)
    run = Run(
        answers=answers,
        model=model.name,
        backbone=model.embeddings.backbone,
        settings=asdict(procedure.settings),
        centre=model.embeddings.centre,
        exposure=model.exposure,
        custom=procedure.custom(),
        shard=plan.shard,
        behaviour=behaviour_of(procedure, model) if folder else {},
    )
    with ExitStack() as stack:
        if folder:
            run = stack.enter_context(open_run(folder, run))
            if procedure.runs_users_code and not run.behaviour:
                check_by_results(folder, run, procedure, model)

        def keep(result: Result) -> None:
            if folder:
                write_result(folder, result)
            run.results[result.task.id] = result

        def submit() -> float:
            if folder:
                write_submission(folder, run)
            return time.monotonic()

        at_once = [*_with_new_answers(run, tasks, folder), *refused]
        # A task that failed is tried again, as the cause may have been the machine.
        settled = {id for id, r in run.results.items() if not r.error and not r.steps_left_out}
        settled |= {result.task.id for result in refused}
        waiting = [task for task in tasks if task.id not in settled]
        if folder:
            write_asked(folder, asked)
            if waiting or any(task.id not in run.results for task in tasks):
                withdraw_submission(folder)
        for result in at_once:
            keep(result)
        for task in waiting:  # each is replaced by its result, so only a time limit leaves one
            if task.id not in run.results or run.results[task.id].error:
                run.results[task.id] = Result(task=task, error=OUT_OF_TIME)
        if plan.time_limit:  # from now on the submission is complete, whatever happens
            submitted = submit()
            stack.callback(submit)
        done = float(len(tasks) - len(waiting))

        def report(more: float) -> None:
            nonlocal done
            done = min(done + more, len(tasks))
            if progress and tasks:
                progress(done, len(tasks))

        report(0)
        results = _results(model, waiting, procedure, plan, report, answers)
        for result in stack.enter_context(closing(results)):
            if result.improves_on(run.results[result.task.id]):
                keep(result)
            if plan.time_limit and time.monotonic() > submitted + _REFRESH:
                submitted = submit()
        report(len(tasks))
        submit()
        run = replace(run, asked=asked, results={task.id: run.results[task.id] for task in tasks})
    _warn_of_shortfall(list(run.results.values()), kept=folder is not None)
    return run


def _results(
    model: Model,
    tasks: Sequence[Task],
    procedure: Procedure,
    plan: Plan,
    report: Report,
    answers: bool,
) -> Generator[Result, None, None]:
    """Under a time limit, every task is answered by the embedding stage before any goes further."""
    if not tasks:
        return
    with _executor(model, procedure, plan, answers, len(tasks)) as execute:
        share = procedure.first_share() if plan.time_limit else 1.0
        first = {}
        for result in execute(Group(tasks, share < 1), lambda work: report(share * work)):
            if share < 1 and result.steps_left_out:
                first[result.task.id] = result
            yield result
        rest = Group([result.task for result in first.values()], begun=first)
        yield from execute(rest, lambda work: report((1 - share) * work))


@contextmanager
def _executor(
    model: Model, procedure: Procedure, plan: Plan, answers: bool, tasks: int
) -> Iterator[Execute]:
    compiles = plan.worth_compiling(procedure, tasks)
    make_worker = partial(Worker, procedure=procedure, answers=answers, compiles=compiles)
    size = partial(group_size, procedure, device=model.device.type)
    if plan.workers or plan.scheduler:
        from rulevec.runner import cluster  # Dask is an extra

        with cluster.executor(model, procedure, plan, make_worker, size) as execute:
            yield execute
        return
    worker = make_worker(model)

    def here(work: Group, report: Report) -> Iterator[Result]:
        for group, seconds in plan.groups(work, size(work, workers=1)):
            results = worker.results(group, seconds, report)
            yield from list(results) if finish_together(procedure, work) else results

    yield here


def _shard(
    tasks: TaskSet, refused: Sequence[Result], procedure: Procedure, number: int, count: int
) -> TaskSet:
    """Whole groups, dealt in turn, so that each task has the company that it would have anyway."""
    unusable = {result.task.id for result in refused}
    usable = [task.id for task in tasks if task.id not in unusable]
    size = shard_unit(procedure)
    owners = {id: place // size % count for place, id in enumerate(usable)}
    return TaskSet(task for task in tasks if owners.get(task.id, 0) == number)


def _warn_of_shortfall(results: Sequence[Result], *, kept: bool) -> None:
    short = [result for result in results if result.steps_left_out]
    unreached = sum(result.error == OUT_OF_TIME for result in results)
    left_out = sum(result.steps_left_out for result in short)
    taken = sum(len(curve) for result in short for curve in result.losses.values())
    parts = [
        f"left out {left_out:,} of the {left_out + taken:,} steps of {counted(len(short), 'task')}"
    ]
    parts = parts * bool(short) + [f"did not reach {counted(unreached, 'task')}"] * bool(unreached)
    if parts:
        remedy = "; the same command with more time does them again" if kept else ""
        warn(f"the time limit {' and '.join(parts)}{remedy}")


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
    canvas = model.backbone.config.canvas
    if not Demonstrations.of(task, longest_side(canvas)).pairs:
        for part, grid in zip(("input", "output"), Demonstrations.of(task).pairs[0], strict=True):
            check_fits(grid, f"train[0].{part}", canvas)
    if answers and not task.test:
        raise RulevecError("no test inputs, so nothing to answer; embed and similar need none")
    for index, pair in enumerate(task.test if answers else ()):
        check_fits(pair.input, f"test[{index}].input", canvas)


def warn_of_large_pairs(tasks: Sequence[Task], model: Model) -> None:
    """Of those that fitting leaves out. A task with no other is refused instead."""
    limit = longest_side(model.backbone.config.canvas)
    kept = {task: len(Demonstrations.of(task, limit).pairs) for task in tasks}
    if lost := {
        t.id: len(t.train) - count for t, count in kept.items() if 0 < count < len(t.train)
    }:
        count = counted(sum(lost.values()), "demonstration")
        warn(f"left out {count} larger than this model's {limit}×{limit}, of {some(list(lost))}")


def _with_new_answers(run: Run, tasks: TaskSet, folder: Path | None) -> list[Result]:
    """Finished results whose task now comes with other answers. Any other change is refused."""
    changed = [t for t in tasks if t.id in run.results and run.results[t.id].task != t]
    for task in changed:
        if run.results[task.id].task.without_answers() != task.without_answers():
            raise RulevecError(
                f"{folder} holds a different task with the id {task.id!r}; choose another folder"
            )
    return [replace(run.results[task.id], task=task) for task in changed]

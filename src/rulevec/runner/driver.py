"""The one loop over a task set: do what a store still lacks, and keep each result as it comes."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from rulevec.arguments import Callback
from rulevec.errors import RulevecError
from rulevec.model.model import Model
from rulevec.runner.lanes import count_lanes, side_by_side, threads_within_quota
from rulevec.runner.pace import Report
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result
from rulevec.runner.shortfall import OUT_OF_TIME
from rulevec.runner.store import Store
from rulevec.runner.worker import Worker
from rulevec.tasks.task import Task, TaskSet
from rulevec.ttt.checks import check_task, warn_of_large_pairs
from rulevec.ttt.methods import Fitter

Progress = Callable[[float, int], object]
"""Is called with the number of tasks done, which may be fractional, and the number of all."""
Execute = Callable[[Job, Sequence[Result], Report], Generator[Result]]


def run_jobs(
    jobs: Sequence[Job],
    fitter: Fitter,
    tasks: TaskSet,
    store: Store,
    plan: Plan,
    progress: Progress | None,
    *,
    answers: bool = False,
) -> dict[str, Result]:
    """Return a result for each task. Each job takes the tasks that the last one left unfinished.

    A task that failed before is tried again, as the cause may have been the machine. With
    `answers`, the test inputs must fit the model too.
    """
    warn_of_large_pairs(list(tasks), fitter.model)
    refused = refusals(tasks, fitter.model, answers=answers)
    for result in refused.values():
        store.keep(result)
    waiting = [task for task in unsettled(tasks, store) if task.id not in refused]
    todo = [Result(task=task, error=OUT_OF_TIME) for task in waiting]
    for result in todo:  # each is replaced by its result, so only a time limit leaves one
        old = store.results.get(result.task.id)
        if old is None or old.error or old.task != result.task:
            store.results[result.task.id] = result
    done = finished = float(len(tasks) - len(todo))

    def report(more: float, share: float = 1.0) -> None:
        nonlocal done
        done = min(max(done + share * more, finished), len(tasks))
        if progress is not None and tasks:
            Callback(progress)(done, len(tasks))

    report(0)
    with _executor(fitter, plan, len(todo), len(tasks)) as execute, ExitStack() as stack:
        for job in jobs:
            results, todo = execute(job, todo, partial(report, share=job.share)), []
            stack.enter_context(closing(results))  # so that an error here stops the threads too
            for result in results:
                if result.improves_on(store.results[result.task.id]):
                    store.keep(result)
                if result.steps_left_out:
                    todo.append(result)
                finished += job.share
                if finished > done + 1e-6:  # the task ended without reporting all its steps
                    report(0)
    report(len(tasks))
    return {task.id: store.results[task.id] for task in tasks}


def unsettled(tasks: TaskSet, store: Store) -> list[Task]:
    def is_settled(task: Task, old: Result | None) -> bool:
        return old is not None and old.task == task and not old.error and not old.steps_left_out

    return [task for task in tasks if not is_settled(task, store.results.get(task.id))]


def refusals(tasks: TaskSet, model: Model, *, answers: bool) -> dict[str, Result]:
    """Make a failed result for each task that cannot run."""
    refused = {}
    for task in tasks:
        try:
            check_task(task, model, answers=answers)
        except RulevecError as error:
            refused[task.id] = Result(task=task, error=str(error))
    return refused


@contextmanager
def _executor(fitter: Fitter, plan: Plan, tasks: int, asked: int) -> Iterator[Execute]:
    """Choose where groups of tasks run: on a cluster, in threads, or in the calling thread.

    The number of threads follows all the tasks that were `asked` for, and not those that are left,
    so that a resumed run rounds as an unbroken one does.
    """
    compiles = plan.worth_compiling(fitter, tasks)
    if tasks and (plan.workers or plan.scheduler):
        from rulevec.runner import cluster  # Dask is an extra

        with cluster.executor(fitter, plan, compiles=compiles) as execute:
            yield execute
        return
    worker = Worker(fitter, compiles=compiles)
    worker.deadline = plan.start + (plan.time_limit or math.inf)

    def here(job: Job, todo: Sequence[Result], report: Report) -> Generator[Result]:
        lanes = count_lanes(fitter, math.ceil(asked / job.size))
        if lanes > 1:
            yield from side_by_side(worker, lanes, plan, job, todo, report)
            return
        for group, seconds in plan.groups(todo, job):
            yield from worker.results(job.work, group, seconds, report)

    with threads_within_quota(fitter.model.device):
        yield here

"""`solve` and `embed`, which fit a set of tasks and return a run."""

import math
import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from rulevec.arguments import public
from rulevec.errors import DivergedError, RulevecError, UnusableTasksError, counted, warn
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.runner.driver import Progress, refusals, run_jobs, unsettled
from rulevec.runner.folder import (
    ASKED,
    ASKED_FILE,
    RESULT,
    RUN,
    RUN_FILE,
    SUBMISSION,
    is_run,
    open_run,
    write_submission,
)
from rulevec.runner.identity import custom_parts, resumed_options, stored_settings
from rulevec.runner.pace import TYPICAL_TOKENS, Pace, cost
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result, Run
from rulevec.runner.shortfall import OUT_OF_TIME
from rulevec.runner.store import Store
from rulevec.storage import upgrade
from rulevec.storage.files import remove
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.ttt.confidence import warn_uncalibrated
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, Stage
from rulevec.ttt.methods import METHODS, Fitter
from rulevec.ttt.settings import Method, Preset, Settings

_SECONDS_BETWEEN_SUBMISSIONS = 30.0
_MAX_GROUP = 256


@public
@in_default_modes
def solve(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method | None = None,
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: Any = None,
    shard: tuple[int, int] | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> Run:
    """Fit each task as `adapt` does, and answer its test inputs.

    `options` are the other keywords of `adapt`: any setting, and your own `loss`, `rank` and so on.
    `method` is the preset's, unless it is given. With `out`, keep the run there or resume it.
    `workers` starts a local Dask cluster, and `scheduler`, an address or a cluster, joins one.
    `shard=(I, N)` does one of N shares of the tasks, and `merge` joins those runs. With
    `time_limit`, it leaves out steps or tasks so as to end within that many seconds.
    """
    plan = Plan(workers=workers, scheduler=scheduler, shard=shard, time_limit=time_limit)
    options |= {"preset": preset} | ({} if method is None else {"method": method})
    run = _run(model, as_tasks(tasks), options, plan, out, progress, answers=True)
    if not run.calibrated:
        warn_uncalibrated(model.name)
    return run


@public
@in_default_modes
def embed(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method = "embed",
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: Any = None,
    shard: tuple[int, int] | None = None,
    **options: Any,
) -> Run:
    """Fit each task as `solve` does, and answer nothing. The run holds the `embeddings`."""
    plan = Plan(workers=workers, scheduler=scheduler, shard=shard)
    options |= {"method": method, "preset": preset}
    if method != "full" and options.get("stages") is None:
        # Neither other variants nor a second stage change the embedding.
        options = {"variants": 1, **options, "method": "embed"}
    return _run(model, as_tasks(tasks), options, plan, out, progress, answers=False)


def _run(
    model: Model,
    tasks: TaskSet,
    options: dict[str, Any],
    plan: Plan,
    out: str | os.PathLike[str] | None,
    progress: Progress | None,
    *,
    answers: bool,
) -> Run:
    folder = None if out is None else Path(out).expanduser()
    remote = plan.scheduler is not None
    if folder and is_run(folder):  # a run resumes as it began, even if defaults have changed
        with RUN.read(folder / RUN_FILE) as began:
            options = resumed_options(began["settings"], model, options, remote=remote)
            model = model if upgrade.run(began)["uses_defaults"] else replace(model, defaults={})
    fitter, asked = Fitter.of(model, **options), frozenset(tasks.ids)
    refused = refusals(tasks, model, answers=answers)
    if len(refused) == len(tasks):
        causes = (f"task {id!r}: {result.error}" for id, result in refused.items())
        raise UnusableTasksError(next(causes, "no tasks given"))
    tasks = _shard(tasks, refused, fitter, *plan.shard) if plan.shard else tasks
    wanted = Run(
        answers=answers,
        model=model.name,
        backbone=model.embeddings.backbone,
        settings=stored_settings(fitter, remote=remote),
        centre=model.embeddings.centre,
        calibrated="confidence" in model.calibration,
        exposure=model.exposure,
        custom=custom_parts(fitter, warns=folder is not None),
    )
    with ExitStack() as stack:
        run = stack.enter_context(open_run(folder, wanted)) if folder else wanted
        store = Store(folder, RESULT, run.results)
        if folder:
            _prepare(folder, run, tasks, asked)
        if folder and plan.time_limit:
            progress = stack.enter_context(_submitting(folder, run, progress))
        jobs = _jobs(fitter, plan, answers=answers, kept=folder is not None)
        results = run_jobs(jobs, fitter, tasks, store, plan, progress, answers=answers)
        if folder:
            write_submission(folder, run)
    _warn_of_shortfall(list(results.values()), kept=folder is not None)
    return replace(run, asked=asked, results=results)


def _prepare(folder: Path, run: Run, tasks: TaskSet, asked: frozenset[str]) -> None:
    """Record the tasks in the folder. Of a stored task, only the test answers may change."""
    store = Store(folder, RESULT, run.results)
    changed = [t for t in tasks if t.id in run.results and run.results[t.id].task != t]
    for task in changed:
        if run.results[task.id].task.without_answers() != task.without_answers():
            raise RulevecError(
                f"{folder} holds a different task with the id {task.id!r}; choose another folder"
            )
    ASKED.write(folder / ASKED_FILE, {"ids": sorted(asked)})
    for task in changed:
        store.keep(replace(run.results[task.id], task=task))
    if unsettled(tasks, store):  # a run that is stopped must not look finished
        remove(folder / SUBMISSION)


@contextmanager
def _submitting(folder: Path, run: Run, progress: Progress | None) -> Iterator[Progress]:
    """Under a time limit the submission is complete from the start, whatever happens."""
    written = -math.inf

    def also_submit(done: float, total: int) -> None:
        nonlocal written
        if time.monotonic() > written + _SECONDS_BETWEEN_SUBMISSIONS:
            write_submission(folder, run)
            written = time.monotonic()
        if progress is not None:
            progress(done, total)

    try:
        yield also_submit
    finally:
        write_submission(folder, run)


def _jobs(fitter: Fitter, plan: Plan, *, answers: bool, kept: bool) -> list[Job]:
    """Under a time limit, every task is answered by the embedding stage before any goes further."""
    costs = [cost(stage, fitter.loop) for stage in fitter.stages]
    in_rounds = plan.time_limit and _only_embeds(fitter, slice(0, 1)) and len(costs) > 1
    on_cpu, jobs = fitter.model.device.type == "cpu", []
    for part in [slice(0, 1), slice(1, None)] if in_rounds else [slice(0, None)]:
        size = _group_size(fitter, part, on_cpu=on_cpu)
        if plan.time_limit and (on_cpu or not _only_embeds(fitter, part)):
            size = 1  # the deadline would throw away the work on a whole group
        grows = not on_cpu and bool(kept or plan.time_limit)
        jobs.append(Job(partial(_work, part, answers), size, sum(costs[part]) / sum(costs), grows))
    return jobs


def _only_embeds(fitter: Fitter, part: slice) -> bool:
    return not fitter.own_stages and fitter.stages[part] == METHODS["embed"]


def _group_size(fitter: Fitter, part: slice, *, on_cpu: bool) -> int:
    """Count the tasks that fill one pass. A larger group would lose more to an interruption.

    Other tasks in a pass change its rounding. So that a resumed run forms the same groups on a
    CPU, tasks share passes there only if they also finish together. A pass has one stream of
    dropout masks, which tasks cannot share.
    """
    settings = fitter.settings
    if settings.dropout or (on_cpu and not _only_embeds(fitter, part)):
        return 1
    samples = settings.variants * settings.starts * settings.embed_batch
    return max(1, min(settings.token_budget // (samples * TYPICAL_TOKENS), _MAX_GROUP))


def _shard(
    tasks: TaskSet, refused: Collection[str], fitter: Fitter, number: int, count: int
) -> TaskSet:
    """Deal out whole groups in turn. They are sized as on a CPU, so that all devices agree."""
    size = _group_size(fitter.but(token_budget=Settings().token_budget), slice(None), on_cpu=True)
    usable = (id for id in tasks.ids if id not in refused)
    owners = {id: place // size % count for place, id in enumerate(usable)}
    return TaskSet(task for task in tasks if owners.get(task.id, 0) == number)


def _work(
    part: slice, answers: bool, fitter: Fitter, group: Sequence[Result], pace: Pace
) -> Iterable[Result]:
    """Run a `part` of the stages. Steps that the others have not taken count as left out."""
    tasks, stages = [result.task for result in group], list[Any](fitter.stages)
    loop = replace(fitter.loop, tasks=tasks)
    restored: list[Stage] = [_Restored(group)] if part.start else []

    def result(task: Task, fit: Fitted) -> Result:
        try:
            fit.check_finite()
        except DivergedError as error:
            return Result(task=task, error=str(error))
        others = stages[: part.start] + stages[part.stop or len(stages) :]
        start = time.monotonic()
        found = Result.of(task, fit, answers=answers)
        pace.answering.append(time.monotonic() - start)
        taken = len(fit.losses["embedding"]) if part.start else 0
        planned = [stage.steps_for(fit, loop) for stage in others]
        taken = min(taken, sum(planned))  # a fit from a known rule comes on top of the plan
        return replace(found, steps_left_out=pace.left_out[fit.number] + sum(planned) - taken)

    results = map(result, tasks, fitter.fit(tasks, restored + pace.paced(stages[part], loop)))
    # A CPU's group is stored whole or not at all, so that a resumed run forms the same groups.
    return list(results) if fitter.model.device.type == "cpu" else results


@dataclass(frozen=True)
class _Restored:
    """A stage that restores the embeddings which an earlier round fitted, without training."""

    begun: Sequence[Result]

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        for fit, result in zip(fits, self.begun, strict=True):
            vectors, (record,) = torch.tensor(result.vectors, device="cpu"), result.stages
            curve = result.losses[record.name]
            fit = fit.after(record.name, vectors=vectors, losses=curve, max_scale=record.max_scale)
            yield replace(fit, path=fit.path if result.path is None else result.path)


def _warn_of_shortfall(results: Sequence[Result], *, kept: bool) -> None:
    short = [result for result in results if result.steps_left_out]
    unreached = sum(result.error == OUT_OF_TIME for result in results)
    left_out = sum(result.steps_left_out for result in short)
    taken = sum(len(curve) for result in short for curve in result.losses.values())
    parts = []
    if short:
        steps = f"{left_out:,} of the {left_out + taken:,} steps"
        parts.append(f"left out {steps} of {counted(len(short), 'task')}")
    if unreached:
        parts.append(f"did not reach {counted(unreached, 'task')}")
    if parts:
        remedy = "; the same command with more time does them again" if kept else ""
        warn(f"the time limit {' and '.join(parts)}{remedy}")

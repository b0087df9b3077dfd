"""Tasks in, a run out: the entry points `adapt`, `solve` and `embed`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulevec.arguments import Callback, public
from rulevec.config.settings import Method, Preset, Start
from rulevec.errors import at, warn
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.model.vectors import Vector
from rulevec.results.confidence import UNCALIBRATED, is_calibrated
from rulevec.results.folder import origin
from rulevec.results.run import Run
from rulevec.runner.driver import Progress, check_task, run_tasks, warn_of_large_pairs
from rulevec.runner.plan import Plan
from rulevec.tasks.task import Task, as_tasks, one_task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loss, MakeOptimizer, OnStep
from rulevec.ttt.procedure import Procedure
from rulevec.ttt.stages import Stage


@public
@in_default_modes
def adapt(
    model: Model,
    task: Task,
    *,
    method: Method = "two-step",
    preset: Preset | None = None,
    stages: Iterable[Stage] | None = None,
    start: Start | Vector | None = None,
    on_step: OnStep | None = None,
    optimizer: MakeOptimizer | None = None,
    loss: Loss | None = None,
    **settings: Any,
) -> Fitted:
    """Fit `model` to the demonstrations of one task. The model itself does not change.

    `stages` replaces those of `method`. `start` is the embedding's first value, and `on_step` is
    given a `Step` after each. `optimizer` makes a torch optimizer from the tensors that a stage
    trains, and `loss` is a function of logits and targets.
    """
    seams = {"start": start, "on_step": on_step, "optimizer": optimizer, "loss": loss}
    procedure = Procedure.of(model, preset, method=method, stages=stages, **seams, **settings)
    task = one_task(task)
    warn_of_large_pairs([task], model)
    with at(f"task {task.id!r}"):
        check_task(task, model, answers=False)
        fitted = next(procedure.fit(model, [task]))
        fitted.check_finite()
    _warn_if_uncalibrated(model)
    return fitted


@public
@in_default_modes
def solve(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method = "two-step",
    preset: Preset | None = None,
    stages: Iterable[Stage] | None = None,
    start: Start | Vector | None = None,
    on_step: OnStep | None = None,
    optimizer: MakeOptimizer | None = None,
    loss: Loss | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: Any = None,
    shard: tuple[int, int] | None = None,
    time_limit: float | None = None,
    **settings: Any,
) -> Run:
    """Fit each task as `adapt` does, and answer its test inputs.

    With `out`, keep the run there or resume it. `workers` starts a local Dask cluster, and
    `scheduler`, an address or a cluster, joins one. `shard=(I, N)` does one of N shares of the
    tasks, for `merge` to join. `time_limit` is in seconds.
    """
    plan = Plan(workers=workers, scheduler=scheduler, shard=shard, time_limit=time_limit)
    seams = {"start": start, "on_step": on_step, "optimizer": optimizer, "loss": loss}
    options = {"method": method, "stages": stages, **seams, **settings}
    run = _run(model, tasks, preset, options, plan, out, progress, answers=True)
    _warn_if_uncalibrated(model)
    return run


@public
@in_default_modes
def embed(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method = "embed",
    preset: Preset | None = None,
    stages: Iterable[Stage] | None = None,
    start: Start | Vector | None = None,
    on_step: OnStep | None = None,
    optimizer: MakeOptimizer | None = None,
    loss: Loss | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: Any = None,
    shard: tuple[int, int] | None = None,
    **settings: Any,
) -> Run:
    """Fit each task's embedding and answer nothing. They are in the run's `embeddings`."""
    plan = Plan(workers=workers, scheduler=scheduler, shard=shard)
    seams = {"start": start, "on_step": on_step, "optimizer": optimizer, "loss": loss}
    options = {"method": method, "stages": stages, **seams, **settings}
    if method in ("embed", "two-step", "auto") and stages is None:
        # Neither other variants nor a second stage change the embedding.
        options = {"variants": 1, **options, "method": "embed"}
    return _run(model, tasks, preset, options, plan, out, progress, answers=False)


def _warn_if_uncalibrated(model: Model) -> None:
    if not is_calibrated(model.embeddings.backbone):
        warn(f"{UNCALIBRATED}; with the model {model.name} they rank answers, and are no chances")


def _run(
    model: Model,
    tasks: Task | Iterable[Task],
    preset: Preset | None,
    options: dict[str, Any],
    plan: Plan,
    out: str | os.PathLike[str] | None,
    progress: Progress | None,
    *,
    answers: bool,
) -> Run:
    folder = None if out is None else Path(out).expanduser()
    began = origin(folder)
    model = model if began.uses_defaults else replace(model, defaults={})
    procedure = Procedure.of(model, preset, **began.settings | options)
    report = None if progress is None else Callback(progress)
    return run_tasks(model, as_tasks(tasks), procedure, plan, folder, report, answers=answers)

"""Tasks in, a run out: the entry points `adapt`, `apply`, `solve`, `embed` and `similar`."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike

from rulevec.config.settings import Method, Preset, Settings, resolve
from rulevec.errors import RulevecWarning, at
from rulevec.model.model import Model
from rulevec.results.embeddings import Embedding, Neighbour, check_count
from rulevec.results.folder import older_settings
from rulevec.results.run import Run
from rulevec.results.votes import Candidate
from rulevec.runner.plan import Plan
from rulevec.runner.run import Progress, check_task, run_tasks
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations, Task, as_tasks, one_task
from rulevec.ttt.adaptation import adapt_all
from rulevec.ttt.fitted import Fitted, check_fits
from rulevec.ttt.prediction import carry_out


def adapt(
    model: Model,
    task: Task,
    *,
    method: Method = "two-step",
    preset: Preset | None = None,
    **settings: Any,
) -> Fitted:
    """Fit `model` to the demonstrations of one task. The model itself does not change."""
    chosen = resolve(preset, model.device.type, method=method, **settings)
    task = one_task(task)
    with at(f"task {task.id!r}"):
        check_task(task, model, answers=False)
        inputs = [pair.input for pair in task.test]
        fitted = next(adapt_all(model, [Demonstrations.of(task)], chosen, lambda _: None, [inputs]))
        fitted.check_finite()
    return fitted


def apply(
    model: Model, embedding: Embedding, grid: Grid | ArrayLike, *, views: int = 8, scale: int = 2
) -> tuple[Candidate, ...]:
    """Carry out any embedding's rule on `grid` with the frozen backbone. Best answer first.

    `views` placements vote, at a scale of up to `scale`, or at any for 0.
    """
    model.embeddings.check_backbone(embedding.backbone)
    grid = Grid(grid)
    check_fits(grid, "the input", model)
    settings = Settings(views=views, embed_scale=scale)
    vector = torch.tensor(embedding.vector, dtype=torch.float32, device=model.device)
    return carry_out(model.backbone, vector, grid, settings)


def solve(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method = "two-step",
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: str | None = None,
    time_limit: float | None = None,
    **settings: Any,
) -> Run:
    """Fit each task and answer its test inputs. With `out`, keep the run there or resume it.

    `workers` starts a local Dask cluster, and `scheduler` joins one. `time_limit` is in seconds.
    """
    plan = Plan(workers=workers, scheduler=scheduler, time_limit=time_limit)
    settings = older_settings(_folder(out)) | settings
    chosen = resolve(preset, model.device.type, method=method, **settings)
    return run_tasks(model, as_tasks(tasks), chosen, plan, _folder(out), progress, answers=True)


def embed(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    method: Method = "embed",
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: str | None = None,
    **settings: Any,
) -> Run:
    """Fit each task's embedding and answer nothing. They are in the run's `embeddings`."""
    plan = Plan(workers=workers, scheduler=scheduler)
    settings = older_settings(_folder(out)) | settings
    chosen = resolve(preset, model.device.type, method=method, **settings)
    if chosen.method != "full":  # neither other variants nor a second stage change the embedding
        chosen = replace(chosen, method="embed", variants=settings.get("variants", 1))
    return run_tasks(model, as_tasks(tasks), chosen, plan, _folder(out), progress, answers=False)


def similar(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    top: int = 5,
    among: Run | None = None,
    **options: Any,
) -> dict[str, list[Neighbour]]:
    """Each task's nearest rules among the model's training tasks, or those of a run.

    `options` are those of `embed`. A task that failed has no neighbours, and a warning says why.
    """
    check_count(top)
    known = model.embeddings if among is None else among.embeddings
    known.check_backbone(model.embeddings.backbone)
    run = embed(model, tasks, **options)
    for id, result in run.results.items():
        if result.error:
            warnings.warn(f"task {id!r}: {result.error}", RulevecWarning, stacklevel=2)
    return run.neighbours(known, top)


def _folder(out: str | os.PathLike[str] | None) -> Path | None:
    return None if out is None else Path(out).expanduser()

"""The entry point: tasks in, a model folder out."""

import dataclasses
import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from rulevec.arguments import public
from rulevec.config.recipes import ADDED, RecipeName, resolve_recipe
from rulevec.errors import RulevecError, RulevecWarning, at, needs_extra
from rulevec.model.backend import in_default_modes
from rulevec.model.checkpoint import write_model
from rulevec.model.devices import move
from rulevec.model.model import Model
from rulevec.model.sources import load_model
from rulevec.pretraining.data import gather
from rulevec.pretraining.distributed import joined
from rulevec.pretraining.folder import (
    Metrics,
    began_with,
    finished_without_checkpoint,
    open_folder,
    restore,
    save,
    write_metrics,
)
from rulevec.pretraining.trainer import Trainer
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.task import Task, TaskSet, as_tasks

Report = Callable[[int, int, Metrics], object]
"""Called with the steps done, the steps in all, and the latest row of `metrics.jsonl`."""

_LOOK_EVERY = 50  # steps between the waits for a GPU, which tell the losses and the true time


@public
@in_default_modes
def pretrain(
    preset: RecipeName,
    data: Task | Iterable[Task] | Sequence[TaskSet],
    *,
    out: str | os.PathLike[str],
    repeats: Sequence[int] | None = (),
    start: Model | None = None,
    minutes: float | None = None,
    replace: bool = False,
    device: str = "auto",
    tensorboard: bool = False,
    progress: Report | None = None,
    **settings: Any,
) -> Model:
    """Train a model on the demonstrations of `data`, into the folder `out`.

    `repeats` says how often the pairs of each set count. `start` is a model to continue from. After
    `minutes` it stops with a usable model, and the same call goes on from there. Only `replace`
    makes it begin again in a folder that holds earlier work.
    """
    if minutes is not None and not minutes > 0:
        raise RulevecError(f"minutes must be above 0, not {minutes}")
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    sets = _as_sets(data)
    if repeats and (len(repeats) != len(sets) or not all(1 <= n <= 10_000 for n in repeats)):
        raise RulevecError(
            f"repeats must be a number from 1 to 10000 for each of the {len(sets)} sets"
        )
    folder = Path(out).expanduser()
    with ExitStack() as stack:
        world = stack.enter_context(joined(device))
        leads = world.rank == 0
        began = None if replace else began_with(folder)
        if began:  # it goes on as it began, also in what its command could not yet say
            settings = {name: ADDED[name] for name in ADDED.keys() - began.keys()} | settings
        recipe = resolve_recipe(preset, world.device.type, **settings | _shape_of(start, settings))
        if start and began and not began.get("start_variants"):
            start = dataclasses.replace(start, variant_rows=None)
        known = start.variant_rows if start else None
        with warnings.catch_warnings(action=None if leads else "ignore", category=RulevecWarning):
            corpus = gather(sets, repeats or [1] * len(sets), recipe, known)
        trainer = Trainer(corpus, recipe, start, world)
        board = stack.enter_context(_board(folder, wanted=tensorboard and leads))
        if leads:
            origin = start and start.embeddings.backbone[:12]
            identity = {"data": corpus.fingerprint[:12], "start": origin, **asdict(recipe)}
            identity["start_variants"] = True if known else None
            stack.enter_context(open_folder(folder, identity, replace=replace))
        world.agree(True)  # the others read the folder only once it is known to be this run's
        if not replace and (last := finished_without_checkpoint(folder, trainer.steps)):
            if progress is not None and leads:
                progress(trainer.steps, trainer.steps, last)
            return load_model(folder, device=str(world.device))
        history = restore(folder, trainer.state())
        for row in _train(trainer, history, deadline, progress if leads else None):
            if leads:
                save(folder, trainer.state(), history)
                board(row)
        exposure = Exposure.of(task for tasks in sets for task in tasks)
        model = trainer.to_model(folder.resolve().name)
        model = dataclasses.replace(model, exposure=exposure | (start or model).exposure)
        if leads:
            write_metrics(folder, history)
            write_model(model, folder)
        move(model.backbone, world.device)
        return dataclasses.replace(model, asked_device=device)


def _train(
    trainer: Trainer, history: list[Metrics], deadline: float, progress: Report | None
) -> Iterator[Metrics]:
    """Go on from the end of `history`. At each validation, add a row to it and yield that."""
    first = history[-1]["step"] if history else 0
    look_every = 1 if trainer.world.device.type == "cpu" else _LOOK_EVERY
    pending: list[Tensor] = []
    losses: list[float] = []

    def report(done: int) -> None:
        if progress is not None:
            progress(done, trainer.steps, history[-1] if history else {})

    report(first)
    for done in range(first + 1, trainer.steps + 1):
        pending.append(trainer.step(done - 1))
        due, late = done == trainer.steps or done % trainer.recipe.check_every == 0, False
        if due or len(pending) == look_every:
            for step, loss in enumerate(torch.cat(pending).tolist(), done + 1 - len(pending)):
                if not math.isfinite(loss):
                    raise RulevecError(
                        f"training diverged at step {step}; lower the learning rates"
                    )
                losses.append(loss)
            pending.clear()
            late = trainer.world.agree(time.monotonic() > deadline)
        if due or late:
            if not trainer.is_sound(done):  # the last update is the one that no loss has shown
                raise RulevecError(f"training diverged at step {done}; lower the learning rates")
            history.append({"step": done, "loss": fmean(losses), **trainer.validate()})
            losses.clear()
            yield history[-1]
        report(done)
        if late:
            return


def _as_sets(data: Task | Iterable[Task] | Sequence[TaskSet]) -> list[TaskSet]:
    if isinstance(data, list | tuple) and all(isinstance(item, TaskSet) for item in data):
        return list(data)
    with at("data"):
        return [as_tasks(data)]  # type: ignore[arg-type]


def _shape_of(start: Model | None, settings: dict[str, Any]) -> dict[str, Any]:
    shape = {} if start is None else asdict(start.backbone.config)
    for name, value in shape.items():
        if settings.get(name, value) != value:
            raise RulevecError(f"{name} is {value} in the model to start from, and cannot change")
    return shape


@contextmanager
def _board(folder: Path, *, wanted: bool) -> Iterator[Callable[[Metrics], None]]:
    if not wanted:
        yield lambda row: None
        return
    with needs_extra("tensorboard"):
        from torch.utils.tensorboard import SummaryWriter

    def log(row: Metrics) -> None:
        with SummaryWriter(folder / "tensorboard") as writer:
            for name, value in row.items():
                if name != "step" and value is not None:
                    writer.add_scalar(name, value, row["step"])

    yield log

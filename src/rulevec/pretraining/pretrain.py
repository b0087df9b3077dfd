"""The entry point: tasks in, a model folder out."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rulevec.arguments import public
from rulevec.config.recipes import ADDED, RecipeName, resolve_recipe
from rulevec.errors import RulevecError, at
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.pretraining.distributed import joined
from rulevec.pretraining.folder import (
    began_with,
)
from rulevec.pretraining.job import Job, Report, check_not_replaced, deadline_in
from rulevec.tasks.task import Task, TaskSet, as_tasks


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
    finish: bool = False,
    replace: bool = False,
    device: str = "auto",
    tensorboard: bool = False,
    progress: Report | None = None,
    **settings: Any,
) -> Model:
    """Train a model on the demonstrations of `data`, into the folder `out`.

    `repeats` says how often the pairs of each set count. `start` is a model to continue from. After
    `minutes` it stops with a usable model, and the same call goes on from there; with `finish`,
    the schedule is shortened so that it ends by then. Only `replace` makes it begin again in a
    folder that holds other work.
    """
    deadline = deadline_in(minutes)
    if finish and minutes is None:
        raise RulevecError("finish needs minutes, the time by which the schedule is to end")
    sets = as_sets(data, "data")
    if repeats and (len(repeats) != len(sets) or not all(1 <= n <= 10_000 for n in repeats)):
        raise RulevecError(
            f"repeats must be a number from 1 to 10000 for each of the {len(sets)} sets"
        )
    folder = Path(out).expanduser()
    check_not_replaced(start, folder)
    with joined(device) as world:
        began = None if replace else began_with(folder)
        if began:  # it goes on as it began, also in what its command could not yet say
            settings = {name: ADDED[name] for name in ADDED.keys() - began.keys()} | settings
        recipe = resolve_recipe(preset, world.device.type, **settings | _shape_of(start, settings))
        if start and began and not began.get("start_variants"):
            start = dataclasses.replace(start, variant_rows=None)
        counts = repeats or [1] * len(sets)
        job = Job(
            recipe=recipe,
            sets=sets,
            repeats=counts,
            start=start,
            folder=folder,
            replace=replace,
            finish=finish,
        )
        return dataclasses.replace(
            job.run(world, deadline, progress, tensorboard), asked_device=device
        )


def as_sets(data: Task | Iterable[Task] | Sequence[TaskSet], name: str) -> list[TaskSet]:
    if isinstance(data, list | tuple) and all(isinstance(item, TaskSet) for item in data):
        return list(data)
    with at(name):
        return [as_tasks(data)]  # type: ignore[arg-type]


def _shape_of(start: Model | None, settings: dict[str, Any]) -> dict[str, Any]:
    shape = {} if start is None else asdict(start.backbone.config)
    for name, value in shape.items():
        if settings.get(name, value) != value:
            raise RulevecError(f"{name} is {value} in the model to start from, and cannot change")
    return shape

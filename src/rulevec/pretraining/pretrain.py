"""The entry point: tasks in, a model folder out."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from rulevec.config.recipes import RecipeName, resolve_recipe
from rulevec.errors import RulevecError, RulevecWarning, needs_extra
from rulevec.model.checkpoint import write_model
from rulevec.model.model import Model
from rulevec.pretraining.data import gather
from rulevec.pretraining.distributed import joined
from rulevec.pretraining.folder import (
    Metrics,
    drew_own_variants,
    open_folder,
    restore,
    save,
    write_metrics,
)
from rulevec.pretraining.trainer import Trainer
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.task import Task, TaskSet, as_tasks

Report = Callable[[int, int, Metrics], None]
"""Called with the steps done, the steps in all, and the latest row of `metrics.jsonl`."""


def pretrain(
    preset: RecipeName,
    data: TaskSet | Sequence[Task] | Sequence[TaskSet],
    *,
    out: str | os.PathLike[str],
    repeats: Sequence[int] = (),
    start: Model | None = None,
    minutes: float | None = None,
    device: str = "auto",
    tensorboard: bool = False,
    progress: Report | None = None,
    **settings: Any,
) -> Model:
    """Train a model on the demonstrations of `data`, into the folder `out`.

    `repeats` says how often the pairs of each set count. `start` is a model to continue from. After
    `minutes` it stops with a usable model, and the same call goes on from there.
    """
    if minutes is not None and not minutes > 0:
        raise RulevecError(f"minutes must be above 0, not {minutes}")
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    sets = _as_sets(data)
    if repeats and (len(repeats) != len(sets) or min(repeats) < 1):
        raise RulevecError(f"repeats needs a number above 0 for each of the {len(sets)} sets")
    folder = Path(out).expanduser()
    with ExitStack() as stack:
        ranks = stack.enter_context(joined(device))
        leads = ranks.rank == 0
        recipe = resolve_recipe(preset, ranks.device.type, **settings | _shape_of(start, settings))
        if start and drew_own_variants(folder):
            start = replace(start, variant_rows=None)
        known = start.variant_rows if start else None
        with warnings.catch_warnings(action=None if leads else "ignore", category=RulevecWarning):
            corpus = gather(sets, repeats or [1] * len(sets), recipe, known)
        trainer = Trainer(corpus, recipe, start, ranks)
        board = stack.enter_context(_board(folder, wanted=tensorboard and leads))
        if leads:
            origin = start and start.embeddings.backbone[:12]
            identity = {"data": corpus.fingerprint[:12], "start": origin, **asdict(recipe)}
            identity["start_variants"] = True if known else None
            stack.enter_context(open_folder(folder, identity))
        ranks.agree(True)  # the others read the folder only once it is known to be this run's
        history = restore(folder, trainer.state())
        for row in _train(trainer, history, deadline, progress if leads else None):
            if leads:
                save(folder, trainer.state(), history)
                board(row)
        exposure = Exposure.of(task for tasks in sets for task in tasks)
        model = trainer.to_model(folder.resolve().name)
        model = replace(model, exposure=exposure | (start or model).exposure)
        if leads:
            write_metrics(folder, history)
            write_model(model, folder)
        model.backbone.to(ranks.device)
        return model


def _train(
    trainer: Trainer, history: list[Metrics], deadline: float, progress: Report | None
) -> Iterator[Metrics]:
    """Go on from the end of `history`. At each check, add a row to it and yield that."""
    first = history[-1]["step"] if history else 0
    losses: list[float] = []

    def report(done: int) -> None:
        if progress:
            progress(done, trainer.steps, history[-1] if history else {})

    report(first)
    for done in range(first + 1, trainer.steps + 1):
        losses.append(trainer.step(done - 1))
        if not math.isfinite(losses[-1]):
            raise RulevecError(f"training diverged at step {done}; lower the rates")
        late = trainer.ranks.agree(time.monotonic() > deadline)
        if late or done == trainer.steps or done % trainer.recipe.check_every == 0:
            history.append({"step": done, "loss": fmean(losses), **trainer.check()})
            losses.clear()
            yield history[-1]
        report(done)
        if late:
            return


def _as_sets(data: TaskSet | Sequence[Task] | Sequence[TaskSet]) -> list[TaskSet]:
    if isinstance(data, list | tuple) and all(isinstance(item, TaskSet) for item in data):
        return list(data)
    return [as_tasks(data)]  # type: ignore[arg-type]


def _shape_of(start: Model | None, settings: dict[str, Any]) -> dict[str, Any]:
    shape = {} if start is None else asdict(start.backbone.shape)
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

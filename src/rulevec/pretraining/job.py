"""Training into a folder: resuming, the loop with its checks, and the model at the end."""

import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from rulevec.config.recipes import Recipe
from rulevec.errors import RulevecError, RulevecWarning, counted, needs_extra, warn
from rulevec.model.checkpoint import write_model
from rulevec.model.devices import move
from rulevec.model.model import Model
from rulevec.model.sources import load_model
from rulevec.pretraining.data import gather
from rulevec.pretraining.distributed import World
from rulevec.pretraining.folder import (
    Metrics,
    finished_without_checkpoint,
    open_folder,
    restore,
    save,
    write_metrics,
)
from rulevec.pretraining.trainer import Trainer
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.task import TaskSet

Report = Callable[[int, int, Metrics], object]
"""Called with the steps done, the steps in all, and the latest row of `metrics.jsonl`."""

_LOOK_EVERY = 50  # steps between the waits for a GPU, which tell the losses and the true time


@dataclass(frozen=True, kw_only=True)
class Job:
    recipe: Recipe
    sets: Sequence[TaskSet]
    repeats: Sequence[int]
    start: Model | None
    kept: Sequence[str] | None = None
    """For fine-tuning, the rules of `start` whose rows stay as they are, even without pairs."""
    folder: Path
    replace: bool

    def run(
        self, world: World, deadline: float, progress: Report | None, tensorboard: bool = False
    ) -> Model:
        folder, start, leads = self.folder, self.start, world.rank == 0
        known, ids = (start.variant_rows, start.embeddings.ids) if start else (None, ())
        with warnings.catch_warnings(action=None if leads else "ignore", category=RulevecWarning):
            corpus = gather(self.sets, self.repeats, self.recipe, known, self.kept)
            if start and (dropped := set(ids) - set(corpus.ids)):
                warn(
                    f"the new model drops {counted(len(dropped), 'rule')} of the model "
                    f"{start.name}, as the data lacks them; finetune keeps them"
                )
        trainer = Trainer(corpus, self.recipe, start, world)
        with ExitStack() as stack:
            board = stack.enter_context(_board(folder, wanted=tensorboard and leads))
            if leads:
                origin = start and start.embeddings.backbone[:12]
                identity = {"data": corpus.fingerprint[:12], "start": origin, **asdict(self.recipe)}
                identity["start_variants"] = True if known else None
                stack.enter_context(open_folder(folder, identity, replace=self.replace))
            world.agree(True)  # the others read the folder only once it is known to be this run's
            if not self.replace and (last := finished_without_checkpoint(folder, trainer.steps)):
                if progress is not None and leads:
                    progress(trainer.steps, trainer.steps, last)
                return load_model(folder, device=str(world.device))
            history = restore(folder, trainer.state())
            for row in _steps(trainer, history, deadline, progress if leads else None):
                if leads:
                    save(folder, trainer.state(), history)
                    board(row)
            model = self._model(trainer)
            if leads:
                write_metrics(folder, history)
                write_model(model, folder)
        move(model.backbone, world.device)
        return model

    def _model(self, trainer: Trainer) -> Model:
        model = trainer.to_model(self.folder.resolve().name)
        exposure = Exposure.of(task for tasks in self.sets for task in tasks)
        return dataclasses.replace(
            model,
            exposure=exposure | (self.start or model).exposure,
            defaults=self.start.defaults if self.start and self.kept else model.defaults,
        )


def deadline_in(minutes: float | None) -> float:
    if minutes is not None and not minutes > 0:
        raise RulevecError(f"minutes must be above 0, not {minutes}")
    return time.monotonic() + 60 * (minutes or math.inf)


def _steps(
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

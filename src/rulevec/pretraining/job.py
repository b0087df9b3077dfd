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
from rulevec.pretraining.forecast import Forecast
from rulevec.pretraining.trainer import Trainer
from rulevec.storage.outputs import check_not_input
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
    finish: bool = False
    """Whether the schedule is shortened so that it ends by the deadline."""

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
                opened = open_folder(folder, identity, trainer.steps, replace=self.replace)
                stack.enter_context(opened)
            world.agree(True)  # the others read the folder only once it is known to be this run's
            if last := finished_without_checkpoint(folder, trainer.steps):
                if progress is not None and leads:
                    progress(last["step"], last["step"], last)
                return load_model(folder, device=str(world.device))
            history, report = restore(folder, trainer.state()), progress if leads else None
            for row in _steps(trainer, history, deadline, self.finish, report):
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
            folder=self.folder.resolve(),
            exposure=exposure | (self.start or model).exposure,
            defaults=self.start.defaults if self.start and self.kept else model.defaults,
        )


def check_not_replaced(start: Model | None, folder: Path) -> None:
    check_not_input(folder, [start.folder] if start and start.folder else [])


def deadline_in(minutes: float | None) -> float:
    if minutes is not None and not minutes > 0:
        raise RulevecError(f"minutes must be above 0, not {minutes}")
    return time.monotonic() + 60 * (minutes or math.inf)


def _steps(
    trainer: Trainer, history: list[Metrics], deadline: float, finish: bool, progress: Report | None
) -> Iterator[Metrics]:
    """Go on from the end of `history`. At each validation, add a row to it and yield that."""
    done, planned = history[-1]["step"] if history else 0, trainer.steps
    trainer.steps = most = history[-1].get("steps", planned) if history else planned
    look_every = 1 if trainer.world.device.type == "cpu" else _LOOK_EVERY
    pending: list[Tensor] = []
    losses: list[float] = []
    forecast = Forecast(deadline)

    def report() -> None:
        if progress is not None:
            progress(done, trainer.steps, history[-1] if history else {})

    report()
    while done < trainer.steps:
        pending.append(trainer.step(done))
        done += 1
        due, late = done == trainer.steps or done % trainer.recipe.check_every == 0, False
        if due or len(pending) == look_every:
            for step, loss in enumerate(torch.cat(pending).tolist(), done + 1 - len(pending)):
                if not math.isfinite(loss):
                    raise RulevecError(
                        f"training diverged at step {step}; lower the learning rates"
                    )
                losses.append(loss)
            pending.clear()
            if not finish:
                late = bool(trainer.world.agree(time.monotonic() > deadline))
            elif done < trainer.steps:
                trainer.steps = trainer.world.agree(forecast.last_step(done, most))
        if due or late:
            if not trainer.is_sound(done):  # the last update is the one that no loss has shown
                raise RulevecError(f"training diverged at step {done}; lower the learning rates")
            length = {"steps": trainer.steps} if trainer.steps < planned else {}
            history.append({"step": done, **length, "loss": fmean(losses), **trainer.validate()})
            losses.clear()
            yield history[-1]
        report()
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
                if name not in ("step", "steps") and value is not None:
                    writer.add_scalar(name, value, row["step"])

    yield log

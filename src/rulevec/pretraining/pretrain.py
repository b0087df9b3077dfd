"""Training into a folder: resuming, the loop with its checks, and the model at the end."""

import dataclasses
import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from rulevec.arguments import public
from rulevec.checkpoints.folder import write_model
from rulevec.checkpoints.load import load_model
from rulevec.engine.devices import move
from rulevec.errors import RulevecError, RulevecWarning, at, counted, needs_extra, warn
from rulevec.family.family import Family
from rulevec.model.backbones import is_as_built
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.model.vit import ViT
from rulevec.pretraining.data import gather
from rulevec.pretraining.distributed import World, joined
from rulevec.pretraining.folder import (
    Metrics,
    began_with,
    finished_without_checkpoint,
    open_folder,
    restore,
    save,
    write_metrics,
)
from rulevec.pretraining.recipes import Recipe, RecipeName, resolve_recipe
from rulevec.pretraining.trainer import Trainer
from rulevec.runner.code import identify_code
from rulevec.runner.lanes import threads_within_quota
from rulevec.storage import upgrade
from rulevec.storage.files import check_not_input
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.task import Task, TaskSet, as_tasks

OnMetrics = Callable[[int, int, Metrics], object]
"""Called with the steps done, the steps in all, and the latest row of `metrics.jsonl`."""

_LOOK_EVERY = 50  # steps between the waits for a GPU, which tell the losses and the true time
_DIVERGED = "training diverged at step {}; lower the learning rates"


@public
@in_default_modes
def pretrain(
    preset: RecipeName,
    data: Task | Iterable[Task] | Sequence[TaskSet | Family],
    *,
    out: str | os.PathLike[str],
    repeats: Sequence[int] | None = (),
    start: Model | None = None,
    backbone: nn.Module | None = None,
    minutes: float | None = None,
    finish: bool = False,
    replace: bool = False,
    device: str = "auto",
    tensorboard: bool = False,
    progress: OnMetrics | None = None,
    **settings: Any,
) -> Model:
    """Train a model on the demonstrations of `data`, into the folder `out`.

    `repeats` says how often the pairs of each set count. `start` is a model to continue from. After
    `minutes` it stops with a usable model, and the same call goes on from there; with `finish`,
    the schedule is shortened so that it ends by then. Only `replace` makes it begin again in a
    folder that holds other work. With `backbone`, a copy of that module is trained in place of
    the ViT, on the recipe's canvas and with embeddings of its width.

    A `Family` among the sets is drawn from on the fly. The rules of `start` then keep their
    embeddings, so that both models share one space.
    """
    if start and backbone is not None:
        raise RulevecError("start has its backbone already; give backbone to load_model instead")
    deadline = deadline_in(minutes)
    if finish and minutes is None:
        raise RulevecError("finish needs minutes, the time by which the schedule is to end")
    family, tasks = split_family(data)
    if not (sets := as_sets(tasks, "data")):
        raise RulevecError("data must hold tasks; to teach a model the family alone, use finetune")
    if repeats and (len(repeats) != len(sets) or not all(1 <= n <= 10_000 for n in repeats)):
        raise RulevecError("repeats must be a number from 1 to 10000 for each set")
    folder = Path(out).expanduser()
    check_not_replaced(start, folder)
    with joined(device) as world:
        if not replace and (began := began_with(folder)):  # it goes on as it began
            if began.get("derived"):
                raise RulevecError(
                    f"{folder} was started with derived rules, which are no longer made; go on "
                    "from it with --model in another folder, or give --replace to begin again"
                )
            settings = upgrade.recipe_to_resume(began) | settings
            if start and not began.get("start_variants"):
                start = dataclasses.replace(start, variant_rows=None)
        recipe = resolve_recipe(preset, world.device.type, **settings | _shape_of(start, settings))
        repeats, kept = repeats or [1] * len(sets), start.embeddings.ids if start and family else ()
        training = Training(
            recipe, sets, repeats, start, folder, replace, finish, kept, family, own=backbone
        )
        model = training.run(world, deadline, progress, tensorboard)
    return dataclasses.replace(model, asked_device=device)


def split_family(data: Any) -> tuple[Family | None, Any]:
    """The family among the data, and the rest."""
    items = data if isinstance(data, list | tuple) else [data]
    families = [item for item in items if isinstance(item, Family)]
    if len(families) > 1:
        raise RulevecError("data must hold one family at most; give it all your words")
    return (families[0], [x for x in items if x is not families[0]]) if families else (None, data)


def as_sets(data: Task | Iterable[Task] | Sequence[TaskSet], name: str) -> list[TaskSet]:
    if isinstance(data, list | tuple) and all(isinstance(item, TaskSet) for item in data):
        return list(data)
    with at(name):
        return [as_tasks(data)]  # type: ignore[arg-type]


def _shape_of(start: Model | None, settings: dict[str, Any]) -> dict[str, Any]:
    shape = {} if start is None else start.shape
    for name, value in shape.items():
        if settings.get(name, value) != value:
            raise RulevecError(f"{name} is {value} in the model to start from, and cannot change")
    return shape


@dataclass(frozen=True)
class Training:
    recipe: Recipe
    sets: Sequence[TaskSet]
    repeats: Sequence[int]
    start: Model | None
    folder: Path
    replace: bool
    finish: bool = False
    """Whether the schedule is shortened so that it ends by the deadline."""
    kept: Sequence[str] = ()
    """The rules of `start` whose rows stay as they are, even without pairs."""
    family: Family | None = None
    new_variants: bool = True
    """Whether a task that `start` does not know is also learnt in variants."""
    own: nn.Module | None = None

    def run(
        self, world: World, deadline: float, progress: OnMetrics | None, tensorboard: bool = False
    ) -> Model:
        folder, start, leads = self.folder, self.start, world.rank == 0
        known, ids = (start.variant_rows, start.embeddings.ids) if start else (None, ())
        with warnings.catch_warnings(action=None if leads else "ignore", category=RulevecWarning):
            data = self.sets, self.repeats, self.recipe, known, self.kept, self.family
            corpus = gather(*data, new_variants=self.new_variants)
            if start and (dropped := set(ids) - set(corpus.ids)):
                warn(
                    f"the new model drops {counted(len(dropped), 'rule')} of the model "
                    f"{start.name}, as the data lacks them; finetune keeps them"
                )
        if start:
            start.rehash()
        trainer = Trainer(corpus, self.recipe, start, world, self.own)
        backbone = trainer.learner.backbone
        if isinstance(backbone, ViT) and not is_as_built(backbone):
            raise RulevecError("the ViT's layers were changed; wrap it in a module of your own")
        with ExitStack() as stack:
            log = _tensorboard(folder) if tensorboard and leads else None
            if leads:
                origin = start and start.embeddings.backbone[:12]
                identity = {"data": corpus.fingerprint[:12], "start": origin, **asdict(self.recipe)}
                if not self.family:
                    del identity["family_share"]
                identity["start_variants"] = True if known else None
                identity["backbone"] = None
                if self.own is not None or not isinstance(backbone, ViT):
                    identity["backbone"] = identify_code(backbone, without_weights=True)
                opened = open_folder(folder, identity, trainer.steps, replace=self.replace)
                stack.enter_context(opened)
            world.agree(True)  # the others read the folder only once it is known to be this run's
            if last := finished_without_checkpoint(folder, trainer.steps):
                if progress is not None and leads:
                    progress(last["step"], last["step"], last)
                own = None if isinstance(backbone, ViT) else backbone
                return load_model(folder, device=str(world.device), backbone=own)
            history, report = restore(folder, trainer.state()), progress if leads else None
            stack.enter_context(threads_within_quota(world.device))
            for row in _steps(trainer, history, deadline, self.finish, report):
                if leads:
                    save(folder, trainer.state(), history)
                if log:
                    log(row)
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
            words=model.words or (self.start.words if self.start and self.kept else {}),
        )


def check_not_replaced(start: Model | None, folder: Path) -> None:
    check_not_input(folder, [start.folder] if start and start.folder else [])


def deadline_in(minutes: float | None) -> float:
    if minutes is not None and not minutes > 0:
        raise RulevecError(f"minutes must be above 0, not {minutes}")
    return time.monotonic() + 60 * (minutes or math.inf)


def _steps(
    trainer: Trainer,
    history: list[Metrics],
    deadline: float,
    finish: bool,
    progress: OnMetrics | None,
) -> Iterator[Metrics]:
    """Go on from the end of `history`. At each validation, add a row to it and yield that."""
    done, planned = history[-1]["step"] if history else 0, trainer.steps
    trainer.steps = most = history[-1].get("steps", planned) if history else planned
    look_every = 1 if trainer.world.device.type == "cpu" else _LOOK_EVERY
    pending: list[Tensor] = []
    losses: list[float] = []
    looks: list[tuple[float, int]] = []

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
                    raise RulevecError(_DIVERGED.format(step))
                losses.append(loss)
            pending.clear()
            if not finish:
                late = bool(trainer.world.agree(time.monotonic() > deadline))
            elif done < trainer.steps:
                looks.append((time.monotonic(), done))
                trainer.steps = trainer.world.agree(_last_step(looks, deadline, most))
        if due or late:
            if not trainer.is_sound(done):  # the last update is the one that no loss has shown
                raise RulevecError(_DIVERGED.format(done))
            length = {"steps": trainer.steps} if trainer.steps < planned else {}
            history.append({"step": done, **length, "loss": fmean(losses), **trainer.validate()})
            losses.clear()
            yield history[-1]
        report()
        if late:
            return


def _last_step(looks: Sequence[tuple[float, int]], deadline: float, most: int) -> int:
    """The step at which the deadline falls. At least one is left, to end at a rate of 0.

    The pace is that of the later half of the steps so far, as the first ones compile.
    """
    (then, earlier), (now, done) = looks[(len(looks) - 1) // 2], looks[-1]
    if now >= deadline:
        return done + 1
    left = (deadline - now) * (done - earlier) / (now - then) if now > then else math.inf
    return done + max(1, int(min(left, most - done)))


def _tensorboard(folder: Path) -> Callable[[Metrics], None]:
    with needs_extra("tensorboard"):
        from torch.utils.tensorboard import SummaryWriter

    def log(row: Metrics) -> None:
        with SummaryWriter(folder / "tensorboard") as writer:
            for name, value in row.items():
                if name not in ("step", "steps") and value is not None:
                    writer.add_scalar(name, value, row["step"])

    return log

"""All that a caller chose, resolved in one place: the settings, the stages and the seams."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rulevec.arguments import Callback, describe
from rulevec.config.settings import Preset, Settings, resolve
from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.model.vectors import as_tensor
from rulevec.results.run import Result
from rulevec.results.votes import is_undisputed
from rulevec.tasks.task import Demonstrations, Task
from rulevec.tasks.variants import draw_variants
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, Loss, MakeOptimizer, OnStep
from rulevec.ttt.methods import run_stages, stages_of
from rulevec.ttt.pace import Pace
from rulevec.ttt.prediction import Voting
from rulevec.ttt.stages import Stage, shares_of_work
from rulevec.ttt.starts import first_start

_FUNCTIONS = ("on_step", "optimizer", "loss")


@dataclass(frozen=True, kw_only=True, eq=False)
class Procedure:
    settings: Settings
    own_stages: tuple[Stage, ...] | None = None
    start: NDArray[np.float32] | None = None
    on_step: OnStep | None = None
    optimizer: MakeOptimizer | None = None
    loss: Loss | None = None

    @classmethod
    def of(cls, model: Model, preset: Preset | None, /, **options: Any) -> "Procedure":
        """From the keywords of `adapt`."""
        stages, start = options.pop("stages", None), options.pop("start", None)
        given = {name: options.pop(name, None) for name in _FUNCTIONS}
        if isinstance(start, str):
            options["start"], start = start, None
        if start is not None:
            start = as_tensor(model, start, "start").detach().cpu().numpy().copy()
        return cls(
            settings=resolve(preset, model.device.type, model.defaults, **options),
            own_stages=None if stages is None else _checked(tuple(stages)),
            start=start,
            **{name: Callback(each) for name, each in given.items() if each is not None},
        )

    def but(self, **settings: Any) -> "Procedure":
        return replace(self, settings=replace(self.settings, **settings))

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.own_stages or stages_of(self.settings)

    @property
    def runs_users_code(self) -> bool:
        return bool(self.own_stages or self.optimizer or self.loss)

    def custom(self) -> dict[str, str]:
        """What a run records of the seams that were used."""
        functions = {name: getattr(self, name) for name in _FUNCTIONS}
        found = {name: describe(value) for name, value in functions.items() if value}
        if self.own_stages:
            found["stages"] = ", ".join(map(describe, self.own_stages))
        if self.start is not None:
            found["start"] = f"vector {hashlib.sha256(self.start.tobytes()).hexdigest()[:8]}"
        return found

    def identity(self, model: Model) -> dict[str, Any]:
        """All that a fit depends on, but its task."""
        custom = {name: x for name, x in self.custom().items() if name != "on_step"}
        backbone = model.embeddings.backbone[:12]
        return {"backbone": backbone, **asdict(self.settings), "custom": custom}

    def loop(self, tasks: Sequence[Task] = (), pace: Pace | None = None) -> Loop:
        settings = self.settings
        return Loop(
            seed=settings.seed,
            dropout=settings.dropout,
            foreground=settings.foreground,
            warmup=settings.warmup,
            token_budget=settings.token_budget,
            loss=self.loss,
            optimizer=self.optimizer,
            on_step=self.on_step,
            defaults=asdict(settings),
            tasks=[task.without_answers() for task in tasks],
            pace=pace or Pace(),
        )

    def fit(
        self, model: Model, tasks: Sequence[Task], pace: Pace | None = None
    ) -> Iterator[Fitted]:
        """Run all stages on `tasks`, and yield their fits in order."""
        fits = [self.unfitted(model, task, number) for number, task in enumerate(tasks)]
        return _each_once(run_stages(self.stages, fits, self.loop(tasks, pace)), len(tasks))

    def first_share(self) -> float:
        """The share of the work that `begin` does. It is 1 if that leaves nothing to `finish`."""
        return 1.0 if self.own_stages else shares_of_work(self.stages, self.loop())[0]

    def begin(self, model: Model, tasks: Sequence[Task], pace: Pace) -> Iterator[Fitted]:
        """Only the embedding stage of a method. The steps of the others count as left out."""
        loop, (first, *others) = self.loop(tasks, pace), self._method_stages()
        fits = [self.unfitted(model, task, number) for number, task in enumerate(tasks)]
        for fit in first.run(fits, loop):
            to_come = sum(stage.steps_for(fit, loop) for stage in others)
            yield replace(fit, steps_left_out=fit.steps_left_out + to_come)

    def finish(self, model: Model, begun: Sequence[Result], pace: Pace) -> Iterator[Fitted]:
        """The other stages, from the results of `begin`."""
        loop, (first, *others) = self.loop([r.task for r in begun], pace), self._method_stages()
        fits = []
        for number, result in enumerate(begun):
            fit, (record,) = self.unfitted(model, result.task, number), result.stages
            vectors, curve = torch.tensor(result.vectors, device="cpu"), result.losses[record.name]
            fit = fit.after(record.name, vectors=vectors, losses=curve, max_scale=record.max_scale)
            answered = zip(result.task.test, result.candidates, strict=False)
            votes = {pair.input: ranked for pair, ranked in answered if not is_undisputed(ranked)}
            left_out = first.steps_for(fit, loop) - len(curve)
            path = fit.path if result.path is None else result.path
            fits.append(replace(fit, path=path, votes=votes, steps_left_out=left_out))
        return run_stages(others, fits, loop)

    def _method_stages(self) -> tuple[Any, ...]:
        """Unlike a user's, these all say how many steps they take."""
        return stages_of(self.settings)

    def unfitted(self, model: Model, task: Task, number: int = 0) -> Fitted:
        settings, config = self.settings, model.backbone.config
        shown, width = Demonstrations.of(task, longest_side(config.canvas)), config.width
        shown = shown.sorted() if settings.order == "sorted" else shown
        random = self.start is None and settings.start == "random"
        blank = Fitted(
            model=model,
            method="custom" if self.own_stages else settings.method,
            demonstrations=shown,
            variants=draw_variants(shown.fingerprint, settings.variants, settings.seed),
            vectors=torch.empty(settings.variants, settings.depth, width, device="cpu"),
            backbone=model.backbone,
            path=np.empty((0, width), np.float32),
            voting=Voting(
                views=settings.views,
                max_scale=settings.embed_scale,
                seed=settings.seed,
                pools=settings.voters == "both",
                token_budget=settings.token_budget,
            ),
            random_start=random,
            number=number,
        )
        start = model.embeddings.centre if self.start is None else self.start
        vectors = first_start(blank, None if random else start)
        return replace(blank, vectors=vectors, path=vectors[:1, -1].cpu().numpy().copy())


def _checked(stages: tuple[Any, ...]) -> tuple[Stage, ...]:
    if not stages:
        raise RulevecError("stages must hold at least one stage")
    for stage in stages:
        if not isinstance(stage, Stage) or isinstance(stage, type):
            raise ArgumentError(
                f"stages must hold objects with a method run(fits, loop), such as "
                f"rulevec.EmbeddingStage(), not {stage!r:.40}"
            )
    return stages


def _each_once(fits: Iterator[Fitted], count: int) -> Iterator[Fitted]:
    for number in range(count):
        fit = next(fits, None)
        if not isinstance(fit, Fitted) or fit.number != number:
            raise RulevecError(
                "stages must yield one Fitted for each that they are given, in order"
            )
        yield fit

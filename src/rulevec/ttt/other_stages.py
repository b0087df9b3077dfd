"""Stages that are not in the paper: longer training where it pays, and further backbones."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from torch import nn

from rulevec.model.canvas import longest_side
from rulevec.tasks.grid import Grid
from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, Stage
from rulevec.ttt.settings import Settings
from rulevec.ttt.votes import Candidate

_SETTLED = 1.0  # a doubt below which an answer is nearly always right
_SMALL = 100  # cells, below which even a hopeless answer has little doubt


@dataclass(frozen=True)
class UnlessSure:
    """Runs `stage` only on tasks with a test input that has no answer of confidence `sure`."""

    stage: BackboneStage

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        for fit in fits:
            yield from self.stage.run([fit], loop) if self.is_needed(fit, loop) else [fit]

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        return self.stage.steps_for(fit, loop) if self.is_needed(fit, loop) else 0

    def is_needed(self, fit: Fitted, loop: Loop) -> bool:
        best = [(answer and answer.confidence) or 0 for _, answer in _best_answers(fit, loop)]
        return min(best, default=0) < loop.settings.sure


class WithinReach(UnlessSure):
    """Runs `stage` only where a tuned backbone is in doubt, but by less than `reach`.

    A test input's doubt is minus the log-probability of its best answer. More steps solve few tasks
    with a large one, so every input must be within its own reach, which shrinks on a small grid.
    """

    def is_needed(self, fit: Fitted, loop: Loop) -> bool:
        if fit.backbone is fit.model.backbone:
            return False
        doubts = []
        for grid, answer in _best_answers(fit, loop):
            if answer is None:
                return False
            share = min(1, max(len(grid.cells), len(answer.grid.cells)) / _SMALL)
            doubts.append((-answer.log_probability, share * loop.settings.reach))
        return all(x < reach for x, reach in doubts) and any(x > _SETTLED for x, _ in doubts)


def _best_answers(fit: Fitted, loop: Loop) -> list[tuple[Grid, Candidate | None]]:
    limit, inputs = longest_side(fit.model.canvas), (p.input for p in loop.tasks[fit.number].test)
    return [(x, next(iter(fit.vote(x)), None)) for x in inputs if max(x.shape) <= limit]


@dataclass(frozen=True, kw_only=True)
class AnewStage(BackboneStage):
    """Trains another copy of the model's own backbone, for `times` a backbone stage's length."""

    times: float = 1.0

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        return math.ceil(self.times * super().steps_for(fit, loop))

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        for before in fits:
            for fit in super().run([before], loop):
                added = (replace(last, anew=True) for last in fit.stages[len(before.stages) :])
                yield replace(fit, stages=(*before.stages, *added))

    def _source(self, fit: Fitted) -> nn.Module:
        return fit.model.backbone


def extended(stages: tuple[Stage, ...], settings: Settings) -> tuple[Stage, ...]:
    """A method that trains a backbone, with the stages that the settings add to it."""
    # A long stage can afford a second scale, if the model knows it, and generalises better with it.
    wider = 2 if settings.backbone_scale == 1 != settings.embed_scale else settings.backbone_scale
    more: list[BackboneStage] = []
    if settings.second_length:  # two backbones slip in different cells
        more.append(AnewStage(name="second", times=settings.second_length, max_scale=wider))
    if settings.plain_steps:  # augmentation can guess wrong about which changes keep the rule
        more.append(AnewStage(name="plain", steps=settings.plain_steps, augment=0))
    if settings.method != "auto":
        return *stages, *more
    if not (settings.reach and (tokens := settings.backbone_tokens)):
        return *stages, *map(UnlessSure, more)
    trial = BackboneStage(tokens=math.ceil(tokens / 2))
    further = BackboneStage(name="further", tokens=2 * tokens, max_scale=wider)
    return stages[0], UnlessSure(trial), *map(WithinReach, (further, *more))

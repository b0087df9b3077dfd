"""The clock, which the method never sees: counting the work done, and leaving steps out in time."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import torch

from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.embedding_stage import EmbeddingStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, Stage
from rulevec.ttt.other_stages import AnewStage, UnlessSure, WithinReach

TYPICAL_TOKENS = 128  # of one sample
_WITHIN_REACH = 0.25  # about this share of the tasks

Report = Callable[[float], object]
"""Told of further work, in fractions of a task."""


class Pace:
    def __init__(self, report: Report | None, seconds_each: float, answering: list[float]) -> None:
        """`answering` holds the seconds that each task so far needed after its last step."""
        self.report, self.answering = report, answering
        self.seconds_each = seconds_each - fmean(answering or [0])
        self.start, self.done = time.monotonic(), 0.0
        self.left_out: Counter[int] = Counter()
        """Steps for which there was no time, by `Fitted.number`."""

    def paced(self, stages: Sequence[Stage], loop: Loop, share: float = 1.0) -> list[Stage]:
        """The stages, which together are this `share` of the work on a task."""
        costs = [cost(stage, loop) for stage in stages]
        return [_Paced(s, self, share * c / sum(costs)) for s, c in zip(stages, costs, strict=True)]

    def advance(self, work: float) -> None:
        self.done += work
        if self.report:
            self.report(work)

    def is_late(self, device: torch.device) -> bool:
        if self.seconds_each == math.inf:
            return False
        if device.type != "cpu":  # its time counts too
            torch.accelerator.synchronize(device)
        return time.monotonic() - self.start > self.done * self.seconds_each


@dataclass(frozen=True)
class _Paced:
    stage: Stage
    pace: Pace
    share: float

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        done: dict[int, float] = defaultdict(float)

        def advance(numbers: Iterable[int], part: float) -> None:
            more = {number: min(part, 1 - done[number]) for number in numbers}
            done.update({number: done[number] + each for number, each in more.items()})
            self.pace.advance(self.share * sum(more.values()))

        def schedule(steps: int, together: Sequence[Fitted]) -> Iterator[int]:
            """The steps that are taken still follow the whole schedule, down to a rate of 0."""
            numbers = {fit.number for fit in together}
            for step in range(steps):
                advance(numbers, 1 / steps)
                if self.pace.is_late(together[0].model.device):
                    self.pace.left_out.update(numbers)
                else:
                    yield step

        for number, fit in enumerate(self.stage.run(fits, replace(loop, schedule=schedule))):
            advance([number], 1)
            yield fit


def cost(stage: Stage, loop: Loop) -> float:
    """Roughly, in forward passes of one sample, for a task of three pairs.

    A user's stage is taken to be as long as a backbone stage.
    """
    if isinstance(stage, UnlessSure):
        return cost(stage.stage, loop) * (_WITHIN_REACH if isinstance(stage, WithinReach) else 1)
    own = (
        loop.of_stage(stage) if isinstance(stage, EmbeddingStage | BackboneStage) else loop
    ).settings
    if isinstance(stage, EmbeddingStage):
        pairs = 3 * own.embed_epochs or own.embed_steps * own.embed_batch
        return 2 * pairs * own.variants * own.starts
    samples = 3 * own.variants * own.backbone_epochs or own.backbone_steps * own.backbone_batch
    times = stage.times if isinstance(stage, AnewStage) else 1
    return 3 * times * (samples or own.backbone_tokens / TYPICAL_TOKENS)

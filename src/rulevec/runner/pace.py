"""The clock, which the method never sees: counting the work done, and leaving steps out in time."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.embedding_stage import EmbeddingStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, Stage
from rulevec.ttt.unless_sure import UnlessSure

TYPICAL_TOKENS = 128
"""The number of tokens in a typical sample."""

Report = Callable[[float], object]
"""Is called with each further amount of work that was done, as a fraction of a task."""


class Pace:
    """Counts the steps of a group of tasks, and leaves out those that would make it late."""

    def __init__(self, report: Report | None, seconds_each: float, answering: list[float]) -> None:
        """`answering` collects the seconds that each task needs after its last step."""
        self.report, self.seconds_each, self.answering = report, seconds_each, answering
        self.start, self.done = time.monotonic(), 0.0
        self.left_out: Counter[int] = Counter()
        """The number of steps that were left out, by `Fitted.number`."""

    def paced(self, stages: Sequence[Stage], loop: Loop, share: float = 1.0) -> list[Stage]:
        """Wrap the stages, which together are this `share` of the work on a task."""
        costs = [cost(stage, loop) for stage in stages]
        return [_Paced(s, self, share * c / sum(costs)) for s, c in zip(stages, costs, strict=True)]

    def advance(self, work: float) -> None:
        self.done += work
        if self.report:
            self.report(work)

    def is_late(self, device: torch.device) -> bool:
        if self.seconds_each == math.inf:
            return False
        if device.type != "cpu":  # wait for the work that is queued on it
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
    """Estimate a stage's work on a task of three pairs, in forward passes of one sample.

    A user's stage is taken to be as long as a backbone stage.
    """
    if isinstance(stage, UnlessSure):
        return cost(stage.stage, loop)
    if not isinstance(stage, EmbeddingStage | BackboneStage):
        return cost(BackboneStage(), loop)
    own = loop.of_stage(stage).settings
    if isinstance(stage, EmbeddingStage):
        pairs = 3 * own.embed_epochs or own.embed_steps * own.embed_batch
        return 2 * pairs * own.variants * (own.starts + (own.start == "search"))
    samples = 3 * own.variants * own.backbone_epochs or own.backbone_steps * own.backbone_batch
    return 3 * stage.length * (samples or own.backbone_tokens / TYPICAL_TOKENS)

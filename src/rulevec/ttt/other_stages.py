"""Two stages that are not in the paper."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import nn

from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop


@dataclass(frozen=True)
class UnlessSure:
    """Runs `stage` only on tasks with a test input that has no answer of confidence `sure`."""

    stage: BackboneStage

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        for fit in fits:
            yield from self.stage.run([fit], loop) if self.steps_for(fit, loop) else [fit]

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        answers = [fit.vote(pair.input) for pair in loop.tasks[fit.number].test]
        best = [max((c.confidence or 0 for c in ranked), default=0) for ranked in answers]
        return 0 if min(best, default=0) >= loop.settings.sure else self.stage.steps_for(fit, loop)


class PlainStage(BackboneStage):
    """A second opinion: another copy of the model's own backbone, on the pairs as they are.

    Augmentation guesses which changes keep the rule. This copy answers where the guess is wrong.
    """

    def _source(self, fit: Fitted) -> nn.Module:
        return fit.model.backbone

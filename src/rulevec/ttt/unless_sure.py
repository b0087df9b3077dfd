"""Skipping a stage for the tasks that already have confident answers. It is not in the paper."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rulevec.model.canvas import longest_side
from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop


@dataclass(frozen=True)
class UnlessSure:
    """Runs `stage`, unless every test input has an answer with a confidence of at least `sure`."""

    stage: BackboneStage

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        for fit in fits:
            yield from [fit] if is_sure(fit, loop) else self.stage.run([fit], loop)

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        return 0 if is_sure(fit, loop) else self.stage.steps_for(fit, loop)


def is_sure(fit: Fitted, loop: Loop) -> bool:
    inputs, limit = [p.input for p in loop.tasks[fit.number].test], longest_side(fit.model.canvas)
    rankings = [fit.predict(grid) for grid in inputs if max(grid.shape) <= limit]
    confidences = [(ranked[0].confidence or 0) if ranked else 0 for ranked in rankings]
    return min(confidences, default=0) >= loop.settings.sure

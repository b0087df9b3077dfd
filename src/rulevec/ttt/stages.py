"""What a stage is, and one that wraps another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from rulevec.config.settings import check_overrides, follows
from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop


@runtime_checkable
class Stage(Protocol):
    """A part of a method. Any object with this `run` is one."""

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterable[Fitted]:
        """One new fit for each of `fits`, in order, made by `Fitted.after` or by another stage.

        A stage that copies the backbone should yield each fit before it takes the next, so that
        only one copy is alive.
        """


@dataclass(frozen=True, kw_only=True)
class UnlessSure:
    """Runs `stage` only on tasks with a test input that has no answer of confidence `sure`."""

    stage: BackboneStage
    sure: float = follows("sure")

    def __post_init__(self) -> None:
        check_overrides(self)

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        tune = self.stage.tuner(loop)
        for fit in fits:
            if self._is_sure(fit, loop):
                loop.advance(1)
                yield fit
            else:
                yield tune(fit)

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        return 0 if self._is_sure(fit, loop) else self.stage.steps_for(fit, loop)

    def cost(self, loop: Loop) -> float:
        return self.stage.cost(loop)

    def _is_sure(self, fit: Fitted, loop: Loop) -> bool:
        answers = [fit.vote(pair.input) for pair in loop.tasks[fit.number].test]
        best = [max((c.confidence or 0 for c in ranked), default=0) for ranked in answers]
        return min(best, default=0) >= loop.configure(self).sure


def cost(stage: Stage, loop: Loop) -> float:
    """A stage that does not state its own is taken to be as long as a backbone stage."""
    return float(getattr(stage, "cost", BackboneStage().cost)(loop))


def shares_of_work(stages: Sequence[Stage], loop: Loop) -> list[float]:
    costs = [cost(stage, loop) for stage in stages]
    return [each / sum(costs) for each in costs]

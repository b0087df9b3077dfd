"""The one loop that every stage runs: take a batch, ask for its loss, and step."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rulevec.engine.packed import passes_of
from rulevec.errors import ArgumentError
from rulevec.model.backend import Dropout, generator
from rulevec.model.passes import Loss, Passes
from rulevec.optim import Optimizing, warmup_cosine
from rulevec.tasks.task import Task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.overrides import overridden
from rulevec.ttt.settings import Settings
from rulevec.ttt.votes import Rank

B = TypeVar("B")

WARMUP = 0.1  # the share of a stage in which the learning rate rises, as in VARC


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """What `on_step` is told after each step of a task."""

    task: str
    stage: str
    step: int
    """Counted from 0 in each stage."""
    loss: float
    lr: float
    vector: NDArray[np.float32] = field(repr=False)
    """The embedding after the step."""


MakeOptimizer = Callable[[list[Tensor]], torch.optim.Optimizer]
OnStep = Callable[[Step], object]
Schedule = Callable[[int, Sequence[Fitted]], Iterable[int]]
"""Chooses which of a stage's steps to run, given their number and the fits."""


@runtime_checkable
class Stage(Protocol):
    """A part of a method. Any object with this `run` is one."""

    def run(self, fits: Iterable[Fitted], loop: "Loop") -> Iterable[Fitted]:
        """Yield one new fit for each of `fits`, in order. `Fitted.after` makes one.

        A stage that copies the backbone should yield each fit before it takes the next, so that
        only one copy is alive.
        """


class History(NamedTuple):
    """What the loop did with one fit."""

    vectors: Tensor  # (variant, depth, width)
    losses: NDArray[np.float32]  # (step, batch)
    path: NDArray[np.float32]  # (step, width), of the identity variant

    def outcome(self) -> dict[str, Any]:
        """Return the keywords for `Fitted.after`."""
        return self._asdict() | {"losses": self.losses.mean(axis=1, dtype=float).tolist()}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Loop:
    """The settings and the user's functions that all stages share, and their training loop."""

    settings: Settings
    start: NDArray[np.float32] | None = None
    loss: Loss | None = None
    optimizer: MakeOptimizer | None = None
    on_step: OnStep | None = None
    rank: Rank | None = None
    tasks: Sequence[Task] = ()
    """The tasks without their test answers. `Fitted.number` is an index into them."""
    schedule: Schedule | None = None

    def train(
        self,
        name: str,
        fits: Sequence[Fitted],
        table: Tensor,  # the embeddings of `fits`, one in each row
        batches: Iterator[B],
        loss: Callable[[B], Tensor],  # it leaves its gradient in the optimizer's weights
        optimizer: Optimizing,
        steps: int,
    ) -> list[History]:
        """Take `steps` steps of `optimizer`, and return what became of each fit."""
        vectors = table.detach().view(len(fits), *fits[0].vectors.shape)
        losses, path = list[Tensor](), list[Tensor]()
        for step in self.schedule(steps, fits) if self.schedule else range(steps):
            batch = next(batches)
            optimizer.scale_rates(warmup_cosine(step, steps, WARMUP))
            losses.append(optimizer.step(partial(loss, batch)).view(len(fits), -1))
            path.append(vectors[:, 0, -1].clone())
            if self.on_step:
                self._tell(self.on_step, fits, losses[-1], path[-1], name, step, optimizer.lr)
        curves, ways = _stacked(losses, (len(fits), 1)), _stacked(path, vectors[:, 0, -1].shape)
        return [History(*own) for own in zip(vectors, curves, ways, strict=True)]

    def but(self, **changes: Any) -> "Loop":
        return replace(self, settings=self.settings.but(**changes))

    def of_stage(self, stage: Any, optimizer: object = None) -> "Loop":
        """Apply the settings that `stage` was given, and its own optimizer if it has one."""
        own = optimizer if callable(optimizer) else self.optimizer
        return replace(self.but(**overridden(stage)), optimizer=own)

    def passes(self, backbone: nn.Module, fit: Fitted, name: str, *, replay: bool = True) -> Passes:
        settings, dropout = self.settings, Dropout(self.settings.dropout)
        dropout.seed(fit.stream(name, "dropout"), fit.model.device)
        options = (fit.model.canvas, settings.token_budget, settings.foreground, self.loss)
        return passes_of(backbone, *options, dropout=dropout, replay=replay)

    def optimizing(
        self, weights: list[Tensor], ours: MakeOptimizer, max_grad_norm: float = math.inf
    ) -> Optimizing:
        """Set up the user's optimizer if there is one, and otherwise the stage's own."""
        optimizer = (self.optimizer or ours)(list(weights))
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise ArgumentError(f"optimizer must return a torch optimizer, not {optimizer!r:.40}")
        return Optimizing(weights, [optimizer], max_grad_norm)

    def generator(self, fit: Fitted, name: str) -> torch.Generator:
        """Make a CPU generator that depends only on the seed, the demonstrations and `name`."""
        return generator(fit.stream("user", name))

    def _tell(
        self,
        on_step: OnStep,
        fits: Sequence[Fitted],
        losses: Tensor,
        vectors: Tensor,
        name: str,
        step: int,
        lr: float,
    ) -> None:
        rows = torch.column_stack([losses.mean(1), vectors]).numpy(force=True)
        for fit, row in zip(fits, rows, strict=True):
            if fit.start == 0:  # which start is the best is known only at the end
                task, loss = self.tasks[fit.number].id, float(row[0])
                on_step(Step(task=task, stage=name, step=step, loss=loss, lr=lr, vector=row[1:]))


def _stacked(steps: Sequence[Tensor], shape: Sequence[int]) -> NDArray[np.float32]:
    """Stack one (fit, …) tensor for each step into (fit, step, …)."""
    empty = np.empty((shape[0], 0, shape[1]), np.float32)
    return torch.stack(list(steps), dim=1).numpy(force=True) if steps else empty

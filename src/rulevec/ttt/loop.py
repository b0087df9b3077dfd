"""The one loop that every stage runs, and the seams through which a user changes it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rulevec.config.settings import fill_from
from rulevec.errors import ArgumentError
from rulevec.model.backbone import Backbone
from rulevec.model.batches import MicroBatch, micro_batches
from rulevec.model.canvas import BACKGROUND
from rulevec.model.dropout import NO_DROPOUT, Dropout, generator
from rulevec.model.forward import forward, mean_losses
from rulevec.model.samples import Sample
from rulevec.optim.schedules import warmup_cosine
from rulevec.optim.step import Stepper
from rulevec.tasks.task import Task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.pace import Pace

S = TypeVar("S")

_RECENT = 3  # steps; the loss of a single batch can be low by chance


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


Loss = Callable[[Tensor, Tensor], Tensor]
"""From logits (pixel, symbol) and targets (pixel,) of one batch to a scalar."""
MakeOptimizer = Callable[[list[Tensor]], torch.optim.Optimizer]
OnStep = Callable[[Step], object]


@dataclass(frozen=True, kw_only=True)
class History:
    losses: NDArray[np.float32]  # (step, fit, variant, start); a backbone stage has one of each
    path: NDArray[np.float32]  # (step + 1, fit, start, width), of the identity variant
    left_out: int
    """Steps for which there was no time."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Loop:
    """What all stages of one call share. A stage hands it on to those that it is built from."""

    seed: int
    dropout: float
    foreground: float
    warmup: float
    token_budget: int
    loss: Loss | None = None
    optimizer: MakeOptimizer | None = None
    on_step: OnStep | None = None
    defaults: Mapping[str, Any]
    """The values of the fields that a stage was not given."""
    tasks: Sequence[Task] = ()
    """By `Fitted.number`, without answers: for `on_step`'s ids and `auto`'s test inputs."""
    pace: Pace = field(default_factory=Pace)
    share: float = 1.0
    """The current stage's, of the work on a task."""
    most_steps: int | None = None
    """Each stage breaks off after so many, to show how it begins."""

    def generator(self, fit: Fitted, name: str) -> torch.Generator:
        """A CPU generator that depends only on the seed, the demonstrations and `name`."""
        return generator(fit.stream("user", name))

    def configure(self, stage: S) -> S:
        return cast(S, fill_from(stage, self.defaults))

    def for_share(self, share: float) -> "Loop":
        return replace(self, share=self.share * share)

    def advance(self, tasks: float) -> bool:
        return self.pace.advance(self.share * tasks)

    def micro_batches(
        self, backbone: Backbone, batches: Sequence[list[Sample]]
    ) -> list[MicroBatch]:
        """A user's loss need not be a sum over pixels, so it gets each batch whole."""
        budget = None if self.loss else self.token_budget
        return list(micro_batches(batches, backbone.config, backbone.backend, budget))

    def losses(
        self,
        backbone: Backbone,
        embeddings: Tensor,  # (row, depth, width)
        batches: int,
        batch: MicroBatch,
        dropout: Dropout = NO_DROPOUT,
    ) -> Tensor:  # (batch,)
        output = forward(backbone, embeddings.index_select(0, batch.rows), batch, dropout)
        if self.loss is None:
            return mean_losses(output, batch, batches, self.foreground)
        counted = output.targets != BACKGROUND
        value = self.loss(output.logits[counted], output.targets[counted])
        if not isinstance(value, Tensor) or value.ndim:
            raise ArgumentError(f"loss must return a tensor with one number, not {value!r:.40}")
        if output.logits.requires_grad and not value.requires_grad:
            raise ArgumentError("loss must return a tensor that depends on the logits")
        is_own = torch.arange(batches, device=value.device) == batch.owners[0]
        return torch.where(is_own, value.float(), 0)

    def stepper(
        self,
        backbone: Backbone,
        embeddings: Callable[[], Tensor],  # (row, depth, width)
        weights: Sequence[Tensor],
        make_optimizer: MakeOptimizer,
        *,
        batches: int = 1,
        max_grad_norm: float = math.inf,
        replay: bool,
    ) -> Stepper:
        optimizer = make_optimizer(list(weights))
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise ArgumentError(f"optimizer must return a torch optimizer, not {optimizer!r:.40}")
        return Stepper(
            lambda batch, dropout: self.losses(backbone, embeddings(), batches, batch, dropout),
            backbone,
            weights,
            [optimizer],
            batches=batches,
            dropout=self.dropout,
            max_grad_norm=max_grad_norm,
            replay=replay and self.loss is None,
        )

    def train(
        self,
        stepper: Stepper,
        fits: Sequence[Fitted],
        name: str,
        steps: int,
        batches: Iterator[list[MicroBatch]],
        watched: Tensor,  # (fit, start, width), a view of the identity variant's embeddings
        stop_below: float = 0.0,
    ) -> History:
        """Take `steps` steps on `batches`, or until a few have a loss under `stop_below`.

        Losses stay on the device until someone needs them.
        """
        stepper.dropout.seed(fits[0].stream(name, "dropout"), stepper.device)
        shape = (len(fits), -1, watched.shape[1])
        losses, path = [stepper.losses.view(shape)], [watched.clone()]
        left_out = 0
        for step in range(steps)[: self.most_steps]:
            if not self.advance(len(fits) / steps):
                left_out += 1
                continue  # the steps that remain still follow the whole schedule, down to 0
            outcome = stepper.step(next(batches), warmup_cosine(step, steps, self.warmup))
            losses.append(outcome.losses.view(shape))
            path.append(watched.clone())
            if self.on_step or self.pace.limited:  # a deadline must see the device's time too
                rows = torch.cat([losses[-1][..., :1].mean(1), path[-1][:, 0]], dim=1).cpu().numpy()
                for fit, row in zip(fits, rows, strict=True):
                    task, loss, lr = self.tasks[fit.number].id, float(row[0]), outcome.lr
                    record = Step(
                        task=task, stage=name, step=step, loss=loss, lr=lr, vector=row[1:]
                    )
                    if self.on_step:
                        self.on_step(record)
            recent = losses[1:][-_RECENT:] if stop_below else []
            if len(recent) == _RECENT and torch.stack(recent).mean() < stop_below:
                self.advance(len(fits) * (steps - 1 - step) / steps)
                break
        return History(
            losses=torch.stack(losses)[1:].cpu().numpy(),
            path=torch.stack(path).cpu().numpy(),
            left_out=left_out,
        )

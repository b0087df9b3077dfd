"""One step of any training: forward, backward, clip and update."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from rulevec.model.backbone import Backbone
from rulevec.model.backend import selected
from rulevec.model.batches import Capacity, MicroBatch
from rulevec.model.dropout import Dropout
from rulevec.model.graphs import Graphs
from rulevec.optim.optimizers import Optimizer

Objective = Callable[[MicroBatch, Dropout], Tensor]
"""A micro-batch's part of the loss of each of the step's batches."""

_FIRST_SCALE, _GROW_EVERY = 2.0**16, 1000  # of the loss in float16


class Outcome(NamedTuple):
    losses: Tensor  # (batch,), on the device
    lr: float


class Stepper:
    """Minimises the sum of the batches' losses over `weights`.

    Nothing in a step waits for the device, except in float16, where one value says whether the
    gradients overflowed. With `replay`, steps become CUDA graphs where the backend has them, so
    the objective may then read only tensors that stay in place.
    """

    def __init__(
        self,
        objective: Objective,
        backbone: Backbone,
        weights: Sequence[Tensor],
        optimizers: Sequence[torch.optim.Optimizer],
        *,
        batches: int = 1,
        dropout: float = 0.0,
        max_grad_norm: float = math.inf,
        replay: bool = False,
        all_reduce: Callable[[list[Tensor]], None] | None = None,
    ) -> None:
        self.objective, self.config, self.device = objective, backbone.config, backbone.device
        self.weights, self.optimizers, self.all_reduce = list(weights), optimizers, all_reduce
        self.dropout, self.max_grad_norm = Dropout(dropout), max_grad_norm
        self.groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self.peaks = [float(group["lr"]) for group in self.groups]
        self.losses = self.weights[0].new_zeros(batches)
        half = backbone.backend.dtype == torch.float16
        self.scale = self.losses.new_full((), _FIRST_SCALE) if half else None
        self.clean_steps = 0
        self.graphs = Graphs() if replay and backbone.backend.graphs else None
        self.buffers: dict[Capacity | None, MicroBatch] = {}
        self.replays_update = bool(self.graphs) and all(
            isinstance(o, Optimizer) for o in optimizers
        )
        for weight in self.weights:
            weight.grad = torch.zeros_like(weight) if self.graphs else None
        for group in self.groups if self.replays_update else ():
            group["lr"] = self.losses.new_zeros(())

    def step(self, batches: Sequence[MicroBatch], share: float) -> Outcome:
        """Learn from `batches`, at `share` of each optimizer's learning rate."""
        for group, peak in zip(self.groups, self.peaks, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(peak * share)
            else:
                group["lr"] = peak * share
        # On this thread, the backward pass shares no workspace with that of another.
        with selected(self.device), torch.autograd.set_multithreading_enabled(False):
            losses = self._differentiate(batches)
            if self.replays_update:
                self._run("update", self._update)
            else:
                self._update(batches)
        return Outcome(losses, self.peaks[0] * share)

    def reset(self) -> None:
        """Forget all earlier steps, in place, so that the recorded graphs stay valid."""
        for optimizer in self.optimizers:
            assert isinstance(optimizer, Optimizer)
            torch._foreach_zero_(optimizer.tensors())
        if self.scale is not None:
            self.scale.fill_(_FIRST_SCALE)
            self.clean_steps = 0

    def _differentiate(self, batches: Sequence[MicroBatch]) -> Tensor:
        while True:
            self.losses.zero_()
            with self.dropout.drawing(self.device), torch.enable_grad():
                for batch in batches:
                    self._run(batch.capacity, partial(self._accumulate, self._on_device(batch)))
            if self.all_reduce:
                self.all_reduce([self.losses, *self._grads()])
            if self.scale is None or not self._overflowed(self.scale):
                return self.losses.clone()
            self._zero_grads()  # the step is taken again at a lower scale, and so is not lost

    def _accumulate(self, batch: MicroBatch) -> None:
        losses = self.objective(batch, self.dropout)
        total = losses.sum() if self.scale is None else losses.sum() * self.scale
        grads = torch.autograd.grad(total, self.weights, materialize_grads=True)
        self.losses += losses.detach()
        if self.weights[0].grad is None:
            for weight, grad in zip(self.weights, grads, strict=True):
                weight.grad = grad.contiguous()
        else:
            torch._foreach_add_(self._grads(), grads)

    def _overflowed(self, scale: Tensor) -> bool:
        """Undo the loss scale, and adapt it. A loss that is itself not finite has diverged."""
        torch._foreach_mul_(self._grads(), 1 / scale)
        finite = torch.nn.utils.get_total_norm(self._grads()).isfinite()
        overflowed = bool(~finite & self.losses.isfinite().all() & (scale > 1))
        self.clean_steps = 0 if overflowed else self.clean_steps + 1
        if self.clean_steps % _GROW_EVERY == 0:
            scale *= 0.5 if overflowed else 2.0
        return overflowed

    def _update(self, batches: Sequence[MicroBatch] = ()) -> None:
        def again() -> Tensor:
            self._zero_grads()
            losses = self._differentiate(batches)
            self._clip()
            return losses.sum()

        self._clip()
        for optimizer in self.optimizers:
            if isinstance(optimizer, torch.optim.LBFGS):  # it tries several points in a step
                optimizer.step(again)
            else:
                optimizer.step()
        self._zero_grads()

    def _clip(self) -> None:
        if self.max_grad_norm < math.inf:
            torch.nn.utils.clip_grad_norm_(self.weights, self.max_grad_norm)

    def _grads(self) -> list[Tensor]:
        return [weight.grad for weight in self.weights if weight.grad is not None]

    def _zero_grads(self) -> None:
        if self.graphs:
            torch._foreach_zero_(self._grads())
        else:
            for weight in self.weights:
                weight.grad = None

    def _on_device(self, batch: MicroBatch) -> MicroBatch:
        if not self.graphs:
            return batch.to(self.device)
        if batch.capacity not in self.buffers:
            self.buffers[batch.capacity] = batch.buffer(self.config, self.device)
        batch.fill(self.buffers[batch.capacity])
        return self.buffers[batch.capacity]

    def _run(self, key: Hashable, work: Callable[[], None]) -> None:
        return self.graphs.run(key, work) if self.graphs else work()

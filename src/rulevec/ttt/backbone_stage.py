"""Train a copy of the backbone on all variants of one task; in Full-TTT, the embeddings too."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn

from rulevec.arguments import public
from rulevec.config.fields import steps_in
from rulevec.config.settings import check_overrides, follows
from rulevec.errors import RulevecError
from rulevec.model.backbone import Backbone
from rulevec.optim.optimizers import AdamW
from rulevec.ttt.augmentation import augmented
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, MakeOptimizer


@dataclass(frozen=True, kw_only=True)
class BackboneStage:
    """A field that is not given follows the setting that its default names."""

    name: str = "backbone"
    trains_embeddings: bool = False
    steps: int = follows("backbone_steps")
    epochs: int = follows("backbone_epochs")
    batch_size: int = follows("backbone_batch")
    optimizer: MakeOptimizer | None = None
    lr: float = follows("backbone_rate")
    weight_decay: float = follows("backbone_decay")
    max_grad_norm: float = follows("backbone_clip")
    max_scale: int = follows("backbone_scale")
    stop_below: float = follows("backbone_stop")
    augment: float = follows("backbone_augment")

    def __post_init__(self) -> None:
        check_overrides(self)

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        tune = self.tuner(loop)
        for fit in fits:
            yield tune(fit)

    @public
    def train(self, backbone: Backbone, fit: Fitted, loop: Loop) -> Fitted:
        """Train your own copy of `fit.backbone` in place: those parameters that need a gradient."""
        if backbone is fit.backbone:
            raise RulevecError("backbone must be a copy: pass copy.deepcopy(fit.backbone)")
        return _Training(loop.configure(self), backbone, fit, loop, replay=False).run(fit)

    def tuner(self, loop: Loop) -> Callable[[Fitted], Fitted]:
        """With CUDA graphs, one copy of the backbone is reset for each task, to keep its graphs."""
        stage, kept = loop.configure(self), dict[nn.Module, _Training]()

        def tune(fit: Fitted) -> Fitted:
            source = self._source(fit)
            training = kept.pop(source, None)
            if training:
                training.reset(source, fit)
            else:
                kept.clear()
                backbone = copy.deepcopy(source).requires_grad_()
                training = _Training(stage, backbone, fit, loop, replay=True)
            if training.stepper.replays_update:
                kept[source] = training
            return training.run(fit)

        return tune

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        stage = loop.configure(self)
        pairs = len(fit.pairs) * len(fit.variants)
        return steps_in(stage.steps, stage.epochs, pairs, stage.batch_size)

    def cost(self, loop: Loop) -> float:
        """Roughly, in forward passes of one sample, for a task of three pairs."""
        stage = loop.configure(self)
        pairs = 3 * loop.defaults["variants"] * stage.epochs or stage.steps * stage.batch_size
        return float(3 * pairs)

    def _source(self, fit: Fitted) -> Backbone:
        return fit.backbone


@dataclass(frozen=True, kw_only=True)
class PlainStage(BackboneStage):
    """A second opinion: another copy of the model's own backbone, on the pairs as they are.

    Augmentation guesses which changes keep the rule. This copy answers where the guess is wrong.
    """

    name: str = "plain"
    steps: int = follows("plain_steps")
    epochs: int = 0
    augment: float = 0.0

    def _source(self, fit: Fitted) -> Backbone:
        return fit.model.backbone


class _Training:
    """A backbone and embeddings that are trained in place, with their optimizer."""

    def __init__(
        self, stage: BackboneStage, backbone: Backbone, fit: Fitted, loop: Loop, *, replay: bool
    ) -> None:
        self.stage, self.backbone, self.loop = stage, backbone, loop
        table = fit.vectors.flatten(0, 1).clone().requires_grad_(stage.trains_embeddings)
        self.embeddings, shape = table.detach().view_as(fit.vectors), fit.vectors.shape
        weights = [weight for weight in (*backbone.parameters(), table) if weight.requires_grad]
        if not weights:
            raise RulevecError("backbone has no parameter that requires a gradient")
        adamw = partial(AdamW, lr=stage.lr, weight_decay=stage.weight_decay)
        self.stepper = loop.stepper(
            backbone,
            lambda: table.view(shape),
            weights,
            stage.optimizer or loop.optimizer or adamw,
            max_grad_norm=stage.max_grad_norm,
            replay=replay,
        )

    @torch.no_grad()
    def reset(self, source: Backbone, fit: Fitted) -> None:
        torch._foreach_copy_(list(self.backbone.parameters()), list(source.parameters()))
        self.embeddings.copy_(fit.vectors)
        self.stepper.reset()

    def run(self, fit: Fitted) -> Fitted:
        stage, loop, name = self.stage, self.loop, fit.unused_name(self.stage.name)
        variants = {number: number for number in range(len(fit.variants))}
        stream = fit.batches(variants, fit.stream(name), stage.batch_size, stage.max_scale)
        if stage.augment:
            stream = augmented(fit, stream, stage.augment, fit.stream(name, "augment"))
        batches = (loop.micro_batches(self.backbone, [batch]) for batch in stream)
        steps, identity = stage.steps_for(fit, loop), self.embeddings[None, :1, -1]
        # A user's loss has a scale of its own, on which no value is known to mean fitted.
        fitted = 0.0 if loop.loss else stage.stop_below * fit.demonstrations.changed_share()
        history = loop.train(self.stepper, [fit], name, steps, batches, identity, fitted)
        if len(history.losses):
            reused = self.stepper.replays_update
            fit = fit.after(
                name,
                backbone=copy.deepcopy(self.backbone) if reused else self.backbone,
                vectors=self.embeddings.clone() if stage.trains_embeddings else None,
                losses=history.losses.ravel().tolist(),
                path=history.path[1:, 0, 0],
                max_scale=stage.max_scale,
                stopped=len(history.losses) + history.left_out < steps,
            )
        return replace(fit, steps_left_out=fit.steps_left_out + history.left_out)

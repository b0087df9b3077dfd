"""Train a copy of the backbone on all variants of one task; in Full-TTT, the embeddings too."""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from torch import Tensor, nn

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.canvas import Sample
from rulevec.optim import AdamW, NormalizedAdamW
from rulevec.ttt.augmentation import Augmentation
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.length import backbone_steps
from rulevec.ttt.loop import Loop, MakeOptimizer
from rulevec.ttt.overrides import overridden, overrides
from rulevec.ttt.settings import BackboneOptimiser


@dataclass(frozen=True, kw_only=True)
class BackboneStage:
    """A field that is not given follows the preset, the model's defaults and the keywords."""

    name: str = "backbone"
    trains_embeddings: bool = False
    tokens: int | None = overrides("backbone_tokens")
    steps: int | None = overrides("backbone_steps")
    epochs: int | None = overrides("backbone_epochs")
    batch_size: int | None = overrides("backbone_batch")
    optimizer: BackboneOptimiser | MakeOptimizer | None = overrides("backbone_optimiser")
    lr: float | None = overrides("backbone_rate")
    weight_decay: float | None = overrides("backbone_decay")
    max_grad_norm: float | None = overrides("backbone_clip")
    max_scale: int | None = overrides("backbone_scale")
    stop_below: float | None = overrides("backbone_stop")
    augment: float | None = overrides("backbone_augment")

    def __post_init__(self) -> None:
        overridden(self)

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        for fit in fits:
            backbone = copy.deepcopy(self._source(fit)).requires_grad_()
            yield self._train(backbone, fit, loop, replay=True)

    @public
    def train(self, backbone: nn.Module, fit: Fitted, loop: Loop) -> Fitted:
        """Train your own copy of `fit.backbone` in place: those parameters that need a gradient."""
        if backbone is fit.backbone:
            raise RulevecError("backbone must be a copy: pass copy.deepcopy(fit.backbone)")
        return self._train(backbone, fit, loop, replay=False)

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        return backbone_steps(fit, loop.of_stage(self).settings)

    def _source(self, fit: Fitted) -> nn.Module:
        return fit.backbone

    def _train(self, backbone: nn.Module, fit: Fitted, loop: Loop, *, replay: bool) -> Fitted:
        loop, name = loop.of_stage(self, self.optimizer), fit.unused_name(self.name)
        settings, scale = loop.settings, loop.settings.backbone_scale

        # Start.
        table = fit.vectors.flatten(0, 1).clone().requires_grad_(self.trains_embeddings)
        weights = [weight for weight in (*backbone.parameters(), table) if weight.requires_grad]
        if not weights:
            raise RulevecError("backbone has no parameter that requires a gradient")

        # Batch. It mixes the variants, each of which has its own embedding.
        variants = {row: row for row in range(len(fit.variants))}
        batches = fit.batches(variants, fit.stream(name), settings.backbone_batch, scale)
        changes = Augmentation(fit, settings.backbone_augment, fit.stream(name, "augment"))

        # Loss. Not in the paper: a quarter of the way in, the augmentation is put to the test.
        passes, steps = loop.passes(backbone, fit, name, replay=replay), self.steps_for(fit, loop)
        taken = count(1)

        def loss(samples: list[Sample]) -> Tensor:
            if next(taken) == steps // 4 and settings.turned_views:
                changes.judge_again(passes, table.view_as(fit.vectors))
            return passes.backward(table.view_as(fit.vectors), [samples])

        # Step. VARC's is `adamw`. A user's loss has its own scale, on which no value means fitted.
        kind = AdamW if settings.backbone_optimiser == "adamw" else NormalizedAdamW
        ours = partial(kind, lr=settings.backbone_rate, weight_decay=settings.backbone_decay)
        clip = settings.backbone_clip if kind is AdamW or loop.optimizer else math.inf
        optimizer, batches = loop.optimizing(weights, ours, clip), changes.of(batches)
        enough = 0 if loop.loss else settings.backbone_stop * fit.demonstrations.changed_share()
        (history,) = loop.train(name, [fit], table, batches, loss, optimizer, steps, enough)
        if not len(history.losses):
            return fit
        outcome = history.outcome()
        if not self.trains_embeddings:
            del outcome["vectors"]
        fit = fit.after(name, backbone=backbone, max_scale=scale, **outcome)
        last = replace(fit.stages[-1], turned_views=settings.turned_views, kept=tuple(changes.kept))
        return replace(fit, stages=(*fit.stages[:-1], last))

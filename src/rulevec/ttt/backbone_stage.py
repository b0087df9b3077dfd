"""Train a copy of the backbone on one task. In Full-TTT, its embeddings are trained too."""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from statistics import fmean

from torch import Tensor, nn

from rulevec.arguments import bounded, public
from rulevec.engine.packed import tokens_of
from rulevec.errors import RulevecError
from rulevec.model.canvas import Sample
from rulevec.optim import AdamW, NormalizedAdamW
from rulevec.ttt.augmentation import changed, check_changes, guess_changes
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, MakeOptimizer
from rulevec.ttt.overrides import overridden, overrides
from rulevec.ttt.settings import BackboneOptimiser, Settings

# Until the augmentations have been checked, only this part of their share is applied, so that the
# backbone learns the unchanged pairs.
SHARE_BEFORE_CHECK = 0.67

# The cost of a step on a CPU, by which a length in tokens becomes a number of steps.
TOKENS_PER_UPDATE = 50
TOKENS_THAT_DOUBLE_THE_COST = 1500  # of one sample, through attention
MIN_TOKENS_PER_STEP = 150


@dataclass(frozen=True, kw_only=True)
class BackboneStage:
    """A field that is None takes its value from the settings."""

    name: str = "backbone"
    trains_embeddings: bool = False
    restart: bool = False
    """Start from the model's own backbone, and not from the one that the last stage left."""
    length: float = 1.0
    """A factor on the number of steps."""
    at_embed_scale: bool = False
    """Place the pairs at the same scales as the embedding stage does."""
    tokens: int | None = overrides("backbone_tokens")
    steps: int | None = overrides("backbone_steps")
    epochs: int | None = overrides("backbone_epochs")
    batch_size: int | None = overrides("backbone_batch")
    optimizer: BackboneOptimiser | MakeOptimizer | None = overrides("backbone_optimiser")
    lr: float | None = overrides("backbone_rate")
    weight_decay: float | None = overrides("backbone_decay")
    max_grad_norm: float | None = overrides("backbone_clip")
    max_scale: int | None = overrides("backbone_scale")
    augment: float | None = overrides("backbone_augment")

    def __post_init__(self) -> None:
        overridden(self)
        bounded("length", self.length, 1e-6, 1e6, float)

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        for fit in fits:
            backbone = copy.deepcopy(fit.model.backbone if self.restart else fit.backbone)
            yield self._train(backbone.requires_grad_(), fit, loop, replay=True)

    @public
    def train(self, backbone: nn.Module, fit: Fitted, loop: Loop) -> Fitted:
        """Train your own copy of `fit.backbone` in place. Parameters that are frozen stay so."""
        if backbone is fit.backbone:
            raise RulevecError("backbone must be a copy: pass copy.deepcopy(fit.backbone)")
        return self._train(backbone, fit, loop, replay=False)

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        return math.ceil(self.length * _steps(fit, loop.of_stage(self).settings))

    def _train(self, backbone: nn.Module, fit: Fitted, loop: Loop, *, replay: bool) -> Fitted:
        loop, name = loop.of_stage(self, self.optimizer), fit.unused_name(self.name)
        if self.at_embed_scale:
            loop = loop.but(backbone_scale=loop.settings.embed_scale)
        settings, steps = loop.settings, self.steps_for(fit, loop)

        # Start.
        table = fit.vectors.flatten(0, 1).clone().requires_grad_(self.trains_embeddings)
        weights = [weight for weight in (*backbone.parameters(), table) if weight.requires_grad]
        if not weights:
            raise RulevecError("backbone has no parameter that requires a gradient")

        # Batch. It mixes the variants, each of which has its own embedding.
        variants, scale = {row: row for row in range(len(fit.variants))}, settings.backbone_scale
        plain = fit.batches(variants, fit.stream(name), settings.backbone_batch, scale)
        share, rng = SHARE_BEFORE_CHECK * settings.backbone_augment, fit.stream(name, "augment")
        kept = guess_changes(fit) if share else ()

        def augmented(sample: Sample) -> Sample:
            return changed(sample, kept[sample.row].draw(rng)) if rng.random() < share else sample

        batches = ([augmented(sample) for sample in batch] for batch in plain)

        # Loss. After a quarter of the steps, the backbone checks the augmentations.
        passes, taken = loop.passes(backbone, fit, name, replay=replay), count(1)

        def loss(samples: list[Sample]) -> Tensor:
            nonlocal kept, share
            if next(taken) == steps // 4:
                kept = check_changes(fit, kept, passes, table.view_as(fit.vectors), rng)
                share = settings.backbone_augment
            return passes.backward(table.view_as(fit.vectors), [samples])

        # Step. VARC's optimizer is `adamw`. Gradients that are normalized need no clipping.
        kind = AdamW if settings.backbone_optimiser == "adamw" else NormalizedAdamW
        ours = partial(kind, lr=settings.backbone_rate, weight_decay=settings.backbone_decay)
        clip = settings.backbone_clip if kind is AdamW or loop.optimizer else math.inf
        optimizer = loop.optimizing(weights, ours, clip)
        (history,) = loop.train(name, [fit], table, batches, loss, optimizer, steps)
        if not len(history.losses):  # a time limit left out every step
            return fit
        outcome = history.outcome()
        if not self.trains_embeddings:
            del outcome["vectors"]
        return fit.after(name, backbone=backbone, max_scale=scale, kept=kept, **outcome)


def _steps(fit: Fitted, settings: Settings) -> int:
    """A length in tokens gives small grids more steps, so that all tasks take about as long."""
    if not settings.backbone_tokens:
        pairs = settings.backbone_epochs * len(fit.pairs) * len(fit.variants)
        return settings.backbone_steps or math.ceil(pairs / settings.backbone_batch)
    samples = next(fit.batches({0: 0}, fit.stream("length"), 24, settings.backbone_scale))
    tokens = tokens_of(fit.backbone, fit.model.canvas, samples)
    per_sample = fmean(tokens * (1 + tokens / TOKENS_THAT_DOUBLE_THE_COST))
    per_step = TOKENS_PER_UPDATE + settings.backbone_batch * per_sample
    return math.ceil(settings.backbone_tokens / max(per_step, MIN_TOKENS_PER_STEP))

"""Embed-TTT: the backbone is frozen, and only the embedding learns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from rulevec.model.backend import upload
from rulevec.model.passes import Batches
from rulevec.optim import NormalizedAdam
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, MakeOptimizer
from rulevec.ttt.overrides import overridden, overrides
from rulevec.ttt.settings import Optimiser
from rulevec.ttt.starts import Trained, best_of_starts

Batch = tuple[Batches, Tensor]  # each row's samples, and the noise on its embedding


@dataclass(frozen=True, kw_only=True)
class EmbeddingStage:
    """A field that is None takes its value from the settings."""

    name: str = "embedding"
    steps: int | None = overrides("embed_steps")
    epochs: int | None = overrides("embed_epochs")
    batch_size: int | None = overrides("embed_batch")
    optimizer: Optimiser | MakeOptimizer | None = overrides("embed_optimiser")
    lr: float | None = overrides("embed_rate")
    weight_decay: float | None = overrides("embed_decay")
    noise: float | None = overrides("embed_noise")
    max_scale: int | None = overrides("embed_scale")
    starts: int | None = overrides("starts")

    def __post_init__(self) -> None:
        overridden(self)

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        """Train the fits together where they have the same backbone and number of steps."""
        loop = loop.of_stage(self, self.optimizer)

        def kind(fit: Fitted) -> object:
            alone = fit if loop.optimizer else None  # a user's optimizer may couple its rows
            return fit.backbone, fit.unused_name(self.name), self.steps_for(fit, loop), alone

        for _, alike in groupby(fits, kind):
            yield from best_of_starts(list(alike), self._train, loop)

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        settings = loop.of_stage(self).settings
        pairs = settings.embed_epochs * len(fit.pairs)
        return settings.embed_steps or math.ceil(pairs / settings.embed_batch)

    def _train(self, fits: Sequence[Fitted], loop: Loop, share: float) -> list[Trained]:
        settings, spread, name = loop.settings, fits[0].model.spread, fits[0].unused_name(self.name)

        # Start. There is a row for each variant of each task, and the rows share nothing.
        rows = [(fit, variant) for fit in fits for variant in range(len(fit.variants))]
        table = torch.cat([fit.vectors for fit in fits]).flatten(0, 1).requires_grad_()
        shape = (len(rows), *fits[0].vectors.shape[1:])

        # Batch. Each row draws a few of its own pairs, places them anew, and draws its own noise.
        def batches() -> Iterator[Batch]:
            size, scale = settings.embed_batch, settings.embed_scale
            streams = [
                fit.batches({row: variant}, fit.stream(name, variant, fit.start), size, scale)
                for row, (fit, variant) in enumerate(rows)
            ]
            label = ["noise"] if name == "embedding" else [name, "noise"]
            rngs = [fit.stream(*label, variant, fit.start) for fit, variant in rows]
            for samples in zip(*streams, strict=True):
                noise = np.stack([rng.standard_normal(shape[1:], np.float32) for rng in rngs])
                yield samples, upload(settings.embed_noise * spread * noise, table.device)

        # Loss. Many embeddings fit three pairs, and the noise favours one in a wide minimum.
        passes = loop.passes(fits[0].backbone, fits[0], name)

        def loss(batch: Batch) -> Tensor:
            samples, noise = batch
            return passes.backward(table.view(shape) + noise, samples)

        # Step. The paper names no optimizer, so this one is ours.
        ours = partial(
            NormalizedAdam,
            lr=settings.embed_rate,
            weight_decay=settings.embed_decay,
            spread=spread,
            adaptive=settings.embed_optimiser == "adam",
        )
        optimizer = loop.optimizing([table], ours)
        steps = math.ceil(share * self.steps_for(fits[0], loop))
        history = loop.train(name, fits, table, batches(), loss, optimizer, steps)
        return [
            (fit.after(name, max_scale=settings.embed_scale, **own.outcome()), own.losses)
            for fit, own in zip(fits, history, strict=True)
        ]

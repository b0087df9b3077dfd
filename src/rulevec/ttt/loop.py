"""The one loop that every stage of every method runs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from rulevec.config.settings import Settings
from rulevec.model.backbone import Backbone
from rulevec.model.batches import Sample, forward, passes, summed_losses
from rulevec.model.canvas import draw_placement
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.optimisers import BackboneOptimiser, EmbeddingOptimiser, schedule

Advance = Callable[[float], bool | None]
"""Told the share of the work that the next step is. True means that there is no time for it."""


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """The batches behind one loss. Lessons share passes through the backbone and nothing else."""

    steps: int
    batches: Iterator[list[Sample]]


def lesson(
    fit: Fitted,
    variants: dict[int, int],  # the number of the variant that each row of embeddings learns
    rng: np.random.Generator,
    *,
    max_scale: int,
    batch: int,
    steps: int,
    epochs: int = 0,
) -> Lesson:
    """Shuffled passes over the pairs, each placed anew. A short batch fills from the next pass."""
    canvas = fit.backbone.shape.canvas
    pairs = [
        (x, y, row)
        for row, number in variants.items()
        for x, y in fit.variants[number].of(fit.demonstrations).pairs
    ]

    def samples() -> Iterator[Sample]:
        while True:
            for index in rng.permutation(len(pairs)):
                x, y, row = pairs[index]
                yield Sample(x, y, draw_placement(rng, (x.shape, y.shape), canvas, max_scale), row)

    steps = steps or math.ceil(epochs * len(pairs) / batch)
    endless = samples()
    return Lesson(steps=steps, batches=(list(islice(endless, batch)) for _ in range(steps)))


def train(
    backbone: Backbone,
    embeddings: Callable[[], Tensor],  # (row, depth, width), asked for at each step
    lessons: Sequence[Lesson],
    optimiser: EmbeddingOptimiser | BackboneOptimiser,
    settings: Settings,
    advance: Advance,
) -> list[list[float]]:
    """Minimise each lesson's loss, and return its curve."""
    steps = max(lesson.steps for lesson in lessons)
    curves = []
    for step in range(steps):
        if advance(1 / steps):
            continue  # the steps that remain still follow the whole schedule, down to 0
        batches = [next(lesson.batches, []) for lesson in lessons]
        with torch.enable_grad():
            curves.append(mean_losses(backbone, embeddings(), batches, settings, learn=True))
        optimiser.step([schedule(step, lesson.steps, settings.warmup) for lesson in lessons])
    by_lesson = torch.stack(curves, dim=1).tolist() if curves else [[] for _ in lessons]
    return [curve[: lesson.steps] for curve, lesson in zip(by_lesson, lessons, strict=True)]


def mean_losses(
    backbone: Backbone,
    embeddings: Tensor,  # (row, depth, width)
    batches: Sequence[Sequence[Sample]],
    settings: Settings,
    *,
    learn: bool,
) -> Tensor:  # (batch,)
    """Each batch's cross-entropy, averaged over its pixels. `learn` adds up the gradients too."""
    samples = [sample for batch in batches for sample in batch]
    owners = [number for number, batch in enumerate(batches) for _ in batch]
    pixels = embeddings.new_tensor([sum(s.pixels for s in batch) for batch in batches])
    means = torch.zeros_like(pixels)
    dropout = settings.dropout if learn else 0.0
    for chosen in passes(samples, backbone.shape, settings.token_budget):
        owner = torch.tensor([owners[index] for index in chosen], device=backbone.device)
        output = forward(backbone, embeddings, [samples[index] for index in chosen], dropout)
        losses = summed_losses(output, settings.foreground) / pixels[owner]
        if learn:
            losses.sum().backward()
        means.index_add_(0, owner, losses.detach())
    return means

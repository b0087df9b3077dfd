"""The four kinds of work, each run by the code that users run, and what each must compute."""

import copy
from collections.abc import Callable, Sequence
from typing import Literal

import torch

from rulevec.config.recipes import Recipe
from rulevec.config.settings import resolve
from rulevec.model.backbone import Architecture
from rulevec.model.batches import Sample
from rulevec.model.canvas import SYMBOLS
from rulevec.model.model import Model
from rulevec.model.packing import count_patches, count_tokens
from rulevec.pretraining import data
from rulevec.pretraining.distributed import Ranks
from rulevec.pretraining.trainer import Trainer
from rulevec.ttt.loop import Lesson, train
from rulevec.ttt.optimisers import BackboneOptimiser, EmbeddingOptimiser
from rulevec.ttt.prediction import read_views

Work = Literal["embedding", "backbone", "pretraining", "prediction"]
Step = Callable[[int], object]
"""Does the batch with this number."""


def batch_size(work: Work, device: torch.device) -> int:
    """What a step of the default preset holds; for pre-training on a CPU, a part of one."""
    sizes = {"embedding": (16, 252), "backbone": (3, 16), "pretraining": (32, 300)}
    return sizes.get(work, (8, 60))[device.type == "cuda"]


def step_of(work: Work, model: Model, corpus: data.Corpus, recipe: Recipe) -> Step:
    """Each step builds its batch too, from `corpus` as `recipe` says."""
    device, settings = model.device, resolve(None, model.device.type)
    if work == "pretraining":
        return Trainer(corpus, recipe, model, Ranks(device=device)).step
    backbone = copy.deepcopy(model.backbone).requires_grad_(work == "backbone")
    if device.type == "cuda":
        backbone.compile_blocks()
    embeddings = torch.tensor(model.embeddings.vectors[: len(corpus.ids), None], device=device)
    if work == "prediction":
        budget = settings.token_budget
        return lambda n: read_views(backbone, embeddings, data.batch(corpus, recipe, n), budget)
    optimiser = (
        EmbeddingOptimiser(embeddings.requires_grad_(), settings, spread=0.02)
        if work == "embedding"
        else BackboneOptimiser(list(backbone.parameters()), rate=1e-4, decay=0, clip=1)
    )

    def step(number: int) -> None:
        lesson = Lesson(steps=1, batches=iter([data.batch(corpus, recipe, number)]))
        train(backbone, lambda: embeddings, [lesson], optimiser, settings, lambda _: None)

    return step


def tokens(samples: Sequence[Sample], shape: Architecture) -> int:
    return sum(
        count_tokens(s.input.shape, s.target.shape, s.placement, shape.patch) for s in samples
    )


def operations(work: Work, samples: Sequence[Sample], shape: Architecture) -> float:
    """The floating-point operations of the matrix products that the packed path cannot avoid.

    A backward pass repeats each product once for its input and, if the backbone learns, once for
    its weight. Attention has two inputs and no weight. Optimisers are not counted.
    """
    width, layers, attention = shape.width, 0, 0
    for sample in samples:
        every = tokens([sample], shape)
        keys = 1 + count_patches(sample.input.shape, sample.placement, shape.patch)
        wanted = count_patches(sample.target.shape, sample.placement, shape.patch, border=1)
        queries = (shape.depth - 1) * every + wanted
        layers += 2 * width * (queries * (width + shape.mlp) + shape.depth * keys * width)
        layers += wanted * width * shape.patch**2 * SYMBOLS
        attention += 2 * width * queries * keys
    times = {"prediction": (1, 1), "embedding": (2, 3)}.get(work, (3, 3))
    return 2.0 * (times[0] * layers + times[1] * attention)

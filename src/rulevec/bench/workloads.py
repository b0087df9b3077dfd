"""The four kinds of work, each run by the code that users run, and what each must compute."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import torch

from rulevec.config.recipes import Recipe
from rulevec.model.backbone import Backbone
from rulevec.model.compiled import compiled
from rulevec.model.model import Model
from rulevec.model.samples import Geometry, Sample
from rulevec.optim.optimizers import AdamW, NormalizedAdam
from rulevec.pretraining import data
from rulevec.pretraining.distributed import World
from rulevec.pretraining.trainer import Trainer
from rulevec.seeds import stream
from rulevec.ttt.prediction import read_views
from rulevec.ttt.procedure import Procedure

Work = Literal["embedding", "backbone", "pretraining", "prediction"]
Step = Callable[[int], object]
"""Does the batch with this number."""

# What a step holds: on a CPU, with `standard` on a GPU, and with VARC's own recipes on a GPU.
_BATCH_SIZES = {
    "embedding": (16, 1008, 408),
    "backbone": (3, 16, 8),
    "pretraining": (32, 300, 256),
    "prediction": (8, 60, 510),
}


def batch_size(work: Work, device: torch.device, *, varc: bool) -> int:
    return _BATCH_SIZES[work][0 if device.type != "cuda" else 2 if varc else 1]


def step_of(work: Work, model: Model, corpus: data.Corpus, recipe: Recipe) -> Step:
    """Each step builds its batch too, from `corpus` as `recipe` says."""
    if work == "pretraining":
        return Trainer(corpus, recipe, model, World(device=model.device)).step
    loop = Procedure.of(model, "quick", dropout=recipe.dropout).loop()
    backbone = copy.deepcopy(compiled(model.backbone)).requires_grad_(work == "backbone")
    table = torch.tensor(model.embeddings.vectors[: len(corpus.ids), None], device=model.device)
    batch = partial(data.batch, corpus, recipe)
    if work == "prediction":
        return lambda number: read_views(backbone, table, batch(number), loop.token_budget)
    if work == "embedding":
        adam = partial(NormalizedAdam, lr=0.4, weight_decay=0.2, spread=0.02)
        stepper = loop.stepper(backbone, lambda: table, [table.requires_grad_()], adam, replay=True)
    else:
        weights, adamw = list(backbone.parameters()), partial(AdamW, lr=1e-4, weight_decay=0)
        stepper = loop.stepper(
            backbone, lambda: table, weights, adamw, max_grad_norm=1, replay=True
        )
    stepper.dropout.seed(stream(0, "bench"), model.device)
    return lambda number: stepper.step(loop.micro_batches(backbone, [batch(number)]), 1.0)


def tokens(samples: Sequence[Sample], backbone: Backbone) -> int:
    return int(Geometry.of(samples).tokens(backbone.config.patch)[0].sum())


def operations(work: Work, samples: Sequence[Sample], backbone: Backbone) -> float:
    """The floating-point operations of the matrix products that the packed path cannot avoid.

    A backward pass repeats each product once for its input and, if the backbone learns, once for
    its weight. Attention has two inputs and no weight. Optimizers are not counted.
    """
    counts = zip(
        *(part.tolist() for part in Geometry.of(samples).tokens(backbone.config.patch)), strict=True
    )
    layers, attention = map(
        sum, zip(*(backbone.estimate_flops(*each) for each in counts), strict=True)
    )
    times = {"prediction": (1, 1), "embedding": (2, 3)}.get(work, (3, 3))
    return float(times[0] * layers + times[1] * attention)

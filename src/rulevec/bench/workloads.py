"""The four kinds of work, each run by the code that users run, and what each must compute."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch

from rulevec.engine.batches import count_tokens, tabulate
from rulevec.engine.compiled import compiled
from rulevec.engine.packed import passes_of
from rulevec.model.backend import Dropout
from rulevec.model.canvas import Sample
from rulevec.model.model import Model
from rulevec.model.vit import ViT
from rulevec.optim import AdamW, NormalizedAdam, Optimizing
from rulevec.pretraining import data
from rulevec.pretraining.distributed import World
from rulevec.pretraining.recipes import Recipe
from rulevec.pretraining.trainer import Trainer, exactly_right
from rulevec.seeds import stream
from rulevec.ttt.settings import resolve

Work = Literal["embedding", "backbone", "pretraining", "prediction"]
Step = Callable[[int], object]
"""Runs one step on the batch with this number."""

# Batch sizes on a CPU, with `standard` on a GPU, and with VARC's own recipes on a GPU.
_BATCH_SIZES = {
    "embedding": (16, 1008, 408),
    "backbone": (3, 16, 8),
    "pretraining": (32, 300, 256),
    "prediction": (8, 60, 510),
}


def batch_size(work: Work, device: torch.device, *, varc: bool) -> int:
    return _BATCH_SIZES[work][0 if device.type != "cuda" else 2 if varc else 1]


def step_of(work: Work, model: Model, corpus: data.Corpus, recipe: Recipe) -> Step:
    """Make the step for a kind of work. It also builds its batch, from `corpus`."""
    if work == "pretraining":
        return Trainer(corpus, recipe, model, World(device=model.device)).step
    backbone = copy.deepcopy(compiled(model.backbone)).requires_grad_(work == "backbone")
    table = torch.tensor(model.embeddings.vectors[: len(corpus.ids), None], device=model.device)
    budget, dropout = resolve("quick", {}, model.on_cuda).token_budget, Dropout(recipe.dropout)
    dropout.seed(stream(0, "bench"), model.device)
    passes = passes_of(backbone, model.canvas, budget, dropout=dropout, replay=True)
    batch = partial(data.batch, corpus, recipe)
    if work == "prediction":
        return lambda number: exactly_right(passes, table[:, 0], batch(number))
    if work == "embedding":
        weights = [table.requires_grad_()]
        adam = NormalizedAdam(weights, lr=0.4, weight_decay=0.2, spread=0.02, adaptive=True)
        optimizer = Optimizing(weights, [adam], math.inf)
    else:
        weights = list(backbone.parameters())
        optimizer = Optimizing(weights, [AdamW(weights, lr=1e-4, weight_decay=0.0)], 1.0)
    return lambda number: optimizer.step(partial(passes.backward, table, [batch(number)]))


def tokens(samples: Sequence[Sample], backbone: ViT) -> int:
    return int(count_tokens(tabulate(samples), backbone.config.patch)[0].sum())


def operations(work: Work, samples: Sequence[Sample], backbone: ViT) -> float:
    """The floating-point operations of the matrix products that the packed path cannot avoid.

    A backward pass repeats each product once for its input and, if the backbone learns, once for
    its weight. Attention has two inputs and no weight. Optimizers are not counted.
    """
    counts = np.transpose(count_tokens(tabulate(samples), backbone.config.patch)).tolist()
    layers, attention = np.sum([backbone.estimate_flops(*each) for each in counts], axis=0)
    times = {"prediction": (1, 1), "embedding": (2, 3)}.get(work, (3, 3))
    return float(times[0] * layers + times[1] * attention)

"""A backbone with a task table: what pre-training trains."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rulevec.family.family import Family
from rulevec.model.backbones import frozen_copy, signature_of, stored_weights
from rulevec.model.backend import generator
from rulevec.model.model import Model, assemble
from rulevec.model.vit import Architecture, ViT
from rulevec.pretraining.recipes import SHAPE, Recipe
from rulevec.pretraining.words import WordVectors
from rulevec.seeds import stream

_FAMILY_NOISE = 0.2  # times the table's spread; it widens the valley that a fit has to find


class Chance(NamedTuple):
    """The random numbers that noise one step's embeddings. The first two are one a sample."""

    smoothed: Tensor
    """Uniform: whether the embedding is smoothed."""
    way: Tensor
    """Uniform: how far it then moves."""
    goal: Tensor
    """Normal: the point near the mean that it moves towards."""
    noise: Tensor
    """Normal."""
    survival: Tensor
    """Uniform: whether a number survives the dropout."""


class Learner(nn.Module):
    frozen: Tensor
    first: Tensor

    def __init__(
        self,
        recipe: Recipe,
        ids: Sequence[str],
        start: Model | None,
        frozen: Collection[str] = (),
        own: nn.Module | None = None,  # a user's backbone, with its first weights
        family: Family | None = None,
    ) -> None:
        super().__init__()
        self.recipe, self.ids = recipe, ids
        random = generator(stream(recipe.seed, "weights"))
        if (given := start.backbone if start else own) is None:
            given = ViT(Architecture(**{name: getattr(recipe, name) for name in SHAPE}))
            given.init_weights(random, recipe.init)
        self.backbone: nn.Module = copy.deepcopy(given).cpu().float().eval()
        signature_of(self.backbone, recipe.canvas, recipe.width)  # which refuses wrong shapes
        zeros = next(self.backbone.parameters()).new_zeros
        tasks = 0.02 * zeros(len(ids), recipe.width).normal_(generator=random)
        variants = zeros(len(ids), recipe.variants, recipe.width)
        if start is not None:
            known, rows = start.embeddings, start.variant_rows
            tasks += tasks.new_tensor(known.centre)
            for row, id in enumerate(ids):
                if id in known:
                    tasks[row] = tasks.new_tensor(known[id].vector)
                if rows and id in rows.numbers:
                    vectors = tasks.new_tensor(rows.vectors[rows.numbers[id], : recipe.variants])
                    variants[row, : len(vectors)] = vectors - vectors[0]
        self.tasks = nn.Parameter(tasks)
        self.variants = nn.Parameter(variants)
        self.requires_grad_()
        self.variants.requires_grad_(recipe.variants > 1)
        is_frozen = tasks.new_tensor([[[id in frozen]] for id in ids]).bool()
        self.register_buffer("frozen", is_frozen, persistent=False)
        self.register_buffer("first", tasks[:, None] + variants, persistent=False)
        known_words = start.words if start else {}
        self.words = WordVectors(family.words, recipe.width, known_words) if family else None

    def table(self) -> Tensor:  # (task × its variants, width)
        rows = self.tasks[:, None] + self.variants
        return torch.where(self.frozen, self.first, rows).flatten(0, 1)

    def of_rules(self, words: Tensor, table: Tensor) -> Tensor:  # (rule, word) to (rule, width)
        """A rule of the family is the centre of the tasks' embeddings plus its words' vectors."""
        assert self.words is not None
        vectors: Tensor = table.detach()[:: self.recipe.variants].mean(0) + self.words(words)
        return vectors

    def noised(self, rows: Tensor, words: Tensor, step: int, steps: int) -> Tensor:
        """The embeddings of a step's samples, under smoothing, noise and dropout.

        Smoothing moves an embedding a random part of the way to a random point near the mean. The
        backbone then learns a slope from the mean to every task, which test-time search follows.
        """
        recipe, table = self.recipe, self.table()
        chance = self._chance(stream(recipe.seed, "shake", step))
        std, mean = torch.std_mean(table.detach(), 0, correction=0)
        vectors = table.index_select(0, rows)
        if self.words:
            noise = _FAMILY_NOISE * std * chance.noise[len(rows) :]
            vectors = torch.cat([vectors, self.of_rules(words, table) + noise])
        share = recipe.smoothing if step >= recipe.smoothing_from * steps else 0.0
        way = (chance.way * (chance.smoothed < share))[:, None]
        kept = (chance.survival >= recipe.task_dropout).float() / (1 - recipe.task_dropout)
        added = way * (mean + std * chance.goal) + recipe.task_noise * chance.noise
        noised: Tensor = kept * (1 - way) * vectors + kept * added
        return noised

    def _chance(self, rng: np.random.Generator) -> Chance:
        """A GPU draws its own numbers, faster than the host could."""
        size, like = self.recipe.batch, self.tasks.new_empty(self.recipe.batch, self.recipe.width)
        if like.device.type == "cpu":
            uniform = rng.random(size), rng.random(size)
            normal = rng.standard_normal((2, *like.shape), np.float32)
            return Chance(*map(like.new_tensor, (*uniform, *normal, rng.random(like.shape))))
        random = generator(rng, like.device)
        smoothed, way = like.new_empty(2, size).uniform_(generator=random)
        goal, noise = like.new_empty(2, *like.shape).normal_(generator=random)
        return Chance(smoothed, way, goal, noise, torch.empty_like(like).uniform_(generator=random))

    def to_model(self, name: str) -> Model:
        """A frozen copy on the CPU, with each task's identity variant as its embedding."""
        table = self.table().detach()[:: self.recipe.variants].cpu()
        model = assemble(name, frozen_copy(self.backbone), self.recipe.canvas, self.ids, table)
        return replace(model, words=self.words.by_text()) if self.words else model

    def weights(self) -> dict[str, Tensor]:
        """The live tensors, under their names in a checkpoint."""
        own = {f"backbone.{key}": each for key, each in stored_weights(self.backbone).items()}
        own |= {"words": self.words.vectors.detach()} if self.words else {}
        return {"tasks": self.tasks.detach(), "variants": self.variants.detach(), **own}

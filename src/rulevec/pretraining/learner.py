"""A backbone with a task table: what is trained, and its loss."""

import copy
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rulevec.config.recipes import SHAPE, Recipe
from rulevec.model.architecture import Architecture
from rulevec.model.backbone import Backbone
from rulevec.model.batches import MicroBatch
from rulevec.model.dropout import Dropout, generator
from rulevec.model.forward import forward, mean_losses
from rulevec.model.model import Model, assemble, stored_weights
from rulevec.seeds import stream


class Learner(nn.Module):
    keep: Tensor
    add: Tensor
    frozen: Tensor

    def __init__(
        self, recipe: Recipe, ids: Sequence[str], start: Model | None, frozen: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.recipe, self.ids = recipe, ids
        random = generator(stream(recipe.seed, "weights"))
        if start is None:
            self.backbone = Backbone(
                Architecture(**{name: getattr(recipe, name) for name in SHAPE})
            )
            self.backbone.init_weights(random, recipe.init)
        else:
            self.backbone = copy.deepcopy(start.backbone).cpu()
        zeros = self.backbone.symbols.new_zeros
        tasks = 0.02 * zeros(len(ids), recipe.width).normal_(generator=random)
        variants = zeros(len(ids), recipe.rows, recipe.width)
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
        self.variants.requires_grad_(recipe.rows > 1)
        for name in ("keep", "add"):
            self.register_buffer(name, zeros(recipe.batch, recipe.width), persistent=False)
        is_frozen = tasks.new_tensor([[id in frozen] for id in ids]).bool()
        self.register_buffer("frozen", is_frozen, persistent=False)

    def table(self) -> Tensor:  # (task × its variants and derived rules, width)
        tasks = torch.where(self.frozen, self.tasks.detach(), self.tasks)
        return (tasks[:, None] + self.variants).flatten(0, 1)

    def forward(self, batch: MicroBatch, dropout: Dropout) -> Tensor:
        """A micro-batch's part of the step's loss, with the noise that `draw_noise` last drew."""
        keep, add = (part.index_select(0, batch.numbers) for part in (self.keep, self.add))
        embeddings = keep * self.table().index_select(0, batch.rows) + add
        output = forward(self.backbone, embeddings[:, None], batch, dropout)
        return mean_losses(output, batch, 1, self.recipe.foreground)

    @torch.no_grad()
    def draw_noise(self, step: int, steps: int) -> None:
        """Smoothing, noise and dropout for a step's embeddings, as `keep × embedding + add`.

        Smoothing moves an embedding a random part of the way to a random point near the mean. The
        backbone then learns a slope from the mean to every task, which test-time search follows.
        """
        recipe, table = self.recipe, self.table()
        chance, way, (near, noise), survival = self._random(stream(recipe.seed, "shake", step))
        share = recipe.smoothing if step >= recipe.smoothing_from * steps else 0.0
        way = (way * (chance < share))[:, None]
        std, mean = torch.std_mean(table, 0, correction=0)
        kept = (survival >= recipe.task_dropout).float() / (1 - recipe.task_dropout)
        self.keep.copy_(kept * (1 - way))
        self.add.copy_(kept * (way * (mean + std * near) + recipe.task_noise * noise))

    def _random(self, rng: np.random.Generator) -> list[Tensor]:
        """Uniform, uniform, normal and uniform. A GPU draws its own, faster than the host could."""
        rows, like = self.keep.shape[:1], self.keep
        if like.device.type == "cpu":
            drawn = rng.random(rows), rng.random(rows)
            normal = rng.standard_normal((2, *like.shape), np.float32)
            return [like.new_tensor(part) for part in (*drawn, normal, rng.random(like.shape))]
        random = generator(rng, like.device)
        chance, way = like.new_empty(2, *rows).uniform_(generator=random)
        normal_there = like.new_empty(2, *like.shape).normal_(generator=random)
        return [chance, way, normal_there, torch.empty_like(like).uniform_(generator=random)]

    def to_model(self, name: str) -> Model:
        """A frozen copy on the CPU, with each task's identity variant as its embedding."""
        table = self.table().detach()[:: self.recipe.rows].cpu()
        return assemble(name, self.backbone.config, stored_weights(self.backbone), self.ids, table)

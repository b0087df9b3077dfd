"""A backbone with a task table: what pre-training trains."""

import copy
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rulevec.model.backbones import frozen_copy, signature_of, stored_weights
from rulevec.model.backend import generator
from rulevec.model.model import Model, assemble
from rulevec.model.vit import Architecture, ViT
from rulevec.pretraining.recipes import SHAPE, Recipe
from rulevec.seeds import stream


class Learner(nn.Module):
    frozen: Tensor

    def __init__(
        self,
        recipe: Recipe,
        ids: Sequence[str],
        start: Model | None,
        frozen: Collection[str] = (),
        own: nn.Module | None = None,  # a user's backbone, with its first weights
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
        is_frozen = tasks.new_tensor([[id in frozen] for id in ids]).bool()
        self.register_buffer("frozen", is_frozen, persistent=False)

    def table(self) -> Tensor:  # (task × its variants and derived rules, width)
        tasks = torch.where(self.frozen, self.tasks.detach(), self.tasks)
        return (tasks[:, None] + self.variants).flatten(0, 1)

    def shaken(self, rows: Tensor, step: int, steps: int) -> Tensor:  # (sample, width)
        """The embeddings of a step's samples, under smoothing, noise and dropout.

        Smoothing moves an embedding a random part of the way to a random point near the mean. The
        backbone then learns a slope from the mean to every task, which test-time search follows.
        """
        recipe, table = self.recipe, self.table()
        chance, way, (near, noise), survival = self._random(stream(recipe.seed, "shake", step))
        share = recipe.smoothing if step >= recipe.smoothing_from * steps else 0.0
        way = (way * (chance < share))[:, None]
        std, mean = torch.std_mean(table.detach(), 0, correction=0)
        kept = (survival >= recipe.task_dropout).float() / (1 - recipe.task_dropout)
        added = way * (mean + std * near) + recipe.task_noise * noise
        shaken: Tensor = kept * (1 - way) * table.index_select(0, rows) + kept * added
        return shaken

    def _random(self, rng: np.random.Generator) -> list[Tensor]:
        """Uniform, uniform, normal and uniform. A GPU draws its own, faster than the host could."""
        rows, like = (
            (self.recipe.batch,),
            self.tasks.new_empty(self.recipe.batch, self.recipe.width),
        )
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
        return assemble(name, frozen_copy(self.backbone), self.recipe.canvas, self.ids, table)

    def weights(self) -> dict[str, Tensor]:
        """The live tensors, under their names in a checkpoint."""
        own = {f"backbone.{key}": each for key, each in stored_weights(self.backbone).items()}
        return {"tasks": self.tasks.detach(), "variants": self.variants.detach(), **own}

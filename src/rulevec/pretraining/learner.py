"""A backbone with a task table: what is trained, and its loss."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rulevec.config.recipes import SHAPE, Recipe
from rulevec.model.backbone import Architecture, Backbone
from rulevec.model.batches import Sample, forward, summed_losses
from rulevec.model.model import Model, assemble
from rulevec.seeds import stream

# The standard deviation of a block's first weights, times the root of their fan-in. The small ones
# make each block begin near the identity, which a deep post-norm stack needs.
_GAINS = {"query": 0.7, "key": 0.7, "value": 0.7, "linear1": 0.7, "mix": 0.1, "linear2": 0.1}


class Learner(nn.Module):
    def __init__(self, recipe: Recipe, ids: Sequence[str], start: Model | None) -> None:
        super().__init__()
        self.recipe, self.ids = recipe, ids
        self.backbone = _new_backbone(recipe) if start is None else copy.deepcopy(start.backbone)
        tasks = 0.02 * torch.randn(len(ids), recipe.width)
        variants = torch.zeros(len(ids), recipe.variants, recipe.width)
        if start is not None:
            known, rows = start.embeddings, start.variant_rows
            tasks += torch.tensor(known.centre)
            for row, id in enumerate(ids):
                if id in known:
                    tasks[row] = torch.tensor(known[id].vector)
                if rows and id in rows.numbers:
                    vectors = torch.tensor(rows.vectors[rows.numbers[id], : recipe.variants])
                    variants[row, : len(vectors)] = vectors.float() - vectors[0]
        self.tasks = nn.Parameter(tasks)
        self.variants = nn.Parameter(variants)
        self.requires_grad_()
        self.variants.requires_grad_(recipe.variants > 1)

    def table(self) -> Tensor:  # (task × variant, width)
        return (self.tasks[:, None] + self.variants).flatten(0, 1)

    def forward(
        self,
        samples: Sequence[Sample],
        keep: Tensor,  # (sample, width)
        add: Tensor,  # (sample, width)
    ) -> Tensor:
        """The loss summed over `samples`, each with its embedding disturbed as `shake` says."""
        rows = torch.tensor([sample.row for sample in samples], device=keep.device)
        embeddings = keep * self.table().index_select(0, rows) + add
        numbered = [sample._replace(row=row) for row, sample in enumerate(samples)]
        output = forward(self.backbone, embeddings[:, None], numbered, self.recipe.dropout)
        return summed_losses(output, self.recipe.foreground).sum()

    @torch.no_grad()
    def shake(self, step: int, steps: int) -> tuple[Tensor, Tensor]:
        """Smoothing, noise and dropout for a step's embeddings, as `keep × embedding + add`.

        Smoothing moves an embedding a random part of the way to a random point near the mean. The
        backbone then learns a slope from the mean to every task, which test-time search follows.
        """
        recipe, table = self.recipe, self.table()
        rng, shape = stream(recipe.seed, "shake", step), (recipe.batch, recipe.width)
        share = recipe.smoothing if step >= recipe.smoothing_from * steps else 0.0
        way = table.new_tensor((rng.random(recipe.batch) < share) * rng.random(recipe.batch))[
            :, None
        ]
        near, noise = table.new_tensor(rng.standard_normal((2, *shape), np.float32))
        near = table.mean(0) + table.std(0, correction=0) * near
        kept = table.new_tensor(rng.random(shape) >= recipe.task_dropout) / (
            1 - recipe.task_dropout
        )
        return kept * (1 - way), kept * (way * near + recipe.task_noise * noise)

    def to_model(self, name: str) -> Model:
        """A frozen copy on the CPU, with each task's identity variant as its embedding."""
        table = self.table().detach()[:: self.recipe.variants].cpu()
        return assemble(name, self.backbone.shape, self.backbone.state_dict(), self.ids, table)


@torch.no_grad()
def _new_backbone(recipe: Recipe) -> Backbone:
    backbone = Backbone(Architecture(**{name: getattr(recipe, name) for name in SHAPE}))
    fan_in = recipe.patch**2 * recipe.width
    if recipe.init == "varc":  # small symbols, and torch's defaults for the layers
        backbone.symbols.normal_(std=0.02)
        backbone.patch_weight.uniform_(-(fan_in**-0.5), fan_in**-0.5)
        return backbone
    backbone.patch_weight.normal_(std=0.5 / fan_in**0.5)
    for block in backbone.blocks:
        for name, gain in _GAINS.items():
            layer = getattr(block, name)
            layer.weight.normal_(std=gain / layer.in_features**0.5)
            layer.bias.zero_()
    return backbone

"""One step of pre-training, and the held-out validation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from rulevec.config.recipes import Recipe
from rulevec.errors import RulevecError
from rulevec.model.backbone import Backbone
from rulevec.model.batches import MicroBatch, micro_batches
from rulevec.model.compiled import compiled
from rulevec.model.devices import move
from rulevec.model.forward import batch_outputs, mean_losses, read_answers
from rulevec.model.model import Model, stored_weights
from rulevec.model.samples import Sample
from rulevec.model.variant_rows import VariantRows
from rulevec.optim.optimizers import AdamW, Muon, Optimizer
from rulevec.optim.schedules import warmup_stable_decay
from rulevec.optim.step import Stepper
from rulevec.pretraining import data
from rulevec.pretraining.distributed import World
from rulevec.pretraining.learner import Learner
from rulevec.seeds import stream

_WORTH_COMPILING = 500_000  # samples


class Trainer:
    """All that changes is in `state`, and all chance derives from the step, so a run resumes."""

    def __init__(
        self, corpus: data.Corpus, recipe: Recipe, start: Model | None, world: World
    ) -> None:
        if recipe.batch < world.world_size:
            raise RulevecError(
                f"a batch of {recipe.batch} cannot be shared by {world.world_size} ranks"
            )
        self.corpus, self.recipe, self.world = corpus, recipe, world
        self.steps = recipe.steps or math.ceil(recipe.epochs * len(corpus.examples) / recipe.batch)
        self.learner = learner = Learner(recipe, corpus.ids, start, corpus.frozen).to(world.device)
        move(learner.backbone, world.device)
        if self.steps * recipe.batch >= _WORTH_COMPILING:
            learner.backbone = compiled(learner.backbone)
        self.optimizers = _optimizers(learner, recipe)
        self.stepper = Stepper(
            learner,
            learner.backbone,
            [weight for weight in learner.parameters() if weight.requires_grad],
            self.optimizers,
            dropout=recipe.dropout,
            max_grad_norm=recipe.clip,
            replay=True,
            all_reduce=world.all_reduce if world.world_size > 1 else None,
        )

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name: copying into them restores a run."""
        moments = {
            f"optimiser.{number}.{index}": tensor
            for number, optimizer in enumerate(self.optimizers)
            for index, tensor in enumerate(optimizer.tensors())
        }
        return stored_weights(self.learner) | moments

    def micro_batches(self, step: int) -> list[MicroBatch]:
        """This rank's share of the step's batch, which is all that the host has to prepare."""
        backbone, budget = self.learner.backbone, self.recipe.token_budget
        batches = [data.batch(self.corpus, self.recipe, step)]
        mine = slice(self.world.rank, None, self.world.world_size)
        return list(
            micro_batches(batches, backbone.config, backbone.backend, budget, snug=True, share=mine)
        )

    def step(self, step: int) -> Tensor:
        """Learn from one batch. Its loss stays on the device."""
        recipe, world = self.recipe, self.world
        self.learner.draw_noise(step, self.steps)
        self.stepper.dropout.seed(stream(recipe.seed, "dropout", step, world.rank), world.device)
        share = warmup_stable_decay(step, self.steps, recipe.warmup, recipe.cooldown, recipe.fall)
        return self.stepper.step(self.micro_batches(step), share).losses

    def to_model(self, name: str) -> Model:
        model = replace(self.learner.to_model(name), defaults=self.recipe.fitting_defaults())
        corpus, count = self.corpus, self.recipe.variants
        varied = [row for row, variants in enumerate(corpus.variants) if len(variants) > 1]
        if not varied:
            return model
        vectors = self.learner.table().detach().cpu().unflatten(0, (len(corpus.ids), -1)).numpy()
        variants = {corpus.ids[row]: corpus.variants[row] for row in varied}
        return replace(model, variant_rows=VariantRows.of(variants, vectors[varied, :count]))

    @torch.no_grad()
    def is_sound(self, step: int) -> bool:
        """Whether the state, and the loss on a few of this step's pairs, are finite numbers."""
        samples, table = data.batch(self.corpus, self.recipe, step)[:4], self.learner.table()
        outputs = batch_outputs(
            self.learner.backbone, table[:, None], [samples], self.recipe.token_budget
        )
        sums = [mean_losses(*each, 1).sum() for each in outputs]
        return bool(torch.stack(sums + [x.sum() for x in self.state().values()]).isfinite().all())

    @torch.no_grad()
    def validate(self) -> dict[str, float | None]:
        samples, learner = data.held_out(self.corpus, self.recipe), self.learner
        loss, accuracy = evaluate(
            learner.backbone, learner.table(), samples, self.recipe.token_budget
        )
        return {"held_out_loss": loss, "held_out_accuracy": accuracy}


@torch.no_grad()
def evaluate(
    backbone: Backbone, table: Tensor, samples: Sequence[Sample], token_budget: int
) -> tuple[float, float] | tuple[None, None]:
    """The loss, and the percentage of `samples` that one view gets exactly right."""
    if not samples:
        return None, None
    loss, right = 0.0, 0
    for output, batch in batch_outputs(backbone, table[:, None], [samples], token_budget):
        loss += float(mean_losses(output, batch, 1))
        for sample, answer in read_answers(output, batch, samples):
            right += answer is not None and answer[0] == sample.target
    return loss, 100 * right / len(samples)


def _optimizers(learner: Learner, recipe: Recipe) -> list[Optimizer]:
    """Muon for the blocks' matrices, and AdamW for the rest."""
    backbone, adamw = learner.backbone, partial(AdamW, beta2=recipe.beta2)
    matrices = [weight for weight in backbone.blocks.parameters() if weight.ndim == 2]
    rest = [weight for weight in backbone.parameters() if not any(weight is m for m in matrices)]
    dtype = torch.bfloat16 if backbone.backend.dtype == torch.bfloat16 else torch.float32
    chosen: list[Optimizer] = [
        Muon(matrices, lr=recipe.muon_rate, weight_decay=recipe.decay, dtype=dtype)
        if recipe.muon_rate
        else adamw(matrices, lr=recipe.rate, weight_decay=recipe.decay),
        adamw(rest, lr=recipe.rate, weight_decay=0.0),
        adamw([learner.tasks], lr=recipe.task_rate, weight_decay=recipe.task_decay),
    ]
    if recipe.rows > 1:
        chosen.append(
            adamw([learner.variants], lr=recipe.variant_rate, weight_decay=recipe.task_decay)
        )
    return chosen

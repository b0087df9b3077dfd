"""One step of pre-training, and the held-out validation."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rulevec.engine.compiled import compiled
from rulevec.engine.devices import move
from rulevec.engine.packed import PackedPasses, passes_of
from rulevec.engine.processor import backbone_in
from rulevec.errors import RulevecError
from rulevec.model.backbones import backend_of, stored_weights
from rulevec.model.backend import Dropout, seeded_torch, upload
from rulevec.model.canvas import Sample, read_answer
from rulevec.model.model import Model, VariantRows
from rulevec.model.passes import Passes
from rulevec.model.vit import ViT
from rulevec.optim import AdamW, Optimizer, Optimizing
from rulevec.pretraining import data, feed
from rulevec.pretraining.distributed import World
from rulevec.pretraining.learner import Learner
from rulevec.pretraining.muon import Muon
from rulevec.pretraining.recipes import Recipe
from rulevec.seeds import stream

_WORTH_COMPILING = 500_000  # samples
_MOST_WORKERS = 14


class Trainer:
    """All that changes is in `state`, and all chance derives from the step, so a run resumes."""

    def __init__(
        self,
        corpus: data.Corpus,
        recipe: Recipe,
        start: Model | None,
        world: World,
        own: nn.Module | None = None,
    ) -> None:
        if recipe.batch < world.world_size:
            raise RulevecError(f"{world.world_size} ranks cannot share a batch of {recipe.batch}")
        self.corpus, self.recipe, self.world = corpus, recipe, world
        self.steps = recipe.steps or math.ceil(recipe.epochs * len(corpus.examples) / recipe.batch)
        learner = Learner(recipe, corpus.ids, start, corpus.frozen, own, corpus.family)
        learner.to(world.device)
        learner.backbone = backbone_in(recipe.precision, move(learner.backbone, world.device))
        self.learner = learner
        if own is not None:  # each rank drew its own first weights
            world.broadcast(stored_weights(learner.backbone).values())
        self.workers = 0
        if self.steps * recipe.batch >= _WORTH_COMPILING:
            learner.backbone = compiled(learner.backbone)
            if world.device.type == "cuda" and sys.platform == "linux":
                self.workers = _workers(world)
        self.optimizers = _optimizers(learner, recipe)
        weights = [weight for weight in learner.parameters() if weight.requires_grad]
        self.optimizing = Optimizing(weights, self.optimizers, recipe.clip)
        self.checking = passes_of(learner.backbone, recipe.canvas, recipe.token_budget)
        self.dropout = Dropout(recipe.dropout)
        self.passes = passes_of(
            learner.backbone,
            recipe.canvas,
            recipe.token_budget,
            recipe.foreground,
            dropout=self.dropout,
            replay=True,
            snug=True,
            share=slice(world.rank, None, world.world_size),
        )
        self._next_step = -1
        self._batches: Iterator[feed.Batch] = iter(())

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name: copying into them restores a run."""
        moments = {
            f"optimiser.{number}.{index}": tensor
            for number, optimizer in enumerate(self.optimizers)
            for index, tensor in enumerate(optimizer.tensors())
        }
        return self.learner.weights() | moments

    def step(self, step: int) -> Tensor:
        """Learn from one batch. Its loss stays on the device."""
        if step != self._next_step:
            self._batches = feed.batches(self.corpus, self.recipe, self.passes, step, self.workers)
        world, batch, self._next_step = self.world, next(self._batches), step + 1
        rows, words = upload(batch.rows, world.device), upload(batch.words, world.device)
        rng = stream(self.recipe.seed, "dropout", step, world.rank)
        self.dropout.seed(rng, world.device)

        def backward() -> Tensor:
            embeddings = self.learner.noised(rows, words, step, self.steps)[:, None]
            with _training(self.learner.backbone, rng, world.device):
                if batch.packed and isinstance(self.passes, PackedPasses):
                    losses = self.passes.backward_packed(embeddings, batch.packed, 1)
                else:
                    losses = self.passes.backward(embeddings, [batch.samples])
            if world.world_size > 1:
                grads = [w.grad for w in self.optimizing.weights if w.grad is not None]
                world.all_reduce([losses, *grads])
            return losses

        self.optimizing.scale_rates(warmup_stable_decay(step, self.steps, self.recipe))
        return self.optimizing.step(backward)

    def to_model(self, name: str) -> Model:
        model = replace(self.learner.to_model(name), defaults=self.recipe.fitting_defaults())
        corpus, count = self.corpus, self.recipe.variants
        varied = [row for row, variants in enumerate(corpus.variants) if len(variants) > 1]
        if not varied:
            return model
        vectors = self.learner.table().detach().cpu().unflatten(0, (len(corpus.ids), -1)).numpy()
        codes = [[list(variant.code) for variant in corpus.variants[row]] for row in varied]
        rows = VariantRows(
            numbers={corpus.ids[row]: number for number, row in enumerate(varied)},
            changes=np.array(codes, np.uint8),
            vectors=vectors[varied, :count],
        )
        return replace(model, variant_rows=rows)

    @torch.no_grad()
    def is_sound(self, step: int) -> bool:
        """Whether the state, and the loss on a few of this step's pairs, are finite numbers."""
        samples, table = data.batch(self.corpus, self.recipe, step)[:4], self.learner.table()
        numbers = [self.checking.losses(table[:, None], [samples]), *self.optimizing.weights]
        numbers += [tensor for optimizer in self.optimizers for tensor in optimizer.tensors()]
        return bool(torch.stack([each.sum() for each in numbers]).isfinite().all())

    @torch.no_grad()
    def validate(self) -> dict[str, float | None]:
        samples, table = data.held_out(self.corpus, self.recipe), self.learner.table()
        loss = float(self.checking.losses(table[:, None], [samples])) if samples else None
        accuracy = exactly_right(self.checking, table, samples)
        found = {"held_out_loss": loss, "held_out_accuracy": accuracy}
        if self.corpus.family:
            samples, words = self._held_out_rules
            rules = self.learner.of_rules(upload(words, self.world.device), table)
            found["family_accuracy"] = exactly_right(self.checking, rules, samples)
        return found

    @cached_property
    def _held_out_rules(self) -> tuple[list[Sample], NDArray[np.bool_]]:
        return data.family_batch(self.corpus, self.recipe, -1, held_out=True)


def _workers(world: World) -> int:
    """Processes that make batches. Each rank keeps two cores for itself."""
    import joblib  # it knows a container's limit, and is slow to import

    return int(np.clip(joblib.cpu_count() // world.world_size - 2, 0, _MOST_WORKERS))


@contextmanager
def _training(
    backbone: nn.Module, rng: np.random.Generator, device: torch.device
) -> Iterator[None]:
    """A user's backbone has a mode for training, and its dropout draws from torch's generators."""
    if isinstance(backbone, ViT):
        yield
        return
    with seeded_torch(int(rng.integers(2**63)), device):
        backbone.train()
        yield
        backbone.eval()


@torch.no_grad()
def exactly_right(passes: Passes, table: Tensor, samples: Sequence[Sample]) -> float | None:
    """The percentage of `samples` that one view gets exactly right."""
    if not samples:
        return None
    drawn = passes.logits(table[:, None], samples)
    answers = [(read_answer(logits, s.placement), s.target) for s, logits in drawn]
    return 100 * fmean(answer is not None and answer[0] == target for answer, target in answers)


def warmup_stable_decay(step: int, steps: int, recipe: Recipe) -> float:
    """A linear rise, a plateau, and a fall to 0 over the last share `cooldown` of the steps."""
    rise = (step + 1) / max(1, recipe.warmup * steps)
    left = min(1, (steps - step) / max(1, recipe.cooldown * steps))
    return min(rise, left if recipe.fall == "linear" else (1 - math.cos(math.pi * left)) / 2)


def _optimizers(learner: Learner, recipe: Recipe) -> list[Optimizer]:
    """Muon for the matrices of all linear layers but the last, and AdamW for the rest."""
    backbone, adamw = learner.backbone, partial(AdamW, beta2=recipe.beta2)
    hidden = [each.weight for each in backbone.modules() if isinstance(each, nn.Linear)][:-1]
    matrices = [weight for weight in backbone.parameters() if any(weight is m for m in hidden)]
    rest = [weight for weight in backbone.parameters() if not any(weight is m for m in matrices)]
    backend = backend_of(backbone)
    lower = backend.pads and backend.dtype == torch.bfloat16
    dtype = torch.bfloat16 if lower else torch.float32
    chosen: list[Optimizer] = [
        Muon(matrices, lr=recipe.muon_rate, weight_decay=recipe.decay, dtype=dtype)
        if recipe.muon_rate
        else adamw(matrices, lr=recipe.rate, weight_decay=recipe.decay),
        adamw(rest, lr=recipe.rate, weight_decay=0.0),
        adamw([learner.tasks], lr=recipe.task_rate, weight_decay=recipe.task_decay),
    ]
    if recipe.variants > 1:
        rate, decay = recipe.variant_rate, recipe.task_decay
        chosen.append(adamw([learner.variants], lr=rate, weight_decay=decay))
    if learner.words:
        rate, decay = recipe.task_rate, recipe.task_decay
        chosen.append(adamw([learner.words.vectors], lr=rate, weight_decay=decay))
    return [optimizer for optimizer in chosen if optimizer.params]

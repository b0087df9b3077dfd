"""One step of pre-training, and the held-out check."""

import math
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from rulevec.config.recipes import Recipe
from rulevec.errors import RulevecError
from rulevec.model.batches import Sample, forward, passes, summed_losses
from rulevec.model.canvas import read_answer
from rulevec.model.devices import seeded
from rulevec.model.model import Model
from rulevec.model.variant_rows import VariantRows
from rulevec.pretraining import data
from rulevec.pretraining.distributed import Ranks
from rulevec.pretraining.learner import Learner
from rulevec.pretraining.optimiser import optimisers, rate_share
from rulevec.seeds import stream


class Trainer:
    """All that changes is in `state`, and all chance derives from the step, so a run resumes."""

    def __init__(
        self, corpus: data.Corpus, recipe: Recipe, start: Model | None, ranks: Ranks
    ) -> None:
        if recipe.batch < ranks.count:
            raise RulevecError(f"a batch of {recipe.batch} cannot be shared by {ranks.count} ranks")
        self.corpus, self.recipe, self.ranks = corpus, recipe, ranks
        self.steps = recipe.steps or math.ceil(recipe.epochs * len(corpus.examples) / recipe.batch)
        with seeded(stream(recipe.seed, "weights"), ranks.device):
            self.learner = Learner(recipe, corpus.ids, start).to(ranks.device)
        if ranks.device.type == "cuda":
            self.learner.backbone.compile_blocks()
        self.optimisers = optimisers(self.learner, recipe)
        self.batches: Iterator[list[Sample]] = iter(())
        self.next_step: int | None = None  # whose batch `batches` gives next
        self.module: nn.Module = self.learner
        if ranks.count > 1:
            self.module = DistributedDataParallel(self.learner, broadcast_buffers=False)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name: copying into them restores a run."""
        moments = {
            f"optimiser.{number}.{index}": tensor
            for number, optimiser in enumerate(self.optimisers)
            for index, tensor in enumerate(optimiser.state)
        }
        return {**self.learner.state_dict(), **moments}

    @torch.enable_grad()
    def step(self, step: int) -> float:
        """Learn from one batch, of which each rank takes a share. Returns its loss."""
        recipe, ranks = self.recipe, self.ranks
        batch = self._batch(step)
        pixels = sum(sample.pixels for sample in batch)
        mine = slice(ranks.rank, None, ranks.count)
        keep, add = (part[mine] for part in self.learner.shake(step, self.steps))
        samples = batch[mine]
        split = list(passes(samples, self.learner.backbone.shape, recipe.token_budget))
        total = torch.zeros((), device=ranks.device)
        with seeded(stream(recipe.seed, "dropout", step, ranks.rank), ranks.device):
            for chosen in split:
                waits = isinstance(self.module, DistributedDataParallel) and chosen is not split[-1]
                with self.module.no_sync() if waits else nullcontext():  # type: ignore[operator]
                    loss = (
                        self.module([samples[i] for i in chosen], keep[chosen], add[chosen])
                        / pixels
                    )
                    (loss * ranks.count).backward()  # DDP averages over the ranks; we want the sum
                total += loss.detach()
        nn.utils.clip_grad_norm_(self.learner.parameters(), recipe.clip)
        for optimiser in self.optimisers:
            optimiser.step(rate_share(step, self.steps, recipe))
        return float(ranks.total(total))

    def to_model(self, name: str) -> Model:
        model = self.learner.to_model(name)
        if self.recipe.variants == 1:
            return model
        vectors = self.learner.table().detach().cpu().unflatten(0, (len(self.corpus.ids), -1))
        variants = dict(zip(self.corpus.ids, self.corpus.variants, strict=True))
        return replace(model, variant_rows=VariantRows.of(variants, vectors.numpy()))

    def _batch(self, step: int) -> list[Sample]:
        if step != self.next_step:
            # A GPU uses up a batch faster than Python makes one.
            helpers = 3 if self.ranks.device.type == "cuda" and sys.platform == "linux" else 0
            self.batches = data.batches(self.corpus, self.recipe, step, helpers)
        self.next_step = step + 1
        return next(self.batches)

    @torch.no_grad()
    def check(self) -> dict[str, float | None]:
        """The loss on the held-out pairs, and the percentage that one view gets exactly right."""
        samples, backbone = data.held_out(self.corpus, self.recipe), self.learner.backbone
        if not samples:
            return {"held_out_loss": None, "held_out_accuracy": None}
        table, loss, right = self.learner.table()[:, None], 0.0, 0
        for chosen in passes(samples, backbone.shape, self.recipe.token_budget):
            some = [samples[index] for index in chosen]
            output = forward(backbone, table, some)
            loss += float(summed_losses(output).sum())
            for sample, logits in zip(some, output.pack.scatter(output.logits).cpu(), strict=True):
                answer = read_answer(logits, sample.placement)
                right += answer is not None and answer[0] == sample.target
        return {
            "held_out_loss": loss / sum(sample.pixels for sample in samples),
            "held_out_accuracy": 100 * right / len(samples),
        }

"""Embed-TTT: train a task's embedding on a frozen backbone. Also section 4.3's breadth search."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product

import numpy as np
import torch
from torch import Tensor

from rulevec.config.fields import steps_in
from rulevec.config.settings import Optimiser, check_overrides, follows
from rulevec.model.batches import MicroBatch, upload_into
from rulevec.model.samples import Sample
from rulevec.optim.optimizers import NormalizedAdam
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop, MakeOptimizer
from rulevec.ttt.starts import other_start, spread_of


@dataclass(frozen=True, kw_only=True)
class EmbeddingStage:
    """A field that is not given follows the setting that its default names."""

    name: str = "embedding"
    steps: int = follows("embed_steps")
    epochs: int = follows("embed_epochs")
    batch_size: int = follows("embed_batch")
    optimizer: Optimiser | MakeOptimizer = follows("embed_optimiser")
    lr: float = follows("embed_rate")
    weight_decay: float = follows("embed_decay")
    noise: float = follows("embed_noise")
    max_scale: int = follows("embed_scale")
    starts: int = follows("starts")

    def __post_init__(self) -> None:
        check_overrides(self)

    def run(self, fits: Iterable[Fitted], loop: Loop) -> Iterator[Fitted]:
        """The backbone is frozen, so tasks, variants and starts all share its passes."""
        stage = loop.configure(self)

        def company(fit: Fitted) -> object:
            # A user's optimizer may couple the rows of its tensor, so it gets one task at a time.
            alone = fit if loop.optimizer or callable(stage.optimizer) else None
            return fit.backbone, fit.unused_name(stage.name), stage.steps_for(fit, loop), alone

        for _, together in groupby(fits, company):
            yield from stage._train(list(together), loop)

    def steps_for(self, fit: Fitted, loop: Loop) -> int:
        stage = loop.configure(self)
        return steps_in(stage.steps, stage.epochs, len(fit.pairs), stage.batch_size)

    def cost(self, loop: Loop) -> float:
        """Roughly, in forward passes of one sample, for a task of three pairs."""
        stage = loop.configure(self)
        pairs = 3 * stage.epochs or stage.steps * stage.batch_size
        return float(2 * pairs * loop.defaults["variants"] * stage.starts)

    def _train(self, fits: list[Fitted], loop: Loop) -> Iterator[Fitted]:
        backbone, name = fits[0].backbone, fits[0].unused_name(self.name)
        rows = list(product(fits, range(len(fits[0].variants)), range(self.starts)))
        firsts = [other_start(fit, v, start) if start else fit.vectors[v] for fit, v, start in rows]
        table = torch.cat(firsts).requires_grad_()  # (row × depth, width)
        embeddings = table.detach().view(len(fits), -1, self.starts, *firsts[0].shape)
        noise, spread = torch.zeros_like(embeddings).flatten(0, 2), spread_of(fits[0].model)

        def batches() -> Iterator[list[MicroBatch]]:
            """Many embeddings fit three pairs. Under noise, only one in a wide valley does."""
            label = ["noise"] if name == "embedding" else [name, "noise"]
            rngs = [fit.stream(*label, variant, start) for fit, variant, start in rows]
            streams = [
                fit.batches({row: v}, fit.stream(name, v, start), self.batch_size, self.max_scale)
                for row, (fit, v, start) in enumerate(rows)
            ]
            for step in zip(*streams, strict=True):
                if self.noise:
                    drawn = np.stack([r.standard_normal(noise.shape[1:], np.float32) for r in rngs])
                    upload_into(noise, self.noise * spread * torch.from_numpy(drawn))
                yield loop.micro_batches(backbone, step)

        stepper = loop.stepper(
            backbone,
            lambda: table.view_as(noise) + noise,
            [table],
            self._optimizer(loop, spread),
            batches=len(rows),
            replay=True,
        )
        steps, identity = self.steps_for(fits[0], loop), embeddings[:, 0, :, -1]
        history = loop.train(stepper, fits, name, steps, batches(), identity)
        del stepper  # its graphs hold memory that the next stage needs
        best = self._best_starts(rows, embeddings.flatten(0, 2), loop).reshape(len(fits), -1)
        for number, (fit, kept) in enumerate(zip(fits, best.tolist(), strict=True)):
            curves = history.losses[:, number, range(len(kept)), kept]
            trained = fit.after(
                name,
                vectors=torch.stack([embeddings[number, v, start] for v, start in enumerate(kept)]),
                losses=curves.mean(axis=1, dtype=float).tolist(),
                path=history.path[1:, number, kept[0]],
                max_scale=self.max_scale,
            )
            yield replace(
                trained,
                path=trained.path if fit.stages else history.path[:, number, kept[0]],
                tried=history.path[:, number].swapaxes(0, 1),
                steps_left_out=fit.steps_left_out + history.left_out,
            )

    def _optimizer(self, loop: Loop, spread: float) -> MakeOptimizer:
        if callable(self.optimizer):
            return self.optimizer
        adaptive = self.optimizer == "adam"
        return loop.optimizer or partial(
            NormalizedAdam,
            lr=self.lr,
            weight_decay=self.weight_decay,
            spread=spread,
            adaptive=adaptive,
        )

    @torch.no_grad()
    def _best_starts(
        self, rows: Sequence[tuple[Fitted, int, int]], embeddings: Tensor, loop: Loop
    ) -> np.ndarray:
        """For each task and variant, the start with the lowest loss on equal placements."""
        if self.starts == 1:
            return np.zeros(len(rows), int)
        backbone = rows[0][0].backbone
        batches: list[list[Sample]] = [
            next(
                fit.batches({row: v}, fit.stream("breadth", v), 2 * len(fit.pairs), self.max_scale)
            )
            for row, (fit, v, _) in enumerate(rows)
        ]
        losses = embeddings.new_zeros(len(rows))
        for batch in loop.micro_batches(backbone, batches):
            losses += loop.losses(backbone, embeddings, len(rows), batch.to(backbone.device))
        return losses.nan_to_num(torch.inf).view(-1, self.starts).argmin(-1).cpu().numpy()

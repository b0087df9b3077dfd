"""The method of the paper: fit a task's embedding, its backbone, or one after the other.

Section 3.1 is `METHODS`, `_embedding_stage` and `_backbone_stage`. Section 4.3's breadth search
is `_best_starts`, and its depth search is in `samples.forward`.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from rulevec.config.settings import Method, Settings
from rulevec.model.devices import seeded
from rulevec.model.model import Model
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import draw_variants
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Advance, lesson, mean_losses, train
from rulevec.ttt.optimisers import BackboneOptimiser, EmbeddingOptimiser

RANDOM_STD = 0.02  # VARC's, for a new embedding


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    trains_embeddings: bool
    trains_backbone: bool


EMBEDDING = Stage(name="embedding", trains_embeddings=True, trains_backbone=False)
BACKBONE = Stage(name="backbone", trains_embeddings=False, trains_backbone=True)
JOINT = Stage(name="joint", trains_embeddings=True, trains_backbone=True)

METHODS: dict[Method, tuple[Stage, ...]] = {
    "embed": (EMBEDDING,),  # Embed-TTT
    "full": (JOINT,),  # Full-TTT
    "two-step": (EMBEDDING, BACKBONE),  # Embed-Full-TTT
    "auto": (EMBEDDING, BACKBONE),  # ours: the second stage only where the first is unsure
}


def adapt_all(
    model: Model,
    tasks: Sequence[Demonstrations],
    settings: Settings,
    advance: Advance,
    inputs: Sequence[Sequence[Grid]] = (),
) -> Iterator[Fitted]:
    """Fit each task, in order. `advance` is told of each step, as a fraction of a task.

    Only `auto` needs each task's test `inputs`, and only to decide whether to go on.
    """
    stages = METHODS[settings.method]
    fits: Iterable[Fitted] = [_unfitted(model, task, settings) for task in tasks]
    for stage in stages:
        share = _cost(stage, settings) / sum(_cost(each, settings) for each in stages)
        if stage.trains_backbone and settings.method == "auto":
            fits = map(partial(_unless_sure, advance=_scaled(advance, share)), fits, inputs)
        elif stage.trains_backbone:  # lazily, so that only one copy of the backbone is alive
            fits = map(partial(_backbone_stage, stage, advance=_scaled(advance, share)), fits)
        else:
            fits = _embedding_stage(list(fits), _scaled(advance, share * len(tasks)))
    return iter(fits)


def _cost(stage: Stage, settings: Settings) -> float:
    """Roughly, in forward passes of one sample, for a task of three pairs."""
    if stage.trains_backbone:
        pairs = 3 * settings.variants * settings.backbone_epochs
        return 3 * (pairs or settings.backbone_steps * settings.backbone_batch)
    pairs = 3 * settings.embed_epochs or settings.embed_steps * settings.embed_batch
    return 2 * pairs * settings.variants * settings.starts


def _scaled(advance: Advance, factor: float) -> Advance:
    return lambda share: advance(factor * share)


def _unfitted(model: Model, task: Demonstrations, settings: Settings) -> Fitted:
    starts = [_start(model, task, variant, 0, settings) for variant in range(settings.variants)]
    return Fitted(
        model=model,
        settings=settings,
        demonstrations=task,
        variants=draw_variants(task.fingerprint, settings.variants, settings.seed),
        vectors=torch.stack(starts).to(model.device),
        backbone=model.backbone,
        losses={},
    )


def _start(
    model: Model, task: Demonstrations, variant: int, start: int, settings: Settings
) -> Tensor:  # (depth, width)
    """Noise, as in VARC; or the training mean, with the further starts scattered around it."""
    centre = model.embeddings.centre
    rng = stream(settings.seed, task.fingerprint, "start", variant, start)
    noise = rng.standard_normal((settings.depth, len(centre)), np.float32)
    if settings.start == "random":
        return torch.from_numpy(RANDOM_STD * noise)
    return torch.from_numpy(centre + (_spread(model) / 2 if start else 0.0) * noise)


def _spread(model: Model) -> float:
    """How far a training embedding's numbers typically lie from their mean."""
    return max(float(model.embeddings.vectors.std(axis=0).mean()), RANDOM_STD)


def _embedding_stage(fits: list[Fitted], advance: Advance) -> list[Fitted]:
    """Embed-TTT. The backbone is frozen, so all tasks, variants and starts share its passes."""
    model, settings = fits[0].model, fits[0].settings
    rows = list(product(fits, range(settings.variants), range(settings.starts)))
    starts = [_start(model, fit.demonstrations, v, start, settings) for fit, v, start in rows]
    embeddings = torch.stack(starts).to(model.device).requires_grad_()
    lessons = [
        lesson(
            fit,
            {row: variant},
            _stream(fit, EMBEDDING.name, variant, start),
            steps=settings.embed_steps,
            epochs=settings.embed_epochs,
            batch=settings.embed_batch,
            max_scale=settings.embed_scale,
        )
        for row, (fit, variant, start) in enumerate(rows)
    ]
    spread = _spread(model)
    optimiser = EmbeddingOptimiser(embeddings, settings, spread)
    noises = [_stream(fit, "noise", variant, start) for fit, variant, start in rows]

    def shaken() -> Tensor:
        """Many embeddings fit three pairs. Under noise only one in a wide valley does."""
        noise = np.stack([rng.standard_normal(embeddings.shape[1:], np.float32) for rng in noises])
        return embeddings + settings.embed_noise * spread * embeddings.new_tensor(noise)

    with seeded(_stream(fits[0], EMBEDDING.name, "dropout"), model.device):
        curves = train(model.backbone, shaken, lessons, optimiser, settings, advance)
    tried = embeddings.detach()[:, -1].unflatten(0, (len(fits), -1))[:, : settings.starts]
    return [
        replace(
            fit,
            vectors=embeddings.detach()[kept],
            tried=ends,
            losses={EMBEDDING.name: np.mean([curves[row] for row in kept], axis=0).tolist()},
        )
        for fit, ends, kept in zip(
            fits, tried, _best_starts(fits, embeddings.detach()), strict=True
        )
    ]


def _best_starts(fits: list[Fitted], embeddings: Tensor) -> list[list[int]]:
    """For each task and variant, the row of the start with the lowest loss on equal placements."""
    model, settings = fits[0].model, fits[0].settings
    rows = torch.arange(len(embeddings)).view(len(fits), settings.variants, settings.starts)
    if settings.starts == 1:
        return rows[..., 0].tolist()
    every = product(fits, range(settings.variants), range(settings.starts))
    exams = [
        lesson(
            fit,
            {row: variant},
            _stream(fit, "breadth", variant),
            steps=1,
            max_scale=settings.embed_scale,
            batch=2 * len(fit.demonstrations.pairs),
        )
        for row, (fit, variant, _) in enumerate(every)
    ]
    batches = [next(exam.batches) for exam in exams]
    losses = mean_losses(model.backbone, embeddings, batches, settings, learn=False).cpu()
    return (rows[..., 0] + losses.nan_to_num(torch.inf).view_as(rows).argmin(-1)).tolist()


def _backbone_stage(stage: Stage, fit: Fitted, advance: Advance) -> Fitted:
    """Train a copy of the backbone on all variants of one task; in Full-TTT, the embeddings too."""
    settings = fit.settings
    backbone = copy.deepcopy(fit.backbone).requires_grad_()
    embeddings = fit.vectors.clone().requires_grad_(stage.trains_embeddings)
    everything = lesson(
        fit,
        {variant: variant for variant in range(settings.variants)},
        _stream(fit, stage.name),
        steps=settings.backbone_steps,
        epochs=settings.backbone_epochs,
        batch=settings.backbone_batch,
        max_scale=settings.backbone_scale,
    )
    optimiser = BackboneOptimiser(
        [weight for weight in (*backbone.parameters(), embeddings) if weight.requires_grad],
        rate=settings.backbone_rate,
        decay=settings.backbone_decay,
        clip=settings.backbone_clip,
    )
    with seeded(_stream(fit, stage.name, "dropout"), backbone.device):
        (curve,) = train(backbone, lambda: embeddings, [everything], optimiser, settings, advance)
    return replace(
        fit,
        vectors=embeddings.detach(),
        backbone=backbone.requires_grad_(False),
        earlier=fit if fit.losses else None,
        losses={**fit.losses, stage.name: curve},
    )


def _unless_sure(fit: Fitted, inputs: Sequence[Grid], advance: Advance) -> Fitted:
    best = [max((c.confidence or 0 for c in fit.predict(grid)), default=0) for grid in inputs]
    if min(best, default=0) < fit.settings.sure:
        return _backbone_stage(BACKBONE, fit, advance)
    advance(1)
    return fit


def _stream(fit: Fitted, *names: str | int) -> np.random.Generator:
    return stream(fit.settings.seed, fit.demonstrations.fingerprint, *names)

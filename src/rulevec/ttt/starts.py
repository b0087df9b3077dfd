"""Where an embedding begins, and breadth: trying several starts and keeping the best."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rulevec.model.backend import upload
from rulevec.model.model import RANDOM_STD, Model
from rulevec.seeds import stream
from rulevec.tasks.task import Demonstrations
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.known_start import known_start
from rulevec.ttt.loop import Loop
from rulevec.ttt.rivals import reproducing
from rulevec.ttt.settings import Settings
from rulevec.ttt.trials import MAX_PAIRS

Trained = tuple[Fitted, NDArray[np.float32]]
"""A fit, with the losses (step, variant) of the stage that made it."""
Train = Callable[[Sequence[Fitted], Loop, float], list[Trained]]
"""Trains fits for a share of the stage's steps."""

AFTER_SEARCH = 0.5  # the share of the steps, and of the learning rate, for a fit from a known rule


def first_vectors(model: Model, loop: Loop, shown: Demonstrations) -> Tensor:
    """Start at the mean training embedding, at a user's vector, or at VARC's noise."""
    settings, centre = loop.settings, model.embeddings.centre
    if _is_random(loop):
        return RANDOM_STD * _noise(model, settings, shown, start=0)
    shape = (settings.variants, settings.depth, len(centre))
    vector = centre if loop.start is None else loop.start
    return upload(np.broadcast_to(vector, shape).copy(), model.device)


def best_of_starts(fits: Sequence[Fitted], train: Train, loop: Loop) -> list[Fitted]:
    """Train all starts of each fit together, as if they were separate tasks, and keep the best.

    With the start `search`, the first of them then proposes a known rule as one more start.
    """
    starts = loop.settings.starts
    trained = train([_from_start(fit, n, loop) for fit in fits for n in range(starts)], loop, 1)
    tried = [trained[n : n + starts] for n in range(0, len(trained), starts)]
    if loop.start is None and loop.settings.start == "search" and not fits[0].stages:
        begun = [
            replace(fit, start=starts, vectors=known_start(own[0][0]))
            for fit, own in zip(fits, tried, strict=True)
        ]
        gently = loop.but(embed_rate=AFTER_SEARCH * loop.settings.embed_rate)
        for own, (fit, losses) in zip(tried, train(begun, gently, AFTER_SEARCH), strict=True):
            own.append(_going_on(own[0], fit, losses))
    return [_best(own, loop) if len(own) > 1 else own[0][0] for own in tried]


def _going_on(before: Trained, fit: Fitted, losses: NDArray[np.float32]) -> Trained:
    """Record the fit from a known rule as the sequel of the fit that proposed that rule."""
    first, curve = before
    path = np.concatenate([first.path, fit.path[1:]])
    return replace(fit, path=path), np.concatenate([curve, losses])


def _from_start(fit: Fitted, start: int, loop: Loop) -> Fitted:
    """Draw another start: new noise for a random start, and otherwise a point near the fit."""
    if start == 0:
        return fit
    noise = _noise(fit.model, loop.settings, fit.demonstrations, start)
    if _is_random(loop) and not fit.stages:
        vectors = RANDOM_STD * noise
    else:
        vectors = fit.vectors + fit.model.spread / 2 * noise
    path = fit.path if fit.stages else vectors[:1, -1].numpy(force=True)
    return replace(fit, start=start, vectors=vectors, path=path)


@torch.no_grad()
def _best(trained: Sequence[Trained], loop: Loop) -> Fitted:
    """Keep for each variant the start that has the lowest loss, on the same placements.

    The best of the others that reproduces the demonstrations becomes the rival.
    """
    tried, curves = [fit for fit, _ in trained], [curve for _, curve in trained]
    first, variants = tried[0], range(len(tried[0].variants))
    size, scale = 2 * len(first.pairs), loop.settings.embed_scale
    batches = [
        next(first.batches({v: v}, first.stream("breadth", v), size, scale)) for v in variants
    ]
    passes = loop.passes(first.backbone, first, "breadth")
    losses = torch.stack([passes.losses(fit.vectors, batches) for fit in tried])
    kept = list(enumerate(losses.nan_to_num(torch.inf).argmin(0).tolist()))
    steps = min(len(curves[start]) for _, start in kept)
    curve = np.mean([curves[start][:steps, v] for v, start in kept], axis=0, dtype=float)
    others = (tried[n] for n in losses[:, 0].argsort(stable=True).tolist() if n != kept[0][1])
    rival = next(reproducing(others, first.pairs[:MAX_PAIRS]), None)
    return replace(
        first,
        vectors=torch.stack([tried[start].vectors[v] for v, start in kept]),
        losses=first.losses | {first.stages[-1].name: curve.tolist()},
        path=tried[kept[0][1]].path,
        tried=tried,
        rival=rival.vectors if rival else None,
    )


def _is_random(loop: Loop) -> bool:
    return loop.start is None and loop.settings.start == "random"


def _noise(model: Model, settings: Settings, shown: Demonstrations, start: int) -> Tensor:
    shape, names = (settings.depth, len(model.embeddings.centre)), (shown.fingerprint, "start")
    rngs = (stream(settings.seed, *names, variant, start) for variant in range(settings.variants))
    return upload(np.stack([rng.standard_normal(shape, np.float32) for rng in rngs]), model.device)

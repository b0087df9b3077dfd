"""Muon for the blocks' matrices and AdamW for the rest, with state that is plain tensors."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from rulevec.config.recipes import Recipe
from rulevec.pretraining.learner import Learner
from rulevec.ttt.optimisers import AdamW

_MOMENTUM = 0.95


def rate_share(step: int, steps: int, recipe: Recipe) -> float:
    """The share of the peak rate: a linear rise, a plateau, and a fall to 0."""
    rise = (step + 1) / max(1, recipe.warmup * steps)
    left = min(1, (steps - step) / max(1, recipe.cooldown * steps))
    return min(rise, left if recipe.fall == "linear" else (1 - math.cos(math.pi * left)) / 2)


class Muon:
    """Nesterov momentum whose update is made orthogonal. Equal shapes are done in one batch.

    torch's own works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, weights: list[Tensor], *, rate: float, decay: float) -> None:
        self.weights, self.rate, self.decay = weights, rate, decay
        self.state = [torch.zeros_like(weight) for weight in weights]

    @torch.no_grad()
    def step(self, share: float) -> None:
        by_shape = defaultdict(list)
        for weight, momentum in zip(self.weights, self.state, strict=True):
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, _MOMENTUM)))
            weight.grad = None
        rate = self.rate * share
        for shape, group in by_shape.items():
            weights, updates = zip(*group, strict=True)
            size = 0.2 * math.sqrt(max(shape))  # that of an AdamW update, so that rates carry over
            for weight, update in zip(weights, orthogonalise(torch.stack(updates)), strict=True):
                weight.mul_(1 - rate * self.decay).sub_(update, alpha=rate * size)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value towards 1, by five Newton-Schulz steps with Muon's coefficients."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x: Tensor = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return (x.mT if tall else x).to(matrices.dtype)


def optimisers(learner: Learner, recipe: Recipe) -> list[AdamW | Muon]:
    matrices: list[Tensor] = [w for w in learner.backbone.blocks.parameters() if w.ndim == 2]
    rest: list[Tensor] = [
        w for w in learner.backbone.parameters() if not any(w is m for m in matrices)
    ]

    def adamw(weights: list[Tensor], rate: float, decay: float) -> AdamW:
        return AdamW(weights, rate=rate, decay=decay, beta2=recipe.beta2)

    chosen = [
        Muon(matrices, rate=recipe.muon_rate, decay=recipe.decay)
        if recipe.muon_rate
        else adamw(matrices, recipe.rate, recipe.decay),
        adamw(rest, recipe.rate, 0.0),
        adamw([learner.tasks], recipe.task_rate, recipe.task_decay),
    ]
    if recipe.variants > 1:
        chosen.append(adamw([learner.variants], recipe.variant_rate, recipe.task_decay))
    return chosen

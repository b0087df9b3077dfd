"""The schedule, and the optimiser of each kind of stage."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adamw import adamw


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate: a linear rise, a cosine fall, and 0 once the stage is over."""
    rise = round(warmup * steps)
    if step >= steps:
        return 0.0
    if step < rise:
        return (step + 1) / rise
    return (1 + math.cos(math.pi * (step - rise) / (steps - rise))) / 2


class EmbeddingOptimiser:
    """AdamW in which each embedding has its own gradient scale and schedule, and shares nothing.

    Gradients are normalised, because the loss falls by orders of magnitude within a few dozen
    steps. The rate is in units of `spread`, so one value serves any backbone, and the decay pulls
    back to the start.
    """

    BETAS = (0.6, 0.99)  # with more momentum, a short stage overshoots

    def __init__(self, embeddings: Tensor, *, rate: float, decay: float, spread: float) -> None:
        self.embeddings = embeddings  # (row, depth, width)
        self.rate, self.decay, self.spread = rate, decay, spread
        self.start = embeddings.detach().clone()
        self.mean, self.square = torch.zeros_like(self.start), torch.zeros_like(self.start)
        self.steps = 0

    @torch.no_grad()
    def step(self, shares: Sequence[float]) -> None:
        """Move each row by its share of the peak rate."""
        assert self.embeddings.grad is not None
        gradient = F.normalize(self.embeddings.grad, dim=-1)
        self.embeddings.grad = None
        self.steps += 1
        first, second = self.BETAS
        mean = self.mean.lerp_(gradient, 1 - first) / (1 - first**self.steps)
        square = self.square.lerp_(gradient.square(), 1 - second) / (1 - second**self.steps)
        move = self.spread * mean / (square.sqrt() + 1e-8)
        move += self.decay * (self.embeddings - self.start)
        self.embeddings -= self.rate * move.new_tensor(shares)[:, None, None] * move


class BackboneOptimiser:
    """VARC's optimiser: plain AdamW on everything that the stage trains, clipped as a whole.

    It calls torch's function, as the first use of the class `AdamW` imports the compiler, which
    takes seconds.
    """

    def __init__(self, weights: list[Tensor], *, rate: float, decay: float, clip: float) -> None:
        self.weights = weights
        self.rate, self.decay, self.clip = rate, decay, clip
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [weight.new_zeros(()) for weight in weights]

    @torch.no_grad()
    def step(self, shares: Sequence[float]) -> None:
        (share,) = shares
        torch.nn.utils.clip_grad_norm_(self.weights, self.clip, foreach=None)
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        adamw(
            self.weights,
            gradients,
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.rate * share,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
        for weight in self.weights:
            weight.grad = None

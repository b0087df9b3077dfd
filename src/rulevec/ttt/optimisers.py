"""The schedule, and the optimiser of each kind of stage."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adamw import adamw

from rulevec.config.settings import Settings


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

    def __init__(self, embeddings: Tensor, settings: Settings, spread: float) -> None:
        self.embeddings = embeddings  # (row, depth, width)
        self.rate, self.decay, self.spread = settings.embed_rate, settings.embed_decay, spread
        self.adaptive = settings.embed_optimiser == "adam"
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
        if (
            not self.adaptive
        ):  # one size for all numbers, so the step keeps the gradient's direction
            square = square.mean(-1, keepdim=True)
        move = self.spread * mean / (square.sqrt() + 1e-8)
        move += self.decay * (self.embeddings - self.start)
        self.embeddings -= self.rate * move.new_tensor(shares)[:, None, None] * move


class AdamW:
    """torch's fused AdamW, called as a function.

    The first use of torch's class imports the compiler, which takes seconds.
    """

    def __init__(
        self, weights: list[Tensor], *, rate: float, decay: float, beta2: float = 0.999
    ) -> None:
        self.weights, self.rate, self.decay, self.beta2 = weights, rate, decay, beta2
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [weight.new_zeros(()) for weight in weights]
        self.state = [*self.means, *self.squares, *self.steps]

    @torch.no_grad()
    def step(self, share: float) -> None:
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
            beta2=self.beta2,
            lr=self.rate * share,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
        for weight in self.weights:
            weight.grad = None


class BackboneOptimiser:
    """VARC's optimiser: plain AdamW on everything that the stage trains, clipped as a whole."""

    def __init__(self, weights: list[Tensor], *, rate: float, decay: float, clip: float) -> None:
        self.adamw, self.clip = AdamW(weights, rate=rate, decay=decay), clip

    def step(self, shares: Sequence[float]) -> None:
        (share,) = shares
        torch.nn.utils.clip_grad_norm_(self.adamw.weights, self.clip)
        self.adamw.step(share)

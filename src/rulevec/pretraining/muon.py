"""Muon, the optimizer of the blocks' matrices."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from rulevec.optim import Optimizer


class Muon(Optimizer):
    """Nesterov momentum whose update is made orthogonal. Equal shapes are done in one batch.

    torch's own always works in bfloat16, which most CPUs and older GPUs only emulate.
    """

    MOMENTUM = 0.95

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {"momentum": torch.zeros_like(weight)}

    def update(self, grads: list[Tensor], **options: Any) -> None:
        momenta, lr = self.tensors("momentum"), options["lr"]
        torch._foreach_lerp_(momenta, grads, 1 - self.MOMENTUM)
        by_shape, nesterov = defaultdict(list), torch._foreach_lerp(grads, momenta, self.MOMENTUM)
        for weight, update in zip(self.params, nesterov, strict=True):
            by_shape[weight.shape].append((weight, update))
        torch._foreach_mul_(self.params, 1 - lr * options["weight_decay"])
        for shape, group in by_shape.items():
            weights, updates = zip(*group, strict=True)
            size = 0.2 * math.sqrt(max(shape))  # that of an AdamW update, so that rates carry over
            moves = orthogonalize(torch.stack(updates), options["dtype"]).mul_(lr * size)
            torch._foreach_sub_(weights, moves.unbind())


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push every singular value towards 1, by five Newton-Schulz steps with Muon's coefficients."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x: Tensor = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-7)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return (x.mT if tall else x).to(matrices.dtype).contiguous()

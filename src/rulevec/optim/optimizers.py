"""AdamW, Muon, and the optimizer of the embedding stage."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adamw import adamw


class Optimizer(torch.optim.Optimizer):
    """A torch optimizer of one group, whose state exists from the start and stays in place.

    The learning rate may be a tensor and no step reads a value, so a CUDA graph can replay one.
    """

    def __init__(self, params: Iterable[Tensor], **options: Any) -> None:
        self.params = list(params)
        state = defaultdict(dict, {weight: self.new_state(weight) for weight in self.params})
        groups = [{"params": self.params, **options}]
        # torch's constructor imports the compiler, which takes seconds. This is how it unpickles.
        self.__setstate__({"defaults": options, "state": state, "param_groups": groups})

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def update(self, grads: list[Tensor], **options: Any) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        options = {
            key: value for key, value in self.param_groups[0].items() if key in self.defaults
        }
        with torch.no_grad():
            self.update([w.grad for w in self.params if w.grad is not None], **options)
        return loss

    def tensors(self, *names: str) -> list[Tensor]:
        """The live state under `names`, or all of it, in the order that checkpoints keep."""
        return [
            self.state[w][name] for name in names or self.state[self.params[0]] for w in self.params
        ]


class AdamW(Optimizer):
    """torch's fused AdamW."""

    def __init__(
        self, params: Iterable[Tensor], *, lr: float, weight_decay: float, beta2: float = 0.999
    ) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, beta1=0.9, beta2=beta2, eps=1e-8)

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        return moments | {"step": weight.new_zeros(())}

    def update(self, grads: list[Tensor], **options: Any) -> None:
        means, squares, steps = map(self.tensors, ("exp_avg", "exp_avg_sq", "step"))
        options |= {"fused": True, "amsgrad": False, "maximize": False}
        adamw(self.params, grads, means, squares, [], steps, **options)


class NormalizedAdam(Optimizer):
    """Adam for a table of embeddings, one in each row. The rows share nothing.

    Each row's gradient is normalised, because the loss falls by orders of magnitude within a few
    dozen steps. The learning rate is in units of `spread`, so one value serves any backbone, and
    the weight decay pulls back to the start. Without `adaptive`, all numbers of a row share one
    step size, so that the step keeps the direction of the averaged gradient.
    """

    BETAS = (0.6, 0.99)  # with more momentum, a short stage overshoots

    def __init__(
        self,
        params: Iterable[Tensor],
        *,
        lr: float,
        weight_decay: float,
        spread: float,
        adaptive: bool = True,
    ) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, spread=spread, adaptive=adaptive)

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        corrections = {name: weight.new_zeros(()) for name in ("correction1", "correction2")}
        return moments | corrections | {"start": weight.detach().clone()}

    def update(self, grads: list[Tensor], **options: Any) -> None:
        first, second = self.BETAS
        for weight, grad in zip(self.params, grads, strict=True):
            state, grad = self.state[weight], F.normalize(grad, dim=-1)
            mean = state["exp_avg"].lerp_(grad, 1 - first)
            mean = mean / state["correction1"].mul_(first).add_(1 - first)
            square = state["exp_avg_sq"].lerp_(grad.square(), 1 - second)
            square = square / state["correction2"].mul_(second).add_(1 - second)
            if not options["adaptive"]:
                square = square.mean(-1, keepdim=True)
            move = options["spread"] * mean / (square.sqrt() + 1e-8)
            move += options["weight_decay"] * (weight - state["start"])
            weight -= options["lr"] * move


class Muon(Optimizer):
    """Nesterov momentum whose update is made orthogonal. Equal shapes are done in one batch.

    torch's own always works in bfloat16, which most CPUs and older GPUs only emulate.
    """

    MOMENTUM = 0.95

    def __init__(
        self,
        params: Iterable[Tensor],
        *,
        lr: float,
        weight_decay: float,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, dtype=dtype)

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {"momentum": torch.zeros_like(weight)}

    def update(self, grads: list[Tensor], **options: Any) -> None:
        momenta, lr = self.tensors("momentum"), options["lr"]
        torch._foreach_lerp_(momenta, grads, 1 - self.MOMENTUM)
        by_shape = defaultdict(list)
        for weight, update in zip(
            self.params, torch._foreach_lerp(grads, momenta, self.MOMENTUM), strict=True
        ):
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
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return (x.mT if tall else x).to(matrices.dtype).contiguous()

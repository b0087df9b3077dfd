"""The update, its schedule, and the optimizers of test-time training."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adamw import adamw

_FUSED = {"fused": True, "amsgrad": False, "maximize": False}


class Optimizing:
    """Some weights, with the optimizers that share them out. Pre-training uses it too."""

    def __init__(
        self, weights: Sequence[Tensor], optimizers: Sequence[torch.optim.Optimizer], clip: float
    ) -> None:
        self.weights, self.optimizers, self.clip = weights, optimizers, clip
        self.groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self.peaks = [float(group["lr"]) for group in self.groups]

    @property
    def lr(self) -> float:
        return float(self.groups[0]["lr"])

    def scale_rates(self, share: float) -> None:
        for group, peak in zip(self.groups, self.peaks, strict=True):
            group["lr"] = peak * share

    def step(self, backward: Callable[[], Tensor]) -> Tensor:
        """`backward` returns losses, and leaves the gradient of their sum in the weights."""

        def gradient() -> Tensor:
            self._forget()
            losses = backward()
            if self.clip < math.inf:
                torch.nn.utils.clip_grad_norm_(self.weights, self.clip)
            return losses

        losses = gradient()
        for optimizer in self.optimizers:
            if isinstance(optimizer, torch.optim.LBFGS):  # it tries several points in a step
                optimizer.step(lambda: gradient().sum())
            else:
                optimizer.step()
        self._forget()
        return losses

    def _forget(self) -> None:
        for weight in self.weights:
            weight.grad = None


def warmup_cosine(step: int, steps: int, warmup: float) -> float:
    """A linear rise over the share `warmup` of the steps, and a cosine fall to 0."""
    rise = round(warmup * steps)
    if step < rise:
        return (step + 1) / rise
    return (1 + math.cos(math.pi * (step - rise) / (steps - rise))) / 2


class Optimizer(torch.optim.Optimizer):
    """A torch optimizer of one group, whose state exists from the start, to be checkpointed."""

    def __init__(self, params: Iterable[Tensor], **options: Any) -> None:
        self.params = list(params)
        state = defaultdict(dict, {weight: self.new_state(weight) for weight in self.params})
        groups = [{"params": self.params, **options}]
        # torch's constructor imports the compiler, which takes seconds. This is how it unpickles.
        self.__setstate__({"defaults": options, "state": state, "param_groups": groups})

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}

    def update(self, grads: list[Tensor], **options: Any) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        options = {key: x for key, x in self.param_groups[0].items() if key in self.defaults}
        grads = [torch.zeros_like(w) if w.grad is None else w.grad for w in self.params]
        with torch.no_grad():
            self.update(grads, **options)

    def tensors(self, *names: str) -> list[Tensor]:
        """The live state under `names`, or all of it, in the order that checkpoints keep."""
        names = names or tuple(self.state[self.params[0]])
        return [self.state[weight][name] for name in names for weight in self.params]


class AdamW(Optimizer):
    """torch's fused AdamW. It takes `lr`, `weight_decay` and perhaps `beta2`."""

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        return super().new_state(weight) | {"step": weight.new_zeros(())}

    def update(self, grads: list[Tensor], **options: Any) -> None:
        means, squares, steps = map(self.tensors, ("exp_avg", "exp_avg_sq", "step"))
        options = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, **options, **_FUSED}
        adamw(self.params, grads, means, squares, [], steps, **options)


class NormalizedAdamW(AdamW):
    """AdamW for a short stage. It scales each gradient to length 1, and has a short memory.

    AdamW's own steps shrink as the loss falls, since it remembers the first large gradients.
    """

    def update(self, grads: list[Tensor], **options: Any) -> None:
        length = torch.nn.utils.get_total_norm(grads).clamp(min=1e-12)
        if length.device.type == "mps":  # where torch 2.10 to 2.12 ignores `grad_scale`
            grads = list(torch._foreach_div(grads, length))
        else:  # the fused kernel divides without another pass over the memory
            options["grad_scale"] = length
        super().update(grads, beta1=0.8, beta2=0.95, **options)


class NormalizedAdam(Optimizer):
    """Adam for a table of embeddings, one in each row. The rows share nothing.

    Each row's gradient is normalised, because the loss falls by orders of magnitude within a few
    dozen steps. The learning rate is in units of `spread`, so one value serves any backbone, and
    the weight decay pulls back to the start. Without `adaptive`, all numbers of a row share one
    step size, so that the step keeps the direction of the averaged gradient.
    """

    BETAS = (0.6, 0.99)  # with more momentum, a short stage overshoots

    def new_state(self, weight: Tensor) -> dict[str, Tensor]:
        corrections = {name: weight.new_zeros(()) for name in ("correction1", "correction2")}
        return super().new_state(weight) | corrections | {"start": weight.detach().clone()}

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

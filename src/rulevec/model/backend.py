"""How a device computes: its precision, its attention kernel, and whether it replays graphs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Literal, ParamSpec, TypeVar

import torch
from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")

Kernel = Literal["flash", "memory-efficient", "plain", "exact"]

DEVICE_LOCK = threading.RLock()
"""Held while using what all threads share on a device: its generator, and graph capture."""


@dataclass(frozen=True, kw_only=True)
class Backend:
    """The defaults are the CPU's. The self-check finds those of another device."""

    dtype: torch.dtype = torch.float32
    attention: Kernel = "exact"
    graphs: bool = False

    @property
    def pads(self) -> bool:
        """Whether packs are padded to a few static shapes, or hold exactly the tokens needed."""
        return self.attention != "exact"

    def autocast(self, device: torch.device) -> AbstractContextManager[object]:
        lower = self.dtype != torch.float32
        # The cache of cast weights would outlive a graph's capture.
        return torch.autocast(device.type, self.dtype if lower else None, lower, False)


def selected(device: torch.device) -> AbstractContextManager[object]:
    """Triton and CUDA graphs launch on the current device, whichever holds the tensors."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def relative_error(found: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """The largest among the pairs of tensors, or NaN."""
    pairs = zip(found, expected, strict=True)
    errors = [(a.float() - b.float()).norm() / (b.float().norm() + 1e-20) for a, b in pairs]
    return float(torch.stack(errors).max())


@contextmanager
def without_autocast() -> Iterator[None]:
    with ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def in_default_modes(function: Callable[P, R]) -> Callable[P, R]:
    """Run outside the caller's `inference_mode`, `no_grad` and `autocast`."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        with torch.inference_mode(False), torch.enable_grad(), without_autocast():
            return function(*args, **kwargs)

    return run

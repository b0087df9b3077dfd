"""How a device computes: its precision, its attention kernel, its graphs and its random numbers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")

LinearFunction = Callable[[Tensor, Tensor, Tensor], Tensor]
Kernel = Literal["flash", "memory-efficient", "plain", "exact"]

DEVICE_LOCK = threading.RLock()
"""Held while using what all threads share on a device: its generator, and graph capture."""

LINEAR: ContextVar[LinearFunction] = ContextVar("linear", default=F.linear)
"""What computes the ViT's linear layers in this thread."""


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

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def autocast(self, device: torch.device) -> AbstractContextManager[object]:
        lower = self.pads and self.dtype != torch.float32  # a CPU casts in `LINEAR` instead
        # The cache of cast weights would outlive a graph's capture.
        return torch.autocast(device.type, self.dtype if lower else None, lower, False)


@contextmanager
def computing(linear: LinearFunction) -> Iterator[None]:
    token = LINEAR.set(linear)
    try:
        yield
    finally:
        LINEAR.reset(token)


def selected(device: torch.device) -> AbstractContextManager[object]:
    """Triton and CUDA graphs launch on the current device, whichever holds the tensors."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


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


def generator(rng: np.random.Generator, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


@contextmanager
def seeded_torch(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a user's code, and restore them afterwards."""
    with DEVICE_LOCK, torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


class Dropout:
    def __init__(self, p: float = 0.0) -> None:
        self.p = p
        self.generator: torch.Generator | None = None

    def seed(self, rng: np.random.Generator, device: torch.device) -> None:
        self.generator = generator(rng, device) if self.p else None

    def __call__(self, x: Tensor) -> Tensor:
        if not self.p:
            return x
        if x.device.type != "cpu" or torch.compiler.is_compiling():
            return F.dropout(x, self.p)
        kept = torch.empty_like(x).bernoulli_(1 - self.p, generator=self.generator)
        return x * kept.div_(1 - self.p)

    @contextmanager
    def drawing(self, device: torch.device) -> Iterator[None]:
        """A GPU's fused kernels know only its global generator, so ours stands in for it."""
        if self.generator is None or device.type == "cpu":
            yield
            return
        module = torch.get_device_module(device)
        with DEVICE_LOCK:
            theirs = module.get_rng_state(device)
            module.set_rng_state(self.generator.get_state(), device)
            try:
                yield
            finally:
                self.generator.set_state(module.get_rng_state(device))
                module.set_rng_state(theirs, device)


NO_DROPOUT = Dropout()


def upload(values: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    if device.type == "cpu":
        return tensor
    return upload_into(torch.empty_like(tensor, device=device), tensor)


def upload_into(target: Tensor, source: Tensor) -> Tensor:
    """Copy without waiting for a CUDA device, which needs the source in pinned memory."""
    return target.copy_(source.pin_memory() if target.is_cuda else source, target.is_cuda)

"""Dropout with masks from a generator of its own, so that torch's global one is left alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.model.backend import DEVICE_LOCK


def generator(rng: np.random.Generator, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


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

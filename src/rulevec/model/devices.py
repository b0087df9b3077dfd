"""Choosing a device, and what follows from the choice."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch

from rulevec.errors import RulevecError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA if there is one, else MPS, else the CPU."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if name != "auto" and name not in present:
        raise RulevecError(f"device {name!r} is not available; choose auto, {', '.join(present)}")
    return torch.device(present[0] if name == "auto" else name)


def precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 on CUDA devices that compute in it (Ampere and later), float32 elsewhere."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, which dropout draws from, and put them back after."""
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.manual_seed(seed)
        yield

"""Choosing a device, and what follows from the choice."""

from contextlib import AbstractContextManager, nullcontext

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

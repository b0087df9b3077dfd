"""Choosing a device that works. What fails steps down, with a warning of the cause and the cost."""

from dataclasses import replace
from functools import cache

import torch
from torch import nn

from rulevec.engine.selfcheck import check
from rulevec.errors import RulevecError, warn
from rulevec.model.backend import DEVICE_LOCK
from rulevec.model.vit import ViT

_COSTS = {
    "flash": "which makes small steps several times slower",
    "memory-efficient": "which is slower",
    "plain": "which is several times slower",
}


def present_devices() -> list[str]:
    """`auto` takes the first. MPS does two to three times the CPU's arithmetic, so it is last."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.append("mps")
    if torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    return present


def find_device(name: str = "auto") -> torch.device:
    """The device that `name` stands for, whether or not it works."""
    present = present_devices()
    name = "mps" if name == "mps:0" else name  # as torch prints it
    if name != "auto" and name not in present:
        raise RulevecError(f"device {name!r} is not available; choose auto, {', '.join(present)}")
    name = present[0] if name == "auto" else name
    if name == "cuda":
        return torch.device(name, torch.cuda.current_device())
    return torch.device("mps:0" if name == "mps" else name)


def pick_device(name: str = "auto") -> torch.device:
    """A device that has passed the self-check. Only `auto` falls back on the CPU."""
    device = find_device(name)
    with DEVICE_LOCK:
        found = check(device)
    if found.backend is None and name != "auto":
        cause = list(found.faults.values())[-1]
        raise RulevecError(f"device {name!r} does not work ({cause}); run rulevec doctor")
    _warn_once(device)
    return device if found.backend else torch.device("cpu")


@cache
def _warn_once(device: torch.device) -> None:
    found = check(device)
    if found.backend is None:
        cause = list(found.faults.values())[-1]
        warn(f"{device} does not work ({cause}); going on with the CPU, which is far slower")
    elif found.faults:
        causes = "; ".join(f"{way} failed ({cause})" for way, cause in found.faults.items())
        kernel = found.backend.attention
        graphs = " and no graphs" if "CUDA graphs" in found.faults else ""
        warn(f"on {device}, {causes}; going on with {kernel} attention{graphs}, {_COSTS[kernel]}")


def move(backbone: nn.Module, device: torch.device) -> nn.Module:
    """Move the backbone, in place, to a device that `pick_device` gave."""
    if not isinstance(backbone, ViT):
        return backbone.to(device)
    backend, config = check(device).backend, backbone.config
    assert backend is not None
    head = config.width // config.heads
    if backend.pads and (head % 8 or head > 128):  # which the fused kernels do not take everywhere
        backend = replace(backend, attention="plain")
    backbone.backend = backend
    return backbone.to(device)

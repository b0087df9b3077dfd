"""The processes that train together: one, or all those that `torchrun` started."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from rulevec.engine.devices import find_device, pick_device
from rulevec.errors import RulevecError


@dataclass(frozen=True, kw_only=True)
class World:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    def agree(self, decision: int) -> int:
        """Rank 0's decision, for all. Clocks differ, and ranks must stop on the same step."""
        if self.world_size == 1:
            return decision
        shared = torch.tensor(int(decision), device=self.device)
        dist.broadcast(shared, src=0)
        return int(shared)

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Replace each by rank 0's."""
        if self.world_size == 1:
            return
        for tensor in tensors:
            dist.broadcast(tensor, src=0)

    def all_reduce(self, tensors: list[Tensor]) -> None:
        """Replace each by its sum over the ranks, in one message."""
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_(tensors, [p.view_as(t) for p, t in zip(parts, tensors, strict=True)])


@contextmanager
def joined(device_name: str) -> Iterator[World]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device=pick_device(device_name))
        return
    kind = find_device(device_name).type
    if kind == "mps":
        raise RulevecError("several ranks cannot share MPS; run one process, or give --device cpu")
    device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}" if kind == "cuda" else kind)
    if kind == "cuda":
        torch.cuda.set_device(device)
    ours = not dist.is_initialized()
    if ours:
        dist.init_process_group("nccl" if kind == "cuda" else "gloo")
    try:
        yield World(device=device, rank=dist.get_rank(), world_size=dist.get_world_size())
    finally:
        if ours:
            dist.destroy_process_group()

"""One process, or one of those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from rulevec.model.devices import pick_device


@dataclass(frozen=True, kw_only=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    def agree(self, decision: bool) -> bool:
        """Rank 0's decision, for all. Clocks differ, and ranks must stop on the same step."""
        if self.count == 1:
            return decision
        shared = torch.tensor(int(decision), device=self.device)
        dist.broadcast(shared, src=0)
        return bool(shared)

    def total(self, value: torch.Tensor) -> torch.Tensor:
        if self.count > 1:
            dist.all_reduce(value)
        return value


@contextmanager
def joined(device_name: str) -> Iterator[Ranks]:
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device=device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    ours = not dist.is_initialized()
    if ours:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(device=device, rank=dist.get_rank(), count=dist.get_world_size())
    finally:
        if ours:
            dist.destroy_process_group()

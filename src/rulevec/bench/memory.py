"""The memory that a step takes."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def peak_megabytes(step: Callable[[], object], device: torch.device) -> float:
    """Measure the memory that a step takes beyond the weights and the optimizer's state.

    The step must not replay a CUDA graph, because a replay allocates nothing.
    """
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        step()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    with _Tally() as tally:
        step()
    return float(tally.peak) / 1e6


class _Tally(TorchDispatchMode):
    """Follows the tensors that operations make, as only CUDA's allocator keeps a count."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.alive = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        given = [arg.untyped_storage() for arg in args if torch.is_tensor(arg)]
        for output in filter(torch.is_tensor, result if isinstance(result, tuple) else (result,)):
            storage = output.untyped_storage()
            if not any(storage is other for other in given):  # a view takes no memory
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.alive += size
        self.peak = max(self.peak, self.alive)

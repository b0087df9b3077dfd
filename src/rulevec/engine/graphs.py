"""CUDA graphs: work of a static shape is recorded once, and then replayed with one launch."""

from collections.abc import Callable, Hashable
from contextlib import suppress

import torch

from rulevec.errors import first_line, warn
from rulevec.model.backend import DEVICE_LOCK


class Graphs:
    """Runs work that takes and returns nothing: it reads and writes tensors that stay in place.

    The first run under a key is an ordinary one, in which kernels load and compile. The second is
    recorded. So work that is done only once costs nothing extra.
    """

    def __init__(self, *, strict: bool = False) -> None:
        self.strict, self.failed = strict, False
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}
        self.stream: torch.cuda.Stream | None = None

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        if key in self.graphs and not self.failed:
            with DEVICE_LOCK:
                graph = self.graphs[key] = self.graphs[key] or self._capture(work)
                if graph:
                    return graph.replay()
        self.graphs.setdefault(key, None)
        return work()

    def _capture(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph | None:
        if self.stream is None:
            # A high-priority stream, as no other thread is likely to be working on one of those.
            self.stream, self.pool = torch.cuda.Stream(priority=-1), torch.cuda.graph_pool_handle()
            torch.cuda.empty_cache()  # graphs have a pool of their own, and cannot free any other
        graph = torch.cuda.CUDAGraph()
        try:
            # Not `torch.cuda.graph`, which waits for the whole device and empties its cache.
            with torch.cuda.stream(self.stream):
                graph.capture_begin(self.pool, capture_error_mode="thread_local")
                try:
                    work()
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            self._recover()
            if self.strict or isinstance(error, torch.OutOfMemoryError):
                raise
            self.failed = True
            warn(
                f"a CUDA graph could not be recorded ({first_line(error)}); going on without "
                "graphs, which makes small steps several times slower"
            )
            return None
        return graph

    def _recover(self) -> None:
        """On torch 2.11, a capture that fails leaves the allocator and the generator capturing.

        Dropout would then always fail. Only ending a capture resets the generator, so one is made.
        """
        with suppress(RuntimeError, AttributeError):
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), self.pool)
        graph = torch.cuda.CUDAGraph()
        with suppress(RuntimeError), torch.cuda.stream(self.stream):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                torch.zeros(1, device="cuda")  # torch warns of an empty graph
            finally:
                graph.capture_end()

"""On first use of a device: a tiny forward and backward pass there, held against the CPU's.

What fails steps down to the next slower way, with one warning that names the cause and the cost.
"""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from rulevec.errors import first_line
from rulevec.model.architecture import Architecture
from rulevec.model.attention import Pattern
from rulevec.model.backbone import Backbone
from rulevec.model.backend import Backend, in_default_modes, relative_error, selected
from rulevec.model.batches import MicroBatch, micro_batches
from rulevec.model.canvas import BACKGROUND
from rulevec.model.dropout import generator
from rulevec.model.forward import forward, mean_losses, pack_of
from rulevec.model.graphs import Graphs
from rulevec.model.kernel_check import kernel_errors
from rulevec.model.samples import Sample, place
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid

_CONFIG = Architecture(canvas=24, patch=2, width=64, depth=2, heads=1, mlp=64)
_SHAPES = [((22, 22), (22, 22)), ((1, 1), (9, 7)), ((6, 11), (2, 2))]
_TOLERANCES = {torch.bfloat16: 0.06, torch.float16: 0.02, torch.float32: 0.01}  # room for TF32


@dataclass(frozen=True, kw_only=True)
class Check:
    backend: Backend | None
    """None if nothing works on the device."""
    error: float | None
    """Of the loss and the gradients, relative to the CPU's."""
    faults: dict[str, str]
    """The cause for each way that was tried and failed."""
    seconds: float


def candidates(device: torch.device) -> list[Backend]:
    """Fastest first. Tensor cores take bfloat16 from Ampere on, and float16 from Volta on."""
    plain = Backend(attention="plain")
    if device.type != "cuda":
        return [plain]
    major, _ = torch.cuda.get_device_capability(device)
    dtype = torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    flash = [Backend(dtype=dtype, attention="flash")] if major >= 8 else []
    return [*flash, Backend(dtype=dtype, attention="memory-efficient"), plain]


@cache
@in_default_modes
def check(device: torch.device) -> Check:
    start, faults = time.perf_counter(), {}
    if device.type == "cpu":
        return Check(backend=Backend(), error=0.0, faults={}, seconds=0.0)
    backbone, samples = _example()
    expected = _computed(backbone, samples)

    def error_of(backend: Backend, name: str) -> float | None:
        try:
            there = copy.deepcopy(backbone).to(device)
            there.backend = backend
            with selected(device), torch.autograd.set_multithreading_enabled(False):
                error = relative_error(_computed(there, samples), expected)
                fault = None if backend.graphs else _kernel_fault(there, samples)
        except Exception as failure:  # drivers and kernels raise nearly anything
            faults[name] = first_line(failure)
            return None
        if not error <= _TOLERANCES[backend.dtype]:
            fault = f"its results differ from the CPU's by {error:.2g}"
        if fault:
            faults[name] = fault
        return None if fault else error

    for backend in candidates(device):
        error = error_of(backend, f"{backend.attention} attention")
        if error is not None:
            replayed = replace(backend, graphs=True)
            if device.type == "cuda" and error_of(replayed, "CUDA graphs") is not None:
                backend = replayed
            return Check(backend=backend, error=error, faults=faults, seconds=_since(start))
    return Check(backend=None, error=None, faults=faults, seconds=_since(start))


def _kernel_fault(backbone: Backbone, samples: list[Sample]) -> str | None:
    backend = backbone.backend
    if backend.attention == "plain":
        return None
    batch = next(micro_batches([samples], _CONFIG, backend, None)).to(backbone.device)
    inputs, targets = batch.canvases(_CONFIG.canvas)
    pack = pack_of(backbone, batch, inputs, targets != BACKGROUND)
    pattern = Pattern(
        queries=pack.every, keys=pack.keys, freqs_cis=backbone.freqs_cis, kernel=backend.attention
    )
    for p in (0.0, 0.25):
        for part, error in kernel_errors(pattern, backend.dtype, p).items():
            if not error <= _TOLERANCES[backend.dtype]:
                return f"its {part} differs from plain attention's by {error:.2g} at dropout {p:g}"
    return None


def _since(start: float) -> float:
    return time.perf_counter() - start


def _example() -> tuple[Backbone, list[Sample]]:
    rng, backbone = stream(0, "self-check"), Backbone(_CONFIG)
    backbone.init_weights(generator(rng))
    with torch.no_grad():  # sharp attention, so that a fault in it shows
        for name, weight in backbone.named_parameters():
            weight.mul_(2 if "attention" in name else 1)
    pairs = [[Grid(rng.integers(0, 10, shape)) for shape in pair] for pair in _SHAPES]
    return backbone, [place(x, y, 0, rng, _CONFIG.canvas, 0) for x, y in pairs]


def _computed(backbone: Backbone, samples: list[Sample]) -> Sequence[Tensor]:
    """The loss and the gradients. A graph is recorded on other samples than it is replayed on."""
    weights = [weight for weight in backbone.parameters() if weight.ndim > 1]
    results = [weights[0].new_zeros(()), *map(torch.zeros_like, weights)]

    def work(batch: MicroBatch) -> None:
        embeddings = backbone.positions[:1, None].expand(len(batch.table), 1, -1)
        loss = mean_losses(forward(backbone, embeddings, batch), batch, 1).sum()
        torch._foreach_copy_(results, [loss.detach(), *torch.autograd.grad(256 * loss, weights)])

    def packed(samples: list[Sample]) -> MicroBatch:
        return next(micro_batches([samples], _CONFIG, backbone.backend, None))

    if backbone.backend.graphs:
        graphs, buffer = Graphs(strict=True), packed(samples).buffer(_CONFIG, backbone.device)
        for some in (samples[1:], samples[:1], samples):
            packed(some).fill(buffer)
            graphs.run("check", lambda: work(buffer))
    else:
        work(packed(samples).to(backbone.device))
    return [result.cpu() for result in results]

"""The check on first use of a device: a tiny model must compute there what it does on the CPU.

It covers the loss, the gradients, the logits of a prediction and the optimizers' steps. A fused
attention kernel is also compared with attention that is written out.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from rulevec.engine.batches import micro_batches
from rulevec.engine.packed import PackedPasses, pack_of
from rulevec.errors import first_line
from rulevec.model.attention import Pattern, attend, written_out
from rulevec.model.backend import Backend, Dropout, generator, in_default_modes, selected
from rulevec.model.canvas import BACKGROUND, Sample, place
from rulevec.model.vit import Architecture, ViT
from rulevec.optim import AdamW, NormalizedAdam, NormalizedAdamW
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]

_CONFIG = Architecture(canvas=24, patch=2, width=128, depth=2, heads=2, mlp=64)
_SHAPES = [((22, 22), (22, 22)), ((1, 1), (9, 7)), ((6, 11), (2, 2))]
_TOLERANCES = {torch.bfloat16: 0.06, torch.float16: 0.02, torch.float32: 0.01}  # room for TF32

_HEADS, _DIM = 2, 64


@dataclass(frozen=True, kw_only=True)
class Check:
    backend: Backend | None
    """None if nothing works on the device."""
    error: float | None
    """How far the loss, the logits and the gradients lie from the CPU's, relatively."""
    faults: dict[str, str]
    """The cause for each way that was tried and failed."""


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
    faults: dict[str, str] = {}
    if device.type == "cpu":
        return Check(backend=Backend(), error=0.0, faults={})
    backbone, samples = _example()
    expected = _computed(backbone, samples)

    def error_of(backend: Backend, name: str) -> float | None:
        try:
            there = copy.deepcopy(backbone).to(device)
            there.backend = backend
            with selected(device), torch.autograd.set_multithreading_enabled(False):
                error = relative_error(_computed(there, samples), expected)
                fault = None
                if not backend.graphs:
                    fault = _optimizer_fault(device) or _kernel_fault(there, samples)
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
            return Check(backend=backend, error=error, faults=faults)
    return Check(backend=None, error=None, faults=faults)


def relative_error(found: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Return the largest relative error among the pairs of tensors, which may be NaN."""
    pairs = zip(found, expected, strict=True)
    errors = [(a.float() - b.float()).norm() / (b.float().norm() + 1e-20) for a, b in pairs]
    return float(torch.stack(errors).max())


def _example() -> tuple[ViT, list[Sample]]:
    rng, backbone = stream(0, "self-check"), ViT(_CONFIG)
    backbone.init_weights(generator(rng))
    with torch.no_grad():  # sharp attention, so that a fault in it shows
        for name, weight in backbone.named_parameters():
            weight.mul_(2 if "attention" in name else 1)
    pairs = [[Grid(rng.integers(0, 10, shape)) for shape in pair] for pair in _SHAPES]
    return backbone, [place(x, y, 0, rng, _CONFIG.canvas, 0) for x, y in pairs]


def _computed(backbone: ViT, samples: list[Sample]) -> Sequence[Tensor]:
    """The loss, the logits and the gradients.

    A graph is recorded on other samples than it is replayed on, so a stale input would show.
    """
    passes = PackedPasses(backbone, _CONFIG.canvas, replay=True, snug=True)
    if passes.graphs:
        passes.graphs.strict = True
    embedding = backbone.positions.detach()[:1, None]
    for some in (samples[1:], samples[:1], samples) if passes.graphs else [samples]:
        loss = passes.backward(embedding, [some])
    grads = [w.grad for w in backbone.parameters() if w.grad is not None and w.ndim > 1]
    with torch.no_grad():
        logits = dict(passes.logits(embedding, samples))
    return [result.cpu() for result in (loss, *map(logits.__getitem__, samples), *grads)]


def _optimizer_fault(device: torch.device) -> str | None:
    """The gradients differ much in length, so an optimizer that does not normalize them shows."""
    drawn = stream(0, "optimizers").standard_normal((2, 4, 8), "float32")
    options = {"lr": 0.1, "weight_decay": 0.1}
    kinds = {AdamW: {}, NormalizedAdamW: {}, NormalizedAdam: {"spread": 1.0, "adaptive": True}}
    for kind, own in kinds.items():
        weights = [torch.zeros(4, 8, device=each) for each in (device, "cpu")]
        for weight in weights:
            optimizer = kind([weight], **options, **own)
            for length, grad in zip((100, 1), drawn, strict=True):
                weight.grad = weight.new_tensor(length * grad)
                optimizer.step()
        if not (error := relative_error([weights[0].cpu()], weights[1:])) <= 1e-3:
            return f"the steps of {kind.__name__} differ from the CPU's by {error:.2g}"
    return None


def _kernel_fault(backbone: ViT, samples: list[Sample]) -> str | None:
    backend = backbone.backend
    if backend.attention == "plain":
        return None
    batch = next(micro_batches([samples], _CONFIG, backend, None)).to(backbone.device)
    inputs, targets = batch.canvases(_CONFIG.canvas)
    pack = pack_of(_CONFIG, batch, inputs, targets != BACKGROUND)
    pattern = Pattern(pack.every, pack.keys, backbone.freqs_cis, backend.attention)
    for p in (0.0, 0.25):
        for part, error in kernel_errors(pattern, backend.dtype, p).items():
            if not error <= _TOLERANCES[backend.dtype]:
                return f"its {part} differs from plain attention's by {error:.2g} at dropout {p:g}"
    return None


def kernel_errors(pattern: Pattern, dtype: torch.dtype, p: float) -> dict[str, float]:
    """Measure the error of the output and of each gradient, on random inputs at dropout `p`."""
    slots, dropout = pattern.keys.slots, Dropout(p)
    drawn = torch.empty(4, len(slots), _HEADS, _DIM, device=slots.device)
    *qkv, back = drawn.normal_(generator=generator(stream(0, "kernel"), slots.device)).to(dtype)

    def kernel(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        dropout.seed(stream(0, "kernel", "dropout"), slots.device)  # the same masks in each call
        with dropout.drawing(slots.device):
            return attend(q, k, v, pattern, dropout)

    kept = _kept(kernel, pattern, back) / (1 - p) if p else 1.0

    def plain(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return written_out(q.float(), k.float(), v.float(), lambda w: w * kept, pattern.mask)

    def computed(attention: Attend) -> list[Tensor]:
        leaves = [part.clone().requires_grad_() for part in qkv]
        out = attention(*leaves)
        return [out.detach(), *torch.autograd.grad(out, leaves, back.to(out.dtype))]

    parts = zip(("output", "dq", "dk", "dv"), computed(kernel), computed(plain), strict=True)
    return {name: relative_error([ours], [expected]) for name, ours, expected in parts}


def _kept(kernel: Attend, pattern: Pattern, like: Tensor) -> Tensor:  # (head, query, key)
    """The weights that its dropout spares. With one-hot values, the output is the weights."""
    slots, zeros = pattern.keys.slots, torch.zeros_like(like)
    weights = []
    for first in range(0, len(pattern.freqs_cis), _DIM):
        one_hot = slots[:, None, None] == torch.arange(first, first + _DIM, device=slots.device)
        weights.append(kernel(zeros, zeros, zeros + one_hot))
    return (torch.cat(weights, -1).index_select(-1, slots) > 0).transpose(0, 1)

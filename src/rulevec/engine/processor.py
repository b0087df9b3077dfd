"""Fast matrix products on a CPU, chosen by its kind and not by timing, so that fits repeat.

Only the large linear layers are concerned. Attention stays in float32: its fused backward pass is
slow in bfloat16, and a trained model's logits reach 100,000, which that would round by hundreds.
"""

import copy
import platform
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.engine.batches import round_up
from rulevec.errors import RulevecError
from rulevec.model.backend import Backend, LinearFunction
from rulevec.model.model import Model
from rulevec.model.vit import ViT

Product = Callable[[Tensor, Tensor], Tensor]

_LARGE = 2**16  # In a layer with fewer weights, the casts cost more than they save.


@cache
def has_bfloat16() -> bool:
    """Whether the hardware has bfloat16. On x86, oneDNN also claims it if it only emulates it."""
    if not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return False
    on_arm = platform.machine().lower() in ("aarch64", "arm64")
    return on_arm or torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def prefers_onednn() -> bool:
    """torch's default, MKL, is half as fast on AMD's AVX-512, which has bfloat16 but no AMX."""
    with_mkl = torch.backends.mkl.is_available()
    return has_bfloat16() and with_mkl and not torch.cpu._is_amx_tile_supported()


def backend_in(precision: str, backend: Backend) -> Backend:
    """Apply the setting `precision`. On a GPU, `auto` is the one that its self-check found."""
    if not backend.pads:
        lower = precision == "bfloat16" or (precision == "auto" and has_bfloat16())
        return replace(backend, dtype=torch.bfloat16 if lower else torch.float32)
    if precision in ("auto", backend.precision):
        return backend
    if precision == "bfloat16":
        raise RulevecError("precision must be auto or float32 on this device")
    return Backend(attention="plain")


def in_precision(model: Model, precision: str) -> Model:
    backbone = backbone_in(precision, model.backbone)
    return model if backbone is model.backbone else replace(model, backbone=backbone)


def backbone_in(precision: str, backbone: nn.Module) -> nn.Module:
    """Return a backbone that computes in `precision`, and shares the weights of this one."""
    if not isinstance(backbone, ViT):
        if precision == "bfloat16":
            raise RulevecError("your own backbone chooses its precision: use autocast inside it")
        return backbone
    if (backend := backend_in(precision, backbone.backend)) != backbone.backend:
        backbone = copy.copy(backbone)
        backbone.backend = backend
    return backbone


def linear_for(backend: Backend) -> LinearFunction:
    """Choose the function for the linear layers. It caches the casts of frozen weights."""
    dtype, frozen = backend.dtype, dict[Tensor, Tensor]()
    if backend.pads or (dtype == torch.float32 and not prefers_onednn()):
        return F.linear

    def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if weight.numel() < _LARGE or x.ndim != 2:
            return F.linear(x, weight, bias)
        cast = frozen[weight] if weight in frozen else weight.detach().to(dtype)
        if isinstance(weight, nn.Parameter) and not weight.requires_grad:
            frozen[weight] = cast
        found: Tensor = _Linear.apply(x, weight, bias, cast)  # type: ignore[no-untyped-call]
        return found

    return linear


class _Linear(torch.autograd.Function):
    """A linear layer on float32, whose three matrix products are in the precision of `cast`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, cast: Tensor) -> Tensor:
        low = _padded(x, cast.dtype)
        ctx.save_for_backward(low if weight.requires_grad else None, cast)
        out = product_in(cast.dtype)(low, cast.T)[: len(x)]
        return out.float() if bias is None else bias + out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, cast), (for_x, for_weight, for_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
        low, product = _padded(grad, cast.dtype), product_in(cast.dtype)
        return (
            product(low, cast)[: len(grad)].float() if for_x else None,
            product(low.T, x).float() if for_weight else None,
            grad.sum(0) if for_bias else None,
            None,
        )


def _padded(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Cast `x` and pad its rows to one of a few sizes, as oneDNN keeps 0.7 MB of code for each."""
    rows, inputs = x.shape
    step = max(16, 2 ** rows.bit_length() // 16)
    padded = x.new_empty(round_up(rows, step), inputs, dtype=dtype)
    padded[:rows], padded[rows:] = x, 0
    return padded


def product_in(dtype: torch.dtype) -> Product:
    if dtype == torch.float32:
        return by_onednn if prefers_onednn() else torch.mm
    return torch.mm if has_bfloat16() else emulated


def by_onednn(a: Tensor, b: Tensor) -> Tensor:
    found: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
    return found


def emulated(a: Tensor, b: Tensor) -> Tensor:
    """Emulate bfloat16 with sums in float32, as hardware does. torch's own way is far slower."""
    return torch.mm(a.float(), b.float()).to(a.dtype)

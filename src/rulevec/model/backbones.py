"""What holds for any backbone, ours or a user's: its weights, and the hash that names it."""

import copy
import hashlib
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import astuple
from typing import TypeGuard

import numpy as np
import torch
from torch import Tensor, nn

from rulevec.errors import RulevecError
from rulevec.model.backend import Backend, upload, without_autocast
from rulevec.model.canvas import SYMBOLS, Placement, Sample, longest_side, paint
from rulevec.model.vit import Block, ViT
from rulevec.seeds import stream
from rulevec.tasks.grid import COLOURS, Grid

Signature = tuple[float, ...]
"""A few logits for a fixed input. They tell apart backbones that differ only in their code."""

before_pass: ContextVar[Callable[[], None]] = ContextVar("before_pass", default=lambda: None)
"""Called before each pass through a backbone. The runner raises from it to stop a task early."""

# Logits within this share of the largest count as equal, as a GPU may round more coarsely.
_SIGNATURE_TOLERANCE = 0.02


def device_of(backbone: nn.Module) -> torch.device:
    return next(backbone.parameters()).device


def backend_of(backbone: nn.Module) -> Backend:
    """A user's own backbone is called as it is, in float32."""
    return backbone.backend if isinstance(backbone, ViT) else Backend()


def stored_weights(backbone: nn.Module) -> dict[str, Tensor]:
    """Return the backbone's tensors, not copies, under the names that they have in files."""
    state = backbone.state_dict()
    if not isinstance(backbone, ViT):
        return dict(state)
    return {re.sub(r"\.(attention|feed_forward)\.", ".", key): state[key] for key in state}


def filled(backbone: nn.Module, weights: Mapping[str, Tensor]) -> nn.Module:
    """Load `weights` into `backbone` and freeze it. They must match its own weights exactly."""
    own = stored_weights(backbone.float())
    if extra := weights.keys() - own.keys():
        raise RulevecError(f"the weight {min(extra)!r} has no place in the architecture")
    for key, tensor in own.items():
        if key not in weights or weights[key].shape != tensor.shape:
            raise RulevecError(f"the weight {key!r} is missing or not {tuple(tensor.shape)}")
    for key, tensor in own.items():
        tensor.copy_(weights[key].detach())
    if not all(weight.sum().isfinite() for weight in backbone.parameters()):
        raise RulevecError("some weights are not finite numbers")
    return backbone.requires_grad_(False).eval()


def frozen_copy(backbone: nn.Module) -> nn.Module:
    """Copy a backbone to the CPU. The ViT is built anew, so that the copy is not compiled."""
    empty = ViT(backbone.config) if is_as_built(backbone) else copy.deepcopy(backbone).cpu()
    return filled(empty, stored_weights(backbone))


def is_as_built(backbone: nn.Module) -> TypeGuard[ViT]:
    """Whether it is a ViT that its `config` alone describes: no layer added, swapped or tied."""
    if not isinstance(backbone, ViT):
        return False

    def layout(vit: ViT) -> list[object]:
        kinds = [Block if isinstance(each, Block) else type(each) for each in vit.modules()]
        shapes = sorted((name, each.shape) for name, each in vit.named_parameters())
        return [len(vit.blocks), *kinds, *shapes]

    return layout(backbone) == layout(ViT(backbone.config))


@torch.no_grad()
def signature_of(backbone: nn.Module, canvas: int, width: int, known: Signature = ()) -> Signature:
    """Compute a backbone's signature, or keep the `known` one if they differ only by rounding.

    An unchanged ViT has none, as its config describes it.
    """
    if is_as_built(backbone):
        return ()
    if next(backbone.parameters(), None) is None:
        raise RulevecError("backbone has no parameters")
    rng, device, side = stream(0, "signature"), device_of(backbone), min(5, longest_side(canvas))
    grids = map(Grid, rng.integers(COLOURS, size=(2, side, side)))
    inputs = np.stack([paint(Sample(x, x, Placement(1, 1, 1), 0), canvas)[0] for x in grids])
    vectors = rng.standard_normal((2, width), np.float32) / 4
    wanted = (2, SYMBOLS, canvas, canvas)
    given = f"canvases of {inputs.shape} and embeddings of {vectors.shape}"
    try:
        with without_autocast():
            logits = backbone(upload(inputs, device), upload(vectors, device))
    except (RuntimeError, TypeError, IndexError) as error:
        raise RulevecError(f"backbone fails on {given}: {error}") from error
    if not isinstance(logits, Tensor) or logits.shape != wanted:
        found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise RulevecError(f"backbone must map {given} to logits of {wanted}, not to {found}")
    now = logits[:, :, 1, side].float().nan_to_num().numpy(force=True).ravel()
    tolerance = _SIGNATURE_TOLERANCE * np.abs(now).max()
    if len(known) == len(now) and np.abs(now - known).max() <= tolerance:
        return known
    return tuple(float(f"{logit:.3g}") for logit in now)


def hash_backbone(backbone: nn.Module, signature: Signature = ()) -> str:
    """Hash the weights and the architecture, whatever file or device they came from."""
    about = astuple(backbone.config) if isinstance(backbone, ViT) and not signature else signature
    digest = hashlib.sha256(repr(about).encode())
    for _, weight in sorted(stored_weights(backbone).items()):
        digest.update(weight.cpu().contiguous().numpy().data)
    return digest.hexdigest()

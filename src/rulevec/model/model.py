"""A model: a backbone with the embeddings of the tasks that it was trained on."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.embeddings import Embedding, Embeddings
from rulevec.model.vit import Architecture, ViT
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.variants import Variant

Vector: TypeAlias = Embedding | Tensor | np.ndarray

RANDOM_STD = 0.02  # VARC's, for a new embedding


@dataclass(frozen=True, kw_only=True, eq=False)
class VariantRows:
    """The embeddings of the training tasks' variants. Each task's first is the identity."""

    numbers: Mapping[str, int]
    """Each task's row, by id."""
    changes: NDArray[np.uint8]  # (task, variant, transpose | flip rows | flip columns | 10 colours)
    vectors: NDArray[np.floating]  # (task, variant, width)

    def variants(self, id: str) -> list[Variant]:
        """Empty for a task that is not here."""
        rows = self.changes[self.numbers[id]].tolist() if id in self.numbers else []
        return [Variant(bool(a), bool(b), bool(c), tuple(rest)) for a, b, c, *rest in rows]


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Fitting never changes a model: a stage that trains the backbone trains a copy."""

    name: str
    embeddings: Embeddings
    backbone: ViT = field(repr=False)
    exposure: Exposure = field(default=Exposure(), repr=False)
    variant_rows: VariantRows | None = field(default=None, repr=False)
    defaults: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The settings of test-time training that suit it, and perhaps a `preset`."""
    asked_device: str = field(default="auto", repr=False)
    """The device as the user named it, which a cluster's workers follow."""
    folder: Path | None = field(default=None, repr=False)
    """The one that holds it, which training from it must leave as it is."""

    @property
    def device(self) -> torch.device:
        return self.backbone.device

    @property
    def on_cuda(self) -> bool:
        return self.device.type == "cuda"

    @cached_property
    def spread(self) -> float:
        """How far a training embedding's numbers typically lie from their mean."""
        return max(float(self.embeddings.vectors.std(axis=0).mean()), RANDOM_STD)

    @property
    def canvas(self) -> int:
        return self.backbone.config.canvas

    def as_tensor(self, vector: Vector, name: str) -> Tensor:  # (width,)
        """In float32 on the model's device. A tensor's gradient flows back to it."""
        if isinstance(vector, Embedding):
            self.embeddings.check_backbone(vector.backbone)
            vector = np.asarray(vector.vector)
        if isinstance(vector, np.ndarray):
            if vector.dtype.kind not in "fiu":
                raise ArgumentError(f"{name} must hold numbers, not {vector.dtype}")
            vector = torch.from_numpy(vector.astype(np.float32))
        if vector.shape != (shape := self.embeddings.centre.shape):
            raise RulevecError(f"{name} must have the shape {shape}, not {tuple(vector.shape)}")
        return vector.to(self.device, torch.float32)


def stored_weights(module: nn.Module) -> dict[str, Tensor]:
    """The live tensors under their names in files, where a block's layers are not nested."""
    state = module.state_dict()
    return {re.sub(r"\.(attention|feed_forward)\.", ".", key): state[key] for key in state}


def build_backbone(config: Architecture, weights: Mapping[str, Tensor]) -> ViT:
    """A frozen float32 backbone on the CPU, checking the weights against `config`."""
    backbone = ViT(config).requires_grad_(False)
    own = stored_weights(backbone)
    if extra := weights.keys() - own.keys():
        raise RulevecError(f"the weight {min(extra)!r} has no place in the architecture")
    for key, tensor in own.items():
        if key not in weights or weights[key].shape != tensor.shape:
            raise RulevecError(f"the weight {key!r} is missing or not {tuple(tensor.shape)}")
        if not tensor.copy_(weights[key].detach()).sum().isfinite():
            raise RulevecError("some weights are not finite numbers")
    return backbone


def assemble(
    name: str,
    config: Architecture,
    weights: Mapping[str, Tensor],
    ids: Sequence[str],
    table: Tensor,
) -> Model:
    backbone = build_backbone(config, weights)
    if not ids or table.shape != (len(ids), config.width):
        raise RulevecError(f"expected {len(ids)} task embeddings of width {config.width}")
    if not table.float().sum().isfinite():
        raise RulevecError("some weights are not finite numbers")
    vectors, digest = table.float().numpy(), hash_backbone(backbone)
    embeddings = Embeddings(ids, vectors, backbone=digest, method="pretraining")
    exposure = Exposure(ids=frozenset(ids))
    return Model(name=name, embeddings=embeddings, backbone=backbone, exposure=exposure)


def hash_backbone(backbone: ViT) -> str:
    """The same for the same weights, whatever file or device they came from. Runs store it."""
    digest = hashlib.sha256(repr(astuple(backbone.config)).encode())
    for _, weight in sorted(stored_weights(backbone).items()):
        digest.update(weight.cpu().contiguous().numpy().data)
    return digest.hexdigest()

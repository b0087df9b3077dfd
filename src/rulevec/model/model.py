"""A model: a backbone with the embeddings of the tasks that it was trained on."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rulevec.errors import RulevecError
from rulevec.model.architecture import Architecture
from rulevec.model.backbone import Backbone
from rulevec.model.variant_rows import VariantRows
from rulevec.results.embeddings import Embeddings
from rulevec.tasks.exposure import Exposure


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Fitting never changes a model: a stage that trains the backbone trains a copy."""

    name: str
    embeddings: Embeddings
    backbone: Backbone = field(repr=False)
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


def stored_weights(module: nn.Module) -> dict[str, Tensor]:
    """The live tensors under their names in files, where a block's layers are not nested."""
    state = module.state_dict()
    return {re.sub(r"\.(attention|feed_forward)\.", ".", key): state[key] for key in state}


def build_backbone(config: Architecture, weights: Mapping[str, Tensor]) -> Backbone:
    """A frozen float32 backbone on the CPU, checking the weights against `config`."""
    backbone = Backbone(config).requires_grad_(False)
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
    embeddings = Embeddings(
        ids, table.float().numpy(), backbone=hash_backbone(backbone), method="pretraining"
    )
    exposure = Exposure(ids=frozenset(ids))
    return Model(name=name, embeddings=embeddings, backbone=backbone, exposure=exposure)


def hash_backbone(backbone: Backbone) -> str:
    """The same for the same weights, whatever file or device they came from. Runs store it."""
    digest = hashlib.sha256(backbone.config.fingerprint().encode())
    for _, weight in sorted(stored_weights(backbone).items()):
        digest.update(weight.cpu().contiguous().numpy().data)
    return digest.hexdigest()

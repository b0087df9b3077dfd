"""A model: a backbone with the embeddings of the tasks that it was trained on."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rulevec.errors import RulevecError
from rulevec.model.backbone import Architecture, Backbone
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

    @property
    def device(self) -> torch.device:
        return self.backbone.device


def assemble(
    name: str, shape: Architecture, weights: Mapping[str, Tensor], ids: Sequence[str], table: Tensor
) -> Model:
    """Build a frozen float32 model on the CPU, checking the weights against `shape`."""
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random state alone
        backbone = Backbone(shape)
    for key, expected in backbone.state_dict().items():
        if key not in weights or weights[key].shape != expected.shape:
            raise RulevecError(f"the weight {key!r} is missing or not {tuple(expected.shape)}")
    if extra := weights.keys() - backbone.state_dict().keys():
        raise RulevecError(f"the weight {min(extra)!r} has no place in the architecture")
    if not ids or table.shape != (len(ids), shape.width):
        raise RulevecError(f"expected {len(ids)} task embeddings of width {shape.width}")
    backbone.load_state_dict(weights)
    backbone.requires_grad_(False)
    if not all(tensor.sum().isfinite() for tensor in (table.float(), *backbone.parameters())):
        raise RulevecError("some weights are not finite numbers")
    embeddings = Embeddings(
        ids, table.float().numpy(), backbone=hash_backbone(backbone), method="pretraining"
    )
    exposure = Exposure(ids=frozenset(ids))
    return Model(name=name, embeddings=embeddings, backbone=backbone, exposure=exposure)


def hash_backbone(backbone: Backbone) -> str:
    """The same for the same weights, whatever file or device they came from. Runs store it."""
    digest = hashlib.sha256(backbone.shape.fingerprint().encode())
    for _, weight in sorted(backbone.state_dict().items()):
        digest.update(weight.cpu().contiguous().numpy())
    return digest.hexdigest()

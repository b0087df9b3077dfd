"""A model: a backbone with the embeddings of the tasks that it was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.backbones import Signature, backend_of, device_of, hash_backbone, signature_of
from rulevec.model.embeddings import Embedding, Embeddings
from rulevec.model.known import KnownRows
from rulevec.model.vit import ViT
from rulevec.tasks.exposure import Exposure
from rulevec.tasks.variants import IDENTITY, Variant

Vector: TypeAlias = Embedding | Tensor | np.ndarray
Chain: TypeAlias = Vector | list[Any] | tuple[Any, ...]
"""One vector, or two that apply one after the other."""

RANDOM_STD = 0.02  # VARC's, for a new embedding


@dataclass(frozen=True, kw_only=True, eq=False)
class VariantRows:
    """The embeddings of the training tasks' variants. Each task's first is the identity."""

    numbers: Mapping[str, int]
    """Each task's row, by id."""
    changes: NDArray[np.uint8]  # (task, variant, transpose | flip rows | flip columns | 10 colours)
    vectors: NDArray[np.floating]  # (task, variant, width)

    def variants(self, id: str) -> list[Variant]:
        """List a task's variants. The list is empty if the task has no rows here."""
        rows = self.changes[self.numbers[id]].tolist() if id in self.numbers else []
        return [Variant(bool(a), bool(b), bool(c), tuple(rest)) for a, b, c, *rest in rows]


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Fitting never changes a model: a stage that trains the backbone trains a copy."""

    name: str
    embeddings: Embeddings
    backbone: nn.Module = field(repr=False)
    canvas: int = field(repr=False)
    signature: Signature = field(default=(), repr=False)
    exposure: Exposure = field(default=Exposure(), repr=False)
    variant_rows: VariantRows | None = field(default=None, repr=False)
    words: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    """The vector of each word that it was taught. A rule is the centre plus those of its words."""
    defaults: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The settings of test-time training that suit it, and perhaps a `preset`."""
    calibration: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """What was fitted to this backbone afterwards, such as the weights of its `confidence`."""
    asked_device: str = field(default="auto", repr=False)
    """The device as the user named it, which a cluster's workers follow."""
    folder: Path | None = field(default=None, repr=False)
    """The folder that it was read from. Training from this model never writes there."""

    @property
    def device(self) -> torch.device:
        return device_of(self.backbone)

    @property
    def on_cuda(self) -> bool:
        return self.device.type == "cuda"

    @cached_property
    def spread(self) -> float:
        """How far a training embedding's numbers typically lie from their mean."""
        return max(float(self.embeddings.vectors.std(axis=0).mean()), RANDOM_STD)

    @cached_property
    def known_rows(self) -> KnownRows:
        ids, variants, vectors = list[str](), list[Variant](), list[NDArray[Any]]()
        rows = self.variant_rows
        for id, own in zip(self.embeddings.ids, self.embeddings.vectors, strict=True):
            others = rows.variants(id)[1:] if rows else []
            ids += [id] * (1 + len(others))
            variants += [IDENTITY, *others]
            vectors += [own, *(rows.vectors[rows.numbers[id], 1:] if rows and others else ())]
        return KnownRows(ids, variants, np.array(vectors, np.float32), self.embeddings.centre)

    @property
    def precision(self) -> str:
        return backend_of(self.backbone).precision

    @property
    def shape(self) -> dict[str, int]:
        """The settings of a recipe that are fixed for it."""
        if isinstance(self.backbone, ViT):
            return asdict(self.backbone.config)
        return {"canvas": self.canvas, "width": self.embeddings.width}

    def rehash(self) -> None:
        """Bring the hash up to date, since a user may have changed the backbone in place."""
        signature = signature_of(self.backbone, self.canvas, self.embeddings.width, self.signature)
        if (digest := hash_backbone(self.backbone, signature)) != self.embeddings.backbone:
            vars(self).update(signature=signature, embeddings=self.embeddings.of_backbone(digest))
            vars(self).update(calibration={})

    def as_chain(self, chain: Chain, name: str) -> Tensor:  # (depth, width)
        """Convert an embedding to float32 on the model's device, keeping a tensor's gradient."""
        if isinstance(chain, Embedding):
            self.embeddings.check_backbone(chain.backbone)
            chain = chain.chain
        if isinstance(chain, list | tuple) and chain and all(isinstance(x, Vector) for x in chain):
            chain = torch.cat([self.as_chain(link, name) for link in chain])
        if not isinstance(chain, Tensor):
            if not isinstance(chain, np.ndarray) or chain.dtype.kind not in "fiu":
                raise ArgumentError(f"{name} must hold numbers, or be two embeddings")
            chain = torch.from_numpy(chain.astype(np.float32))
        width = self.embeddings.width
        if chain.shape not in ((width,), (1, width), (2, width)):
            raise RulevecError(
                f"{name} must have the shape ({width},), or (2, {width}) for a chain of two, not "
                f"{tuple(chain.shape)}"
            )
        return chain.to(self.device, torch.float32).reshape(-1, width)


def assemble(
    name: str,
    backbone: nn.Module,  # frozen, and on the CPU
    canvas: int,
    ids: Sequence[str],
    table: Tensor,
    signature: Signature = (),  # the one that it was saved with
) -> Model:
    width = backbone.config.width if isinstance(backbone, ViT) else table.shape[-1]
    if not ids or table.shape != (len(ids), width):
        raise RulevecError(f"expected {len(ids)} task embeddings of width {width}")
    if not table.float().sum().isfinite():
        raise RulevecError("some weights are not finite numbers")
    vectors, signature = table.float().numpy(), signature_of(backbone, canvas, width, signature)
    space = {"backbone": hash_backbone(backbone, signature), "method": "pretraining"}
    return Model(
        name=name,
        embeddings=Embeddings(ids, vectors, centre=vectors.mean(axis=0), **space),
        backbone=backbone,
        canvas=canvas,
        signature=signature,
        exposure=Exposure(ids=frozenset(ids)),
    )

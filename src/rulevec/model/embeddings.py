"""Embeddings that know their backbone, and the search for their nearest neighbours."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import bounded, expect, public
from rulevec.errors import RulevecError
from rulevec.model.neighbours import Neighbour, Neighbours

Vectors = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True, eq=False)
class Embedding:
    """The vector of one rule. It has a meaning only for the backbone that it was fitted on.

    Embeddings add, subtract and scale about the mean training embedding, which stands for no rule.
    """

    vector: Vectors = field(repr=False)
    backbone: str
    """The backbone's hash."""
    method: str
    centre: Vectors | None = field(default=None, repr=False)

    __array_ufunc__ = None  # so that a NumPy number times an embedding is an embedding

    def __add__(self, other: "Embedding") -> "Embedding":
        if not isinstance(other, Embedding):
            return NotImplemented
        _check_backbones(other.backbone, self.backbone)
        centre = self._centre() if other.centre is None else other.centre
        return self._at(centre, self.vector - centre + (other.vector - centre))

    def __radd__(self, zero: int) -> "Embedding":
        """For `sum`."""
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def __sub__(self, other: "Embedding") -> "Embedding":
        if not isinstance(other, Embedding):
            return NotImplemented
        return self + -(replace(other, centre=self.centre) if other.centre is None else other)

    def __mul__(self, factor: float) -> "Embedding":
        if not isinstance(factor, Real):
            return NotImplemented
        return self._at(self._centre(), float(factor) * (self.vector - self._centre()))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Embedding":
        if not isinstance(divisor, Real):
            return NotImplemented
        return self * (1 / float(divisor))

    def __neg__(self) -> "Embedding":
        return self * -1

    def _centre(self) -> Vectors:
        if self.centre is None:
            raise RulevecError("this embedding has no centre; give centre=model.embeddings.centre")
        return self.centre

    def _at(self, centre: Vectors, offset: NDArray[Any]) -> "Embedding":
        vector = (centre + offset).astype(np.float32)
        return Embedding(vector=vector, backbone=self.backbone, method="mix", centre=centre)


class Embeddings(Mapping[str, Embedding]):
    """A table of embeddings by task id: a model's training tasks, or the tasks of a run."""

    def __init__(
        self,
        ids: Iterable[str],
        vectors: Vectors,
        *,
        backbone: str,
        method: str,
        centre: Vectors | None = None,
    ) -> None:
        self.ids = tuple(ids)
        self.vectors = np.array(vectors, np.float32)
        self.vectors.flags.writeable = False
        self.backbone = backbone
        self.method = method
        self._rows = {id: row for row, id in enumerate(self.ids)}
        if self.vectors.ndim != 2 or not len(self._rows) == len(self.ids) == len(self.vectors):
            raise RulevecError("embeddings need one distinct id for each row of vectors")
        # A run is given its model's centre, so that a similarity does not depend on its company.
        self.centre = self.vectors.mean(axis=0) if centre is None else centre

    @public
    def nearest(self, embedding: Embedding, k: int = 5) -> Neighbours:
        """The `k` most similar tasks, by cosine after subtracting the mean training embedding."""
        self.check_backbone(embedding.backbone)
        bounded("k", k, 1)
        similarities = self.cosines(embedding.vector)
        return Neighbours(
            Neighbour(id=self.ids[row], similarity=float(similarities[row]))
            for row in np.argsort(-similarities, kind="stable")[:k]
        )

    def similarities(self, queries: "Embeddings") -> Vectors:
        """The (query, task) matrix of what `nearest` ranks by."""
        expect("queries", queries, Embeddings)
        self.check_backbone(queries.backbone)
        return self.cosines(queries.vectors)

    def cosines(self, vectors: Vectors) -> Vectors:
        cosines: Vectors = unit(vectors - self.centre) @ self._directions.T
        return cosines.clip(-1, 1)

    @cached_property
    def _directions(self) -> Vectors:
        """`unit` would hold a large table twice more."""
        rows: Vectors = self.vectors - self.centre
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1e-12)[:, None]
        return rows

    @public
    def mix(self, weights: Mapping[str, float]) -> Embedding:
        """The mean training embedding, plus each task's difference from it times its weight."""
        if unknown := [id for id in weights if id not in self]:
            raise RulevecError(f"no embedding has the id {unknown[0]!r}")
        factors = np.array(list(weights.values()), np.float32)
        if not len(factors) or not np.isfinite(factors).all():
            raise RulevecError("a mix needs at least one task, and weights that are finite")
        vector = self.centre + factors @ (self.subset(weights).vectors - self.centre)
        return self.embedding(vector, "mix")

    def updated(self, other: "Embeddings") -> "Embeddings":
        """These and `other`, which wins where both have an id."""
        self.check_backbone(other.backbone)
        rows = {id: each.vector for table in (self, other) for id, each in table.items()}
        return self.alike(rows, other.method)

    @public
    def subset(self, ids: Iterable[str]) -> "Embeddings":
        """Some of the rows, with unchanged similarities."""
        return self.alike({id: self.vectors[self._rows[id]] for id in ids}, self.method)

    def alike(self, rows: Mapping[str, Vectors], method: str) -> "Embeddings":
        """Any vectors by id, as a table for the same backbone."""
        vectors = np.array(list(rows.values()), np.float32).reshape(-1, len(self.centre))
        return Embeddings(rows, vectors, backbone=self.backbone, method=method, centre=self.centre)

    def check_backbone(self, backbone: str) -> None:
        _check_backbones(backbone, self.backbone)

    def embedding(self, vector: Vectors, method: str) -> Embedding:
        """Any vector, as an embedding for the same backbone."""
        return Embedding(vector=vector, backbone=self.backbone, method=method, centre=self.centre)

    def __getitem__(self, id: str) -> Embedding:
        return self.embedding(self.vectors[self._rows[id]], self.method)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self)} tasks, {self.method}, backbone {self.backbone[:12]}>"


def _check_backbones(one: str, other: str) -> None:
    if one != other:
        raise RulevecError(
            f"embeddings of different backbones ({one[:12]} and {other[:12]}) "
            "cannot be compared; fit both with the same model"
        )


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Vectors = vectors / lengths.clip(min=1e-12)
    return scaled

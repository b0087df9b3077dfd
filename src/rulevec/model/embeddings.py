"""Embeddings that know their backbone, and the search for their nearest neighbours."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import bounded, public
from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.neighbours import Neighbour, Neighbours
from rulevec.tasks.task import Task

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
    first: Vectors | None = field(default=None, repr=False)
    """In a chain of two, the vector that applies before this one."""

    __array_ufunc__ = None  # so that a NumPy number times an embedding is an embedding

    @property
    def chain(self) -> Vectors:  # (depth, width)
        return np.array([self.vector] if self.first is None else [self.first, self.vector])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.vector, dtype=dtype, copy=copy)

    def __add__(self, other: "Embedding") -> "Embedding":
        if not isinstance(other, Embedding):
            return NotImplemented
        check_backbones(other.backbone, self.backbone)
        centre = self.centre if other.centre is None else other.centre
        return self._at(centre, self._offset(centre) + other._offset(centre))

    def __radd__(self, zero: int) -> "Embedding":
        """Lets `sum` start from 0."""
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def __sub__(self, other: "Embedding") -> "Embedding":
        if not isinstance(other, Embedding):
            return NotImplemented
        return self + -(replace(other, centre=self.centre) if other.centre is None else other)

    def __mul__(self, factor: float) -> "Embedding":
        if not isinstance(factor, Real):
            return NotImplemented
        return self._at(self.centre, float(factor) * self._offset(self.centre))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Embedding":
        if not isinstance(divisor, Real):
            return NotImplemented
        return self * (1 / float(divisor))

    def __neg__(self) -> "Embedding":
        return self * -1

    def _offset(self, centre: Vectors | None) -> Vectors:
        if self.first is not None:
            raise RulevecError("a chain of two cannot be mixed; take one of its vectors")
        return self.vector - _known(centre, "this embedding has")

    def _at(self, centre: Vectors | None, offset: NDArray[Any]) -> "Embedding":
        vector = (offset + _known(centre, "this embedding has")).astype(np.float32)
        return Embedding(vector=vector, backbone=self.backbone, method="mix", centre=centre)


class Embeddings(Mapping[str, Embedding]):
    """A table of embeddings by task id: a model's training tasks, or the tasks of a run."""

    def __init__(
        self,
        ids: Iterable[str],
        vectors: Any,
        *,
        backbone: str = "",  # Without a hash, they can be compared with those of any backbone.
        method: str = "",
        centre: Any = None,
    ) -> None:
        self.ids, self.vectors = tuple(ids), as_array(vectors, "vectors")
        self.vectors.flags.writeable = False
        self.backbone, self.method = backbone, method
        self._rows = {id: row for row, id in enumerate(self.ids)}
        self._firsts: dict[str, Vectors] = {}
        self.tasks: Mapping[str, Task] = {}
        """The tasks of the run that these came from. A probe's controls read them."""
        if self.vectors.ndim != 2 or not len(self._rows) == len(self.ids) == len(self.vectors):
            raise RulevecError("embeddings need one distinct id for each row of vectors")
        self._centre = None if centre is None else as_array(centre, "centre")
        if self._centre is not None and self._centre.shape != (self.width,):
            raise RulevecError(f"centre must have the shape ({self.width},)")

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def has_centre(self) -> bool:
        return self._centre is not None

    @property
    def centre(self) -> Vectors:
        """The model's mean training embedding. The rows' own mean would shift every similarity."""
        return _known(self._centre, "these embeddings have")

    def with_centre(self, centre: Vectors | None) -> "Embeddings":
        """Gives them this centre, unless they have one already."""
        return self if self.has_centre or centre is None else self._but(_centre=centre)

    def of_backbone(self, backbone: str) -> "Embeddings":
        return self._but(backbone=backbone)

    def _but(self, **changes: Any) -> "Embeddings":
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    @public
    def nearest(self, embedding: Embedding | Iterable[Any], k: int = 5) -> Neighbours:
        """The `k` most similar tasks, by cosine after subtracting the mean training embedding."""
        bounded("k", k, 1)
        vector = as_array(embedding, "embedding")
        if vector.shape != (self.width,):
            raise RulevecError(f"embedding must have the shape ({self.width},), not {vector.shape}")
        table = self
        if isinstance(embedding, Embedding):
            self.check_backbone(embedding.backbone)
            table = self.with_centre(embedding.centre)
        similarities = table.cosines(vector)
        return Neighbours(
            Neighbour(id=self.ids[row], similarity=float(similarities[row]))
            for row in np.argsort(-similarities, kind="stable")[:k]
        )

    def similarities(self, queries: "Embeddings | Iterable[Any]") -> Vectors:
        """The (query, task) matrix of what `nearest` ranks by."""
        if not isinstance(queries, Embeddings):
            vectors = np.atleast_2d(as_array(queries, "queries"))
            queries = Embeddings(map(str, range(len(vectors))), vectors)
        self.check_backbone(queries.backbone)
        self.check_width(queries.width)
        return self.with_centre(queries._centre).cosines(queries.vectors)

    def cosines(self, vectors: Vectors) -> Vectors:
        cosines: Vectors = unit(vectors - self.centre) @ self._directions.T
        return cosines.clip(-1, 1)

    @cached_property
    def _directions(self) -> Vectors:
        """The rows as unit vectors. It works in place, where `unit` would make two more copies."""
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
        if list(weights.values()) == [1]:  # A single task may be a chain, which cannot be mixed.
            return replace(self[min(weights)], method="mix")
        offsets = np.array([self[id]._offset(self.centre) for id in weights])
        return self.embedding(self.centre + factors @ offsets, "mix")

    def updated(self, other: "Embeddings") -> "Embeddings":
        """Adds the rows of `other`, which replace any with the same id."""
        self.check_backbone(other.backbone)
        rows = {id: each.chain for table in (self, other) for id, each in table.items()}
        return self.alike(rows, other.method)

    @public
    def subset(self, ids: Iterable[str]) -> "Embeddings":
        """Some of the rows, with unchanged similarities."""
        return self.alike({id: self[id].chain for id in ids}, self.method)._but(tasks=self.tasks)

    def alike(self, rows: Mapping[str, Vectors], method: str) -> "Embeddings":
        """Makes a table for the same backbone from vectors or chains by id."""
        chains = {id: np.reshape(row, (-1, self.width)) for id, row in rows.items()}
        vectors = np.reshape([chain[-1] for chain in chains.values()], (-1, self.width))
        table = Embeddings(
            rows, vectors, backbone=self.backbone, method=method, centre=self._centre
        )
        table._firsts = {id: chain[0] for id, chain in chains.items() if len(chain) > 1}
        return table

    def check_backbone(self, backbone: str) -> None:
        check_backbones(backbone, self.backbone)

    def check_width(self, width: int) -> None:
        if width != self.width:
            raise RulevecError(f"vectors of the widths {width} and {self.width} cannot be compared")

    def embedding(self, chain: Vectors, method: str) -> Embedding:
        """Makes an embedding for the same backbone from a vector, or from a chain of two."""
        *first, vector = np.atleast_2d(chain)
        space: dict[str, Any] = {"backbone": self.backbone, "centre": self._centre}
        return Embedding(vector=vector, method=method, first=first[0] if first else None, **space)

    def __getitem__(self, id: str) -> Embedding:
        last = self.embedding(self.vectors[self._rows[id]], self.method)
        return replace(last, first=self._firsts[id]) if id in self._firsts else last

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self)} tasks, {self.method}, backbone {self.backbone[:12]}>"


def as_array(values: Any, name: str) -> Vectors:
    """A copy of an array, a tensor on any device, or a list of those or of embeddings."""
    if isinstance(values, list | tuple):
        values = [as_array(each, name) if hasattr(each, "detach") else each for each in values]
    try:
        plain = values.detach().cpu().float().numpy() if hasattr(values, "detach") else values
        array = np.array(plain, np.float32)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name} must hold numbers, in rows of one length") from error
    if not np.isfinite(array).all():
        raise RulevecError(f"{name} holds numbers that are not finite")
    return array


def _known(centre: Vectors | None, subject: str) -> Vectors:
    if centre is None:
        raise RulevecError(
            f"{subject} no centre to measure from; give centre=model.embeddings.centre to "
            "Embedding or Embeddings"
        )
    return centre


def check_backbones(one: str, other: str) -> None:
    if one and other and one != other:
        raise RulevecError(
            f"embeddings of different backbones ({one[:12]} and {other[:12]}) "
            "cannot be compared; fit both with the same model"
        )


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Vectors = vectors / lengths.clip(min=1e-12)
    return scaled

"""Turns the arrays, tensors and mappings that a user passes into tables of embeddings."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from rulevec.errors import ArgumentError, RulevecError, at
from rulevec.model.embeddings import Embedding, Embeddings, Vectors, as_array, check_backbones

Rows: TypeAlias = Iterable[Any]
"""`Embeddings`, a mapping from ids to vectors, or an array or tensor with a row for each task."""


def as_table(rows: Rows, name: str, ids: Iterable[str] | None = None) -> Embeddings:
    """Rows without ids take `ids`, or else their numbers from "0"."""
    if isinstance(rows, Embeddings):
        return rows
    if isinstance(rows, Mapping):
        ids, rows = map(str, rows), list(rows.values())
    known = [row for row in rows if isinstance(row, Embedding)] if isinstance(rows, list) else []
    for each in known:
        check_backbones(each.backbone, known[0].backbone)
    vectors = as_array(rows, name)
    if vectors.ndim != 2:
        raise ArgumentError(f"{name} must have a row for each task, not the shape {vectors.shape}")
    names = list(map(str, range(len(vectors))) if ids is None else ids)
    if len(names) != len(vectors):
        raise RulevecError(
            f"{name} has {len(vectors)} rows for {len(names)} ids; give it as {{id: vector}}"
        )
    space = {"backbone": known[0].backbone, "centre": known[0].centre} if known else {}
    with at(name):
        return Embeddings(names, vectors, **space)  # type: ignore[arg-type]


def in_one_space(*tables: Embeddings) -> list[Embeddings]:
    """Checks that the tables can be compared, and lends a centre to those that lack one."""
    backbone = next((table.backbone for table in tables if table.backbone), "")
    for table in tables:
        table.check_backbone(backbone)
        table.check_width(tables[0].width)
    return [table.with_centre(centre_of(*tables)) for table in tables]


def centre_of(*tables: Embeddings) -> Vectors | None:
    return next((np.asarray(table.centre) for table in tables if table.has_centre), None)

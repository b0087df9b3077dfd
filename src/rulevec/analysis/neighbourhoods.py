"""Comparing two tables of embeddings of the same tasks (the paper's section 4.1)."""

from collections.abc import Iterable

import numpy as np

from rulevec.arguments import public
from rulevec.config.fields import bounded
from rulevec.errors import RulevecError
from rulevec.results.embeddings import Embeddings


@public
def retrieval_ranks(queries: Embeddings, known: Embeddings) -> dict[str, int]:
    """For each task in both, the rank of its own embedding among all of `known`; 1 is first.

    Top-k retrieval is the share of ranks that are at most k. A tie counts against the task.
    """
    ids = _shared(queries, known)
    similarities = known.similarities(queries.subset(ids))
    rows = {id: row for row, id in enumerate(known.ids)}
    return {
        id: int((row >= row[rows[id]]).sum()) for id, row in zip(ids, similarities, strict=True)
    }


@public
def neighbourhood_overlap(
    one: Embeddings, other: Embeddings, ks: Iterable[int] = (10,)
) -> dict[int, float]:
    """For each k, the percentage of a task's k nearest others that both tables agree on.

    Only tasks in both count, so chance is k / (their number - 1).
    """
    ids = _shared(one, other)
    ranks = []
    for table in (one.subset(ids), other.subset(ids)):
        similarities = table.similarities(table)
        np.fill_diagonal(similarities, -np.inf)
        ranks.append(np.argsort(np.argsort(-similarities, kind="stable")))
    worse = np.maximum(*ranks)
    overlaps = {}
    for k in ks:
        bounded("k", k, 1)
        if k >= len(ids):
            raise RulevecError(f"{k} neighbours need more than the {len(ids)} tasks in both tables")
        overlaps[k] = float(100 * (worse < k).sum() / (k * len(ids)))
    return overlaps


def _shared(one: Embeddings, other: Embeddings) -> list[str]:
    if ids := [id for id in one if id in other]:
        return ids
    raise RulevecError("the two tables of embeddings have no task id in common")

"""How tables of embeddings lie: beside each other (the paper's section 4.1), and in a plane."""

import warnings
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import bounded, checked, public
from rulevec.errors import RulevecError, needs_extra
from rulevec.model.embeddings import Embeddings, unit

Projection = Literal["pca", "umap"]


@public
def retrieval_ranks(queries: Embeddings, known: Embeddings) -> dict[str, int]:
    """For each task in both, the rank of its own embedding among all of `known`; 1 is first.

    Top-k retrieval is the share of ranks that are at most k. A tie counts against the task.
    """
    ids = _shared(queries, known)
    similarities = known.similarities(queries.subset(ids))
    rows = {id: row for row, id in enumerate(known.ids)}
    own = similarities[range(len(ids)), [rows[id] for id in ids]]
    return dict(zip(ids, (similarities >= own[:, None]).sum(axis=1).tolist(), strict=True))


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


@public
def project(
    *tables: Embeddings, method: Projection = "pca", seed: int | None = 0
) -> list[NDArray[np.float64]]:
    """One (task, 2) array for each table, all in one plane fitted to their unit-length vectors."""
    checked("method", method, Projection)
    seed = seed and bounded("seed", seed, 0, 2**32 - 1)
    if sum(map(len, tables)) < 4:
        raise RulevecError("a projection needs at least 4 embeddings")
    for table in tables:
        tables[0].check_backbone(table.backbone)
    vectors = unit(np.concatenate([table.vectors - tables[0].centre for table in tables]))
    if method == "pca":
        from sklearn.decomposition import PCA  # slow to import

        points = PCA(2, svd_solver="full").fit_transform(vectors)
    else:
        with needs_extra("umap"), warnings.catch_warnings(action="ignore", category=ImportWarning):
            from threadpoolctl import threadpool_limits
            from umap import UMAP

        neighbours = min(15, len(vectors) - 1)
        umap = UMAP(neighbours, metric="cosine", random_state=seed, n_jobs=1)
        umap.compatibility_layout = True  # the layout of 0.5, which itself has no such parameter
        # Numba resets the OpenMP thread count, which torch shares. Leaving the block restores it.
        with threadpool_limits(1, "openmp"):
            points = umap.fit_transform(vectors)
    return np.split(points.astype(float), np.cumsum([len(table) for table in tables])[:-1])

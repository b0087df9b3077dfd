"""Comparing two tables of embeddings (the paper's section 4.1), and projecting them to a plane."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import bounded, checked, public
from rulevec.errors import RulevecError, needs_extra
from rulevec.model.embeddings import Embeddings, Vectors, unit
from rulevec.model.tables import Rows, as_table, centre_of, in_one_space

Projection = Literal["pca", "umap"]


@public
def retrieval_ranks(queries: Rows, known: Rows) -> dict[str, int]:
    """For each task in both, the rank of its own embedding among all of `known`; 1 is first.

    Top-k retrieval is the share of ranks that are at most k. A tie counts against the task.
    An array's rows stand for the other table's tasks, in order.
    """
    queries, known, ids = _matched(queries=queries, known=known)
    similarities = known.similarities(queries.subset(ids))
    rows = {id: row for row, id in enumerate(known.ids)}
    own = similarities[range(len(ids)), [rows[id] for id in ids]]
    return dict(zip(ids, (similarities >= own[:, None]).sum(axis=1).tolist(), strict=True))


@public
def neighbourhood_overlap(one: Rows, other: Rows, ks: Iterable[int] = (10,)) -> dict[int, float]:
    """For each k, the percentage of a task's k nearest others that both tables agree on.

    Only tasks in both count, so chance is k / (their number - 1).
    """
    one, other, ids = _matched(one=one, other=other)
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


def _matched(**both: Rows) -> tuple[Embeddings, Embeddings, list[str]]:
    """Return both as tables, with their shared ids. Their backbones are not compared here."""
    named = next((list(rows) for rows in both.values() if isinstance(rows, Mapping)), None)
    one, other = (as_table(rows, name, named) for name, rows in both.items())
    if not (one.has_centre and other.has_centre):
        one, other = in_one_space(one, other)
    if ids := [id for id in one if id in other]:
        return one, other, ids
    raise RulevecError("the two tables of embeddings have no task id in common")


@public
def project(
    *tables: Rows, method: Projection = "pca", seed: int | None = 0
) -> list[NDArray[np.float64]]:
    """Project the tables into one plane, and return a (task, 2) array for each.

    The plane is fitted to the vectors' directions from the centre. Vectors that have no centre
    are used as they are.
    """
    return plane([as_table(rows, "tables") for rows in tables], method, seed)[0]


def plane(
    tables: Sequence[Embeddings], method: Projection, seed: int | None
) -> tuple[list[NDArray[np.float64]], list[str]]:
    """Do the work of `project`, and also return a name for each axis."""
    checked("method", method, Projection)
    seed = seed and bounded("seed", seed, 0, 2**32 - 1)
    if sum(map(len, tables)) < 4:
        raise RulevecError("a projection needs at least 4 embeddings")
    vectors = np.concatenate([table.vectors for table in in_one_space(*tables)])
    centre, names = centre_of(*tables), ["UMAP 1", "UMAP 2"]
    vectors = vectors if centre is None else unit(vectors - centre)
    if method == "pca":
        from sklearn.decomposition import PCA  # slow to import

        points = (pca := PCA(2, svd_solver="full")).fit_transform(vectors)
        shares = enumerate(pca.explained_variance_ratio_, 1)
        names = [f"component {n} ({share:.0%} of the variance)" for n, share in shares]
    else:
        points = _umap(vectors, "euclidean" if centre is None else "cosine", seed)
    return np.split(points.astype(float), np.cumsum([len(table) for table in tables])[:-1]), names


def _umap(vectors: Vectors, metric: str, seed: int | None) -> Vectors:
    with needs_extra("umap"):
        from threadpoolctl import threadpool_limits
    # Numba resets the OpenMP thread count, which torch shares, as early as in the import. Leaving
    # the block restores it.
    with threadpool_limits(1, "openmp"):
        with needs_extra("umap"), warnings.catch_warnings(action="ignore", category=ImportWarning):
            from umap import UMAP

        umap = UMAP(min(15, len(vectors) - 1), metric=metric, random_state=seed, n_jobs=1)
        umap.compatibility_layout = True  # an attribute, as UMAP 0.5 lacks the parameter
        points: Vectors = umap.fit_transform(vectors)
    return points

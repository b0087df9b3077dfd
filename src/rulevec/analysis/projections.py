"""Embeddings as points in a plane."""

import warnings
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import public
from rulevec.config.fields import bounded, checked
from rulevec.errors import RulevecError, needs_extra
from rulevec.results.embeddings import Embeddings, unit

Projection = Literal["pca", "umap"]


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

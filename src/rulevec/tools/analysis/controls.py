"""A probe's controls: shuffled labels, and grid statistics, which need no model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.model.embeddings import unit
from rulevec.tasks.grid import COLOURS
from rulevec.tasks.sets import PUBLIC, tasks_at_hand
from rulevec.tasks.task import Demonstrations, Task

Array = NDArray[Any]
Splits = Sequence[tuple[Array, Array]]
"""The rows that are fitted on, and the rows that are predicted."""

PERMUTATIONS = 199
_MAX_PAIRS = 10


def p_value(x: Array, y: Array, splits: Splits, groups: Array, seed: int | None) -> float:
    """Estimate how often a ridge probe predicts shuffled labels as well as the true ones.

    The rows of a group are shuffled together. Ridge predictions are linear in the labels, so a
    refit to a shuffle costs only two matrix products.
    """
    maps = []
    for known, new in splits:
        mean = x[known].mean(0)
        u, values, v = np.linalg.svd(x[known] - mean, full_matrices=False)
        shrunk = values / (values**2 + 0.1 * np.mean(values**2) + 1e-12)
        maps.append((known, new, (x[new] - mean) @ v.T * shrunk, u.T))

    def agreement(labels: Array) -> float:
        total = 0.0
        for known, new, outer, inner in maps:
            centred = labels - labels[known].mean(0)
            total += float(np.vdot(outer @ (inner @ centred[known]), centred[new]))
        return total

    _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    rng, found = np.random.default_rng(seed), agreement(y) - 1e-9
    shuffled = (y[rng.permutation(firsts)[members]] for _ in range(PERMUTATIONS))
    return (1 + sum(agreement(labels) >= found for labels in shuffled)) / (1 + PERMUTATIONS)


def grid_features(ids: Sequence[str], given: Mapping[str, Task]) -> Array | None:
    """Compute each task's grid statistics and colour histograms, or None if a task is unknown."""
    from rulevec.tools.similar.statistics import counts  # slow to import

    found = dict(given)
    for name in PUBLIC:
        if not found.keys() >= set(ids):
            found = {task.id: task for task in tasks_at_hand(name)} | found
    if not found.keys() >= set(ids):
        return None
    rows = []
    for id in ids:
        shown = Demonstrations(Demonstrations.of(found[id]).sorted().pairs[:_MAX_PAIRS])
        shares = [
            [g.cells.count(c) / len(g.cells) for c in range(COLOURS)]
            for p in shown.pairs
            for g in p
        ]
        before, after = np.reshape(shares, (-1, 2, COLOURS)).mean(0)
        rows.append([*counts(shown), *before, *after, *(after - before)])
    features = np.array(rows)
    return unit((features - features.mean(0)) / features.std(0).clip(min=1e-6))

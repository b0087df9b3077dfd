"""How an embedding lies among known rules: how far from them, and which few add up to it."""

import numpy as np

from rulevec.results.embeddings import Embedding, Embeddings, unit

_PARTS = 3
_WORTHWHILE = 0.02  # of the squared length, for a further part


def distance_percentile(embedding: Embedding, known: Embeddings) -> float:
    """The percentage of known rules that have a nearer neighbour than `embedding` has."""
    among = known.similarities(known)
    np.fill_diagonal(among, -1)
    return float(100 * np.mean(among.max(axis=1) > known.nearest(embedding, 1)[0].similarity))


def decompose(embedding: Embedding, known: Embeddings) -> tuple[dict[str, float], float]:
    """Positive weights for `known.mix`, chosen greedily, and that mix's similarity."""
    known.check_backbone(embedding.backbone)
    rules, goal = known.vectors - known.centre, embedding.vector - known.centre
    chosen: list[int] = []
    weights, rest = np.zeros(0), goal
    while len(chosen) < _PARTS:
        trial = [*chosen, int(np.argmax(unit(rules) @ rest))]
        fitted = np.linalg.lstsq(rules[trial].T, goal)[0]
        left = goal - fitted @ rules[trial]
        if fitted.min() <= 0 or (
            chosen and rest @ rest - left @ left < _WORTHWHILE * (goal @ goal)
        ):
            break
        chosen, weights, rest = trial, fitted, left
    parts = {known.ids[row]: float(weight) for row, weight in zip(chosen, weights, strict=True)}
    return parts, float(unit(goal - rest) @ unit(goal))

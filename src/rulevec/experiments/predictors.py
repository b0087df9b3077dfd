"""What could tell, without a task's answer, whether it will be solved (section 4.2)."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from rulevec import Run
from rulevec.experiments.context import Measure, pairs_right
from rulevec.results.embeddings import unit
from rulevec.seeds import stream

_NEAREST, _FOLDS, _RESAMPLES = 5, 5, 500


def signals(unseen: Run, known: Run, ids: Sequence[str]) -> dict[str, NDArray[np.floating]]:
    """By metric, a number for each of `ids` that should be higher where `unseen` solved it."""
    table, training = unseen.embeddings.subset(ids), known.embeddings
    solved, solved_before = _solved(unseen, ids), _solved(known, training.ids)
    to_training, to_others = training.similarities(table), table.similarities(table)
    np.fill_diagonal(to_others, -np.inf)
    found = {
        "success_auroc": to_training.max(axis=1),
        "success_auroc_training_outcomes": _among_nearest(to_training, solved_before),
        "success_auroc_other_outcomes": _among_nearest(to_others, solved),
        "success_auroc_confidence": np.array(
            [
                min((r[0].confidence or 0) if r else 0 for r in unseen.results[id].ranked())
                for id in ids
            ]
        ),
    }
    if min(solved.sum(), (~solved).sum()) >= _FOLDS:
        classifier = LogisticRegression(class_weight="balanced")
        found["success_auroc_classifier"] = cross_val_predict(
            classifier,
            unit(table.vectors - table.centre),
            solved,
            cv=_FOLDS,
            method="decision_function",
        )
    return found


def auroc(
    metric: str, method: str, signal: NDArray[np.floating], solved: NDArray[np.bool_]
) -> Iterator[Measure]:
    """With a 95% bootstrap interval. It needs both solved and unsolved tasks."""
    if 0 < solved.sum() < len(solved):
        rng, kinds = stream(0, "bootstrap"), (np.flatnonzero(solved), np.flatnonzero(~solved))
        samples = (
            np.concatenate([rng.choice(k, len(k)) for k in kinds]) for _ in range(_RESAMPLES)
        )
        values = [roc_auc_score(solved[rows], signal[rows]) for rows in samples]
        low, high = np.percentile(values, [2.5, 97.5]).tolist()
        value = roc_auc_score(solved, signal)
        yield Measure(
            metric=metric, method=method, value=value, tasks=len(solved), interval=(low, high)
        )


def _solved(run: Run, ids: Sequence[str]) -> NDArray[np.bool_]:
    right = pairs_right(run, k=2)
    return np.array([right[id] == 1 for id in ids])


def _among_nearest(
    similarities: NDArray[np.float32], solved: NDArray[np.bool_]
) -> NDArray[np.floating]:
    """The share that was solved. The last is never taken, as it may be the task itself."""
    nearest = np.argsort(-similarities, axis=1)[:, : max(1, min(_NEAREST, len(solved) - 1))]
    shares: NDArray[np.floating] = solved[nearest].mean(axis=1)
    return shares

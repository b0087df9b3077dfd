"""Linear probes: how much of a rule can be read off its embedding (the paper's section 3.2)."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.results.embeddings import Embedding, Embeddings, unit
from rulevec.tasks.task import Label


@dataclass(frozen=True, kw_only=True)
class Probe:
    metric: str
    """`accuracy`, in percent, or `rmse`, over tasks and a label's numbers."""
    value: float
    chance: float
    """What always answering the commonest label, or the mean, would get."""
    predictions: dict[str, Label] = field(repr=False)
    directions: dict[Label, Embedding] = field(default_factory=dict, repr=False, compare=False)
    """The probe's weights for each label, or in regression for the label's numbers 0, 1 and so on.

    Each lies as far from the mean training embedding as the fitted ones do on average. Adding it to
    an embedding moves that one towards the label, or raises the number.
    """


@public
def probe(
    embeddings: Embeddings,
    labels: Mapping[str, Label],
    *,
    regression: bool = False,
    fit_on: Embeddings | None = None,
    folds: int = 5,
    seed: int | None = 0,
) -> Probe:
    """Predict labels from unit-length embeddings, by logistic or ridge regression.

    The probe is fitted on `fit_on`, such as a model's training table or its re-fitted tasks, or
    else cross-validated. `labels` covers the tasks of both; tasks without one are left out.
    """
    from sklearn.linear_model import LogisticRegression, RidgeCV  # slow to import
    from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

    classes = list(dict.fromkeys(labels.values()))
    codes = {label: code for code, label in enumerate(classes)}

    def table(source: Embeddings) -> tuple[list[str], NDArray[Any], NDArray[Any]]:
        ids = [id for id in source if id in labels]
        if not ids:
            raise RulevecError("no embedding has a label; the ids must be the same in both")
        y = _numbers(ids, labels) if regression else np.array([codes[labels[id]] for id in ids])
        return ids, unit(source.subset(ids).vectors).astype(float), y

    ids, x, y = table(embeddings)
    model = (
        RidgeCV(alphas=np.logspace(-4, 2, 13))
        if regression
        else LogisticRegression(C=100, max_iter=1000)
    )
    with warnings.catch_warnings():
        # One task for each rule is the paper's set-up, which scikit-learn takes for a mistake.
        warnings.filterwarnings("ignore", "The number of unique classes")
        if fit_on is None:
            _check_varied(y)
            _check_folds(folds, ids, y, None if regression else classes)
            split = (KFold if regression else StratifiedKFold)(
                folds, shuffle=True, random_state=seed
            )
            predicted = cross_val_predict(model, x, y, cv=split)
            model.fit(x, y)
        else:
            embeddings.check_backbone(fit_on.backbone)
            _, known_x, known_y = table(fit_on)
            _check_varied(known_y)
            if known_y.shape[1:] != y.shape[1:]:
                raise RulevecError("the labels of the two tables hold different counts of numbers")
            predicted = model.fit(known_x, known_y).predict(x)

    weights = np.atleast_2d(model.coef_)
    names = list(range(len(weights))) if regression else [classes[code] for code in model.classes_]
    if len(names) > len(weights):  # two classes share one vector, which points to the second
        weights = np.concatenate([-weights, weights])
    directions = dict(zip(names, _directions(weights, fit_on or embeddings), strict=True))
    if regression:
        predicted = predicted.reshape(y.shape)
        return Probe(
            metric="rmse",
            value=float(np.sqrt(np.mean((predicted - y) ** 2))),
            chance=float(np.sqrt(y.var(axis=0).mean())),
            predictions={id: tuple(row) for id, row in zip(ids, predicted.tolist(), strict=True)},
            directions=directions,
        )
    return Probe(
        metric="accuracy",
        value=float(100 * np.mean(predicted == y)),
        chance=float(100 * np.bincount(y).max() / len(y)),
        predictions={id: classes[code] for id, code in zip(ids, predicted, strict=True)},
        directions=directions,
    )


def _directions(weights: NDArray[Any], table: Embeddings) -> list[Embedding]:
    length = np.linalg.norm(table.vectors - table.centre, axis=1).mean()
    vectors = (table.centre + length * unit(weights)).astype(np.float32)
    return [table.embedding(vector, "probe") for vector in vectors]


def _numbers(ids: list[str], labels: Mapping[str, Label]) -> NDArray[np.float64]:
    rows: list[NDArray[np.float64]] = []
    for id in ids:
        try:
            row = np.array(labels[id], float).reshape(-1)
        except ValueError:
            row = np.array([np.nan])
        if not np.isfinite(row).all() or (rows and len(row) != len(rows[0])):
            raise RulevecError(
                f"task {id!r} has the label {labels[id]!r}, but regression needs equally many "
                "numbers for each task, written like -1.5"
            )
        rows.append(row)
    return np.array(rows)


def _check_varied(y: NDArray[Any]) -> None:
    if len(np.unique(y, axis=0)) < 2:
        raise RulevecError("a probe needs at least two different labels to fit on")


def _check_folds(folds: int, ids: list[str], y: NDArray[Any], classes: list[Label] | None) -> None:
    if not 2 <= folds <= len(ids) or len(ids) < 4:
        raise RulevecError(f"{len(ids)} labelled tasks cannot be split into {folds} folds")
    if classes is not None:
        code, count = Counter(y.tolist()).most_common()[-1]
        if count < folds:
            raise RulevecError(
                f"the label {classes[code]!r} has {count} tasks, too few for {folds} folds; use "
                "fewer folds, fit on another table, or ask for regression"
            )

"""Linear probes: how much of a rule can be read off its embedding (the paper's section 3.2)."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.arguments import bounded, public
from rulevec.errors import RulevecError, counted, some, warn
from rulevec.model.embeddings import Embedding, Embeddings, unit
from rulevec.tasks.task import Label, Labels, Tags, names_in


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
    labels: Labels,
    *,
    regression: bool = False,
    fit_on: Embeddings | None = None,
    folds: int = 5,
    seed: int | None = 0,
) -> Probe:
    """Predict labels from unit-length embeddings, by logistic or ridge regression.

    The probe is fitted on `fit_on`, such as a model's training table or its re-fitted tasks, or
    else cross-validated. `labels` covers the tasks of both; tasks without one are left out. Where
    tasks have several tags, each tag gets a probe of its own, and the accuracy is their mean.
    """
    folds, seed = bounded("folds", folds, 2, 1000), seed and bounded("seed", seed, 0, 2**32 - 1)
    if fit_on is not None:
        embeddings.check_backbone(fit_on.backbone)
    one = partial(_probe, embeddings, regression, fit_on, folds, seed)
    if not regression and any(isinstance(label, Tags) for label in labels.values()):
        return _by_tag(one, fit_on or embeddings, labels, least=1 if fit_on else folds)
    if not regression and fit_on is None:
        labels = _without_rare(embeddings, labels, folds)
    return one(labels)


def _without_rare(table: Embeddings, labels: Labels, folds: int) -> dict[str, Label]:
    """A label needs a task in every fold."""
    counts = Counter(labels[id] for id in table if id in labels)
    if rare := [label for label, count in counts.items() if count < folds]:
        _leave_out(list(map(str, rare)), folds, enough=len(counts) - len(rare) >= 2)
    return {id: label for id, label in labels.items() if counts[label] >= folds}


def _leave_out(names: list[str], folds: int, *, enough: bool) -> None:
    cause = f"{counted(len(names), 'label')} with tasks too few for {folds} folds ({some(names)})"
    if not enough:
        raise RulevecError(
            f"there are {cause}; use fewer folds, fit on another table, or ask for regression"
        )
    warn(f"left out {cause}")


def _by_tag(one: Callable[..., Probe], table: Embeddings, labels: Labels, least: int) -> Probe:
    known = [id for id in table if id in labels]
    counts = Counter(tag for id in known for tag in names_in(labels[id]))
    tags = sorted(tag for tag, count in counts.items() if least <= count <= len(known) - least)
    if len(tags) < len(counts) or not tags:
        _leave_out(sorted(counts.keys() - set(tags)), least, enough=bool(tags))
    probes = {tag: one({id: tag in names_in(x) for id, x in labels.items()}) for tag in tags}
    ids = probes[tags[0]].predictions
    return Probe(
        metric="accuracy",
        value=fmean(each.value for each in probes.values()),
        chance=fmean(each.chance for each in probes.values()),
        predictions={id: Tags(tag for tag in tags if probes[tag].predictions[id]) for id in ids},
        directions={tag: each.directions[True] for tag, each in probes.items()},
    )


def _probe(
    embeddings: Embeddings,
    regression: bool,
    fit_on: Embeddings | None,
    folds: int,
    seed: int | None,
    labels: Labels,
) -> Probe:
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
        RidgeCV(np.logspace(-4, 2, 13)) if regression else LogisticRegression(C=100, max_iter=1000)
    )
    with warnings.catch_warnings():
        # One task for each rule is the paper's set-up, which scikit-learn takes for a mistake.
        warnings.filterwarnings("ignore", "The number of unique classes")
        if fit_on is None:
            _check_varied(y)
            if len(ids) < max(4, folds):
                raise RulevecError(f"{len(ids)} labelled tasks cannot be split into {folds} folds")
            kind = KFold if regression else StratifiedKFold
            split = kind(folds, shuffle=True, random_state=seed)
            predicted = cross_val_predict(model, x, y, cv=split)
            model.fit(x, y)
        else:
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


def _numbers(ids: list[str], labels: Labels) -> NDArray[np.float64]:
    rows: list[NDArray[np.float64]] = []
    for id in ids:
        try:
            row = np.array(labels[id], float).reshape(-1)
        except ValueError:
            row = np.array([np.nan])
        uneven = rows and len(row) != len(rows[0])
        if isinstance(labels[id], Tags) or not np.isfinite(row).all() or uneven:
            raise RulevecError(
                f"task {id!r} has the label {labels[id]!r}, but regression needs equally many "
                "numbers for each task, written like -1.5"
            )
        rows.append(row)
    return np.array(rows)


def _check_varied(y: NDArray[Any]) -> None:
    if len(np.unique(y, axis=0)) < 2:
        raise RulevecError("a probe needs at least two different labels to fit on")

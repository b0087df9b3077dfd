"""Linear probes: how much of a rule can be read off its embedding (the paper's section 3.2)."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rulevec.arguments import bounded, checked, public
from rulevec.display import Part, Table
from rulevec.display.notebook import Displayed
from rulevec.errors import RulevecError
from rulevec.model.embeddings import Embeddings, unit
from rulevec.model.tables import Rows, as_table, in_one_space
from rulevec.tasks.task import Label, Labels, Task, as_tasks
from rulevec.tools.analysis.controls import Array, Splits, grid_features, p_value
from rulevec.tools.analysis.targets import Targets, targets_of
from rulevec.tools.judging.estimates import wilson

HoldOut = Literal["tasks", "labels"]


@dataclass(frozen=True, kw_only=True)
class Probe(Displayed):
    metric: str
    """Either `accuracy`, in percent, or `rmse`, which averages over all of a label's numbers."""
    value: float
    interval: tuple[float, float]
    """The 95% interval over the tasks, or over the labels if whole labels are held out."""
    chance: float
    """The score of always answering the commonest label, or in regression the mean."""
    p_value: float
    """The result of a permutation test, which is never below 0.005."""
    statistics: float | None
    """The same probe's score on grid statistics and colour histograms, if the grids are known."""
    predictions: dict[str, Label] = field(repr=False)
    directions: dict[Label, Any] = field(default_factory=dict, repr=False, compare=False)
    """The probe's weights for each label, or in regression for the label's numbers 0, 1 and so on.

    Each lies as far from the mean training embedding as the fitted ones do on average. Adding it to
    an embedding moves that one towards the label, or raises the number. For vectors without a
    centre, each is a plain array to add.
    """

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "directions"}

    def display(self) -> Iterator[Part]:
        name, form = ("RMSE", "{:.2f}") if self.metric == "rmse" else ("Accuracy", "{:.1f}%")
        value, low, high, chance = map(form.format, (self.value, *self.interval, self.chance))
        yield f"{name} {value} (95%: {low} to {high}), on {len(self.predictions)} tasks"
        counted = "no tasks at hand" if self.statistics is None else form.format(self.statistics)
        controls = [("chance", chance), ("the same probe on grid statistics", counted)]
        yield Table(("control", ""), [*controls, ("shuffled labels", f"p = {self.p_value:.3f}")])


@public
def probe(
    embeddings: Rows,
    labels: Labels | Iterable[Any],
    *,
    regression: bool = False,
    fit_on: Rows | None = None,
    folds: int = 5,
    seed: int | None = 0,
    hold_out: HoldOut = "tasks",
    tasks: Task | Iterable[Task] | None = None,
) -> Probe:
    """Predict labels from unit-length embeddings, by logistic or ridge regression.

    The probe is fitted on `fit_on`, such as a model's training table or its re-fitted tasks, or
    else cross-validated. `labels` covers the tasks of both; tasks without one are left out. Where
    tasks have several tags, each tag gets a probe of its own, and the accuracy is their mean.
    With `hold_out="labels"`, no label is both fitted on and predicted. `tasks` supplies the grids
    for the control, unless they are a run's or public.
    """
    folds, seed = bounded("folds", folds, 2, 1000), seed and bounded("seed", seed, 0, 2**32 - 1)
    whole = checked("hold_out", hold_out, HoldOut) == "labels"
    tables, labels = _labelled(embeddings, fit_on, labels)
    if whole and fit_on is not None:
        asked = {labels[id] for id in tables[0]}
        tables[1] = tables[1].subset(id for id in tables[1] if labels[id] not in asked)
    if not all(tables):
        raise RulevecError("no embedding has a label to fit on; the ids must be the same in both")
    targets = targets_of(tables, labels, regression=regression, folds=folds, whole=whole)
    tables = [table.subset(id for id in table if id in targets.ids) for table in tables]
    ids, count = [id for table in tables for id in table], len(tables[0])
    x, y = unit(np.concatenate([t.vectors for t in tables])).astype(float), targets.rows(ids)
    kinds = list(dict.fromkeys(labels[id] for id in ids))
    groups = np.array([kinds.index(labels[id]) for id in ids]) if whole else np.arange(len(ids))
    design = _Design(regression, count if tables[1:] else None, groups, whole, folds, seed)

    predicted = design.predicted(x, y)
    given = {id: task for table in tables for id, task in table.tasks.items()}
    given |= {task.id: task for task in as_tasks(() if tasks is None else tasks)}
    features = grid_features(ids, given)
    scores = design.scores(predicted, y)
    return Probe(
        metric="rmse" if regression else "accuracy",
        value=design.figure(scores.mean()),
        interval=design.interval(scores),
        chance=design.figure(design.scores(design.guessed(y), y).mean()),
        p_value=p_value(x, targets.as_numbers(y), design.splits(None), groups, seed),
        statistics=None
        if features is None
        else design.figure(design.scores(design.predicted(features, y), y).mean()),
        predictions=dict(zip(ids, map(targets.label, predicted), strict=False)),
        directions=_directions(design, x, y, targets, tables[-1]),
    )


def _labelled(
    embeddings: Rows, fit_on: Rows | None, labels: Labels | Iterable[Any]
) -> tuple[list[Embeddings], Labels]:
    """Keep the rows that have a label. A list labels `embeddings` first, and then `fit_on`."""
    is_alone = fit_on is None and isinstance(labels, Mapping)
    tables = [as_table(embeddings, "embeddings", labels if is_alone else None)]
    if fit_on is not None:
        numbers = (f"fit_on {row}" for row, _ in enumerate(fit_on))
        tables = in_one_space(*tables, as_table(fit_on, "fit_on", numbers))
    if not isinstance(labels, Mapping):
        ids = [id for table in tables for id in table]
        listed = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        if len(listed) != len(ids):
            raise RulevecError(f"labels has {len(listed)} entries for {len(ids)} embeddings")
        labels = {id: tuple(x) if type(x) is list else x for id, x in zip(ids, listed, strict=True)}
    return [table.subset(id for id in table if id in labels) for table in tables], labels


@dataclass(frozen=True)
class _Design:
    """Which rows are fitted on and which are predicted. Targets have a column for each probe."""

    regression: bool
    tested: int | None
    """With `fit_on`, the number of leading rows that are predicted from the rest."""
    groups: Array
    whole: bool
    folds: int
    seed: int | None

    def splits(self, classes: Array | None) -> Splits:
        from sklearn.model_selection import KFold, StratifiedKFold  # slow to import

        rows, count = np.arange(len(self.groups)), self.groups.max() + 1
        if self.tested is not None:
            return [(rows[self.tested :], rows[: self.tested])]
        if count < (3 if self.whole else max(4, self.folds)):
            kind = "labels" if self.whole else "labelled tasks"
            raise RulevecError(f"{count} {kind} cannot be split into {self.folds} folds")
        splitter = KFold if classes is None or self.whole else StratifiedKFold
        folds = splitter(min(self.folds, count), shuffle=True, random_state=self.seed)
        parts = folds.split(range(count), None if self.whole else classes)
        return [(rows[np.isin(self.groups, a)], rows[np.isin(self.groups, b)]) for a, b in parts]

    def fitted(self, x: Array, y: Array) -> Any:
        from sklearn.dummy import DummyClassifier
        from sklearn.linear_model import LogisticRegression, RidgeCV

        if self.regression:
            return RidgeCV(np.logspace(-4, 2, 13)).fit(x, y)
        with warnings.catch_warnings():
            # One task for each rule is the paper's set-up, which scikit-learn takes for a mistake.
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression(C=100, max_iter=1000) if np.ptp(y) else DummyClassifier()
            return model.fit(x, y)

    def predicted(self, x: Array, y: Array) -> Array:
        if len(np.unique(y[self.tested :], axis=0)) < 2:
            raise RulevecError("a probe needs at least two different labels to fit on")
        found = np.zeros_like(y)
        for columns in [slice(None)] if self.regression else range(y.shape[1]):
            own, filled = y[:, columns], found[:, columns]
            for known, new in self.splits(None if self.regression else own):
                guesses = self.fitted(x[known], own[known]).predict(x[new])
                filled[new] = guesses.reshape(own[new].shape)
        return found[: self.tested]

    def guessed(self, y: Array) -> Array:
        """Predict without the embeddings, for `chance`. Held-out labels stay out of the mean."""
        if not self.regression:
            return np.array([np.bincount(column).argmax() for column in y[: self.tested].T])
        found = np.broadcast_to(y.mean(0), y.shape).copy()
        if self.whole or self.tested:
            for known, new in self.splits(None):
                found[new] = y[known].mean(0)
        return found[: self.tested]

    def scores(self, predicted: Array, y: Array) -> Array:
        """Return each task's squared error, or the share of its label's parts that are right."""
        y = y[: self.tested]
        scores: Array = ((predicted - y) ** 2 if self.regression else predicted == y).mean(1)
        return scores

    def figure(self, score: float) -> float:
        return float(np.sqrt(max(score, 0)) if self.regression else 100 * score)

    def interval(self, scores: Array) -> tuple[float, float]:
        """Compute the 95% interval. The tasks of a held-out label count as one sample."""
        groups, mean = self.groups[: self.tested], float(scores.mean())
        means = np.array([scores[groups == group].mean() for group in np.unique(groups)])
        if not self.regression and (np.isin(scores, (0, 1)).all() or not np.ptp(means)):
            found = wilson(mean, len(means))
            return found.low, found.high
        means = means if len(means) > 1 else scores
        margin = 1.96 * float(means.std()) / max(1, len(means) - 1) ** 0.5
        if not self.regression:
            return self.figure(max(mean - margin, 0)), self.figure(min(mean + margin, 1))
        # Squared errors are positive and skewed, so their interval is taken on a logarithmic scale.
        factor = np.exp(margin / mean) if mean else 1
        return self.figure(mean / factor), self.figure(mean * factor)


def _directions(
    design: _Design, x: Array, y: Array, targets: Targets, table: Embeddings
) -> dict[Label, Any]:
    x, y, weights = x[design.tested :], y[design.tested :], dict[Label, Array]()
    if design.regression:
        weights |= enumerate(np.atleast_2d(design.fitted(x, y).coef_))
    else:
        for number in np.flatnonzero(np.ptp(y, axis=0)).tolist():  # the columns that vary
            model = design.fitted(x, y[:, number])
            # Two classes share one vector, which points to the second.
            rows = [-model.coef_[0], model.coef_[0]] if len(model.coef_) == 1 else model.coef_
            weights |= targets.named(number, dict(zip(model.classes_, rows, strict=True)))
    centre = table.centre if table.has_centre else table.vectors.mean(0)
    length = np.linalg.norm(table.vectors - centre, axis=1).mean()
    offsets = {name: (length * unit(row)).astype(np.float32) for name, row in weights.items()}
    if not table.has_centre:
        return offsets
    return {name: table.embedding(centre + offset, "probe") for name, offset in offsets.items()}

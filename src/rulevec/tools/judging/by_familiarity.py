"""Accuracy by familiarity: does a solver do better on rules that a model has met before?

Large grids are both less familiar and harder. So the slope is tested with their size held fixed.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from statistics import fmean
from typing import Any, Literal

import numpy as np

from rulevec.arguments import checked
from rulevec.display import Part, Table, Text
from rulevec.errors import RulevecError, counted
from rulevec.seeds import stream
from rulevec.tasks.task import Task
from rulevec.tools.judging.estimates import Estimate, wilson

By = Literal["familiarity"] | Mapping[str, float]

SHUFFLES = 9999


class Familiarities(dict[str, float]):
    """Each task's familiarity by its id, and the name of the `model` whose training it is about."""

    def __init__(self, values: Mapping[str, float], model: str) -> None:
        super().__init__(values)
        self.model = model


@dataclass(frozen=True, kw_only=True)
class Quartile:
    low: float
    high: float
    """The lowest and the highest familiarity among its tasks."""
    ids: tuple[str, ...]
    accuracy: Estimate
    """The share of its tasks that are solved."""


@dataclass(frozen=True, kw_only=True)
class Slope:
    slope: float
    """The points that are gained from a familiarity of 0 to one of 1, at a fixed size of grid."""
    p_value: float
    """The two-sided p-value of a permutation test, against a slope of 0."""

    def __str__(self) -> str:
        return f"{self.slope:+.0f} points from familiarity 0 to 1 (p = {self.p_value:.2g})"


@dataclass(frozen=True, kw_only=True)
class ByFamiliarity(Slope):
    model: str | None
    """The model to whose training the familiarity refers, unless the values are a user's own."""
    quartiles: tuple[Quartile, ...]
    """From the least familiar. Tasks with equal values are in the order of their ids."""
    left_out: tuple[str, ...]
    """Scored tasks that have no familiarity."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def display(self, k: int = 2) -> Iterator[Part]:
        yield table({f"pass@{k}": self})
        yield f"At a fixed size of grid: {self}."
        yield self.note()

    def note(self) -> Text:
        about = f"Familiar means explained by rules that {self.model} was trained on."
        rest = f"Left out, for lack of a familiarity: {counted(len(self.left_out), 'task')}."
        notes = [about if self.model else "", rest if self.left_out else ""]
        return Text(" ".join(filter(None, notes)), "dim")


@dataclass(frozen=True, kw_only=True)
class ComparedByFamiliarity(Slope):
    """Its own slope is that of `a` less that of `b`, which is tested on the paired outcomes."""

    model: str | None
    a: ByFamiliarity
    b: ByFamiliarity

    def display(self, k: int) -> Iterator[Part]:
        yield table({f"A, pass@{k}": self.a, f"B, pass@{k}": self.b})
        yield "At a fixed size of grid:"
        yield from (f"  A: {self.a}", f"  B: {self.b}", f"  A less B: {self}", self.a.note())


def values_of(by: By, tasks: Sequence[Task]) -> Mapping[str, float]:
    """Take the given values, or else find them with the default model."""
    if isinstance(by, Mapping):
        return by
    checked("by", by, Literal["familiarity"])
    package = import_module("rulevec")  # its names load on first use, and these two need torch
    found: Familiarities = package.familiarity(package.load_model(), tasks)
    return found


def table(columns: Mapping[str, ByFamiliarity]) -> Table:
    rows = [
        [f"{row[0].low:.2f}-{row[0].high:.2f}", str(len(row[0].ids))]
        + [str(each.accuracy) for each in row]
        for row in zip(*(each.quartiles for each in columns.values()), strict=True)
    ]
    return Table(("familiarity", "tasks", *columns), rows)


def by_familiarity(
    tasks: Sequence[Task], solved: Sequence[bool], values: Mapping[str, float]
) -> ByFamiliarity:
    outcomes = {t.id: won for t, won in zip(tasks, solved, strict=True) if t.id in values}
    if not outcomes:
        raise RulevecError("none of the scored tasks has a familiarity")
    if bad := [id for id in outcomes if not 0 <= values[id] <= 1]:
        raise RulevecError(f"the familiarity of {bad[0]!r} must be from 0 to 1")
    ids = sorted(outcomes, key=lambda id: (values[id], id))
    groups = [[ids[n] for n in part] for part in np.array_split(range(len(ids)), min(4, len(ids)))]
    return ByFamiliarity(
        **vars(_slope(tasks, solved, values)),
        model=getattr(values, "model", None),
        quartiles=tuple(
            Quartile(
                low=float(values[group[0]]),
                high=float(values[group[-1]]),
                ids=tuple(group),
                accuracy=wilson(fmean(outcomes[id] for id in group), len(group)),
            )
            for group in groups
        ),
        left_out=tuple(task.id for task in tasks if task.id not in values),
    )


def compared_by_familiarity(
    tasks: Sequence[Task], a: Sequence[bool], b: Sequence[bool], values: Mapping[str, float]
) -> ComparedByFamiliarity:
    one, other = by_familiarity(tasks, a, values), by_familiarity(tasks, b, values)
    slope = _slope(tasks, [x - y for x, y in zip(a, b, strict=True)], values)
    return ComparedByFamiliarity(**vars(slope), model=one.model, a=one, b=other)


def _slope(tasks: Sequence[Task], outcomes: Sequence[int], values: Mapping[str, float]) -> Slope:
    """Regress the outcomes on familiarity, after taking out of both what the size predicts.

    The test shuffles what is left of the outcomes. Unlike that of a logistic regression, it also
    holds for a few tasks, and where familiarity separates the outcomes perfectly.
    """
    rows = zip(tasks, outcomes, strict=True)
    kept = sorted((t.id, _size(t), values[t.id], won) for t, won in rows if t.id in values)
    sizes, *both = np.array([row[1:] for row in kept], float).T
    design = np.vander(sizes - sizes.mean(), 3)  # so that the effect of size may bend
    x, y = (each - design @ np.linalg.lstsq(design, each)[0] for each in both)
    if min(x @ x, y @ y) < 1e-9:
        return Slope(slope=0.0, p_value=1.0)
    rng = stream(0, "familiarity")
    as_large = sum(abs(x @ rng.permutation(y)) >= abs(x @ y) - 1e-12 for _ in range(SHUFFLES))
    return Slope(slope=float(100 * x @ y / (x @ x)), p_value=(1 + int(as_large)) / (1 + SHUFFLES))


def _size(task: Task) -> float:
    """The logarithm of the mean number of cells in the demonstrations' grids."""
    return math.log(fmean(len(grid.cells) for pair in task.train for grid in pair.grids))

"""Labels as the columns that a probe predicts: numbers, one class, tags, or a label's parts."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rulevec.errors import RulevecError, counted, some, warn
from rulevec.tasks.task import Label, Labels, Tags, names_in
from rulevec.tools.analysis.controls import Array


@dataclass(frozen=True)
class Targets:
    kind: Literal["numbers", "class", "tags", "parts"]
    ids: Mapping[str, Sequence[Any]]
    """Each task's value in each column."""
    tags: Sequence[str] = ()

    @cached_property
    def classes(self) -> list[list[Any]]:
        return [list(dict.fromkeys(column)) for column in zip(*self.ids.values(), strict=True)]

    def rows(self, ids: Sequence[str]) -> Array:
        """Return the tasks' targets: numbers as they are, and classes as indices into `classes`."""
        if self.kind == "numbers":
            return np.array([self.ids[id] for id in ids], float)
        return np.array([list(map(list.index, self.classes, self.ids[id])) for id in ids])

    def as_numbers(self, rows: Array) -> Array:
        if self.kind == "numbers":
            return rows
        return np.hstack([np.eye(len(own))[y] for own, y in zip(self.classes, rows.T, strict=True)])

    def label(self, row: Array) -> Label:
        if self.kind == "numbers":
            return tuple(row.tolist())
        values = [own[code] for own, code in zip(self.classes, row, strict=True)]
        if self.kind == "tags":
            return Tags(tag for tag, has in zip(self.tags, values, strict=True) if has)
        return tuple(values) if self.kind == "parts" else values[0]

    def named(self, column: int, by_code: Mapping[int, Array]) -> dict[Label, Array]:
        """Key a column's weights by the tag, by the class, or for a part by (column, value)."""
        found = {self.classes[column][code]: each for code, each in by_code.items()}
        if self.kind == "tags":
            return {self.tags[column]: found[True]}
        return {(column, name): x for name, x in found.items()} if self.kind == "parts" else found


def targets_of(
    tables: Sequence[Collection[str]], labels: Labels, *, regression: bool, folds: int, whole: bool
) -> Targets:
    """Turn labels into targets, leaving out any with fewer tasks than there are folds."""
    own = {id: labels[id] for table in tables for id in table}
    if regression:
        return Targets("numbers", numbers_of(own))
    least = 1 if tables[1:] or whole else folds
    if any(isinstance(label, Tags) for label in own.values()):
        counts = Counter(tag for id in tables[-1] for tag in names_in(own[id]))
        tags = sorted(tag for tag, n in counts.items() if least <= n <= len(tables[-1]) - least)
        if len(tags) < len(counts):
            _leave_out(sorted(counts.keys() - set(tags)), least, enough=bool(tags))
        return Targets(
            "tags", {id: [t in names_in(x) for t in tags] for id, x in own.items()}, tags
        )
    if whole:
        parts = {id: label for id, label in own.items() if isinstance(label, tuple)}
        if len(parts) < len(own) or len(set(map(len, parts.values()))) > 1:
            raise RulevecError(
                "a class that is held out cannot be named; give labels of equally many parts, "
                "such as (from, to), or numbers with regression"
            )
        return Targets("parts", parts)
    classes = Counter(own[id] for id in tables[-1])
    if unseen := sorted({str(own[id]) for id in tables[0] if own[id] not in classes}):
        warn(f"fit_on lacks {counted(len(unseen), 'label')}, so it cannot name {some(unseen)}")
    if rare := [label for label, count in classes.items() if count < least]:
        _leave_out(list(map(str, rare)), folds, enough=len(classes) - len(rare) >= 2)
    return Targets("class", {id: [label] for id, label in own.items() if label not in rare})


def _leave_out(names: list[str], folds: int, *, enough: bool) -> None:
    cause = f"{counted(len(names), 'label')} with too few tasks for {folds} folds ({some(names)})"
    if not enough:
        raise RulevecError(
            f"there are {cause}; use fewer folds, fit on another table, or ask for regression"
        )
    warn(f"left out {cause}")


def numbers_of(labels: Labels) -> dict[str, list[float]]:
    rows: dict[str, list[float]] = {}
    for id, label in labels.items():
        try:
            row = np.array(label, float).reshape(-1)
        except ValueError:
            row = np.array([np.nan])
        uneven = rows and len(row) != len(next(iter(rows.values())))
        if isinstance(label, Tags) or not np.isfinite(row).all() or uneven:
            raise RulevecError(
                f"task {id!r} has the label {label!r}, but regression needs equally many "
                "numbers for each task, written like -1.5; FILE:COLUMN picks a column of a table"
            )
        rows[id] = row.tolist()
    return rows

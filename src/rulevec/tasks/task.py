"""Pairs, tasks and sets of tasks."""

import difflib
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any, cast, overload

from numpy.typing import ArrayLike

from rulevec.arguments import expect
from rulevec.display import PICTURED, Figure, Gallery, Heading, Part
from rulevec.display.notebook import Displayed
from rulevec.errors import ArgumentError, RulevecError
from rulevec.tasks.grid import MAX_SIDE, Grid, as_grid

# A task's rule or concept: a name, several names, or the numbers of a parametric rule.
Label = str | float | tuple[str | float, ...]
Labels = Mapping[str, Label]


class Tags(tuple[str, ...]):
    """A label of several independent names. The task counts under each of them."""

    def __str__(self) -> str:
        return ", ".join(self)


def names_in(label: Label) -> tuple[str, ...]:
    """Name the groups in which a task with this label is counted."""
    if isinstance(label, Tags):
        return label
    return (", ".join(map(str, label)) if type(label) is tuple else str(label),)


@dataclass(frozen=True, init=False, slots=True)
class Pair:
    """An input and its output. A test pair's output is None when the answer is unknown."""

    input: Grid
    output: Grid | None

    def __init__(self, input: Grid | ArrayLike, output: Grid | ArrayLike | None = None) -> None:
        for name, rows in (("input", input), ("output", output)):
            ready = isinstance(rows, Grid) or (name == "output" and rows is None)
            object.__setattr__(self, name, rows if ready else as_grid(rows, name))  # type: ignore[arg-type]

    @property
    def grids(self) -> list[Grid]:
        return [self.input] if self.output is None else [self.input, self.output]

    def to_json(self) -> dict[str, Any]:
        answer = {} if self.output is None else {"output": self.output.tolist()}
        return {"input": self.input.tolist(), **answer}


@dataclass(frozen=True, init=False, repr=False)
class Task(Displayed):
    """Demonstrations of one rule (`train`), and the inputs to apply it to (`test`)."""

    id: str
    train: tuple[Pair, ...]
    test: tuple[Pair, ...]

    def __init__(self, id: str, train: Iterable[Pair], test: Iterable[Pair] = ()) -> None:
        object.__setattr__(self, "id", id)
        object.__setattr__(self, "train", tuple(_items(train, "train")))
        object.__setattr__(self, "test", tuple(_items(test, "test")))
        if not isinstance(id, str) or not all(isinstance(p, Pair) for p in self.train + self.test):
            raise RulevecError("a task is made of a text id, and train and test: lists of Pair")
        if not self.train:
            raise RulevecError("train: a task needs at least one demonstration")
        for index, pair in enumerate(self.train):
            if pair.output is None:
                raise RulevecError(f"train[{index}]: a demonstration needs an output")

    @property
    def has_answers(self) -> bool:
        return bool(self.test) and all(pair.output is not None for pair in self.test)

    def without_answers(self) -> "Task":
        return Task(self.id, self.train, (Pair(pair.input) for pair in self.test))

    def to_json(self) -> dict[str, Any]:
        """Return the task in ARC's own JSON layout."""
        return {
            "train": [pair.to_json() for pair in self.train],
            "test": [pair.to_json() for pair in self.test],
        }

    def __repr__(self) -> str:
        return f"<Task {self.id!r}: {len(self.train)} train, {len(self.test)} test>"

    def display(self) -> Iterator[Part]:
        train = [Figure([f"train {n}"], pair.grids) for n, pair in enumerate(self.train)]
        test = [Figure([f"test {n}"], pair.grids) for n, pair in enumerate(self.test)]
        yield from (Heading(self.id), Gallery(train + test))


@dataclass(frozen=True)
class Demonstrations:
    """All that fitting may see of a task: neither its id nor its test pairs."""

    pairs: tuple[tuple[Grid, Grid], ...]

    @classmethod
    def of(cls, task: Task, longest_side: int = MAX_SIDE) -> "Demonstrations":
        """Take a task's demonstrations, except those with a side longer than `longest_side`."""
        pairs = [(p.input, p.output) for p in task.train if p.output is not None]
        return cls(tuple((x, y) for x, y in pairs if max(*x.shape, *y.shape) <= longest_side))

    @classmethod
    def read(cls, pairs: Any) -> "Demonstrations":
        """Accept a task, a list of `Pair`s, or a list of (input, output) tuples."""
        pairs = _from_arckit(pairs)
        if isinstance(pairs, Task):
            return cls.of(pairs)
        given = [p.grids if isinstance(p, Pair) else p for p in _items(pairs, "pairs")]
        if not given or not all(isinstance(p, tuple | list) and len(p) == 2 for p in given):
            raise ArgumentError(
                "pairs must be a task, or hold at least one Pair or (input, output)"
            )
        return cls(tuple((as_grid(x, "pairs"), as_grid(y, "pairs")) for x, y in given))

    def sorted(self) -> "Demonstrations":
        """Put the pairs in an order that depends on their content alone."""
        return Demonstrations(tuple(sorted(self.pairs)))

    def as_task(self, id: str) -> Task:
        return Task(id, starmap(Pair, self.pairs))

    @cached_property
    def fingerprint(self) -> str:
        content = [(grid.shape, grid.cells) for pair in self.pairs for grid in pair]
        return hashlib.sha256(repr(content).encode()).hexdigest()


class TaskSet(Displayed):
    """Tasks with distinct ids, in order. Index it by id, position or slice; iterate for tasks."""

    def __init__(self, tasks: Iterable[Task], labels: Mapping[str, Label] | None = None) -> None:
        self._tasks: dict[str, Task] = {}
        for task in map(_from_arckit, _items(tasks, "tasks")):
            if not isinstance(task, Task):
                raise ArgumentError(f"tasks: expected a Task, not {task!r:.30}; see load_tasks")
            if task.id in self._tasks:
                raise RulevecError(f"two tasks have the id {task.id!r}; rename one")
            self._tasks[task.id] = task
        expect("labels", labels, Mapping | None)
        self.labels = {id: label for id, label in (labels or {}).items() if id in self._tasks}

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(self._tasks)

    @overload
    def __getitem__(self, key: str | int) -> Task: ...
    @overload
    def __getitem__(self, key: slice) -> "TaskSet": ...
    def __getitem__(self, key: str | int | slice) -> "Task | TaskSet":
        if isinstance(key, slice):
            return TaskSet(list(self)[key], self.labels)
        if not isinstance(key, str):
            return list(self)[key]
        if key not in self._tasks:
            close = difflib.get_close_matches(key, self._tasks, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise RulevecError(f"no task has the id {key!r}{hint}")
        return self._tasks[key]

    def __contains__(self, key: object) -> bool:
        return self._tasks.get(key.id) == key if isinstance(key, Task) else key in self._tasks

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks.values())

    def __len__(self) -> int:
        return len(self._tasks)

    def __repr__(self) -> str:
        return f"<TaskSet of {len(self)} tasks>"

    def display(self) -> Iterator[Part]:
        yield f"{len(self)} tasks, beginning with:"
        for task in self[:PICTURED]:
            yield from task.display()


def as_tasks(tasks: Task | Iterable[Task]) -> TaskSet:
    if isinstance(tasks, str | os.PathLike):
        raise ArgumentError(f"expected tasks, not a name; pass load_tasks({str(tasks)!r})")
    if isinstance(tasks, TaskSet):
        return tasks
    tasks = _from_arckit(tasks)
    return TaskSet([tasks] if isinstance(tasks, Task) else tasks)


def one_task(value: Any) -> Task:
    task = _from_arckit(value)
    if not isinstance(task, Task):
        raise ArgumentError(f"task: expected one Task, not {task!r:.30}; pick one with tasks[id]")
    return task


def _items(values: Any, name: str) -> Iterator[Any]:
    try:
        return iter(cast(Iterable[Any], values))
    except TypeError:
        raise ArgumentError(f"{name} must be a list, not {type(values).__name__}") from None


def _from_arckit(value: Any) -> Any:
    """Convert an arckit task to a `Task`, and return anything else as it is."""
    arckit = sys.modules.get("arckit")  # slow to import, and already loaded if `value` is its task
    if arckit and isinstance(value, arckit.Task):
        return Task(value.id, starmap(Pair, value.train), starmap(Pair, value.test))
    return value

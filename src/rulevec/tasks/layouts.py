"""Recognising tasks in parsed JSON, in the layouts that people bring."""

from typing import Any

from rulevec.errors import RulevecError, at
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Pair, Task

MAX_PAIRS = 10_000

_TRAIN_KEYS = ("train", "fewshots")
_TEST_KEYS = ("test", "question")
PAIR_KEYS = _TRAIN_KEYS + _TEST_KEYS
_ID_KEYS = ("id", "task_id")


class Parser:
    """Turns JSON values into tasks, and counts the `null` cells that it read as black."""

    def __init__(self) -> None:
        self.null_cells = 0

    def tasks(self, value: Any, name: str) -> list[Task]:
        """Every task in one file's content. `name` is the id of a task that stands alone."""
        if _has(value, PAIR_KEYS) and not _is_table(value):
            return [self.task(value, name)]
        if isinstance(value, list) and value:
            if _has(value[0], ("input", "output")):
                return [self.task({"train": value}, name)]
            return self._records(value, name)
        if _is_table(value):
            if all(key in ("train", "eval") and _is_table(part) for key, part in value.items()):
                return [task for part in value.values() for task in self._table(part)]
            return self._table(value)
        if _is_solutions(value):
            raise RulevecError(
                "holds answers or attempts but no tasks; give the challenges file instead "
                "(a solutions file beside it is read with it)"
            )
        raise RulevecError('no task here; a task is an object with "train" and "test" lists')

    def _table(self, value: dict[str, Any]) -> list[Task]:
        tasks = []
        for id, task in value.items():
            with at(f"task {id!r}"):
                tasks.append(self.task(task, id))
        return tasks

    def _records(self, records: list[Any], name: str) -> list[Task]:
        tasks = []
        for index, record in enumerate(records):
            with at(f"record {index}"):
                id = field(record, _ID_KEYS)
                if id is None:
                    id = name if len(records) == 1 else f"{name}-{index}"
                tasks.append(self.task(record, str(id)))
        return tasks

    def task(self, value: Any, id: str) -> Task:
        train, test = field(value, _TRAIN_KEYS), field(value, _TEST_KEYS)
        if train is None:
            raise RulevecError('no "train" list of demonstrations')
        return Task(id, self._pairs(train, "train"), self._pairs(test or [], "test"))

    def _pairs(self, values: Any, part: str) -> list[Pair]:
        if not isinstance(values, list):
            raise RulevecError(f"{part}: expected a list of pairs")
        if len(values) > MAX_PAIRS:
            raise RulevecError(f"{part}: {len(values):,} pairs is over the limit of {MAX_PAIRS:,}")
        pairs = []
        for index, value in enumerate(values):
            source, target = field(value, ("input",)), field(value, ("output",))
            if source is None:
                raise RulevecError(f'{part}[{index}]: a pair is an object with an "input" grid')
            unanswered = target is None or (part == "test" and target in ([], [[]]))
            pairs.append(
                Pair(
                    self.grid(source, f"{part}[{index}].input"),
                    None if unanswered else self.grid(target, f"{part}[{index}].output"),
                )
            )
        return pairs

    def grid(self, rows: Any, place: str) -> Grid:
        if isinstance(rows, list):
            rows = [self._blacken(row) for row in rows]
        with at(place, ", "):
            return Grid(rows)

    def _blacken(self, row: Any) -> Any:
        """The Mini-ARC editor exports untouched cells as `null`."""
        if not isinstance(row, list) or None not in row:
            return row
        self.null_cells += row.count(None)
        return [0 if cell is None else cell for cell in row]

    def with_answers(self, tasks: list[Task], solutions: Any) -> list[Task]:
        """Fill in test outputs from a Kaggle solutions file, `{id: [grid, …]}`."""
        if not _is_solutions(solutions):
            raise RulevecError("a solutions file maps each task id to a list of grids")
        answered = []
        for task in tasks:
            grids = solutions.get(task.id)
            if grids is None:
                answered.append(task)
                continue
            with at(f"task {task.id!r}"):
                if len(grids) != len(task.test):
                    raise RulevecError(f"{len(grids)} answers for {len(task.test)} test inputs")
                answers = [self.grid(grid, f"answer {index}") for index, grid in enumerate(grids)]
            test = (Pair(p.input, answer) for p, answer in zip(task.test, answers, strict=True))
            answered.append(Task(task.id, task.train, test))
        return answered


def _is_solutions(value: Any) -> bool:
    return isinstance(value, dict) and {type(item) for item in value.values()} == {list}


def _is_table(value: Any) -> bool:
    """Whether `value` maps ids to objects, as a set of tasks does and a single task does not."""
    return isinstance(value, dict) and {type(item) for item in value.values()} == {dict}


def _has(value: Any, keys: tuple[str, ...]) -> bool:
    return field(value, keys) is not None


def field(value: Any, keys: tuple[str, ...]) -> Any:
    """The value under the first of `keys` that is present, in any letter case."""
    if not isinstance(value, dict):
        return None
    lowered = {key.strip().lower(): item for key, item in value.items()}
    return next((lowered[key] for key in keys if key in lowered), None)

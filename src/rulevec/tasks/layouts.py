"""Recognising tasks in parsed JSON, in the layouts that people bring."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from rulevec.errors import RulevecError, at, counted
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Pair, Task

MAX_PAIRS = 10_000

_TRAIN_KEYS = ("train", "fewshots", "examples")
_TEST_KEYS = ("test", "question")
PAIR_KEYS = _TRAIN_KEYS + _TEST_KEYS
TASK_KEYS = ("data", "task", "task_json")
_ID_KEYS = ("id", "task_id")
_RULE_KEY = re.compile(
    r"(?i)(rule|transform(ation)?|(sub_?)?task|program|operation|concept)s?(_?(id|name|suite|type))?"
)


class Parser:
    """Turns JSON values into tasks, and counts what it changed or left out."""

    def __init__(self, extra_pairs: bool = False) -> None:
        self.extra_pairs, self.null_cells = extra_pairs, 0
        self.left_out: Counter[str] = Counter()  # pairs, by their key
        self.rule_keys: set[str] = set()

    def warnings(self) -> list[str]:
        found = [f"read {self.null_cells} null cells as black (0)"] if self.null_cells else []
        remedy = "pack, pretrain and overlap use them with --extra-pairs"
        for key, count in self.left_out.items():
            found.append(f"left out {counted(count, 'pair')} under {key!r}; {remedy}")
        return found + [f"made a task for each value of {key!r}" for key in sorted(self.rule_keys)]

    def tasks(self, value: Any, name: str) -> list[Task]:
        """Every task in one file's content. `name` is the id of a task that stands alone."""
        if _has(value, PAIR_KEYS) and not _is_table(value):
            return [self.task(value, name)]
        if _is_wrapped(value):
            return self._records([value], name)
        if pairs := _bare_pairs(value):
            return self._by_rule(pairs, name)
        if isinstance(value, list) and value:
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

    def _by_rule(self, pairs: list[Any], name: str) -> list[Task]:
        """One task, unless the pairs name several rules, as in COGITAO and IPARC."""
        keys = [key for key in pairs[0] if _RULE_KEY.fullmatch(key.strip())]
        for key in sorted(keys, key=lambda key: key.lower().startswith("task")):
            groups = defaultdict(list)
            for pair in pairs:
                rule = field(pair, (key.strip().lower(),))
                groups["+".join(map(str, rule if isinstance(rule, list) else [rule]))].append(pair)
            numbers_pairs = key.lower().startswith("task") and len(groups) == len(pairs)
            if len(groups) > 1 and not numbers_pairs:
                self.rule_keys.add(key)
                return self._table({f"{name}-{rule}": {"train": x} for rule, x in groups.items()})
        return [self.task({"train": pairs}, name)]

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
                if _is_wrapped(record):
                    id = without_json(str(field(record, ("name",)))) if id is None else id
                    record = field(record, TASK_KEYS)
                if id is None:
                    id = name if len(records) == 1 else f"{name}-{index}"
                tasks.append(self.task(record, str(id)))
        return tasks

    def task(self, value: Any, id: str) -> Task:
        train, test = field(value, _TRAIN_KEYS), field(value, _TEST_KEYS)
        if train is None:
            raise RulevecError('no "train" list of demonstrations')
        if test is None and _has(value, ("test_input",)):
            answer = field(value, ("expected_output", "test_output"))
            test = [{"input": field(value, ("test_input",)), "output": answer}]
        shown = self._pairs(train, "train")
        for key, more in value.items():
            if more is not train and more is not test and _is_pairs(more):
                if self.extra_pairs:
                    shown += self._pairs(more, key)
                else:
                    self.left_out[key] += len(more)
        return Task(id, shown, self._pairs(test or [], "test"))

    def _pairs(self, values: Any, part: str) -> list[Pair]:
        if not isinstance(values, list):
            raise RulevecError(f"{part}: expected a list of pairs")
        if len(values) > MAX_PAIRS:
            raise RulevecError(f"{part}: {len(values):,} pairs is over the limit of {MAX_PAIRS:,}")
        pairs = []
        for index, value in enumerate(values):
            source, target = field(value, ("input",)), field(value, ("output",))
            if isinstance(value, list) and len(value) == 2:
                source, target = value
            if source is None:
                raise RulevecError(f'{part}[{index}]: a pair is an object with an "input" grid')
            unanswered = target is None or (part == "test" and target in ([], [[]]))
            source = self.grid(source, f"{part}[{index}].input")
            target = None if unanswered else self.grid(target, f"{part}[{index}].output")
            pairs.append(Pair(source, target))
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


def resembles_tasks(value: Any) -> bool:
    """Whether `value` was meant to hold tasks, however faulty."""

    def is_task(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        pairs = [field(value, (key,)) for key in PAIR_KEYS]
        nested = (isinstance(p, list | dict) and (not p or _has_grid(p)) for p in pairs)
        return any(nested) or (_is_wrapped(value) and is_task(field(value, TASK_KEYS)))

    return is_task(value) or any(map(is_task, _inner(value))) or _is_pairs(_bare_pairs(value))


def _inner(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def without_json(name: str) -> str:
    return name[:-5] if name.lower().endswith(".json") else name


def _has_grid(value: Any, depth: int = 5) -> bool:
    """Whether a list of lists lies somewhere inside."""
    if isinstance(value, list) and any(isinstance(item, list) for item in value):
        return True
    return depth > 0 and any(_has_grid(item, depth - 1) for item in _inner(value))


def _is_pairs(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(field(value[0], ("input",)), list)


def _bare_pairs(value: Any) -> list[Any]:
    """Those of no task: a list of them, also under `pairs`, or a single one."""
    listed = [value] if _is_pairs([value]) else field(value, ("pairs",)) or value
    has_pairs = isinstance(listed, list) and listed and _has(listed[0], ("input", "output"))
    return listed if has_pairs else []


def _is_wrapped(value: Any) -> bool:
    """A record of a name and a task."""
    return (
        isinstance(field(value, ("name", *_ID_KEYS)), str | int)
        and not _has(value, PAIR_KEYS)
        and _has(field(value, TASK_KEYS), PAIR_KEYS)
    )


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
    lowered = {str(key).strip().lower(): item for key, item in value.items()}
    return next((lowered[key] for key in keys if key in lowered), None)

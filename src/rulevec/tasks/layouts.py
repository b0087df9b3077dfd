"""Recognising tasks in parsed JSON, in the layouts that people bring."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rulevec.errors import RulevecError, at, counted
from rulevec.storage.files import parse_json
from rulevec.tasks.grid import Grid
from rulevec.tasks.rows import group_rows
from rulevec.tasks.task import Pair, Task

MAX_PAIRS = 10_000

_TRAIN_KEYS = ("train", "fewshots", "examples")
_TEST_KEYS = ("test", "question")
_PAIR_KEYS = _TRAIN_KEYS + _TEST_KEYS
_ID_KEYS = ("id", "task_id")
_PROMPT_KEYS = ("prompt", "question", "messages", "conversations", "instruction", "input")
_JSON_TEXT = re.compile(r'\s*(\{\s*"|\[\s*[\[\]{])')
_GRID_TEXT = re.compile(r"\[\s*\[\s*\d|\d\s?\d[ \r]*\n *\d")


class Parser:
    """Turns JSON values into tasks, and counts what it changed or left out."""

    def __init__(self, extra_pairs: bool = False) -> None:
        self.extra_pairs, self.null_cells = extra_pairs, 0
        self.left_out: Counter[str] = Counter()  # how many pairs under each unused key
        self.rule_keys: set[str] = set()
        self.labels: dict[str, str] = {}  # by id, of the tasks that have a "label"

    def warnings(self) -> list[str]:
        found = [f"read {self.null_cells} null cells as black (0)"] if self.null_cells else []
        remedy = "pack, pretrain and overlap use them with --extra-pairs"
        for key, count in self.left_out.items():
            found.append(f"left out {counted(count, 'pair')} under {key!r}; {remedy}")
        return found + [f"made a task for each value of {key!r}" for key in sorted(self.rule_keys)]

    def tasks(self, value: Any, name: str) -> list[Task]:
        """Read every task in one file's content. `name` is the id of a task that stands alone."""
        value = list(map(_decoded, value)) if isinstance(value, list) else _decoded(value)
        if _has(value, _PAIR_KEYS) and not _is_table(value):
            return [self.task(value, name)]
        if _has_id(value) and _wrapped(value):
            return self._records([value], name)
        if pairs := _bare_pairs(value):
            _refuse_prompt([field(pairs[0], (key,)) for key in _PROMPT_KEYS])
            tasks, rule_keys = group_rows(pairs, name)
            self.rule_keys.update(rule_keys)
            return [self.task(tasks[name], name)] if list(tasks) == [name] else self._table(tasks)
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
        _refuse_prompt(value)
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
                if inner := _wrapped(record):
                    if id is None and _has_id(record):
                        id = without_json(str(field(record, ("name",))))
                    record = inner
                if id is None:
                    id = name if len(records) == 1 else f"{name}-{index}"
                tasks.append(self.task(record, str(id)))
        return tasks

    def task(self, value: Any, id: str) -> Task:
        train, test = field(value, _TRAIN_KEYS), field(value, _TEST_KEYS)
        if train is None:
            _refuse_prompt(value)
            raise RulevecError('no "train" list of demonstrations')
        if test is None and _has(value, ("test_input",)):
            answer = field(value, ("expected_output", "test_output"))
            test = [{"input": field(value, ("test_input",)), "output": answer}]
        if isinstance(label := field(value, ("label",)), str) and label.strip():
            self.labels[id] = label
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
    """Whether `value` was meant to hold tasks, however faulty they are."""

    def is_task(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        pairs = [field(value, (key,)) for key in _PAIR_KEYS]
        nested = (isinstance(p, list | dict) and (not p or _has_grid(p)) for p in pairs)
        return any(nested) or (_has_id(value) and is_task(_wrapped(value)))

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
    """Find pairs that are in no task: a list of them, a list under `pairs`, or a single one."""
    listed = [value] if _is_pairs([value]) else field(value, ("pairs",)) or value
    has_pairs = isinstance(listed, list) and listed and _has(listed[0], ("input", "output"))
    return listed if has_pairs else []


def _has_id(record: Any) -> bool:
    return isinstance(field(record, (*_ID_KEYS, "name")), str | int)


def _wrapped(record: Any) -> Any:
    """Find the task that a record holds in one of its fields, or return None."""
    if not isinstance(record, dict) or _has(record, _TRAIN_KEYS):
        return None
    inner = [value for value in record.values() if _has_grid(field(value, _PAIR_KEYS))]
    if len(inner) > 1:
        return field(record, ("data", "task", "task_json"))
    return inner[0] if inner else None


def _decoded(record: Any) -> Any:
    """Parse the fields that hold JSON as text, which is how tables store nested values."""
    if not isinstance(record, dict):
        return record
    decoded = dict(record)
    for key, value in record.items():
        is_text = key.strip().lower() in (*_ID_KEYS, "name")
        if isinstance(value, str) and _JSON_TEXT.match(value) and not is_text:
            try:
                decoded[key] = parse_json(value, f"the text under {key!r}")
            except RulevecError:
                if '"input"' in value:  # other text, such as a prompt, may only begin like JSON
                    raise
    return decoded


def _refuse_prompt(value: Any) -> None:
    """Refuse a record whose grids are written out in a language model's prompt."""
    if isinstance(value, str) and _GRID_TEXT.search(value):
        raise RulevecError(
            "the grids are inside text, as in a prompt, where demonstrations and tests cannot be "
            "told apart; give the tasks that the prompts were made from"
        )
    for item in _inner(value):
        _refuse_prompt(item)


def _is_solutions(value: Any) -> bool:
    return isinstance(value, dict) and {type(item) for item in value.values()} == {list}


def _is_table(value: Any) -> bool:
    """Whether `value` maps ids to objects, as a set of tasks does and a single task does not."""
    return isinstance(value, dict) and {type(item) for item in value.values()} == {dict}


def _has(value: Any, keys: tuple[str, ...]) -> bool:
    return field(value, keys) is not None


def field(value: Any, keys: tuple[str, ...]) -> Any:
    """Return the value under the first of `keys` that is present, in any letter case."""
    if not isinstance(value, dict):
        return None
    lowered = {str(key).strip().lower(): item for key, item in value.items()}
    return next((lowered[key] for key in keys if key in lowered), None)

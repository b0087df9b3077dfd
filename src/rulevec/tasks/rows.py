"""Tables with one pair in each row: which task a row belongs to, and whether it is a test."""

import re
from collections import defaultdict
from typing import Any

from rulevec.errors import RulevecError

Row = dict[str, Any]

_TASK_WORDS = ("task", "puzzle", "problem")
_TASK_KEY = re.compile(
    r"(arc_|source_|original_)?(task|puzzle|problem)(_?(id|idx|index|hash|name))?"
    r"|(file_?)?name|file|(arc_)?id"
)
_RULE_KEY = re.compile(
    r"(rule|transform(ation)?|(sub_?)?task|puzzle|problem|program|operation|concept)s?"
    r"(_?(id|name|suite|type))?"
)
_TRAIN_SPLIT = re.compile(r"(train(ing)?|demo(nstration)?|example|support)s?([ _-]?\d+)?")
_TEST_SPLIT = re.compile(
    r"(test(ing)?|query|eval(uation)?|val(id(ation)?)?|dev|held.?out)s?([ _-]?\d+)?"
)


def group_rows(rows: list[Any], name: str) -> tuple[dict[str, Row], list[str]]:
    """Return the tasks by id, in ARC's layout, and the keys that told rules apart.

    `name` is the id of the task if the rows state none.
    """
    notes = [_notes(row) for row in rows]
    columns = {key: [note.get(key, "") for note in notes] for key in _keys(notes)}
    id_key = _id_key(columns)
    ids, rule_keys = columns[id_key] if id_key else [name] * len(rows), []
    for key, values in columns.items():
        finer = [f"{id}-{value}" for id, value in zip(ids, values, strict=True)]
        numbers_rows = _TASK_KEY.fullmatch(key) and len(set(values)) == len(values)
        if _RULE_KEY.fullmatch(key) and len(set(finer)) > len(set(ids)) and not numbers_rows:
            ids = finer
            rule_keys.append(key)
    if not id_key and not rule_keys:
        _check_one_task(columns)
    _check_roles(columns)
    members = defaultdict(list)
    for id, row, note in zip(ids, rows, notes, strict=True):
        members[id].append((row, note))
    return {id: _split(id, each) for id, each in members.items()}, rule_keys


def _notes(row: Any) -> dict[str, str]:
    """Collect what a row says beside its grids, also inside an object such as `metadata`."""
    if not isinstance(row, dict):
        return {}
    found: dict[str, str] = {}
    for key, value in row.items():
        key = re.sub(r"[ -]", "_", key.strip().lower())
        if isinstance(value, dict):
            found = _notes(value) | found
        elif key not in ("input", "output") and value is not None:
            found[key] = "+".join(map(str, value)) if isinstance(value, list) else str(value)
    return found


def _keys(notes: list[dict[str, str]]) -> list[str]:
    """List every key, with those that speak of a task before a plain `id` or `name`."""
    keys = dict.fromkeys(key for note in notes for key in note)
    return sorted(keys, key=lambda key: not key.startswith(_TASK_WORDS))


def _id_key(columns: dict[str, list[str]]) -> str | None:
    """Find the key that holds the task's id, which several rows share."""
    for key, values in columns.items():
        if not _TASK_KEY.fullmatch(key) or len(set(values)) == len(values):
            continue
        # A plain `id` or `name` may also count the rows of each task, or name the whole table.
        are_names = len(set(values)) > 1 and not all(map(str.isdigit, values))
        if are_names or key.endswith(("_id", "idx", "index")):
            if not all(values):
                raise RulevecError(f"record {values.index('')} has no {key!r}, unlike the others")
            return key
    return None


def _check_one_task(columns: dict[str, list[str]]) -> None:
    """Refuse rows whose ids do more than count them, such as `alder_0`, `alder_1` and `birch_0`."""
    for key, values in columns.items():
        if not _TASK_KEY.fullmatch(key):
            is_id = key.endswith(("_id", "uid", "_key", "group"))
            is_several = is_id and 1 < len(set(values)) < len(values)
        elif key.startswith(_TASK_WORDS):
            is_several = len({value.rstrip("0123456789") for value in values}) > 1
        else:
            stems = {re.sub(r"[\W_]\d+$", "", value) for value in values}
            is_several = 1 < len(stems) < len(values)
        if is_several:
            raise RulevecError(
                f"by their {key!r}, these pairs belong to several tasks; give all the rows of a "
                'task the same "task_id"'
            )


def _check_roles(columns: dict[str, list[str]]) -> None:
    """Where some rows are marked as demonstrations, a row with an unknown mark might be a test."""
    for key, values in columns.items():
        marks = {value.strip().lower() for value in values if value}
        others = {mark for mark in marks if not _TRAIN_SPLIT.fullmatch(mark)}
        unknown = {mark for mark in others if not _TEST_SPLIT.fullmatch(mark)}
        if unknown and others != marks and not _holds_names(key):
            raise RulevecError(
                f"{key!r} marks some rows as {min(unknown)!r:.30}, which could mean a "
                'demonstration or a test; write "train" or "test"'
            )


def _split(id: str, members: list[tuple[Any, dict[str, str]]]) -> Row:
    """Sort one task's rows into demonstrations and tests."""
    marks = [{key for key, value in note.items() if _is_test(key, value)} for _, note in members]
    # A mark that all rows have names the set that the task is from, and not the role of a pair.
    shared = set.intersection(*marks)
    test = [row for (row, _), keys in zip(members, marks, strict=True) if keys - shared]
    if shared and not test:
        raise RulevecError(
            f"task {id!r} has no demonstration, as {min(shared)!r} marks all its rows as tests; "
            'mark the demonstrations as "train"'
        )
    train = [row for (row, _), keys in zip(members, marks, strict=True) if not keys - shared]
    return {"train": train, "test": test}


def _is_test(key: str, value: str) -> bool:
    value = value.strip().lower()
    flag = re.fullmatch(r"(?:is_?)?(test|train|demo(?:nstration)?)", key)
    if flag and value in ("true", "false", "1", "0"):
        return (value in ("true", "1")) == (flag[1] == "test")
    return not _holds_names(key) and bool(_TEST_SPLIT.fullmatch(value))


def _holds_names(key: str) -> bool:
    """A task or a rule may be called "test", so its name says nothing about a row's role."""
    return bool(_RULE_KEY.fullmatch(key) or _TASK_KEY.fullmatch(key))

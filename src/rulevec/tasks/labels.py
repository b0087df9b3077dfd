"""Labels of tasks: from a table, from JSON, from folder names, or those of a named set."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize

from rulevec.arguments import public
from rulevec.errors import RulevecError, at, counted, some, warn
from rulevec.storage.files import decode, read_bytes, read_json
from rulevec.storage.tables import Table, read_table
from rulevec.tasks.label_sets import LABEL_SETS, load_label_set, read_script
from rulevec.tasks.layouts import resembles_tasks, without_json
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Label, Tags, names_in

_ID_HEADINGS = ("id", "task", "taskid", "taskname")
_TABLE = re.compile(r"(?is)(.*\.(?:csv|tsv|txt|xlsx?|ods))(?::(.*))?")  # FILE or FILE:COLUMN
_NUMBER = re.compile(r"[-+\u2212]?[\d.,]*\d([eE][-+]?\d+)?")


@public
def load_labels(source: str | os.PathLike[str]) -> dict[str, Label]:
    """Load labels by task id, from a table, from JSON, or from any tasks that have labels.

    `categories` and `tags` name people's labels for ARC-AGI-1, which are fetched on first use.
    A table needs a column `id`. `FILE:COLUMN` or `FILE:COLUMN,COLUMN` says where the label is;
    otherwise it is in the column `label`, or else in all the others. A task with several rows
    has all their labels, as tags.
    """
    path = Path(source).expanduser()
    is_json = path.suffix.lower() == ".json" and not os.path.isdir(path)
    if isinstance(source, str) and source in LABEL_SETS and not any(path.glob("*/*.json*")):
        labels = load_label_set(source)
    elif path.suffix.lower() == ".js":
        labels = read_script(path)
    elif (table := _TABLE.fullmatch(os.fspath(source))) and not os.path.isdir(path):
        labels = _read_table(Path(table[1]).expanduser(), table[2])
    elif is_json and not resembles_tasks(content := read_json(path)):
        with at(str(path)):
            labels = _gathered(_from_json(content))
    else:
        labels = {id: _tidy(label) for id, label in load_tasks(source).labels.items()}
    if not labels:
        raise RulevecError(
            f"{source} has no labels; give a table of ids and labels, or a folder for each label"
        )
    _warn_of_lookalikes(labels, source)
    return labels


def _warn_of_lookalikes(labels: Mapping[str, Label], source: object) -> None:
    spellings = defaultdict(set)
    for name in {name for label in labels.values() for name in names_in(label)}:
        spellings[normalize("NFKC", name).casefold().rstrip(".\0")].add(name)
    alike = [" and ".join(map(repr, sorted(x))) for x in spellings.values() if len(x) > 1]
    if alike:
        warn(f"{source}: these labels look alike, but count as different: {some(sorted(alike))}")


def warn_of_unmatched(labels: Mapping[str, Label], ids: Collection[str]) -> None:
    known = set(ids)
    if unmatched := [str(id) for id in labels if id not in known]:
        count = counted(len(unmatched), "id")
        warn(f"left out the labels of {count} that no task has: {some(unmatched)}")


def _tidy(label: Label) -> Label:
    """Normalise spaces and accents, so that names that look the same are equal."""
    if isinstance(label, tuple):
        return type(label)(map(_tidy, label))  # type: ignore[arg-type]
    return " ".join(normalize("NFC", label).split()) if isinstance(label, str) else label


def _gathered(rows: Iterable[tuple[str, Label]]) -> dict[str, Label]:
    found: dict[str, set[Label]] = defaultdict(set)
    for id, label in rows:
        found[without_json(id)].add(_tidy(label))
    for id, labels in found.items():
        if len(labels) > 1 and not all(isinstance(label, str) for label in labels):
            raise RulevecError(f"{id!r} has a second label, and only names can be several")
    return {id: Tags(sorted(map(str, x))) if len(x) > 1 else x.pop() for id, x in found.items()}


def _read_table(path: Path, column: str | None) -> dict[str, Label]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise RulevecError(f"{path} is a workbook; save the sheet with the labels as CSV")
    text = decode(read_bytes(path), str(path))
    with at(str(path)):
        return _gathered(_from_table(text, path, column))


def _from_table(text: str, path: Path, column: str | None) -> list[tuple[str, Label]]:
    def is_heading(names: list[str]) -> bool:
        return sum(map(bool, names)) > 1 and not set(names).isdisjoint(_ID_HEADINGS)

    table = read_table(text, is_heading, ",;\t|")
    if table is None:
        raise RulevecError('no row of headings; it needs "id" and a column for the label')
    id_column, columns = _columns(table, column)
    rows = [(n, row[id_column], [row[c] for c in columns]) for n, row in table.rows]
    rows = [row for row in rows if any(row[2])]
    if unnamed := [number for number, id, _ in rows if not id]:
        raise RulevecError(f"row {unnamed[0]} has a label but no id")
    # A number's meaning depends on its column, so a row with an empty cell cannot be used.
    numeric = all(_NUMBER.fullmatch(cell) for _, _, cells in rows for cell in cells if cell)
    if gaps := [id for _, id, cells in rows if numeric and not all(cells)]:
        warn(f"{path}: left out {counted(len(gaps), 'row')} with an empty number: {some(gaps)}")
    parts = [(id, tuple(filter(None, cells))) for _, id, cells in rows if all(cells) or not numeric]
    return [(id, label[0] if len(label) == 1 else label) for id, label in parts]


def _columns(table: Table, chosen: str | None) -> tuple[int, list[int]]:
    """Find the id's column and the label's. File names under `task_name` win over other ids."""
    names = table.headings
    ids = [names.index(name) for name in _ID_HEADINGS if name in names]
    cells = [row[ids[-1]] for _, row in table.rows]
    by_file = names[ids[-1]] == "taskname" and any(cell != without_json(cell) for cell in cells)
    ids = ids[::-1] if by_file else ids[:1]
    if chosen is not None or "label" in names:
        return ids[0], _named_columns(names, "label" if chosen is None else chosen)
    used = [c for c, name in enumerate(names) if name and any(row[c] for _, row in table.rows)]
    return ids[0], [column for column in used if column not in ids]


def _named_columns(headings: list[str], chosen: str) -> list[int]:
    """Match names as `read_table` writes headings: by their letters and digits, in any case."""
    whole, *parts = ("".join(filter(str.isalnum, x.lower())) for x in (chosen, *chosen.split(",")))
    names = [whole] if whole in headings else parts
    for name in names:
        if not name or headings.count(name) != 1:
            cause = "several columns" if name and name in headings else "no column"
            listed = some(list(filter(None, headings)), 12)
            raise RulevecError(f"it has {cause} named {name!r}; its columns are {listed}")
    return [headings.index(name) for name in names]


def _from_json(content: Any) -> list[tuple[str, Label]]:
    """Read `{id: label}` or `{label: [ids]}`, or `{id: [tags]}` if the keys are ARC's ids."""
    values = list(content.values()) if isinstance(content, dict) else [{}]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if not all(item is None or isinstance(item, str | int | float) for item in items):
        raise RulevecError("has no labels; expected {id: label} or {label: [ids]}")
    by_id = all(re.fullmatch("[0-9a-f]{8}", without_json(key)) for key in content)
    are_lists = all(isinstance(v, list) for v in values) and all(isinstance(i, str) for i in items)
    if are_lists and not by_id:
        return [(id.strip(), name) for name in content for id in content[name]]
    rows: list[tuple[str, Label]] = []
    for id, value in content.items():
        parts = value if isinstance(value, list) else [] if value is None else [value]
        if None in parts:
            raise RulevecError(f"the label of {id!r} has a null among its parts")
        if all(isinstance(part, str) for part in parts):
            rows += [(id.strip(), part) for part in parts if part.strip()]
        else:
            rows.append((id.strip(), tuple(parts) if isinstance(value, list) else value))
    return rows

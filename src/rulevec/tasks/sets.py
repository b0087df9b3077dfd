"""Named sets, and the `TASKS` argument that names a set or a path and perhaps some ids."""

import os
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, get_args

from rulevec.arguments import public
from rulevec.errors import RulevecError, at
from rulevec.storage.files import decode, parse_json, read_bytes, read_json
from rulevec.tasks.datasets import DATASETS, cached, load_dataset
from rulevec.tasks.files import read_tasks
from rulevec.tasks.generated import Family, generate, rule_family
from rulevec.tasks.grid import Grid, trusted_grid
from rulevec.tasks.layouts import without_json
from rulevec.tasks.packs import read_pack
from rulevec.tasks.task import Pair, Task, TaskSet

# arckit's version and split. The version is spelled out because arckit's default moves.
_ARC = {
    "arc1/train": ("arcagi", "train"),
    "arc1/eval": ("arcagi", "eval"),
    "arc2/train": ("arcagi2", "train"),
    "arc2/eval": ("arcagi2", "eval"),
}
_GENERATED = [f"{family}/{split}" for family in get_args(Family) for split in ("train", "test")]
_CLEAN = "arc2/clean"
# These two training tasks share pairs with ARC-AGI-1 evaluation and ConceptARC, under other ids.
_SHARING = ("caa06a1f", "ea786f4a")
BUILT_IN = (*_ARC, _CLEAN, *_GENERATED)
NAMED_SETS = (*BUILT_IN, *DATASETS)
PUBLIC = (*_ARC, "conceptarc", "mini-arc")
"""The sets that a library covers. If several have a task with the same id, the first counts."""


@public
def load_tasks(source: str | os.PathLike[str], *, extra_pairs: bool = False) -> TaskSet:
    """Load a named set, a file, a folder or a zip; `SOURCE:ID,ID` picks tasks from it.

    So does `SOURCE:@FILE`, where the file has an id on each line, or a JSON list of ids.
    With `extra_pairs`, pairs under a task's other keys, such as `arc-gen`, join its demonstrations.

    >>> load_tasks("arc1/eval:27f8ce4f,5b6cbef5").ids
    ('27f8ce4f', '5b6cbef5')
    """
    if not isinstance(source, str):
        return read_tasks(Path(source), extra_pairs=extra_pairs)
    name, ids = split_source(source)
    if name in NAMED_SETS:
        tasks = load_dataset(name) if name in DATASETS else _built_in(name)
    else:
        tasks = read_tasks(Path(name).expanduser(), extra_pairs=extra_pairs)
    with at(name):
        return tasks if ids is None else _pick(tasks, ids)


def split_source(source: str) -> tuple[str, str | None]:
    """Split `SOURCE:IDS` into its two parts, either of which may contain colons too."""
    cuts = [len(source), *(i for i in reversed(range(len(source))) if source[i] == ":")]
    for cut in cuts:
        name = source[:cut]
        if name in NAMED_SETS or os.path.exists(os.path.expanduser(name)):
            return name, None if cut == len(source) else source[cut + 1 :]
    raise RulevecError(
        f"{source!r} is neither a file, a folder nor a named set; `rulevec data` lists the "
        "sets, and SET:ID names one task"
    )


def tasks_at_hand(name: str | None) -> TaskSet:
    """Load a named set if that needs no download, and otherwise return an empty set."""
    if name in DATASETS:
        with suppress(RulevecError):  # a damaged copy counts as absent
            return read_pack(cached(name))
    return _built_in(name) if name in BUILT_IN else TaskSet([])


def load_grids(source: str) -> list[Grid]:
    """Load one grid from JSON text or a JSON file, or else the test inputs of tasks."""
    path, rows = Path(source).expanduser(), None
    if os.path.isfile(path):
        rows = read_json(path) if path.suffix.lower() in (".json", ".txt") else None
    elif source.lstrip().startswith("["):
        rows, source = parse_json(source, "the grid"), "the grid"
    if isinstance(rows, list) and not any(isinstance(row, dict) for row in rows):
        with at(source, ", "):
            return [Grid(rows)]
    if grids := [pair.input for task in load_tasks(source) for pair in task.test]:
        return grids
    raise RulevecError(f"{source}: no test inputs; give a grid such as [[0,1],[1,0]]")


def _listed_ids(path: Path) -> list[str]:
    """Read a JSON list of ids, or a text with one on each line."""
    text = decode(read_bytes(path), str(path))
    if text.lstrip().startswith("["):
        ids = [str(id) for id in parse_json(text, str(path))]
    else:
        ids = [id for line in text.splitlines() if (id := line.strip(' \t,"'))]
    if not ids:
        raise RulevecError(f"{path} names no task; give one id on each line")
    return ids


def _pick(tasks: TaskSet, ids: str) -> TaskSet:
    """Pick by `@FILE` or `ID,ID`. A comma that is part of an id does not separate."""
    if ids.startswith("@") and ids.split(",")[0] not in tasks:
        listed = _listed_ids(Path(ids[1:]).expanduser())
        ids = ",".join(id if id in tasks else without_json(id) for id in listed)
    parts = ids.split(",")
    longest = 1 + max(id.count(",") for id in tasks.ids)
    picked = []
    while parts:
        count = next((n for n in range(longest, 1, -1) if ",".join(parts[:n]) in tasks), 1)
        id, parts = ",".join(parts[:count]), parts[count:]
        picked.append(tasks[id if id in tasks else id.strip()])
    return TaskSet(dict.fromkeys(picked), tasks.labels)


@cache
def _built_in(name: str) -> TaskSet:
    if name in _GENERATED:
        family, split = name.split("/")
        rules = rule_family(family, split)  # type: ignore[arg-type]
        return generate(rules, split=split, tasks=1 if split == "train" else 10)
    if name == _CLEAN:
        scored = {*_built_in("arc1/eval").ids, *_built_in("arc2/eval").ids, *_SHARING}
        return TaskSet(task for task in _built_in("arc2/train") if task.id not in scored)
    version, split = _ARC[name]
    raw = _arckit(version)[split]
    return TaskSet(
        Task(id, map(_pair, raw[id]["train"]), map(_pair, raw[id]["test"])) for id in sorted(raw)
    )


@cache
def _arckit(version: str) -> Any:
    from arckit.data import get_data_json  # slow to import

    with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # it leaks a file
        return get_data_json(version)


def _pair(raw: dict[str, list[list[int]]]) -> Pair:
    """ARC's own files need no checks, which would add a second to every command."""
    source, target = (
        trusted_grid((len(rows), len(rows[0])), b"".join(map(bytes, rows)))
        for rows in (raw["input"], raw["output"])
    )
    return Pair(source, target)

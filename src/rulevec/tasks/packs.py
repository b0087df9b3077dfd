"""The pack: a task set as one small file that loads without parsing JSON."""

import io
import json
import os
import zipfile
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

import numpy as np

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.storage.files import check_replaceable, check_size, head, write_bytes
from rulevec.storage.formats import Format
from rulevec.tasks.grid import COLOURS, MAX_SIDE, trusted_grid
from rulevec.tasks.task import Pair, Task, TaskSet, as_tasks

PACK, SUFFIX = Format("rulevec-pack", 1, "make or fetch it again"), ".pack"
_INDEX = "pack.json"


@public
def save_pack(tasks: Task | Iterable[Task], path: str | os.PathLike[str]) -> None:
    """Write tasks and their labels to a `.pack` file, which `load_tasks` reads."""
    tasks, path = as_tasks(tasks), Path(path)
    if path.suffix != SUFFIX:
        raise RulevecError(f"{path}: the name of a pack must end in {SUFFIX}")
    check_replaceable(path, "a pack", lambda other: _INDEX.encode() in head(other))
    write_pack(tasks, path)


def write_pack(tasks: TaskSet, path: Path) -> None:
    entries = [
        {"id": t.id, "train": len(t.train), "test": len(t.test), "label": tasks.labels.get(t.id)}
        for t in tasks
    ]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr(_INDEX, json.dumps(PACK.stamped({"tasks": entries})))
        for number, task in enumerate(tasks):
            grids = [grid for pair in task.train + task.test for grid in (pair.input, pair.output)]
            shapes = np.array([grid.shape if grid else (0, 0) for grid in grids], "<u2")
            archive.writestr(str(number), shapes.tobytes() + b"".join(g.cells for g in grids if g))
    write_bytes(path, buffer.getvalue())


def read_pack(path: Path) -> TaskSet:
    with PACK.intact(path):
        archive = zipfile.ZipFile(path)
    with archive:
        for member in archive.infolist():
            check_size(member.file_size, f"{path}/{member.filename}")
        with PACK.opened(path, lambda: json.loads(archive.read(_INDEX))) as index:
            tasks = [
                _task(archive.read(str(number)), entry["id"], entry["train"], entry["test"])
                for number, entry in enumerate(index["tasks"])
            ]
            labels = {e["id"]: e["label"] for e in index["tasks"] if e["label"] is not None}
    return TaskSet(tasks, {id: tuple(x) if isinstance(x, list) else x for id, x in labels.items()})


def _task(data: bytes, id: str, train: int, test: int) -> Task:
    shapes = np.frombuffer(data, "<u2", count=4 * (train + test)).reshape(-1, 2)
    ends = list(accumulate(shapes.prod(axis=1).tolist(), initial=shapes.nbytes))
    cells = np.frombuffer(data, np.uint8, offset=shapes.nbytes)
    if ends[-1] != len(data) or cells.max() >= COLOURS or shapes.max() > MAX_SIDE:
        raise ValueError("the cells do not match the shapes")
    grids = [
        trusted_grid((height, width), data[start:end])
        for (height, width), start, end in zip(shapes.tolist(), ends, ends[1:], strict=False)
    ]
    pairs = [Pair(x, y if y.cells else None) for x, y in zip(grids[::2], grids[1::2], strict=True)]
    return Task(id, pairs[:train], pairs[train:])

"""Reading tasks from a file, a folder or a zip."""

import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from rulevec.errors import RulevecError, RulevecWarning, at, needs_extra
from rulevec.storage.files import check_size, decode, explained, parse_json, read_bytes
from rulevec.tasks.layouts import PAIR_KEYS, Parser
from rulevec.tasks.packs import SUFFIX, read_pack
from rulevec.tasks.task import Task, TaskSet

# Files by path, each with the function that reads it.
Files = Mapping[PurePath, Callable[[], bytes]]


def read_tasks(path: Path, within: str | None = None) -> TaskSet:
    """The tasks of a file or pack, or of every such file in a folder or zip.

    If a folder named `within` is inside, only that is read.
    """
    with explained("read", path):
        if path.is_dir():
            found = [p.relative_to(path) for p in path.rglob("*") if p.is_file()]
            paths = {path / name for name in _task_files(found, within)}
        elif path.suffix == SUFFIX:
            return read_pack(path)
        elif path.suffix.lower() == ".zip":
            return _read_zip(path, within)
        else:
            paths = {path, *filter(Path.is_file, [Path(_solutions_of(path))])}
        return _read({p: partial(read_bytes, p) for p in paths}, path)


def _read_zip(path: Path, within: str | None) -> TaskSet:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePath(member.filename): member for member in archive.infolist()}
            chosen = {path / name: members[name] for name in _task_files(members, within)}
            for name, member in chosen.items():
                check_size(member.file_size, str(name))
            return _read({name: partial(archive.read, m) for name, m in chosen.items()}, path)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise RulevecError(f"{path}: not a readable zip ({error})") from error


def _task_files(names: Iterable[PurePath], within: str | None) -> list[PurePath]:
    found = list(filter(_is_task_file, names))
    return [name for name in found if within in name.parts] or found


def _is_task_file(path: PurePath) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    kaggle_sample = path.name == "sample_submission.json"
    return (
        path.suffix.lower() in (".json", ".jsonl", ".parquet") and not hidden and not kaggle_sample
    )


def _solutions_of(path: PurePath) -> PurePath:
    """Kaggle keeps the answers to `X_challenges.json` in `X_solutions.json`."""
    return path.with_name(path.name.replace("challenges", "solutions"))


def _read(files: Files, source: Path) -> TaskSet:
    parser = Parser()
    solutions = {p: s for p in files if (s := _solutions_of(p)) != p and s in files}
    tasks: dict[str, Task] = {}
    origins: dict[str, PurePath] = {}
    for path in sorted(files.keys() - solutions.values()):
        content = _parse(files[path](), path)
        with at(str(path)):
            found = parser.tasks(content, path.stem)
        if path in solutions:
            answers = _parse(files[solutions[path]](), solutions[path])
            with at(str(solutions[path])):
                found = parser.with_answers(found, answers)
        for task in found:
            # Kaggle's folder holds some tasks twice, once without their answers.
            other = tasks.get(task.id, task)
            if task not in (other, other.without_answers()) and other != task.without_answers():
                raise RulevecError(
                    f"{path}: the id {task.id!r} is also used in {origins[task.id]}, for a "
                    "different task; rename one"
                )
            if other in (task, task.without_answers()):
                tasks[task.id], origins[task.id] = task, path
    if not tasks:
        raise RulevecError(f"{source}: holds no .json, .jsonl or .parquet task files")
    if parser.null_cells:
        message = f"{source}: read {parser.null_cells} null cells as black (0)"
        warnings.warn(message, RulevecWarning, stacklevel=2)
    folders = {id: path.parent.name for id, path in origins.items()}
    return TaskSet(tasks.values(), folders if len(set(folders.values())) > 1 else None)


def _parse(data: bytes, path: PurePath) -> Any:
    if path.suffix.lower() == ".parquet":
        return _parquet(data, path)
    if path.suffix.lower() != ".jsonl":
        return parse_json(decode(data, str(path)), str(path))
    lines = decode(data, str(path)).split("\n")
    return [
        parse_json(line, str(path), first_line=number)
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]


def _parquet(data: bytes, path: PurePath) -> Any:
    """A row for each task, as on Hugging Face. A column of pairs may also hold them as JSON."""
    with at(str(path)), needs_extra("parquet"):
        import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        columns = [group.column(n) for group in groups for n in range(group.num_columns)]
        # Compression can hide any size. A cell would take two bytes as JSON.
        check_size(
            sum(max(2 * c.num_values, c.total_uncompressed_size) for c in columns), str(path)
        )
        rows = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise RulevecError(f"{path}: not a readable Parquet file; save it again") from error
    for number, row in enumerate(rows):
        for name, cell in row.items():
            if name.lower() in PAIR_KEYS and isinstance(cell, str):
                row[name] = parse_json(cell, f"{path}: record {number}, {name}")
    return rows

"""Reading tasks from a file, a folder or a zip."""

import os
import re
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from rulevec.errors import RulevecError, at, counted, needs_extra, some, warn
from rulevec.storage.archives import Files, files_at, unzipped
from rulevec.storage.files import check_items, check_size, decode, parse_json, read_bytes
from rulevec.tasks.layouts import PAIR_KEYS, Parser, resembles_tasks
from rulevec.tasks.packs import SUFFIX, read_pack
from rulevec.tasks.task import Task, TaskSet

_SUFFIXES = (".json", ".jsonl", ".parquet")


def read_tasks(path: Path, within: str | None = None, *, extra_pairs: bool = False) -> TaskSet:
    """The tasks of a file or pack, or of every such file in a folder or zip.

    If a folder named `within` is inside, only that is read.
    """
    if path.suffix == SUFFIX and not os.path.isdir(path):
        return read_pack(path)
    with files_at(path, _SUFFIXES, within) as found:
        wanted = (each for each in found if each.name != "sample_submission.json" or each == path)
        files = {each: found[each] for each in wanted}
        answers = _solutions_of(path) if os.path.isfile(path) else path
        if answers != path and os.path.isfile(answers):
            files |= unzipped({answers: partial(read_bytes, Path(answers))})
        return _read(files, path, Parser(extra_pairs))


def _solutions_of(path: PurePath) -> PurePath:
    """Kaggle keeps the answers to `X_challenges.json` in `X_solutions.json`."""
    return path.with_name(path.name.replace("challenges", "solutions"))


def _read(files: Files, source: Path, parser: Parser) -> TaskSet:
    solutions = {p: s for p in files if (s := _solutions_of(p)) != p and s in files}
    tasks: dict[str, Task] = {}
    origins: dict[str, PurePath] = {}
    strays: dict[PurePath, RulevecError] = {}
    for path in sorted(files.keys() - solutions.values()):
        data, content = files[path](), None
        try:
            content = _parse(data, path)
            with at(str(path)):
                found = parser.tasks(content, path.stem)
        except RulevecError as error:
            if _is_faulty_task(data, content, path):
                raise
            strays[path] = error
            continue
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
        empty = RulevecError(f"{source}: holds no .json, .jsonl or .parquet task files")
        raise next(iter(strays.values()), empty)
    if strays:
        names = some([path.name for path in strays])
        warn(f"{source}: skipped {counted(len(strays), 'file')} without tasks: {names}")
    for message in parser.warnings():
        warn(f"{source}: {message}")
    folders = {id: path.parent.name for id, path in origins.items()}
    return TaskSet(tasks.values(), folders if len(set(folders.values())) > 1 else None)


def _is_faulty_task(data: bytes, content: Any, path: PurePath) -> bool:
    """As opposed to other JSON, which a clone of a repository also holds."""
    if content is not None:
        return resembles_tasks(content)
    letters = data.replace(b"\0", b"").lower()  # whatever its encoding
    has_keys = re.search(rb"\b(input|output|train)\W{0,3}:", letters)
    return path.suffix.lower() == ".parquet" or bool(has_keys) or not letters.strip()


def _parse(data: bytes, path: PurePath) -> Any:
    if path.suffix.lower() == ".parquet":
        return _parquet(data, path)
    if path.suffix.lower() != ".jsonl":
        return parse_json(decode(data, str(path)), str(path))
    text = decode(data, str(path))
    check_items(text, str(path), lines=True)
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [parse_json(line, str(path), first_line=n) for n, line in lines if line.strip()]


def _parquet(data: bytes, path: PurePath) -> Any:
    """A row for each task, as on Hugging Face. A column of pairs may also hold them as JSON."""
    with at(str(path)), needs_extra("parquet"):
        import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        columns = [group.column(n) for group in groups for n in range(group.num_columns)]
        # Compression can hide any size. A cell would take two bytes as JSON.
        sizes = (max(2 * c.num_values, c.total_uncompressed_size) for c in columns)
        check_size(sum(sizes), str(path))
        rows = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise RulevecError(f"{path}: not a readable Parquet file; save it again") from error
    for number, row in enumerate(rows):
        for name, cell in row.items():
            if name.lower() in PAIR_KEYS and isinstance(cell, str):
                row[name] = parse_json(cell, f"{path}: record {number}, {name}")
    return rows

"""Reading tasks from a file, a folder or a zip."""

import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from rulevec.errors import RulevecError, at, counted, needs_extra, some, warn
from rulevec.storage.archives import Files, files_at, unzipped, without_gz
from rulevec.storage.files import check_items, check_size, decode, parse_json, read_bytes
from rulevec.tasks.layouts import Parser, resembles_tasks
from rulevec.tasks.packs import SUFFIX, read_pack
from rulevec.tasks.task import Task, TaskSet

_SUFFIXES = (".json", ".jsonl", ".parquet")
_UNREAD = {
    ".csv": "a CSV table; convert it to JSON Lines, with one task on each line",
    ".tsv": "a TSV table; convert it to JSON Lines, with one task on each line",
    ".xlsx": "a workbook; convert it to JSON Lines, with one task on each line",
    ".arrow": "an Arrow dataset; convert it with the to_parquet of Hugging Face's datasets",
    ".npy": "tokens in .npy arrays, as TRM and HRM build them; give the JSON that they came from",
}
_DATASET_PARTS = ("data-*-of-*.arrow", "*__inputs.npy")
# JSON Lines: two objects, one below the other.
_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")


def read_tasks(path: Path, within: str | None = None, *, extra_pairs: bool = False) -> TaskSet:
    """Read the tasks of a file or a pack, or of every task file in a folder or zip.

    If a folder named `within` is inside, only that is read.
    """
    if path.suffix == SUFFIX and not os.path.isdir(path):
        return read_pack(path)
    with files_at(path, (*_SUFFIXES, *_UNREAD), within) as found:
        files = {each: read for each, read in found.items() if _is_wanted(each, path)}
        answers = _solutions_of(path) if os.path.isfile(path) else path
        if answers != path and os.path.isfile(answers):
            files |= unzipped({answers: partial(read_bytes, Path(answers))})
        return _read(files, path, Parser(extra_pairs))


def _is_wanted(file: PurePath, source: Path) -> bool:
    """Whether to read `file`. Arrow and token datasets are refused, as their JSON lacks tasks."""
    kind, is_named = _UNREAD.get(file.suffix.lower()), file == without_gz(source)
    if kind and (is_named or any(map(file.match, _DATASET_PARTS))):
        raise RulevecError(f"{file}: tasks cannot be read from {kind}")
    return is_named or not (kind or file.name == "sample_submission.json")


def _solutions_of(path: PurePath) -> PurePath:
    """Kaggle keeps the answers to `X_challenges.json` in `X_solutions.json`."""
    return path.with_name(path.name.replace("challenges", "solutions"))


def _read(files: Files, source: Path, parser: Parser) -> TaskSet:
    solutions = {p: s for p in files if (s := _solutions_of(p)) != p and s in files}
    read: list[tuple[Task, PurePath]] = []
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
        read += [(task, path) for task in found]
    if not read:
        empty = RulevecError(f"{source}: holds no .json, .jsonl or .parquet task files")
        raise next(iter(strays.values()), empty)
    if strays:
        names = some([path.name for path in strays])
        warn(f"{source}: skipped {counted(len(strays), 'file')} without tasks: {names}")
    for message in parser.warnings():
        warn(f"{source}: {message}")
    tasks = _distinct(read, source)
    folders = {task.id: path.parent.name for task, path in tasks}
    labels = folders if len(set(folders.values())) > 1 else parser.labels
    return TaskSet((task for task, _ in tasks), labels)


def _distinct(read: list[tuple[Task, PurePath]], source: Path) -> list[tuple[Task, PurePath]]:
    """Keep each task once. Where folders reuse a file's name, the folder becomes part of the id."""
    versions: dict[str, list[tuple[Task, PurePath]]] = defaultdict(list)
    for task, path in read:
        # Kaggle's folder holds some tasks twice, once without their answers.
        others = versions[task.id]
        if not any(task == other.without_answers() != other for other, _ in others):
            others[:] = [each for each in others if each[0] not in (task, task.without_answers())]
            others.append((task, path))
    found: dict[str, tuple[Task, PurePath]] = {}
    for id, namesakes in versions.items():
        for task, path in namesakes:
            if len(namesakes) > 1 and id == path.stem:
                name = path.relative_to(source).with_name(id).as_posix()
                task = Task(name, task.train, task.test)
            if task.id in found:
                raise RulevecError(
                    f"{path}: the id {task.id!r} is also used in {found[task.id][1]}, for a "
                    "different task; rename one"
                )
            found[task.id] = task, path
    return list(found.values())


def _is_faulty_task(data: bytes, content: Any, path: PurePath) -> bool:
    """Tell a broken task, which is an error, from a repository's other JSON, which is skipped."""
    if content is not None:
        return resembles_tasks(content)
    letters = data.replace(b"\0", b"").lower()  # UTF-16 and UTF-32 pad ASCII with zero bytes
    has_keys = re.search(rb"\b(input|output|train)\W{0,3}:", letters)
    return path.suffix.lower() == ".parquet" or bool(has_keys) or not letters.strip()


def _parse(data: bytes, path: PurePath) -> Any:
    if path.suffix.lower() == ".parquet":
        return _parquet(data, path)
    text = decode(data, str(path))
    is_named_lines = path.suffix.lower() == ".jsonl" and not text.lstrip().startswith("[")
    if not is_named_lines and not _LINES.match(text):
        return parse_json(text, str(path))
    check_items(text, str(path), lines=True)
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [parse_json(line, str(path), first_line=n) for n, line in lines if line.strip()]


def _parquet(data: bytes, path: PurePath) -> Any:
    """Read the rows of a Parquet file, in which Hugging Face keeps its datasets."""
    with at(str(path)), needs_extra("parquet"):
        import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        columns = [group.column(n) for group in groups for n in range(group.num_columns)]
        # Compression can hide any size. A cell would take two bytes as JSON.
        sizes = (max(2 * c.num_values, c.total_uncompressed_size) for c in columns)
        check_size(sum(sizes), str(path))
        return file.read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise RulevecError(f"{path}: not a readable Parquet file; save it again") from error

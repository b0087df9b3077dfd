"""Folders in the cache, for work that the user gave no `--out`."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import rulevec
from rulevec.engine.processor import in_precision
from rulevec.errors import RulevecError, warn
from rulevec.model.backbones import is_as_built
from rulevec.model.model import Model
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.code import hash_source
from rulevec.runner.store import RESULTS, file_name
from rulevec.storage.cache import LAST_USED, cache_folder, is_spare
from rulevec.storage.files import read_bytes, read_json, remove, write_bytes
from rulevec.storage.folders import locked
from rulevec.tasks.layouts import Parser
from rulevec.tasks.task import Task, TaskSet

MAX_BYTES = 2 * 2**30
"""Beyond this size, the folders that were used longest ago are deleted."""

_CHANGE_NO_RESULT = {"workers", "scheduler", "progress", "top", *ONLY_ROUNDING}


def spare_folder(
    command: str, source: str, model: Model, tasks: TaskSet, options: Mapping[str, Any]
) -> Path:
    """Return a folder to give as `out`, which holds all that the cache has for these tasks.

    The same command, settings and `source` of tasks get the same folder. Results of tasks that
    have changed or left the set are removed from it, and those that the same command found for
    another set are copied in.
    """
    work = f"{command}-{_hash_work(model, options)}"
    folder = cache_folder() / "runs" / f"{work}-{_hash(source)[:8]}"
    try:
        write_bytes(folder / LAST_USED, b"")
    except RulevecError as error:
        folder = Path(tempfile.mkdtemp(prefix=f"rulevec-{command}-"))
        (folder / LAST_USED).touch()
        warn(f"{error}; set RULEVEC_CACHE to a folder that you can write to")
        return folder
    wanted = {file_name(task.id): task for task in tasks}
    with locked(folder):
        for path in folder.rglob("*.json"):  # the command writes its other files again
            if not _holds(path, wanted.get(path.name)):
                remove(path)
        for other in folder.parent.glob(f"{work}-*/{RESULTS}/*.json"):
            path = folder / RESULTS / other.name
            if not path.exists() and _holds(other, wanted.get(path.name)):
                write_bytes(path, read_bytes(other))
        _prune(folder.parent)
    return folder


def _hash_work(model: Model, options: Mapping[str, Any]) -> str:
    """Hash all that a result depends on besides its task. That includes rulevec's own source."""
    if not is_as_built(model.backbone):  # work by a user's code is never reused
        return uuid.uuid4().hex[:12]
    chosen = {**model.defaults, **options}
    precision = in_precision(model, chosen.get("precision", "auto")).precision
    settings = sorted(item for item in chosen.items() if item[0] not in _CHANGE_NO_RESULT)
    table, source = model.embeddings, hash_source(Path(rulevec.__file__))
    vectors = hashlib.sha256(table.vectors.tobytes()).hexdigest()
    about = (table.backbone, vectors, model.calibration, model.device.type, precision)
    return _hash((source, about, settings))[:12]


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _holds(path: Path, task: Task | None) -> bool:
    """Whether the file is an intact result of `task`. Test answers play no part in a fit."""
    if task is None:
        return False
    with suppress(RulevecError, LookupError, TypeError):
        stored = Parser().task(read_json(path)["task"], task.id)
        return stored.without_answers() == task.without_answers()
    return False


def _prune(runs: Path) -> None:
    """Delete the folders that were used longest ago, except those that a command is using."""
    sizes = {}
    for folder in filter(is_spare, runs.iterdir()):
        with suppress(OSError):  # another command may be deleting it
            last_used = (folder / LAST_USED).stat().st_mtime
            sizes[last_used, folder] = sum(path.stat().st_size for path in folder.rglob("*"))
    total = 0
    for (_, folder), size in sorted(sizes.items(), reverse=True):
        total += size
        if total > MAX_BYTES:
            with suppress(RulevecError), locked(folder):
                shutil.rmtree(folder, ignore_errors=True)

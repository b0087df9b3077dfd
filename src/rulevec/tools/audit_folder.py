"""The files of an audit's folder. `audit` writes them, and `similar` and the report read them."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from rulevec.checkpoints import bundled
from rulevec.errors import RulevecError
from rulevec.model.model import Model
from rulevec.runner.results import Result
from rulevec.runner.store import Store
from rulevec.storage.formats import Content, Format
from rulevec.tasks.task import Task

AUDIT, AUDIT_FILE = Format("rulevec-audit", 3, "restore it, or delete the folder"), "audit.json"
AUDITED, AUDITED_FILE = Format("rulevec-audited", 1, "resume the audit"), "audited.json"
FINDING = Format("rulevec-finding", 4, "delete it and resume the audit to redo its task")


def is_audit(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(path, AUDIT_FILE).expanduser())


def digest(task: Task) -> str:
    return hashlib.sha256(json.dumps(task.to_json()).encode()).hexdigest()


def read_examined(
    folder: Path, model: Model, parse: Callable[[Task, Content], Result]
) -> dict[str, Result]:
    """Read the examined tasks of the latest set, or all tasks if the folder records no set."""
    with AUDIT.read(folder / AUDIT_FILE) as manifest:
        backbone = manifest["backbone"]
    if backbone != model.embeddings.backbone[:12]:
        name = bundled.name_of(backbone) or "another model"
        raise RulevecError(f"{folder} was audited with {name}; name it with --model")
    stored = Store(folder, FINDING).read(parse).results
    found = {id: each for id, each in stored.items() if not each.error}
    if os.path.exists(folder / AUDITED_FILE):
        with AUDITED.read(folder / AUDITED_FILE) as audited:
            current = {(id, entry["sha256"]) for id, entry in audited["tasks"].items()}
        found = {id: each for id, each in found.items() if (id, digest(each.task)) in current}
    if not found:
        raise RulevecError(f"{folder} holds no examined task yet; resume the audit")
    return found

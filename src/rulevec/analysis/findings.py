"""An audit's folder: a manifest, and one atomically written file for each examined task."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rulevec.analysis.verdicts import Explanation
from rulevec.config.settings import ADDED
from rulevec.errors import RulevecError
from rulevec.results.folder import RESULTS, file_name, intact
from rulevec.results.run import Result, path_from_json, path_to_json
from rulevec.storage.files import read_versioned, write_json
from rulevec.storage.folders import check_same, claimed
from rulevec.tasks.layouts import Parser
from rulevec.tasks.task import Task

FORMAT, VERSION, MANIFEST = "rulevec-audit", 1, "audit.json"
FINDING_FORMAT, FINDING_VERSION = "rulevec-finding", 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding(Result):
    """The part of a task's audit that takes time."""

    explanation: Explanation


@contextmanager
def open_audit(folder: Path, identity: Mapping[str, Any]) -> Iterator[None]:
    with claimed(folder, MANIFEST):
        if not (folder / MANIFEST).exists():
            write_json(folder / MANIFEST, {"format": FORMAT, "version": VERSION, **identity})
        found = read_versioned(folder / MANIFEST, FORMAT, VERSION)
        check_same(folder, ADDED | found, identity, {"token_budget"})
        yield


def write_finding(folder: Path, finding: Finding) -> None:
    assert finding.vectors is not None
    data = {
        "format": FINDING_FORMAT,
        "version": FINDING_VERSION,
        "id": finding.task.id,
        "task": finding.task.to_json(),
        "vectors": finding.vectors.tolist(),
        "path": path_to_json(finding.path),
        "explanation": finding.explanation.to_json(),
    }
    write_json(folder / RESULTS / file_name(finding.task.id), data)


def read_finding(folder: Path, task: Task) -> Finding | None:
    """None if the task is new, or has been changed since."""
    path = folder / RESULTS / file_name(task.id)
    found = _read(path) if os.path.exists(path) else None
    return found if found and found.task == task else None


def read_audit(folder: Path, backbone: str) -> dict[str, Finding]:
    """Every task that has been examined in `folder`, by id."""
    if read_versioned(folder / MANIFEST, FORMAT, VERSION).get("backbone") != backbone[:12]:
        raise RulevecError(f"{folder} was audited with another model; name it with --model")
    found = {each.task.id: each for each in map(_read, (folder / RESULTS).glob("[!.]*.json"))}
    if not found:
        raise RulevecError(f"{folder} holds no examined task yet; resume the audit")
    return dict(sorted(found.items()))


def _read(path: Path) -> Finding:
    with intact(path, "delete it and resume the audit to redo its task"):
        data = read_versioned(path, FINDING_FORMAT, FINDING_VERSION)
        vectors = np.array(data["vectors"], np.float32)
        return Finding(
            task=Parser().task(data["task"], data["id"]),
            vectors=vectors,
            path=path_from_json(data, vectors.shape[-1]),
            explanation=Explanation.from_json(data["explanation"]),
        )

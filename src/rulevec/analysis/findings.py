"""An audit's folder: a manifest, and one atomically written file for each examined task."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rulevec.analysis.audits import Copies
from rulevec.analysis.verdicts import Explanation
from rulevec.config.settings import ADDED
from rulevec.errors import RulevecError
from rulevec.results.folder import RESULTS, file_name, intact
from rulevec.results.run import Result, path_from_json, path_to_json
from rulevec.storage.files import read_versioned, write_json
from rulevec.storage.folders import Behaviour, check_behaviour, check_same, claimed
from rulevec.tasks.layouts import Parser
from rulevec.tasks.overlap import Overlap
from rulevec.tasks.task import Task, TaskSet

FORMAT, VERSION, MANIFEST = "rulevec-audit", 2, "audit.json"
FINDING_FORMAT, FINDING_VERSION = "rulevec-finding", 1
SET_FORMAT, SET_VERSION, SET = "rulevec-audited", 1, "audited.json"


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding(Result):
    """The part of a task's audit that takes time."""

    explanation: Explanation


@contextmanager
def open_audit(folder: Path, identity: Mapping[str, Any], behaviour: Behaviour) -> Iterator[None]:
    with claimed(folder, MANIFEST):
        if not (folder / MANIFEST).exists():
            content = {**identity, "behaviour": behaviour}
            write_json(folder / MANIFEST, {"format": FORMAT, "version": VERSION, **content})
        found = read_versioned(folder / MANIFEST, FORMAT, VERSION)
        check_same(folder, ADDED | found, identity, {"token_budget"})
        check_behaviour(folder, found.get("behaviour", {}), behaviour)
        yield


def write_set(folder: Path, tasks: TaskSet, copies: Mapping[str, Copies]) -> None:
    """Say which tasks the audit is now of. The findings of others stay, in case they come back."""
    entries = {
        task.id: {
            "sha256": _digest(task),
            "public_copies": copies[task.id].public,
            "copies_within": list(map(asdict, copies[task.id].within)),
        }
        for task in tasks
    }
    write_json(folder / SET, {"format": SET_FORMAT, "version": SET_VERSION, "tasks": entries})


def _digest(task: Task) -> str:
    return hashlib.sha256(json.dumps(task.to_json()).encode()).hexdigest()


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


def read_audit(folder: Path, backbone: str) -> tuple[dict[str, Finding], dict[str, Copies]]:
    """By id, the examined tasks of its latest set, and their copies if the folder records them."""
    if read_versioned(folder / MANIFEST, FORMAT, VERSION).get("backbone") != backbone[:12]:
        raise RulevecError(f"{folder} was audited with another model; name it with --model")
    found = {each.task.id: each for each in map(_read, (folder / RESULTS).glob("[!.]*.json"))}
    copies = {}
    if os.path.exists(folder / SET):
        with intact(folder / SET, "resume the audit to write it again"):
            entries = read_versioned(folder / SET, SET_FORMAT, SET_VERSION)["tasks"]
            current = {(id, entry["sha256"]) for id, entry in entries.items()}
            found = {id: each for id, each in found.items() if (id, _digest(each.task)) in current}
            for id, entry in entries.items():
                within = tuple(Overlap(**each) for each in entry["copies_within"])
                copies[id] = Copies(tuple(entry["public_copies"]), within)
    if not found:
        raise RulevecError(f"{folder} holds no examined task yet; resume the audit")
    return dict(sorted(found.items())), copies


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

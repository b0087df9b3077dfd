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
from rulevec.results.folder import RESULTS, file_name, intact
from rulevec.results.run import Result
from rulevec.storage.files import read_versioned, write_json
from rulevec.storage.folders import check_same, claimed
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
        "explanation": finding.explanation.to_json(),
    }
    write_json(folder / RESULTS / file_name(finding.task.id), data)


def read_finding(folder: Path, task: Task) -> Finding | None:
    """None if the task is new, or has been changed since."""
    path = folder / RESULTS / file_name(task.id)
    if not os.path.exists(path):
        return None
    with intact(path, "delete it and resume the audit to redo its task"):
        data = read_versioned(path, FINDING_FORMAT, FINDING_VERSION)
        if data["task"] != task.to_json():
            return None
        vectors = np.array(data["vectors"], np.float32)
        return Finding(
            task=task, vectors=vectors, explanation=Explanation.from_json(data["explanation"])
        )

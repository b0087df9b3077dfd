"""The record of what a model was trained on, which its runs carry too."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rulevec.storage.formats import Format
from rulevec.tasks.overlap import digests
from rulevec.tasks.task import Task

EXPOSURE, EXPOSURE_FILE = Format("rulevec-exposure", 1, "restore it, or delete it"), "exposure.json"
_RECORDED = 10  # demonstrations of a task; generated tasks have thousands


@dataclass(frozen=True, kw_only=True)
class Exposure:
    ids: frozenset[str] = frozenset()
    digests: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tasks: Iterable[Task]) -> "Exposure":
        shown = [Task(task.id, task.train[:_RECORDED]) for task in tasks]
        found = frozenset[str]().union(*map(digests, shown))
        return cls(ids=frozenset(task.id for task in shown), digests=found)

    def __or__(self, other: "Exposure") -> "Exposure":
        return Exposure(ids=self.ids | other.ids, digests=self.digests | other.digests)

    def __contains__(self, task: Task) -> bool:
        """By its id, or by a pair that it shares in any form."""
        some = Task(task.id, task.train[:_RECORDED], task.test[:_RECORDED])
        return task.id in self.ids or bool(self.digests and self.digests & digests(some))

    def write(self, folder: Path) -> None:
        content = {"ids": sorted(self.ids), "digests": sorted(self.digests)}
        EXPOSURE.write(folder / EXPOSURE_FILE, content)

    @classmethod
    def read(cls, folder: Path) -> "Exposure":
        """Empty for a folder that has no record."""
        if not os.path.exists(folder / EXPOSURE_FILE):
            return cls()
        with EXPOSURE.read(folder / EXPOSURE_FILE) as data:
            return cls(ids=frozenset(data["ids"]), digests=frozenset(data["digests"]))

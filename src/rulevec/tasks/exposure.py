"""The record of what a model was trained on, which is also copied into its runs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rulevec.storage.formats import Format
from rulevec.tasks.overlap import digests
from rulevec.tasks.task import Task

EXPOSURE, EXPOSURE_FILE = Format("rulevec-exposure", 1, "restore it, or delete it"), "exposure.json"
_MAX_PAIRS_RECORDED = 10  # generated tasks have thousands of pairs


@dataclass(frozen=True, kw_only=True)
class Exposure:
    ids: frozenset[str] = frozenset()
    digests: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tasks: Iterable[Task]) -> "Exposure":
        shown = [Task(task.id, task.train[:_MAX_PAIRS_RECORDED]) for task in tasks]
        found = frozenset[str]().union(*map(digests, shown))
        return cls(ids=frozenset(task.id for task in shown), digests=found)

    def __or__(self, other: "Exposure") -> "Exposure":
        return Exposure(ids=self.ids | other.ids, digests=self.digests | other.digests)

    def __contains__(self, task: Task) -> bool:
        """Recognise a task by its id, or by one of its pairs, even if turned or recoloured."""
        some = Task(task.id, task.train[:_MAX_PAIRS_RECORDED], task.test[:_MAX_PAIRS_RECORDED])
        return task.id in self.ids or bool(self.digests and self.digests & digests(some))

    def write(self, folder: Path) -> None:
        content = {"ids": sorted(self.ids), "digests": sorted(self.digests)}
        EXPOSURE.write(folder / EXPOSURE_FILE, content)

    @classmethod
    def read(cls, folder: Path) -> "Exposure":
        """Read a folder's record. A folder without one gives an empty record."""
        if not os.path.exists(folder / EXPOSURE_FILE):
            return cls()
        with EXPOSURE.read(folder / EXPOSURE_FILE) as data:
            return cls(ids=frozenset(data["ids"]), digests=frozenset(data["digests"]))

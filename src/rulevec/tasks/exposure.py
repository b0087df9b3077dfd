"""The record of what a model was trained on, which its runs carry too."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rulevec.errors import RulevecError
from rulevec.storage.files import read_versioned, write_json
from rulevec.tasks.overlap import digests
from rulevec.tasks.task import Task

FORMAT, VERSION, FILE = "rulevec-exposure", 1, "exposure.json"
_RECORDED = 10  # demonstrations of a task; generated tasks have thousands


@dataclass(frozen=True, kw_only=True)
class Exposure:
    ids: frozenset[str] = frozenset()
    digests: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tasks: Iterable[Task]) -> "Exposure":
        shown = [Task(task.id, task.train[:_RECORDED]) for task in tasks]
        return cls(
            ids=frozenset(task.id for task in shown),
            digests=frozenset().union(*map(digests, shown)),
        )

    def __or__(self, other: "Exposure") -> "Exposure":
        return Exposure(ids=self.ids | other.ids, digests=self.digests | other.digests)

    def __contains__(self, task: Task) -> bool:
        """By its id, or by a pair that it shares in any form."""
        some = Task(task.id, task.train[:_RECORDED], task.test[:_RECORDED])
        return task.id in self.ids or bool(self.digests and self.digests & digests(some))


def write_exposure(exposure: Exposure, folder: Path) -> None:
    content = {"ids": sorted(exposure.ids), "digests": sorted(exposure.digests)}
    write_json(folder / FILE, {"format": FORMAT, "version": VERSION, **content})


def read_exposure(folder: Path) -> Exposure:
    """Empty for a folder that has no record."""
    if not os.path.exists(folder / FILE):
        return Exposure()
    data = read_versioned(folder / FILE, FORMAT, VERSION)
    try:
        return Exposure(ids=frozenset(data["ids"]), digests=frozenset(data["digests"]))
    except (KeyError, TypeError) as error:
        raise RulevecError(f"{folder / FILE}: damaged; restore it, or delete it") from error

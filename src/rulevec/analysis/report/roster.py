"""What a report is about: its sources, and one row for each task that any of them holds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.analysis.audits import Audit
from rulevec.analysis.scores import has_answers
from rulevec.results.run import Result, Run
from rulevec.results.solvers import Answers
from rulevec.tasks.task import Task

Data = dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Source:
    """A run, an audit or another solver's submission."""

    name: str
    results: Mapping[str, Result]
    """By id. Those of a submission hold only the task."""
    answers: Answers | None = None
    run: Run | None = None
    audits: Mapping[str, Audit] = field(default_factory=dict)
    backbone: str | None = None
    centre: NDArray[np.float32] | None = None


@dataclass(kw_only=True, eq=False)
class Row:
    number: int
    id: str
    task: Task | None
    """None for a known rule whose grids are not at hand."""
    sources: list[Source] = field(default_factory=list)


class Roster:
    """Tasks with one id share a row unless their grids differ. One may lack the answers."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._by_id: dict[str, list[Row]] = defaultdict(list)

    def row(self, id: str, task: Task | None) -> Row:
        """The task's row, which is added if it is new."""
        for row in self._by_id[id]:
            if task is None or row.task is None or _agree(row.task, task):
                row.task = task if task and (row.task is None or has_answers(task)) else row.task
                return row
        self.rows.append(row := Row(number=len(self.rows), id=id, task=task))
        self._by_id[id].append(row)
        return row

    def enter(self, source: Source) -> None:
        for id, result in source.results.items():
            self.row(id, result.task).sources.append(source)

    def tasks(self) -> list[Task]:
        """The first of each id."""
        return [rows[0].task for rows in self._by_id.values() if rows[0].task]

    def scored_by(self, sources: Iterable[Source]) -> list[Task]:
        """The tasks with answers that all of `sources` tried."""
        wanted = set(sources)
        return [
            row.task
            for row in self.rows
            if row.task and has_answers(row.task) and wanted <= set(row.sources)
        ]


def _agree(one: Task, other: Task) -> bool:
    if has_answers(one) and has_answers(other):
        return one == other
    return one.without_answers() == other.without_answers()

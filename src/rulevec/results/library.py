"""A library: known rules with what is needed to say how a new task relates to each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.config.settings import ADDED
from rulevec.results.embeddings import By, Embeddings, Neighbour, unit
from rulevec.tasks.overlap import digests
from rulevec.tasks.statistics import statistics
from rulevec.tasks.task import Demonstrations, Task

EMBEDDING_SHARE = 1 / 6  # of a similarity by both
RELATED: dict[By, float] = {"both": 0.83, "embedding": 0.62, "statistics": 0.96}
"""The least similarity of related tasks. docs/similar.md gives their precision."""

_COMPARED = 10  # demonstrations of a task; generated tasks have thousands
_QUERIES = 64  # at a time


@dataclass(frozen=True, kw_only=True, eq=False)
class Summary:
    """What a library keeps of a task's demonstrations. No grid can be read back from it."""

    fingerprint: str
    digests: frozenset[str]
    statistics: NDArray[np.float32]

    @classmethod
    def of(cls, task: Task) -> "Summary":
        shown = Demonstrations.of(task).sorted()
        some = Demonstrations(shown.pairs[:_COMPARED])
        return cls(
            fingerprint=shown.fingerprint,
            digests=_digests(task),
            statistics=statistics(some),
        )


def _digests(task: Task) -> frozenset[str]:
    some = Demonstrations.of(task).sorted().pairs[:_COMPARED]
    return frozenset(digests(Demonstrations(some).as_task(task.id)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Library:
    embeddings: Embeddings
    sets: Sequence[tuple[str, ...]]
    """For each embedding, the sets that hold its task."""
    summaries: Sequence[Summary] = ()
    """One for each embedding, or none where only the vectors are known."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those with which all were fitted, where that is known."""

    @classmethod
    def of(cls, embeddings: Embeddings, name: str, tasks: Iterable[Task] = ()) -> "Library":
        """It has summaries if `tasks` holds every embedding's task."""
        by_id = {task.id: task for task in tasks}
        whole = all(id in by_id for id in embeddings)
        return cls(
            embeddings=embeddings,
            sets=[(name,)] * len(embeddings),
            summaries=[Summary.of(by_id[id]) for id in embeddings] if whole else (),
        )

    @property
    def only_vectors(self) -> bool:
        return len(self.summaries) < len(self.embeddings)

    def within(self, names: Collection[str]) -> "Library":
        """The tasks of these sets, each once."""
        sets = [tuple(name for name in names if name in own) for own in self.sets]
        rows = [row for row, own in enumerate(sets) if own]
        return replace(
            self,
            embeddings=self.embeddings.subset(self.embeddings.ids[row] for row in rows),
            sets=[sets[row] for row in rows],
            summaries=[self.summaries[row] for row in rows],
        )

    def joined(self, other: "Library") -> "Library":
        """With the tasks and the sets that only `other` has."""
        sets: dict[str, tuple[str, ...]] = {}
        summaries: dict[str, Summary] = {}
        fits_alike = ADDED | dict(other.settings) == ADDED | dict(self.settings)
        for library in (other, self):
            for id, own, summary in zip(
                library.embeddings, library.sets, library.summaries, strict=True
            ):
                sets[id] = tuple(dict.fromkeys(sets.get(id, ()) + own))
                # A vector that was fitted otherwise can be found, but stands in for no new fit.
                summaries[id] = (
                    summary if library is self or fits_alike else replace(summary, fingerprint="")
                )
        embeddings = other.embeddings.updated(self.embeddings)
        return replace(
            self, embeddings=embeddings, sets=[*sets.values()], summaries=[*summaries.values()]
        )

    def vector_of(self, task: Task) -> NDArray[np.float32] | None:
        """The stored one of a task with these demonstrations, whatever its id and their order."""
        row = self._rows.get(Demonstrations.of(task).sorted().fingerprint)
        return None if row is None else self.embeddings.vectors[row]

    def sets_of(self, id: str, task: Task | None) -> tuple[str, ...]:
        """Those that hold a task with this id and, if it is given, with some of its pairs."""
        if id not in self.embeddings:
            return ()
        row = self.embeddings.ids.index(id)
        is_same = task is None or self.summaries[row].digests & _digests(task)
        return self.sets[row] if is_same else ()

    def copies(self, digests: Iterable[str]) -> list[int]:
        """The rows of the tasks with such demonstrations, also turned or recoloured."""
        return sorted({row for digest in digests for row in self._holders.get(digest, ())})

    def search(self, queries: "Library", k: int, by: By) -> Iterator[list[Neighbour]]:
        """For each query its copies and then its nearest, `k` in all."""
        self.embeddings.check_backbone(queries.embeddings.backbone)
        for first in range(0, len(queries.embeddings), _QUERIES):
            some = slice(first, first + _QUERIES)
            cosines = self.embeddings.cosines(queries.embeddings.vectors[some])
            block = cosines
            if by != "embedding" and self.summaries:
                share = EMBEDDING_SHARE if by == "both" else 0
                counted = queries._directions[some] @ self._directions.T
                block = (share * cosines + (1 - share) * counted).clip(-1, 1)
            related = block >= RELATED[by]
            if by == "both":  # a rule on unusual inputs has unusual statistics
                related |= cosines >= RELATED["embedding"]
            for query, row, is_related in zip(queries.summaries[some], block, related, strict=True):
                yield self._nearest(row, is_related, self.copies(query.digests), k)

    def _nearest(
        self, row: NDArray[np.float32], related: NDArray[np.bool_], copies: list[int], k: int
    ) -> list[Neighbour]:
        priority = row.copy()
        priority[copies] += 3
        return [
            Neighbour(
                id=self.embeddings.ids[n],
                similarity=float(row[n]),
                set=self.sets[n][0],
                relation="copy" if n in copies else "related" if related[n] else "distant",
            )
            for n in np.argsort(-priority, kind="stable")[:k].tolist()
        ]

    @cached_property
    def _directions(self) -> NDArray[np.float32]:
        return unit(np.array([summary.statistics for summary in self.summaries]))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {summary.fingerprint: row for row, summary in enumerate(self.summaries)}

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        holders = defaultdict(list)
        for row, summary in enumerate(self.summaries):
            for digest in summary.digests:
                holders[digest].append(row)
        return holders


def closeness(neighbour: Neighbour) -> tuple[bool, float]:
    """A copy is closer than any other task, although turning it may have moved its embedding."""
    return neighbour.relation == "copy", neighbour.similarity

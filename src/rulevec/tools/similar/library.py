"""A library: known rules with what is needed to say how a new task relates to each."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.checkpoints import BUNDLED
from rulevec.model.embeddings import Embeddings, Vectors, unit
from rulevec.model.neighbours import By, Neighbour
from rulevec.storage import upgrade
from rulevec.storage.formats import Format
from rulevec.tasks.overlap import digests
from rulevec.tasks.task import Demonstrations, Task
from rulevec.tools.similar.statistics import statistics

FILE = "library.npz"
LIBRARY = Format("rulevec-library", 1, "`rulevec library` writes it again")


EMBEDDING_SHARE = 1 / 6  # of a similarity by both
RELATED: dict[By, float] = {"both": 0.83, "embedding": 0.62, "statistics": 0.96}
"""The least similarity of related tasks. `reproduce labels` measures their precision."""

_COMPARED = 10  # demonstrations of a task; generated tasks have thousands
_QUERIES = 64  # at a time


@dataclass(frozen=True, kw_only=True, eq=False)
class Summary:
    """What a library keeps of a task's demonstrations. No grid can be read back from it."""

    fingerprint: str
    digests: frozenset[str]
    statistics: Vectors

    @classmethod
    def of(cls, task: Task) -> "Summary":
        shown = Demonstrations.of(task).sorted()
        some = Demonstrations(shown.pairs[:_COMPARED])
        marks = frozenset(digests(some.as_task(task.id)))
        return cls(fingerprint=shown.fingerprint, digests=marks, statistics=statistics(some))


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

    def entries(self) -> Iterator[tuple[str, tuple[str, ...], Summary]]:
        return zip(self.embeddings, self.sets, self.summaries, strict=True)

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
        fits_alike = _of_the_embedding(other.settings) == _of_the_embedding(self.settings)
        for library in (other, self):
            stands_in = library is self or fits_alike
            for id, own, summary in library.entries():
                sets[id] = tuple(dict.fromkeys(sets.get(id, ()) + own))
                # A vector that was fitted otherwise can be found, but stands in for no new fit.
                summaries[id] = summary if stands_in else replace(summary, fingerprint="")
        embeddings = other.embeddings.updated(self.embeddings)
        return replace(
            self, embeddings=embeddings, sets=[*sets.values()], summaries=[*summaries.values()]
        )

    def vector_of(self, task: Task) -> Vectors | None:
        """The stored one of a task with these demonstrations, whatever its id and their order."""
        row = self._rows.get(Demonstrations.of(task).sorted().fingerprint)
        return None if row is None else self.embeddings.vectors[row]

    def sets_of(self, id: str, task: Task | None) -> tuple[str, ...]:
        """Those that hold a task with this id and, if it is given, with some of its pairs."""
        if id not in self.embeddings:
            return ()
        row = self.embeddings.ids.index(id)
        is_same = task is None or self.summaries[row].digests & Summary.of(task).digests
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
        self, row: Vectors, related: NDArray[np.bool_], copies: list[int], k: int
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
    def _directions(self) -> Vectors:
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


def _of_the_embedding(settings: Mapping[str, Any]) -> dict[str, Any]:
    stated = upgrade.settings(settings).items()
    return {name: x for name, x in stated if not name.startswith(("backbone", "plain", "turned"))}


def closeness(neighbour: Neighbour) -> tuple[bool, float]:
    """A copy is closer than any other task, although turning it may have moved its embedding."""
    return neighbour.relation == "copy", neighbour.similarity


def write_library(library: Library, path: Path) -> None:
    table = library.embeddings
    about = {
        "backbone": table.backbone,
        "method": table.method,
        "settings": library.settings,
        "tasks": [
            {"id": id, "sets": sets, "fingerprint": s.fingerprint, "digests": sorted(s.digests)}
            for id, sets, s in library.entries()
        ],
    }
    LIBRARY.write_arrays(
        path,
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        centre=table.centre,
        vectors=table.vectors.astype(np.float16),
        statistics=np.array([summary.statistics for summary in library.summaries]),
    )


def read_library(path: Path) -> Library:
    with LIBRARY.read_arrays(path) as data:
        about = json.loads(data["about"].tobytes())
        tasks, space = about["tasks"], {name: about[name] for name in ("backbone", "method")}
        ids = (task["id"] for task in tasks)
        return Library(
            embeddings=Embeddings(ids, data["vectors"], centre=data["centre"], **space),
            sets=[tuple(task["sets"]) for task in tasks],
            summaries=[
                Summary(fingerprint=t["fingerprint"], digests=frozenset(t["digests"]), statistics=s)
                for t, s in zip(tasks, data["statistics"], strict=True)
            ],
            settings=about["settings"],
        )


@cache
def shipped_library() -> Library:
    return read_library(BUNDLED / FILE)

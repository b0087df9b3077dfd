"""A library holds known rules: their embeddings, and a summary of each rule's demonstrations."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rulevec.model.embeddings import Embeddings, Vectors, unit
from rulevec.model.neighbours import By, Match, Neighbour, Relation
from rulevec.runner.results import Result
from rulevec.tasks.overlap import digests
from rulevec.tasks.roles import NO_ROLES, Roles, roles_of
from rulevec.tasks.sets import PUBLIC
from rulevec.tasks.task import Demonstrations, Task
from rulevec.tools.similar.statistics import USUAL, statistics

UNCALIBRATED_MIN_RELATED = 0.62
"""The least similarity of related rules, for a model whose calibration has no `related`."""

TRAINING = "training"
"""The set of a training task that is not public."""

_MAX_DEMONSTRATIONS = 10  # Generated tasks have thousands.
_QUERIES_AT_ONCE = 64
_EMBEDDING_SETTINGS = ("embed_", "start", "depth", "seed", "order", "dropout", "foreground")


@dataclass(frozen=True, kw_only=True, eq=False)
class Surveyed(Result):
    """A task's fit, with what running the known rules on it found. None means not searched."""

    matches: tuple[Match, ...] | None = None
    familiarity: float | None = None

    def has(self, *, familiarity: bool) -> bool:
        """Whether it has its matches or, if that is asked for, its familiarity."""
        return (self.familiarity if familiarity else self.matches) is not None


class Words(NamedTuple):
    """What the search for a task's rule in words found."""

    words: str | None
    other_words: str | None
    tests: str | None
    """A hash of the test inputs, if there are words."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Summary:
    """What a library keeps of a task's demonstrations. No grid can be read back from it."""

    fingerprint: str
    digests: frozenset[str]
    statistics: Vectors
    roles: Roles = field(default_factory=NO_ROLES.copy)
    matches: tuple[Match, ...] | None = None
    """The training tasks that explain it, if the library's model has run them on it."""
    familiarity: float | None = None
    words: Words | None = None

    @classmethod
    def of(cls, task: Task) -> "Summary":
        shown = Demonstrations.of(task).sorted()
        some = Demonstrations(shown.pairs[:_MAX_DEMONSTRATIONS])
        marks, looks, roles = _digests(shown), statistics(some), roles_of(some.pairs)
        return cls(fingerprint=shown.fingerprint, digests=marks, statistics=looks, roles=roles)


def _digests(shown: Demonstrations) -> frozenset[str]:
    return frozenset(digests(Demonstrations(shown.pairs[:_MAX_DEMONSTRATIONS]).as_task("task")))


NO_SUMMARY = Summary(fingerprint="", digests=frozenset(), statistics=np.zeros_like(USUAL))
"""Stands for the summary of a rule whose demonstrations are not known."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Library:
    embeddings: Embeddings
    sets: Sequence[tuple[str, ...]]
    """For each embedding, the sets that hold its task."""
    summaries: Sequence[Summary]
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The settings with which the embeddings were fitted, if they are known."""
    min_related: float = UNCALIBRATED_MIN_RELATED
    """A neighbour of one of these embeddings is related to it from this similarity on."""

    @classmethod
    def of(cls, embeddings: Embeddings, name: str, tasks: Iterable[Task] = ()) -> "Library":
        """The embeddings as one set called `name`, with the summaries of those among `tasks`."""
        by_id = {task.id: task for task in tasks}
        return cls(
            embeddings=embeddings,
            sets=[(name,)] * len(embeddings),
            summaries=[Summary.of(by_id[id]) if id in by_id else NO_SUMMARY for id in embeddings],
        )

    @cached_property
    def only_vectors(self) -> bool:
        return bool(self.summaries) and all(each is NO_SUMMARY for each in self.summaries)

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
        """Adds the tasks and the sets that only `other` has."""
        sets: dict[str, tuple[str, ...]] = {}
        summaries: dict[str, Summary] = {}
        for library in (other, self):
            same_settings = library.is_fitted_with(self.settings)
            for id, own, summary in library.entries():
                sets[id] = tuple(dict.fromkeys(sets.get(id, ()) + own))
                # Without its fingerprint a task is still searched, but `fit_of` does not give it.
                summaries[id] = summary if same_settings else replace(summary, fingerprint="")
        return replace(
            self,
            embeddings=other.embeddings.updated(self.embeddings),
            sets=[*sets.values()],
            summaries=[*summaries.values()],
        )

    def is_fitted_with(self, settings: Mapping[str, Any]) -> bool:
        """Whether the embedding stage gives this library's vectors under `settings`."""
        names = [name for name in settings if name.startswith(_EMBEDDING_SETTINGS)]
        same_method = self.settings.get("method") == settings.get("method")
        return same_method and all(self.settings.get(name) == settings[name] for name in names)

    def fit_of(self, task: Task) -> Surveyed | None:
        """The stored fit of a task with these demonstrations, whatever its id and their order."""
        if (row := self._row_of(task)) is None:
            return None
        vectors, own = self.embeddings.vectors[row][None, None], self.summaries[row]
        return Surveyed(
            task=task, vectors=vectors, matches=own.matches, familiarity=own.familiarity
        )

    def summary_of(self, task: Task) -> Summary | None:
        return None if (row := self._row_of(task)) is None else self.summaries[row]

    def _row_of(self, task: Task) -> int | None:
        return self._rows.get(Demonstrations.of(task).sorted().fingerprint)

    @property
    def roles(self) -> dict[str, Roles]:
        return {id: summary.roles for id, _, summary in self.entries()}

    def sets_of(self, id: str, task: Task | None) -> tuple[str, ...]:
        """The sets that hold a task with this id and, if `task` is given, some of its pairs."""
        if id not in self.embeddings:
            return ()
        row = self.embeddings.ids.index(id)
        own, shown = self.summaries[row], task and Demonstrations.of(task).sorted()
        if not shown or shown.fingerprint == own.fingerprint or own.digests & _digests(shown):
            return self.sets[row]
        return ()

    def copies(self, digests: Iterable[str]) -> list[int]:
        """The rows of the tasks with such demonstrations, also turned or recoloured."""
        return sorted({row for digest in digests for row in self._holders.get(digest, ())})

    def search(self, queries: "Library", k: int, by: By) -> Iterator[list[Neighbour]]:
        """Yields `k` neighbours for each query: its copies, its matches, and then the nearest.

        The embeddings' cosine decides which others are related, also when the statistics rank them.
        """
        self.embeddings.check_backbone(queries.embeddings.backbone)
        for first in range(0, len(queries.embeddings), _QUERIES_AT_ONCE):
            block = slice(first, first + _QUERIES_AT_ONCE)
            cosines = self.embeddings.cosines(queries.embeddings.vectors[block])
            looks = (queries._unit_statistics[block] @ self._unit_statistics.T).clip(-1, 1)
            for n, query in enumerate(queries.summaries[block]):
                similarities = looks[n] if by == "statistics" else cosines[n]
                copies, priority = self.copies(query.digests), similarities.copy()
                found = (each for each in query.matches or () if by != "statistics")
                matches = {self.named[x.rule]: x for x in found if x.rule in self.named}
                priority[list(matches)] = 2 + 1 / np.arange(1, len(matches) + 1)
                priority[copies] += 5  # No two others differ by as much.
                yield [
                    Neighbour(
                        id=self.embeddings.ids[m],
                        similarity=float(similarities[m]),
                        set=self.sets[m][0],
                        relation=_relation(
                            m in copies, m in matches or cosines[n, m] >= queries.min_related
                        ),
                        looks_alike=(
                            None if NO_SUMMARY in (query, self.summaries[m]) else float(looks[n, m])
                        ),
                        explains=matches[m].explains if m in matches else None,
                        disguise=matches[m].disguise if m in matches else None,
                    )
                    for m in np.argsort(-priority, kind="stable")[:k].tolist()
                ]

    @cached_property
    def named(self) -> dict[str, int]:
        """The rows of public tasks and training tasks. In a run, an id may be any user's own."""
        rows = enumerate(zip(self.embeddings.ids, self.sets, strict=True))
        return {id: row for row, (id, sets) in rows if sets[0] in (*PUBLIC, TRAINING)}

    @cached_property
    def _unit_statistics(self) -> Vectors:
        rows = np.array([summary.statistics for summary in self.summaries], np.float32)
        return unit(rows.reshape(-1, len(USUAL)))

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


def _relation(is_copy: bool, is_near: bool) -> Relation:
    return "copy" if is_copy else "related" if is_near else "distant"


def closeness(neighbour: Neighbour) -> tuple[bool, float]:
    """A copy is closest, although turning it may have moved its embedding.

    Next come the rules that explain the task. These count as equal, and so keep their order.
    """
    return neighbour.relation == "copy", neighbour.similarity if neighbour.explains is None else 2

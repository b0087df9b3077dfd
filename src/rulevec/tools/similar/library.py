"""A library: known rules with what is needed to say how a new task relates to each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rulevec.model.embeddings import Embeddings, Vectors, unit
from rulevec.model.neighbours import By, Neighbour, Relation
from rulevec.runner.results import Result
from rulevec.storage import upgrade
from rulevec.tasks.overlap import digests
from rulevec.tasks.task import Demonstrations, Task
from rulevec.tools.similar.statistics import statistics

EMBEDDING_SHARE = 1 / 6  # of a similarity by both
RELATED_PROFILES, RELATED_EMBEDDINGS = 0.7, 0.62
"""The least similarity of related tasks. `reproduce relatedness` measures their precision."""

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
    profiles: Mapping[str, Vectors] = field(default_factory=dict)
    """By id, as far as they are known."""
    mean_profile: Vectors | None = None
    """That of the model's public library. Without it, rules are compared by their embeddings."""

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

    @property
    def has_profiles(self) -> bool:
        return all(id in self.profiles for id in self.embeddings)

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
        return replace(
            self,
            embeddings=other.embeddings.updated(self.embeddings),
            sets=[*sets.values()],
            summaries=[*summaries.values()],
            profiles={**other.profiles, **self.profiles},
            mean_profile=self.mean_profile if other.mean_profile is None else other.mean_profile,
        )

    def fit_of(self, task: Task) -> Result | None:
        """The stored one of a task with these demonstrations, whatever its id and their order."""
        row = self._rows.get(Demonstrations.of(task).sorted().fingerprint)
        if row is None:
            return None
        vector, profile = self.embeddings.vectors[row], self.profiles.get(self.embeddings.ids[row])
        return Result(task=task, vectors=vector[None, None], profile=profile)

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
        """For each query its copies and then its nearest, `k` in all.

        Whatever ranks them, only the rule's measure says which are related.
        """
        self.embeddings.check_backbone(queries.embeddings.backbone)
        related = RELATED_EMBEDDINGS if queries.mean_profile is None else RELATED_PROFILES
        for first in range(0, len(queries.embeddings), _QUERIES):
            figures = self.compared(queries, slice(first, first + _QUERIES))
            looks = figures.get("statistics")
            for n, row in enumerate(figures.get(by, figures["rule"])):
                marks = () if queries.only_vectors else queries.summaries[first + n].digests
                copies, priority = self.copies(marks), row.copy()
                priority[copies] += 3
                yield [
                    Neighbour(
                        id=self.embeddings.ids[m],
                        similarity=float(row[m]),
                        set=self.sets[m][0],
                        relation=_relation(m in copies, figures["rule"][n, m] >= related),
                        looks_alike=None if looks is None else float(looks[n, m]),
                    )
                    for m in np.argsort(-priority, kind="stable")[:k].tolist()
                ]

    def compared(self, queries: "Library", some: slice = slice(None)) -> dict[By, Vectors]:
        """The (query, task) similarities by each measure that both sides allow."""
        cosines = self.embeddings.cosines(queries.embeddings.vectors[some])
        figures: dict[By, Vectors] = {"rule": cosines, "embedding": cosines}
        if (mean := queries.mean_profile) is not None:
            figures["rule"] = queries._about(mean, some) @ self._about(mean, slice(None)).T
        if self.summaries and queries.summaries:
            figures["statistics"] = looks = queries._directions[some] @ self._directions.T
            figures["both"] = EMBEDDING_SHARE * cosines + (1 - EMBEDDING_SHARE) * looks
        return {by: each.clip(-1, 1) for by, each in figures.items()}

    def _about(self, mean: Vectors, some: slice) -> Vectors:
        rows = [self.profiles[id] for id in self.embeddings.ids[some]]
        return unit(np.reshape(rows, (-1, len(mean))) - mean)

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


def _relation(is_copy: bool, is_near: bool) -> Relation:
    return "copy" if is_copy else "related" if is_near else "distant"


def _of_the_embedding(settings: Mapping[str, Any]) -> dict[str, Any]:
    stated = upgrade.settings(settings).items()
    later = ("backbone", "second", "plain", "turned", "sure", "reach")
    return {name: x for name, x in stated if not name.startswith(later)}


def closeness(neighbour: Neighbour) -> tuple[bool, float]:
    """A copy is closer than any other task, although turning it may have moved its embedding."""
    return neighbour.relation == "copy", neighbour.similarity

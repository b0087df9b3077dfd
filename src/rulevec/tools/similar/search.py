"""The nearest known rules of each task, and the closest pairs of a set."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from rulevec.arguments import bounded, checked, public
from rulevec.checkpoints import bundled
from rulevec.display import Part, Table
from rulevec.errors import ArgumentError, RulevecError
from rulevec.family.search import Description
from rulevec.model.embeddings import Embeddings, Vectors
from rulevec.model.model import Model
from rulevec.model.neighbours import By, Neighbours, NeighboursByTask, Relation
from rulevec.model.tables import Rows, as_table, in_one_space
from rulevec.runner.folder import is_run, load_run
from rulevec.runner.results import Result, Run
from rulevec.tasks.sets import PUBLIC
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.tools.audit_folder import is_audit, read_examined
from rulevec.tools.similar.exports import read_embeddings
from rulevec.tools.similar.fits import embedded, searched
from rulevec.tools.similar.library import Library, Surveyed, closeness
from rulevec.tools.similar.public import (
    library_of,
    of_results,
    public_sets,
    training_library,
)
from rulevec.tools.similar.words import descriptions

Source = Run | Rows | str | os.PathLike[str]

_TABLES = (Mapping, np.ndarray, Tensor)


class Similar(NeighboursByTask):
    """Each task's neighbours by its id, and its own rule in `words`."""

    model: Model
    fits: Mapping[str, tuple[Task, Vectors]]

    @cached_property
    def descriptions(self) -> dict[str, Description]:
        """They are searched for on first use, which never comes in `solve` and `embed`."""
        return descriptions(self.model, library_of(self.model), self.fits)

    @property
    def words(self) -> dict[str, str | None]:
        return dict.fromkeys(self) | {id: each.words for id, each in self.descriptions.items()}

    def words_display(self, id: str) -> Iterator[Part]:
        if id in self.descriptions:
            yield from self.descriptions[id].display()

    def display(self) -> Iterator[Part]:
        yield from super().display()
        found = [
            (id, d.words, d.other_words or "") for id, d in self.descriptions.items() if d.words
        ]
        if found:
            yield Table(("task", "in words", "fits too, but disagrees on a test"), found)


@public
def similar(
    model: Model,
    tasks: Task | Iterable[Task] | Run | str | os.PathLike[str],
    *,
    top: int = 5,
    among: Source | Sequence[Source] | None = None,
    by: By = "rule",
    **options: Any,
) -> Similar:
    """Each task's nearest rules among the model's training tasks, or `among` others.

    `among` is `all`, the name of a public set, a run, embeddings, the path of a run, an audit or
    exported embeddings, or a list of those. The training tasks are run on each task, also turned
    and recoloured, and those that explain it come first. Other rules are ranked by the cosine of
    their embeddings. With `by="statistics"`, all are ranked by how their grids look.

    `options` are those of `embed`. `tasks` may also be a run, or the folder of a run or an audit,
    and then nothing is fitted or run. A task that failed has no neighbours.
    """
    bounded("top", top, 1)
    known = _known(model, among, checked("by", by, By))
    if isinstance(tasks, Run | str | os.PathLike):
        if options:
            raise RulevecError(f"a run or audit is fitted already, so {min(options)} cannot apply")
        results = _stored(tasks, model).values()
        queries, tasks = of_results(model, results), TaskSet(result.task for result in results)
        ids = tasks.ids
    else:
        tasks = as_tasks(tasks)
        if by != "statistics" and any(
            id in each.named for each in known for id in model.embeddings
        ):
            queries = of_results(model, searched(model, tasks, options).values())
        else:
            queries = _embedded(model, tasks, options)
        ids = queries.embeddings.ids if options.get("shard") else tasks.ids
    found = nearest(queries, known, top, by)
    result = Similar({id: found.get(id, Neighbours()) for id in ids})
    result.model = model
    result.fits = {id: (tasks[id], each.vector) for id, each in queries.embeddings.items()}
    return result


@dataclass(frozen=True)
class SimilarPair:
    a: str
    b: str
    similarity: float
    set: str | None
    """The set of `b`, if it is not one of the given tasks."""
    relation: Relation | None
    looks_alike: float | None = None


@public
def similar_pairs(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    top: int = 20,
    among: Source | Sequence[Source] | None = None,
    by: By = "rule",
    **options: Any,
) -> list[SimilarPair]:
    """The `top` closest pairs within `tasks`, or between them and `among`, each pair once.

    Copies come first. A task is not paired with itself, also where both sides hold it.
    """
    bounded("top", top, 1)
    checked("by", by, By)
    known = [] if among is None else _known(model, among, by)
    queries = _embedded(model, as_tasks(tasks), options)
    sides = known or [queries]
    found = nearest(queries, sides, top + len(sides), by)
    ranked = [(a, b) for a, each in found.items() for b in each]
    pairs: dict[frozenset[str], SimilarPair] = {}
    for a, b in sorted(ranked, key=lambda pair: closeness(pair[1]), reverse=True):
        # Two sets may well use one name for different tasks, which only their content shows.
        if a != b.id or (b.relation != "copy" and not any(side.only_vectors for side in sides)):
            pair = SimilarPair(a, b.id, b.similarity, b.set or None, b.relation, b.looks_alike)
            pairs.setdefault(frozenset((a, b.id)), pair)
    return list(pairs.values())[:top]


def nearest(
    queries: Library, known: Sequence[Library], top: int, by: By = "rule"
) -> dict[str, Neighbours]:
    """Each query's `top` neighbours, the closest first."""
    found = {}
    searches = [each.search(queries, top, by) for each in known]
    for id, *lists in zip(queries.embeddings, *searches, strict=True):
        found[id] = Neighbours(sorted(chain(*lists), key=closeness, reverse=True)[:top])
    return found


def _embedded(model: Model, tasks: TaskSet, options: Mapping[str, Any]) -> Library:
    return of_results(model, embedded(model, tasks, options))


def _stored(source: Run | str | os.PathLike[str], model: Model) -> dict[str, Result]:
    """Read the fits of a run, or of the folder of a run or an audit."""
    if not isinstance(source, Run) and is_audit(source):
        return read_examined(Path(source).expanduser(), model, Surveyed.from_json)
    run = source if isinstance(source, Run) else load_run(source)
    _check_model(run.embeddings, model)
    return run.results


def _known(model: Model, among: Source | Iterable[Source] | None, by: By) -> list[Library]:
    if among is None:
        known = [training_library(model)]
    else:
        is_one = isinstance(among, (Run, str, os.PathLike, *_TABLES))
        sources: list[Any] = [among] if is_one else [*among]  # type: ignore[misc]
        if not sources:
            raise RulevecError("among must name at least one set, run or file")
        names = [source for source in sources if isinstance(source, str) and _is_set(source)]
        known = [_read(source, model) for source in sources if not _is_set(source)]
        known = [public_sets(model, names), *known] if names else known
    if by == "statistics" and any(each.only_vectors for each in known):
        raise RulevecError("by cannot be statistics where only the vectors are known")
    return known


def _is_set(source: object) -> bool:
    """Whether it names a public set. A run folder with the same name comes first."""
    return isinstance(source, str) and source in ("all", *PUBLIC) and not is_run(source)


def _read(source: Source, model: Model) -> Library:
    name = "run" if isinstance(source, Run) else "embeddings"
    if isinstance(source, str | os.PathLike):
        name, path = os.fspath(source), Path(source).expanduser()
        if not os.path.exists(path):
            others = ", ".join(("a run folder", "an exported .npz", "all", *PUBLIC))
            raise RulevecError(f"among: {name} is none of these: {others}")
        source = read_embeddings(path) if path.suffix.lower() == ".npz" else path
    if isinstance(source, Run | Path):
        return of_results(model, _stored(source, model).values(), name)
    if not isinstance(source, _TABLES):
        raise ArgumentError(f"among must hold runs, embeddings, names or paths, not {source!r:.30}")
    _check_model(table := as_table(source, "among"), model)
    return Library.of(in_one_space(model.embeddings, table)[1], name)


def _check_model(table: Embeddings, model: Model) -> None:
    if table.backbone != model.embeddings.backbone and (name := bundled.name_of(table.backbone)):
        raise RulevecError(
            f"these embeddings are of the model {name}, not of {model.name}; search them with "
            f"load_model({name!r}) or --model {name}"
        )
    table.check_backbone(model.embeddings.backbone)

"""The nearest known rules of each task, and the closest pairs of a set."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from rulevec.arguments import bounded, checked, public
from rulevec.checkpoints import bundled
from rulevec.display import Part, Table
from rulevec.errors import ArgumentError, RulevecError, UnusableTasksError, warn
from rulevec.model.backbones import is_as_built
from rulevec.model.embeddings import Embeddings, Vectors
from rulevec.model.model import Model
from rulevec.model.neighbours import By, Neighbours, NeighboursByTask, Relation
from rulevec.model.tables import Rows, as_table, in_one_space
from rulevec.runner.folder import is_run, load_run
from rulevec.runner.results import Result, Run
from rulevec.runner.solving import embed
from rulevec.storage.cache import is_spare
from rulevec.tasks.sets import PUBLIC
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.tools.similar.exports import read_embeddings
from rulevec.tools.similar.library import Library, closeness
from rulevec.tools.similar.public import (
    library_of,
    of_results,
    public_sets,
    training_library,
)
from rulevec.ttt.methods import Fitter

if TYPE_CHECKING:
    from rulevec.family.search import Description

Source = Run | Rows | str | os.PathLike[str]

_TABLES = (Mapping, np.ndarray, Tensor)
_NEED_A_FIT = {"shard", "stages", "optimizer", "loss", "on_step"}
_NO_SETTINGS = {"out", "progress", "workers", "scheduler"}


class Similar(NeighboursByTask):
    """Each task's neighbours by its id, and its own rule in `words`."""

    model: Model
    fits: Mapping[str, tuple[Task, Vectors]]

    @cached_property
    def descriptions(self) -> dict[str, "Description"]:
        """They are searched for on first use, which never comes in `solve` and `embed`."""
        describe = import_module("rulevec.tools.wording").describer(self.model)
        return {id: describe(*fit) for id, fit in self.fits.items()}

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
    tasks: Task | Iterable[Task] | Run,
    *,
    top: int = 5,
    among: Source | Sequence[Source] | None = None,
    by: By = "rule",
    **options: Any,
) -> Similar:
    """Each task's nearest rules among the model's training tasks, or `among` others.

    `among` is `all`, the name of a public set, a run, embeddings, the path of a run or of exported
    embeddings, or a list of those. Rules are ranked by the cosine of their embeddings, or with
    `by="statistics"` by how their grids look. `options` are those of `embed`, and a run's tasks
    need no fit. A task that failed has no neighbours.
    """
    bounded("top", top, 1)
    known = _known(model, among, checked("by", by, By))
    if isinstance(tasks, Run):
        if options:
            raise RulevecError(f"a run is fitted already, so {min(options)} cannot apply")
        queries, ids = _read(tasks, model), tuple(tasks.results)
        tasks = TaskSet(result.task for result in tasks.results.values())
    else:
        tasks = as_tasks(tasks)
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
    """Each query's `top` neighbours, the most similar first. No copy is left out for another."""
    found = {}
    searches = [each.search(queries, top, by) for each in known]
    for id, *lists in zip(queries.embeddings, *searches, strict=True):
        kept = sorted(chain(*lists), key=closeness, reverse=True)[:top]
        found[id] = Neighbours(sorted(kept, key=lambda neighbour: -neighbour.similarity))
    return found


def _embedded(model: Model, tasks: TaskSet, options: Mapping[str, Any]) -> Library:
    """Fits the tasks as `embed` does, except those whose very fit the library holds."""
    fits = _stored_fits(model, tasks, options)
    if (rest := [task for task in tasks if task.id not in fits]) or not tasks:
        try:
            fits |= embed(model, rest, **options).results
        except UnusableTasksError as error:
            if not fits:
                raise
            warn(str(error))
    for id, fit in fits.items():
        if fit.error:
            warn(f"task {id!r}: {fit.error}")
    return of_results(model, [fits[id] for id in tasks.ids if id in fits])


def _stored_fits(model: Model, tasks: TaskSet, options: Mapping[str, Any]) -> dict[str, Result]:
    """A folder that the user names gets every task's fit, and a user's own code is always run."""
    given = {name: value for name, value in options.items() if value is not None}
    is_kept = "out" in given and not is_spare(given["out"])
    is_own = not is_as_built(model.backbone) or not isinstance(given.get("start", ""), str)
    if is_kept or is_own or given.keys() & _NEED_A_FIT or not (library := library_of(model)):
        return {}
    settings = {name: given[name] for name in given.keys() - _NO_SETTINGS}
    settings.setdefault("method", "embed")
    if not library.is_fitted_with(asdict(Fitter.of(model, **settings).settings)):
        return {}
    return {task.id: fit for task in tasks if (fit := library.fit_of(task))}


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
        source = read_embeddings(path) if path.suffix.lower() == ".npz" else load_run(path)
    if isinstance(source, Run):
        _check_model(source.embeddings, model)
        return of_results(model, source.results.values(), name)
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

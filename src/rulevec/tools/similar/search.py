"""The nearest known rules of each task, and the closest pairs of a set."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from rulevec.arguments import bounded, checked, public
from rulevec.errors import ArgumentError, RulevecError, UnusableTasksError, warn
from rulevec.model.model import Model
from rulevec.model.neighbours import By, Neighbours, NeighboursByTask, Relation
from rulevec.model.tables import Rows, as_table, in_one_space
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.folder import is_run, load_run
from rulevec.runner.results import Run
from rulevec.runner.solving import embed
from rulevec.tasks.sets import PUBLIC, training_tasks
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.tools.similar.exports import read_embeddings
from rulevec.tools.similar.library import Library, closeness
from rulevec.tools.similar.public import library_of, of_results, public_sets

Source = Run | Rows | str | os.PathLike[str]

_TABLES = (Mapping, np.ndarray, Tensor)
_TRAINING = "arc1/train"
_CHANGE_NO_FIT = {"progress", "workers", "scheduler", *ONLY_ROUNDING}


@public
def similar(
    model: Model,
    tasks: Task | Iterable[Task] | Run,
    *,
    top: int = 5,
    among: Source | Sequence[Source] | None = None,
    by: By = "rule",
    **options: Any,
) -> NeighboursByTask:
    """Each task's nearest rules among the model's training tasks, or `among` others.

    That is `all`, the name of a public set, a run, embeddings, the path of either, or a list of
    those. Tasks are ranked `by` their rules, or else by their embeddings' cosine, their grids'
    statistics, or both. `options` are those of `embed`, and a run's tasks need no fit. A task that
    failed has no neighbours.
    """
    bounded("top", top, 1)
    known = _known(model, among, checked("by", by, By))
    if isinstance(tasks, Run):
        if options:
            raise RulevecError(f"a run is fitted already, so {min(options)} cannot apply")
        queries, ids = _read(tasks, model), tuple(tasks.results)
    else:
        tasks = as_tasks(tasks)
        queries = _embedded(model, known, tasks, options)
        ids = queries.embeddings.ids if options.get("shard") else tasks.ids
    found = nearest(queries, known, top, by)
    return NeighboursByTask({id: found.get(id, Neighbours()) for id in ids})


@dataclass(frozen=True)
class SimilarPair:
    a: str
    b: str
    similarity: float
    set: str | None
    """That of `b`, if it is not one of the given tasks."""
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
    queries = _embedded(model, known, as_tasks(tasks), options)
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
    """The most similar first. Copies are always among them, as far as `top` allows."""
    by = "embedding" if any(each.only_vectors for each in known) else by  # one scale for all
    queries, found = comparable(queries, known), {}
    searches = [each.search(queries, top, by) for each in known]
    for id, *lists in zip(queries.embeddings, *searches, strict=True):
        kept = sorted(chain(*lists), key=closeness, reverse=True)[:top]
        found[id] = Neighbours(sorted(kept, key=lambda neighbour: -neighbour.similarity))
    return found


def comparable(queries: Library, known: Sequence[Library]) -> Library:
    """Profiles are compared only where all have one."""
    whole = all(each.has_profiles for each in (queries, *known))
    return queries if whole else replace(queries, mean_profile=None)


def _embedded(
    model: Model, known: Sequence[Library], tasks: TaskSet, options: Mapping[str, Any]
) -> Library:
    """The tasks' embeddings: from the library where it has them, or fitted as its own were."""
    given = {name: value for name, value in options.items() if value is not None}
    library, defaults, fits = library_of(model), dict(model.defaults), {}
    if known and all(each.settings.get("order") == "given" for each in known):
        defaults["order"], library = "given", None  # as those runs were, so that equals match
    if library and given.get("method", "embed") == "embed" and not given.keys() & {"out", "preset"}:
        defaults |= library.settings
        if all(name in _CHANGE_NO_FIT or _same(x, defaults.get(name)) for name, x in given.items()):
            fits = {task.id: fit for task in tasks if (fit := library.fit_of(task))}
    if (rest := [task for task in tasks if task.id not in fits]) or not tasks:
        try:
            fits |= embed(replace(model, defaults=defaults), rest, **options).results
        except UnusableTasksError as error:
            if not fits:
                raise
            warn(str(error))
    for id, fit in fits.items():
        if fit.error:
            warn(f"task {id!r}: {fit.error}")
    return of_results(model, [fits[id] for id in tasks.ids if id in fits])


def _same(value: object, setting: object) -> bool:
    return isinstance(value, str | Real) and value == setting


def _known(model: Model, among: Source | Iterable[Source] | None, by: By) -> list[Library]:
    if among is None:
        known = [training_library(model, by)]
    else:
        is_one = isinstance(among, (Run, str, os.PathLike, *_TABLES))
        sources: list[Any] = [among] if is_one else [*among]  # type: ignore[misc]
        if not sources:
            raise RulevecError("among must name at least one set, run or file")
        names = [source for source in sources if isinstance(source, str) and _is_set(source)]
        known = [_read(source, model) for source in sources if not _is_set(source)]
        known = [public_sets(model, names), *known] if names else known
    for each in known:
        each.embeddings.check_backbone(model.embeddings.backbone)
    if by == "statistics" and any(each.only_vectors for each in known):
        raise RulevecError("by must be rule or embedding where only the vectors are known")
    return known


def training_library(model: Model, by: By = "rule") -> Library:
    """A model keeps only its training tasks' ids, so more is known only if they are ARC's."""
    table, library = model.embeddings, library_of(model)
    training = library and library.within([_TRAINING])
    if training and set(training.embeddings) == set(table):
        own = replace(training, embeddings=table.subset(training.embeddings), settings={})
        return own if by in ("rule", "embedding") else training
    tasks = training_tasks(table.ids)
    return Library.of(table, _TRAINING if len(tasks) == len(table) else "training", tasks)


def _is_set(source: object) -> bool:
    """A run that bears a set's name wins."""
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
        source.embeddings.check_backbone(model.embeddings.backbone)
        return replace(of_results(model, source.results.values(), name), settings=source.settings)
    if not isinstance(source, _TABLES):
        raise ArgumentError(f"among must hold runs, embeddings, names or paths, not {source!r:.30}")
    return Library.of(in_one_space(model.embeddings, as_table(source, "among"))[1], name)

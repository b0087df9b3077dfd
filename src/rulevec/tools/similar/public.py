"""The known rules of a model: its training rules, and its library of public tasks."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from rulevec.arguments import public
from rulevec.checkpoints import bundled
from rulevec.errors import RulevecError, counted, some, warn
from rulevec.model.backbones import is_as_built
from rulevec.model.model import Model
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.cache import spare_folder
from rulevec.runner.code import identify_code
from rulevec.runner.results import Result
from rulevec.runner.solving import embed
from rulevec.storage.cache import cache_folder
from rulevec.storage.folders import locked
from rulevec.tasks.sets import PUBLIC, load_tasks
from rulevec.tasks.task import Task, TaskSet
from rulevec.tools.similar.files import FILE, read_library, shipped_library, write_library
from rulevec.tools.similar.library import NO_SUMMARY, TRAINING, Library, Surveyed
from rulevec.tools.similar.surveys import surveyed
from rulevec.tools.similar.words import with_words


def library_folder(model: Model) -> Path:
    """A user's backbone may keep its hash after an edit, so its code is part of the name."""
    name = model.embeddings.backbone[:16]
    if not is_as_built(model.backbone):
        name += "-" + identify_code(model.backbone, without_weights=True, warns=False)[-16:]
    return cache_folder() / "libraries" / name


def library_of(model: Model) -> Library | None:
    """The library that comes with the model, and any other tasks that were built in the cache.

    The cache never replaces a vector that comes with the model. A damaged file is left out.
    """
    model.rehash()
    backbone = model.embeddings.backbone
    name = bundled.name_of(backbone)
    found = [shipped_library(name)] if name and (bundled.folders()[name] / FILE).exists() else []
    for folder in (None if name else model.folder, library_folder(model)):
        if folder and os.path.exists(folder / FILE):
            try:
                found.append(read_library(folder / FILE))
            except RulevecError as error:
                warn(str(error))
    own = [library for library in found if library.embeddings.backbone == backbone]
    return _calibrated(reduce(Library.joined, own), model) if own else None


def training_library(model: Model) -> Library:
    """The rules that the model was trained on.

    A model keeps only their ids, so sets and summaries are known only for public tasks.
    """
    model.rehash()
    public = {id: (sets, summary) for id, sets, summary in shipped_library().entries()}
    entries = [public.get(id, ((TRAINING,), NO_SUMMARY)) for id in model.embeddings]
    sets, summaries = zip(*entries, strict=True)
    return _calibrated(Library(embeddings=model.embeddings, sets=sets, summaries=summaries), model)


def _calibrated(library: Library, model: Model) -> Library:
    return replace(library, min_related=model.calibration.get("related", library.min_related))


def of_results(model: Model, results: Collection[Result], name: str = "") -> Library:
    """The fits that did not fail, to search with or to search in."""
    vectors = {r.task.id: r.vectors[0, -1] for r in results if r.vectors is not None}
    library = Library.of(model.embeddings.alike(vectors, ""), name, (r.task for r in results))
    found = {result.task.id: result for result in results if isinstance(result, Surveyed)}
    summaries = [
        replace(own, matches=found[id].matches, familiarity=found[id].familiarity)
        if id in found
        else own
        for id, _, own in library.entries()
    ]
    return _calibrated(replace(library, summaries=summaries), model)


def public_sets(model: Model, names: Sequence[str]) -> Library:
    """The part of the library with these sets, or with `all`.

    A rule that the model was trained on has its training embedding, so that its similarity is the
    same in every search. For a model without a library, the training rules are all there is.
    """
    library, remedy = library_of(model), "`rulevec library --model M`"
    known = training_library(model)
    if library is not None:
        trained = (id for id in known.within(PUBLIC).embeddings if id in library.embeddings)
        embeddings = library.embeddings.updated(model.embeddings.subset(trained))
        known = replace(library, embeddings=embeddings)
    held = {name for sets in known.sets for name in sets}
    if absent := set(names) - held - {"all"}:
        raise RulevecError(
            f"the model {model.name} has no {min(absent)} to search; build it with {remedy}"
        )
    if library is None:
        warn(f"{model.name} has no library, so only its training rules are searched; run {remedy}")
    elif "all" in names and (lacking := [name for name in PUBLIC if name not in held]):
        warn(f"the library of {model.name} lacks {some(lacking)}; run {remedy}")
    return known if "all" in names else known.within(list(dict.fromkeys(names)))


@public
def build_library(model: Model, *, sets: Iterable[str] = PUBLIC, **options: Any) -> Path:
    """Embed every distinct task of `sets` for `similar` and `audit`, and return the library's file.

    `options` are those of `embed`. The work is kept in the cache, and the same call resumes it.
    A call with other settings fits its sets again. Other sets that were embedded earlier stay.
    """
    names = [sets] if isinstance(sets, str) else list(dict.fromkeys(sets))
    if not names or any(name not in PUBLIC for name in names):
        raise RulevecError(f"sets must be among {', '.join(PUBLIC)}")
    own = {"start"} if not isinstance(options.get("start"), str) else set()
    if unfit := options.keys() & {"out", "shard", "stages", "optimizer", "loss", *own}:
        raise RulevecError(f"a library cannot be built with {min(unfit)}; search a run instead")
    tasks, holders = dict[str, Task](), defaultdict(list)
    for name in sorted(names, key=PUBLIC.index):
        for task in load_tasks(name):
            tasks.setdefault(task.id, task.without_answers())
            holders[task.id].append(name)
    model.rehash()
    path = library_folder(model) / FILE
    with locked(path.parent):  # A folder that cannot be written is refused before any fit.
        library = _fitted(model, TaskSet(tasks.values()), " ".join(sorted(names)), options)
        library = replace(library, sets=[tuple(holders[id]) for id in library.embeddings])
        with suppress(RulevecError):  # An absent or damaged library has nothing to add.
            library = library.joined(read_library(path))
        write_library(library, path)
    return path


def _fitted(model: Model, tasks: TaskSet, source: str, options: dict[str, Any]) -> Library:
    run = embed(model, tasks, out=spare_folder("library", source, model, tasks, options), **options)
    if failed := [id for id, result in run.results.items() if result.error]:
        cause = f"the first failed as {run.results[failed[0]].error}"
        if not run.embeddings:
            raise RulevecError(f"no task was embedded; {cause}")
        warn(f"the library lacks {counted(len(failed), 'task')} ({some(failed)}); {cause}")
    settings = {name: x for name, x in run.settings.items() if name not in ONLY_ROUNDING}
    folder, roles = (
        spare_folder("familiarity", source, model, tasks, options),
        training_library(model).roles,
    )
    found = surveyed(model, [*run.results.values()], roles, options, folder, familiarity=True)
    library = with_words(of_results(model, found.values()), model, tasks)
    return replace(library, embeddings=run.embeddings, settings=settings)

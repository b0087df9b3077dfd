"""The known rules of a model: its training rules, and its library of public tasks."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any

from rulevec.arguments import public
from rulevec.errors import RulevecError, counted, some, warn
from rulevec.model.model import Model
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.folder import is_run, load_run
from rulevec.runner.results import Result
from rulevec.runner.solving import embed
from rulevec.storage.cache import cache_folder
from rulevec.tasks.sets import PUBLIC, load_tasks
from rulevec.tasks.task import Task
from rulevec.tools.similar.files import FILE, read_library, shipped_library, write_library
from rulevec.tools.similar.library import NO_SUMMARY, Library
from rulevec.ttt.methods import Fitter

_RUNNING = {"progress", "workers", "scheduler"}


def library_folder(backbone: str) -> Path:
    return cache_folder() / "libraries" / backbone[:16]


def library_of(model: Model) -> Library | None:
    """The library that comes with the model, and any other tasks that were built in the cache.

    The cache never replaces a vector that comes with the model. A damaged file is left out.
    """
    model.rehash()
    backbone, found = model.embeddings.backbone, [shipped_library()]
    own_folder = None if found[0].embeddings.backbone == backbone else model.folder
    for folder in (own_folder, library_folder(backbone)):
        if folder and os.path.exists(folder / FILE):
            try:
                found.append(read_library(folder / FILE))
            except RulevecError as error:
                warn(str(error))
    own = [library for library in found if library.embeddings.backbone == backbone]
    return reduce(Library.joined, own) if own else None


def training_library(model: Model) -> Library:
    """The rules that the model was trained on.

    A model keeps only their ids, so sets and summaries are known only for public tasks.
    """
    model.rehash()
    public = {id: (sets, summary) for id, sets, summary in shipped_library().entries()}
    entries = [public.get(id, (("training",), NO_SUMMARY)) for id in model.embeddings]
    return Library(
        embeddings=model.embeddings,
        sets=[sets for sets, _ in entries],
        summaries=[summary for _, summary in entries],
    )


def of_results(model: Model, results: Collection[Result], name: str = "") -> Library:
    """The fits that did not fail, to search with or to search in."""
    vectors = {r.task.id: r.vectors[0, -1] for r in results if r.vectors is not None}
    return Library.of(model.embeddings.alike(vectors, ""), name, (r.task for r in results))


def public_sets(model: Model, names: Sequence[str]) -> Library:
    """The part of the library with these sets, or with `all`.

    For a model without a library, its training rules take the library's place.
    """
    library, remedy = library_of(model), "`rulevec library --model M`"
    known = library or training_library(model)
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


def embedding_settings(model: Model, options: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with which `embed` fits a task under these options, apart from rounding."""
    given = {name: x for name, x in options.items() if name not in _RUNNING}
    settings = asdict(Fitter.of(model, **{"method": "embed"} | given).settings)
    return {name: x for name, x in settings.items() if name not in ONLY_ROUNDING}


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
    settings = embedding_settings(model, options)
    folder, tasks = library_folder(model.embeddings.backbone), dict[str, Task]()
    holders = defaultdict(list)
    for name in sorted(names, key=PUBLIC.index):
        for task in load_tasks(name):
            tasks.setdefault(task.id, task.without_answers())
            holders[task.id].append(name)
    work = folder / f"run-{hashlib.sha256(ascii(settings).encode()).hexdigest()[:12]}"
    if is_run(work):  # Sets can differ in their version of a task, and a run holds only one.
        kept = load_run(work).results
        tasks |= {id: result.task for id, result in kept.items() if id in tasks}
    run = embed(model, tasks.values(), out=work, **options)
    if failed := [id for id, result in run.results.items() if result.error]:
        cause = f"the first failed as {run.results[failed[0]].error}"
        if not run.embeddings:
            raise RulevecError(f"no task was embedded; {cause}")
        warn(f"the library lacks {counted(len(failed), 'task')} ({some(failed)}); {cause}")
    library = replace(
        Library.of(run.embeddings, "", tasks.values()),
        sets=[tuple(holders[id]) for id in run.embeddings],
        settings=settings,
    )
    with suppress(RulevecError):  # An absent or damaged library has nothing to add.
        library = library.joined(read_library(folder / FILE))
    write_library(library, folder / FILE)
    return folder / FILE

"""The library of public tasks: finding the one for a model, and building it."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rulevec.arguments import public
from rulevec.errors import RulevecError, counted, some, warn
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.folder import is_run, load_run
from rulevec.runner.results import Result
from rulevec.runner.solving import embed
from rulevec.storage.cache import cache_folder
from rulevec.tasks.sets import PUBLIC, load_tasks
from rulevec.tasks.task import Task
from rulevec.tools.similar.files import FILE, read_library, shipped_library, write_library
from rulevec.tools.similar.library import Library
from rulevec.ttt.profile import profile_of


def library_folder(backbone: str) -> Path:
    return cache_folder() / "libraries" / backbone[:16]


def library_of(model: Model) -> Library | None:
    """The one that was built for its backbone, with what the shipped one adds if it is for that."""
    model.rehash()
    backbone, shipped = model.embeddings.backbone, shipped_library()
    path = library_folder(backbone) / FILE
    built = read_library(path) if os.path.exists(path) else None
    if shipped.embeddings.backbone != backbone:
        return built
    return shipped if built is None else built.joined(shipped)


def of_results(model: Model, results: Collection[Result], name: str = "") -> Library:
    """The fits that did not fail, to search with or to search in."""
    vectors = {r.task.id: r.vectors[0, -1] for r in results if r.vectors is not None}
    library = Library.of(model.embeddings.alike(vectors, ""), name, (r.task for r in results))
    public = library_of(model)
    if public is None or public.mean_profile is None:
        return library
    return replace(library, profiles=_profiles(model, results), mean_profile=public.mean_profile)


def _profiles(model: Model, results: Iterable[Result]) -> dict[str, Vectors]:
    """An older result has none stored."""
    found = {
        r.task.id: profile_of(model, r.vectors[0, -1], r.task) if r.profile is None else r.profile
        for r in results
        if r.vectors is not None
    }
    return {id: profile for id, profile in found.items() if profile is not None}


def public_sets(model: Model, names: Sequence[str]) -> Library:
    """The part of the library with these sets, or with `all`."""
    library = library_of(model)
    held = {"all", *(name for sets in library.sets for name in sets)} if library else set()
    if library is None or not held >= set(names):
        lacking = "library" if library is None else min(set(names) - held)
        raise RulevecError(
            f"the model {model.name} has no {lacking} to search; "
            "build it with `rulevec library --model M`"
        )
    if "all" in names and (absent := [name for name in PUBLIC if name not in held]):
        warn(f"the library of {model.name} lacks {some(absent)}; run `rulevec library --model M`")
    return library.within(PUBLIC if "all" in names else list(dict.fromkeys(names)))


@public
def build_library(model: Model, *, sets: Iterable[str] = PUBLIC, **options: Any) -> Path:
    """Embed every distinct task of `sets` for `similar` and `audit`, and return the library's file.

    `options` are those of `embed`. The work is kept in the cache, and the same call resumes it.
    Sets that were embedded earlier stay.
    """
    names = [sets] if isinstance(sets, str) else list(dict.fromkeys(sets))
    if not names or any(name not in PUBLIC for name in names):
        raise RulevecError(f"sets must be among {', '.join(PUBLIC)}")
    own = {"start"} if not isinstance(options.get("start"), str) else set()
    if unfit := options.keys() & {"out", "shard", "stages", "optimizer", "loss", *own}:
        raise RulevecError(f"a library cannot be built with {min(unfit)}; search a run instead")
    model.rehash()
    folder, tasks = library_folder(model.embeddings.backbone), dict[str, Task]()
    holders = defaultdict(list)
    for name in sorted(names, key=PUBLIC.index):
        for task in load_tasks(name):
            tasks.setdefault(task.id, task.without_answers())
            holders[task.id].append(name)
    if is_run(folder / "run"):  # sets can differ in their version of a task
        kept = load_run(folder / "run").results
        tasks |= {id: result.task for id, result in kept.items() if id in tasks}
    run = embed(model, tasks.values(), out=folder / "run", **options)
    if failed := [id for id, result in run.results.items() if result.error]:
        cause = f"the first failed as {run.results[failed[0]].error}"
        if not run.embeddings:
            raise RulevecError(f"no task was embedded; {cause}")
        warn(f"the library lacks {counted(len(failed), 'task')} ({some(failed)}); {cause}")
    profiles = _profiles(model, run.results.values())
    library = replace(
        Library.of(run.embeddings, "", tasks.values()),
        sets=[tuple(holders[id]) for id in run.embeddings],
        settings={name: x for name, x in run.settings.items() if name not in ONLY_ROUNDING},
        profiles=profiles,
        mean_profile=np.mean([*profiles.values()], axis=0) if profiles else None,
    )
    with suppress(RulevecError):  # one that is absent or damaged has nothing to add
        library = library.joined(read_library(folder / FILE))
    write_library(library, folder / FILE)
    return folder / FILE

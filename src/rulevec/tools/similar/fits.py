"""The fits that a search starts from: those of the library, or new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rulevec.errors import UnusableTasksError, warn
from rulevec.model.backbones import is_as_built
from rulevec.model.model import Model
from rulevec.runner.cache import spare_folder
from rulevec.runner.results import Result
from rulevec.runner.solving import embed
from rulevec.storage.cache import is_spare
from rulevec.tasks.task import TaskSet
from rulevec.tools.similar.library import Surveyed
from rulevec.tools.similar.public import library_of, training_library
from rulevec.tools.similar.surveys import surveyed
from rulevec.ttt.methods import Fitter

_NEED_A_FIT = {"shard", "stages", "optimizer", "loss", "on_step"}
_NO_SETTINGS = {"out", "progress", "workers", "scheduler"}


def embedded(model: Model, tasks: TaskSet, options: Mapping[str, Any]) -> list[Result]:
    """Fit the tasks as `embed` does, except those whose very fit the library holds."""
    fits = dict[str, Result](stored_fits(model, tasks, options))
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
    return [fits[id] for id in tasks.ids if id in fits]


def searched(
    model: Model, tasks: TaskSet, options: Mapping[str, Any], *, familiarity: bool = False
) -> dict[str, Surveyed]:
    """Fit the tasks, and run the known rules on them. Each is half of the progress.

    Where the fits are kept in a folder, the searches are kept in the cache.
    """
    progress, own = options.get("progress"), dict(options)
    if progress:
        own["progress"] = lambda done, total: progress(done / 2, total)
    fits = embedded(model, tasks, own)
    if progress:
        own["progress"] = lambda done, total: progress((total + done) / 2, total)
    folder = None
    if options.get("out") and _is_plain(model, options) and not _all_have(fits, familiarity):
        settings = {name: x for name, x in options.items() if name not in _NO_SETTINGS}
        command = "familiarity" if familiarity else "search"
        folder = spare_folder(command, str(options["out"]), model, tasks, settings)
    return surveyed(
        model, fits, training_library(model).roles, own, folder, familiarity=familiarity
    )


def stored_fits(model: Model, tasks: TaskSet, options: Mapping[str, Any]) -> dict[str, Surveyed]:
    """A folder that the user names gets every task's fit, and a user's own code is always run."""
    given = {name: value for name, value in options.items() if value is not None}
    is_kept = "out" in given and not is_spare(given["out"])
    if is_kept or not _is_plain(model, given) or not (library := library_of(model)):
        return {}
    settings = {name: given[name] for name in given.keys() - _NO_SETTINGS}
    settings.setdefault("method", "embed")
    if not library.is_fitted_with(asdict(Fitter.of(model, **settings).settings)):
        return {}
    return {task.id: fit for task in tasks if (fit := library.fit_of(task))}


def _is_plain(model: Model, options: Mapping[str, Any]) -> bool:
    """Whether the settings alone decide the fits, with no code or vector of the user's."""
    given = {name for name, value in options.items() if value is not None}
    has_own_start = not isinstance(options.get("start", ""), str | None)
    return is_as_built(model.backbone) and not has_own_start and not given & _NEED_A_FIT


def _all_have(fits: Sequence[Result], familiarity: bool) -> bool:
    return all(isinstance(fit, Surveyed) and fit.has(familiarity=familiarity) for fit in fits)

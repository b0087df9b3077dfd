"""Running the known rules on a set of fitted tasks, as a job that resumes."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rulevec.errors import warn
from rulevec.model.backend import in_default_modes
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.runner.driver import run_jobs
from rulevec.runner.pace import Pace
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result
from rulevec.runner.store import Store
from rulevec.runner.worker import one_by_one
from rulevec.storage.folders import locked
from rulevec.storage.formats import Format
from rulevec.tasks.roles import Roles
from rulevec.tasks.task import Task, TaskSet
from rulevec.tools.familiarity.known import KnownRules
from rulevec.tools.familiarity.survey import Survey
from rulevec.tools.similar.library import Surveyed
from rulevec.ttt.methods import Fitter

SURVEY = Format("rulevec-survey", 1, "delete it, and the same command searches again")
_SETTINGS = ("seed", "precision", "token_budget")


@in_default_modes
def surveyed(
    model: Model,
    fits: Sequence[Result],
    roles: Mapping[str, Roles],
    options: Mapping[str, Any],
    folder: Path | None,
    *,
    familiarity: bool,
) -> dict[str, Surveyed]:
    """Add its matches to each fit that lacks them, and perhaps its familiarity, which takes longer.

    `options` are those that the fits were made with. A task that failed is left out.
    """
    found = {
        fit.task.id: fit if isinstance(fit, Surveyed) else Surveyed(**vars(fit))
        for fit in fits
        if fit.vectors is not None
    }
    todo = [f for f in found.values() if not f.has(familiarity=familiarity)]
    if not todo:
        return found
    given = {name: x for name, x in options.items() if x is not None}
    fitter = Fitter.of(model, **{name: given[name] for name in given.keys() & _SETTINGS})
    plan = Plan(**{name: given[name] for name in given.keys() & {"workers", "scheduler"}})
    vectors = {fit.task.id: fit.vectors[0, -1] for fit in todo if fit.vectors is not None}
    job = Job(one_by_one(partial(_survey, vectors, roles, familiarity)))
    tasks = TaskSet(fit.task.without_answers() for fit in todo)
    with locked(folder) if folder else nullcontext():
        store = Store(folder, SURVEY).read(Surveyed.from_json)
        results = run_jobs([job], fitter, tasks, store, plan, given.get("progress"))
    for id, result in results.items():
        if isinstance(result, Surveyed):
            found[id] = replace(found[id], matches=result.matches, familiarity=result.familiarity)
        else:
            warn(f"task {id!r}: the known rules were not run on it: {result.error}")
    return found


def _survey(
    vectors: Mapping[str, Vectors],
    roles: Mapping[str, Roles],
    familiarity: bool,
    fitter: Fitter,
    task: Task,
    _: Pace,
) -> Surveyed:
    survey = Survey(KnownRules(fitter.model, roles), fitter, task, vectors[task.id])
    value = survey.familiarity if familiarity else None
    return Surveyed(task=task, matches=survey.matches, familiarity=value)

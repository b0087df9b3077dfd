"""Did the search find a task's rule, and can the frozen backbone carry it out?"""

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.runner.driver import Progress, run_jobs
from rulevec.runner.identity import as_it_began, resumed
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result
from rulevec.runner.store import Store
from rulevec.runner.worker import one_by_one
from rulevec.storage.formats import Format
from rulevec.tasks.task import Task, TaskSet, one_task
from rulevec.tools.audit.examine import examine
from rulevec.tools.audit.explanation import Explanation, Finding
from rulevec.ttt.methods import Fitter
from rulevec.ttt.settings import Preset

AUDIT, AUDIT_FILE = Format("rulevec-audit", 2, "restore it, or delete the folder"), "audit.json"
FINDING = Format("rulevec-finding", 2, "delete it and resume the audit to redo its task")


@public
def explain(
    model: Model,
    task: Task,
    *,
    preset: Preset | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Explanation:
    """Fit embeddings to the demonstrations, with each left out in turn, and judge by them.

    Test inputs are read to find rivals, and their answers never. `progress` is told each further
    share of the work.
    """
    told = 0.0

    def tell(done: float, _: int) -> None:
        nonlocal told
        if progress is not None and done > told:
            progress(done - told)
            told = done

    found = explain_tasks(model, TaskSet([one_task(task)]), preset, progress=tell, **settings)
    ((id, result),) = found.items()
    if not isinstance(result, Finding):
        raise RulevecError(f"task {id!r}: {result.error}")
    return result.explanation


@in_default_modes
def explain_tasks(
    model: Model,
    tasks: TaskSet,
    preset: Preset | None,
    plan: Plan | None = None,
    on_open: Callable[[Path], None] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Result]:
    """In the folder `out`, only the tasks that are new or changed are examined."""
    if settings.get("method", "embed") != "embed":
        raise RulevecError("explain looks at the frozen backbone, so its method is always embed")
    own = {"method": "embed", "variants": 1}
    folder = None if out is None else Path(out).expanduser()
    settings = as_it_began(folder / AUDIT_FILE, AUDIT, settings, "starts") if folder else settings
    fitter = Fitter.of(model, preset, **own | settings)
    tasks = TaskSet(task.without_answers() for task in tasks)
    with resumed(folder, AUDIT_FILE, AUDIT, fitter) if folder else nullcontext():
        if folder and on_open:
            on_open(folder)
        store = Store(folder, FINDING).read(Finding.from_json)
        found = run_jobs([Job(one_by_one(examine))], fitter, tasks, store, plan or Plan(), progress)
    return {id: _whole(each, model) for id, each in found.items()}


def _whole(result: Result, model: Model) -> Result:
    """Its explanation gets what is stored beside it."""
    if not isinstance(result, Finding) or result.vectors is None:
        return result
    embedding = model.embeddings.embedding(result.vectors[0], "embed")
    whole = replace(result.explanation, task=result.task, embedding=embedding)
    return replace(result, explanation=whole)

"""Did the search find a task's rule, and can the frozen backbone carry it out?"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.runner.driver import Progress, run_jobs
from rulevec.runner.identity import resuming
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result
from rulevec.runner.store import Store
from rulevec.runner.worker import one_by_one
from rulevec.storage.formats import Content
from rulevec.tasks.task import Task, TaskSet, one_task
from rulevec.tools.audit.examine import examine
from rulevec.tools.audit.explanation import Explanation, Finding
from rulevec.tools.audit_folder import AUDIT, AUDIT_FILE, FINDING
from rulevec.ttt.settings import Preset

# Earlier audits had other defaults for these settings, and resume with the values that they stored.
KEPT = ("starts", "backbone_steps", "backbone_scale")


@public
def explain(
    model: Model,
    task: Task,
    *,
    preset: Preset | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Explanation:
    """Say how familiar a task's rule is, and how far it was found.

    It runs the known rules on the task, and fits it with each demonstration left out in turn.
    It reads the test inputs, to see whether the task is ambiguous, but never their answers.
    `progress` is called with the share of the work that was done since its last call.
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
    """Examine each task. With `out`, keep the findings there, and skip unchanged tasks."""
    if settings.get("method", "embed") != "embed":
        raise RulevecError("explain looks at the frozen backbone, so its method is always embed")
    options = {"method": "embed", "variants": 1, "preset": preset} | settings
    folder = None if out is None else Path(out).expanduser()
    tasks, plan = TaskSet(task.without_answers() for task in tasks), plan or Plan()
    remote = bool(plan.scheduler)
    with resuming(folder, AUDIT_FILE, AUDIT, model, options, remote=remote, kept=KEPT) as fitter:
        if folder and on_open:
            on_open(folder)
        store = Store(folder, FINDING).read(_unless_outdated)
        found = run_jobs([Job(one_by_one(examine))], fitter, tasks, store, plan, progress)
    return {id: _with_embedding(each, model) for id, each in found.items()}


def _unless_outdated(task: Task, data: Content) -> Result:
    """Before version 3 the checks accused clean tasks, so what they judged is examined anew."""
    found = Finding.from_json(task, data)
    checks = found.explanation.checks.values()
    if data["version"] < 3 and any(each.status != "unchecked" for each in checks):
        return Result(task=task, error="an earlier version checked it; resume the audit")
    return found


def _with_embedding(result: Result, model: Model) -> Result:
    """Give the explanation its task and embedding, which are stored beside it."""
    if not isinstance(result, Finding) or result.vectors is None:
        return result
    embedding = model.embeddings.embedding(result.vectors[0], "embed")
    whole = replace(result.explanation, task=result.task, embedding=embedding)
    return replace(result, explanation=whole)

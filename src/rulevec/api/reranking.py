"""Other solvers' attempts in, the two that a fitted model finds most likely out."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from rulevec.arguments import Callback, public
from rulevec.config.settings import ADDED, Method, Preset
from rulevec.errors import RulevecError, counted, warn
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.results import submission
from rulevec.results.attempts import ByTask
from rulevec.results.run import Run
from rulevec.results.solvers import Submission, read_answers
from rulevec.runner.driver import Progress, check_task, warn_of_large_pairs
from rulevec.storage.files import explained, read_versioned, write_json
from rulevec.storage.folders import check_same
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.ttt.procedure import Procedure

FORMAT, VERSION = "rulevec-reranking", 1

Entries = list[dict[str, list[list[int]]]]


@public
@in_default_modes
def rerank(
    model: Model,
    submissions: Iterable[Submission],
    tasks: Task | Iterable[Task],
    *,
    out: str | os.PathLike[str] | None = None,
    replace: bool = False,
    method: Method = "two-step",
    preset: Preset | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Entries]:
    """Pool the attempts of `submissions`, and keep the two best by `Fitted.log_probability`.

    The result is a Kaggle submission for all `tasks`. With `out` it is written to that file, and
    the same call resumes from `OUT.partial`. An existing file is kept unless you give `replace`.
    """
    if not isinstance(submissions, list | tuple) or not all(
        isinstance(s, Run | Mapping | str | os.PathLike) for s in submissions
    ):
        raise RulevecError("submissions must be a list of runs, submissions or their paths")
    tasks, procedure = as_tasks(tasks), Procedure.of(model, preset, method=method, **settings)
    path = None if out is None else Path(out).expanduser()
    if path and os.path.exists(path) and not replace:
        raise RulevecError(f"{path} exists; choose another name, or give --replace")
    solvers = [read_answers(each, tasks, scored=False).attempts for each in submissions]
    pools = {task.id: _pooled(task, solvers) for task in tasks}
    if not any(any(pool) for pool in pools.values()):
        raise RulevecError("the submissions hold no attempt at any of the tasks")
    warn_of_large_pairs(list(tasks), model)

    identity = _identity(model, procedure, tasks, pools)
    partial = path and path.with_name(f"{path.name}.partial")
    done, failures = _resumed(partial, identity), []
    for number, task in enumerate(tasks):
        if progress is not None:
            Callback(progress)(number, len(tasks))
        if task.id not in done:
            try:
                ranked = _ranked(model, procedure, task.without_answers(), pools[task.id])
            except RulevecError as error:
                ranked = pools[task.id]
                failures.append(f"task {task.id!r}: {error}")
            done[task.id] = list(map(submission.entry, ranked))
            if partial and any(len(pool) > 1 for pool in pools[task.id]):
                write_json(
                    partial, {"format": FORMAT, "version": VERSION, **identity, "done": done}
                )
    if progress is not None:
        Callback(progress)(len(tasks), len(tasks))
    if failures:
        count = counted(len(failures), "task")
        warn(
            f"kept the given order for {count} that could not be fitted; the first is {failures[0]}"
        )
    if path and partial:
        write_json(path, done)
        with explained("remove", partial):
            partial.unlink(missing_ok=True)
    return done


def _pooled(task: Task, solvers: Sequence[ByTask]) -> list[list[Grid]]:
    """For each test input, the distinct grids: all first attempts, then all second, and so on."""
    pools = []
    for index in range(len(task.test)):
        given = [tried for each in solvers for tried in each.get(task.id, [])[index : index + 1]]
        pools.append(list(dict.fromkeys(g for rank in zip_longest(*given) for g in rank if g)))
    return pools


def _ranked(
    model: Model, procedure: Procedure, task: Task, pools: list[list[Grid]]
) -> list[list[Grid]]:
    if all(len(pool) < 2 for pool in pools):
        return pools
    check_task(task, model, answers=True)
    fitted = next(procedure.fit(model, [task]))
    fitted.check_finite()
    limit = longest_side(model.backbone.config.canvas)

    def cost(source: Grid, answer: Grid) -> float:
        return -fitted.log_probability(source, answer) if max(answer.shape) <= limit else math.inf

    costs = [
        {g: cost(pair.input, g) for g in pool} for pair, pool in zip(task.test, pools, strict=True)
    ]
    return [sorted(each, key=each.__getitem__) for each in costs]


def _identity(
    model: Model, procedure: Procedure, tasks: TaskSet, pools: dict[str, list[list[Grid]]]
) -> dict[str, Any]:
    """All that the result depends on."""
    content = [(task.without_answers().to_json(), pools[task.id]) for task in tasks]
    text = json.dumps(content, default=Grid.tolist)
    return procedure.identity(model) | {"attempts": hashlib.sha256(text.encode()).hexdigest()[:12]}


def _resumed(partial: Path | None, identity: dict[str, Any]) -> dict[str, Entries]:
    if partial is None or not os.path.exists(partial):
        return {}
    found = read_versioned(partial, FORMAT, VERSION)
    check_same(
        partial, ADDED | found, identity, {"token_budget"}, "use the same ones, or delete it"
    )
    return dict(found.get("done", {}))

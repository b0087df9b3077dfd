"""Other solvers' attempts in, and the two that are most likely right out."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from rulevec.analysis.ballots import Ballot, choose
from rulevec.analysis.judgements import Judgement, began_with, read_partial, write_partial
from rulevec.arguments import Callback, public
from rulevec.config.settings import Method, Preset
from rulevec.errors import RulevecError, counted, warn
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.results import submission
from rulevec.results.attempts import Reader
from rulevec.results.run import Run
from rulevec.results.solvers import Answers, Submission, read_answers
from rulevec.runner.driver import Progress, check_task, warn_of_large_pairs
from rulevec.storage.files import read_json, remove, write_json
from rulevec.storage.outputs import check_not_input, check_replaceable
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.ttt.behaviour import behaviour_of
from rulevec.ttt.procedure import Procedure

Entries = list[dict[str, list[list[int]]]]
Attempts = list[dict[Grid, float | None]]
"""At one test input, each solver's distinct grids, with the confidence that a run states."""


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
    """Pool the attempts of `submissions`, and keep the two that are most likely right.

    A fit to each task overrules the solvers only as far as it is sure. The result is a Kaggle
    submission for all `tasks`. With `out` it is written to that file, and the same call resumes
    from `OUT.partial`. An existing submission is kept unless you give `replace`.
    """
    if not isinstance(submissions, list | tuple) or not all(
        isinstance(s, Run | Mapping | str | os.PathLike) for s in submissions
    ):
        raise RulevecError("submissions must be a list of runs, submissions or their paths")
    path = None if out is None else Path(out).expanduser()
    partial = path and path.with_name(f"{path.name}.partial")
    if path:
        _check_out(path, submissions, replace)
    procedure = Procedure.of(model, preset, method=method, **began_with(partial) | settings)
    tasks = TaskSet(task.without_answers() for task in as_tasks(tasks))
    solvers = [read_answers(each, tasks, scored=False) for each in submissions]
    attempts = {task.id: attempts_at(task, solvers) for task in tasks}
    pools = {task.id: _pooled(task, solvers) for task in tasks}
    if not any(any(pool) for pool in pools.values()):
        raise RulevecError("the submissions hold no attempt at any of the tasks")
    warn_of_large_pairs(list(tasks), model)

    identity = _identity(model, procedure, tasks, pools)
    behaviour = behaviour_of(procedure, model) if partial else {}
    done, failures = read_partial(partial, identity, behaviour), []
    for number, task in enumerate(tasks):
        if progress is not None:
            Callback(progress)(number, len(tasks))
        if task.id not in done and any(len(pool) > 1 for pool in pools[task.id]):
            try:
                done[task.id] = judge(model, procedure, task, pools[task.id])
            except RulevecError as error:
                failures.append(f"task {task.id!r}: {error}")
            if partial:
                write_partial(partial, identity, behaviour, done)
    if progress is not None:
        Callback(progress)(len(tasks), len(tasks))
    if failures:
        count = counted(len(failures), "task")
        warn(f"the solvers decide {count} that could not be fitted; the first is {failures[0]}")

    chosen = iter(choose([b for id in tasks.ids for b in ballots_of(attempts[id], done.get(id))]))
    found = {task.id: [submission.entry(next(chosen)) for _ in task.test] for task in tasks}
    if path and partial:
        write_json(path, found)
        remove(partial)
    return found


def _check_out(path: Path, submissions: Sequence[Submission], replace: bool) -> None:
    """An input may also be a folder, with a run's submission or a file for each task."""
    paths = [Path(s).expanduser() for s in submissions if isinstance(s, str | os.PathLike)]
    check_not_input(path, [*paths, *(file for each in paths for file in each.rglob("*.json"))])
    check_replaceable(path, "a submission", lambda p: bool(Reader().tasks(read_json(p))))
    if os.path.exists(path) and not replace:
        raise RulevecError(f"{path} exists; choose another name, or give --replace")


def attempts_at(task: Task, solvers: Sequence[Answers]) -> list[Attempts]:
    def at(index: int, solver: Answers) -> dict[Grid, float | None]:
        tried = [g for each in solver.attempts.get(task.id, [])[index : index + 1] for g in each]
        stated = solver.confidences.get((task.id, index), {})
        return {grid: stated.get(grid) for grid in tried if grid}

    return [[at(index, solver) for solver in solvers] for index in range(len(task.test))]


def _pooled(task: Task, solvers: Sequence[Answers]) -> list[list[Grid]]:
    """For each test input, the distinct grids: all first attempts, then all second, and so on."""
    pools = []
    for index in range(len(task.test)):
        given = [a for each in solvers for a in each.attempts.get(task.id, [])[index : index + 1]]
        pools.append(list(dict.fromkeys(g for rank in zip_longest(*given) for g in rank if g)))
    return pools


def judge(
    model: Model, procedure: Procedure, task: Task, pools: Sequence[Iterable[Grid]]
) -> list[Judgement]:
    check_task(task, model, answers=True)
    fitted = next(procedure.fit(model, [task]))
    fitted.check_finite()
    limit = longest_side(model.backbone.config.canvas)
    return [
        Judgement(
            likelihoods={
                g: fitted.log_probability(x.input, g) for g in pool if max(g.shape) <= limit
            },
            own={each.grid: each.confidence or 0 for each in fitted.predict(x.input)},
        )
        for x, pool in zip(task.test, pools, strict=True)
    ]


def ballots_of(attempts: Sequence[Attempts], judged: Sequence[Judgement] | None) -> list[Ballot]:
    each = zip(attempts, judged or [Judgement({}, {})] * len(attempts), strict=True)
    return [Ballot(attempts=given, likelihoods=j.likelihoods, own=j.own) for given, j in each]


def _identity(
    model: Model, procedure: Procedure, tasks: TaskSet, pools: dict[str, list[list[Grid]]]
) -> dict[str, Any]:
    """All that the judgements depend on."""
    text = json.dumps([(task.to_json(), pools[task.id]) for task in tasks], default=Grid.tolist)
    return procedure.identity(model) | {"attempts": hashlib.sha256(text.encode()).hexdigest()[:12]}

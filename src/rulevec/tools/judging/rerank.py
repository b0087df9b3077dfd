"""Reranking: fit each task, and use the fit to choose among the attempts of other solvers."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rulevec.arguments import bounded, public
from rulevec.errors import DivergedError, RulevecError, counted, warn
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.runner.driver import Progress, run_jobs
from rulevec.runner.identity import resuming
from rulevec.runner.pace import Pace
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Entries, Result, Run, entry
from rulevec.runner.store import Store
from rulevec.runner.worker import one_by_one
from rulevec.storage.files import check_not_input, check_replaceable, read_json, write_json
from rulevec.storage.formats import Format
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.tools.judging.answers import Answers, Submission, read_answers
from rulevec.tools.judging.attempts import Reader
from rulevec.tools.judging.pools import Pool, best_two
from rulevec.ttt.methods import Fitter
from rulevec.ttt.settings import Method, Preset

RERANKING, RERANKING_FILE = Format("rulevec-reranking", 4, "delete it"), "reranking.json"
JUDGEMENT = Format("rulevec-judgement", 1, "delete it and run the same command to redo its task")

Grids = Mapping[str, list[list[Grid]]]
"""By task, for each test input, the distinct grids that are to be judged."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Judgement(Result):
    tests: Sequence[dict[str, Sequence[tuple[Grid, float]]]]
    """For each test input, the items of the `likelihoods` and the `own` answers of its `Pool`."""


@public
@in_default_modes
def rerank(
    model: Model,
    submissions: Iterable[Submission],
    tasks: Task | Iterable[Task],
    *,
    weights: Iterable[float | None] | None = None,
    out: str | os.PathLike[str] | None = None,
    replace: bool = False,
    method: Method | None = None,
    preset: Preset | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Entries]:
    """Pool the attempts of `submissions`, and keep the two that are most likely right.

    Each task is fitted, and the fit overrules the solvers only as far as it is sure. No task
    affects another. `weights` gives for each submission the share of its first attempts that you
    expect to be right, or None.

    The result is a Kaggle submission for all `tasks`. With `out` it is written to that file, and
    the same call resumes from the folder `OUT.work`. An existing file needs `replace`.
    """
    if not isinstance(submissions, list | tuple) or not all(
        isinstance(s, Run | Mapping | str | os.PathLike) for s in submissions
    ):
        raise RulevecError("submissions must be a list of runs, submissions or their paths")
    shares = _checked_weights(weights, len(submissions))
    path = None if out is None else Path(out).expanduser()
    if path:
        _check_out(path, submissions, replace)
    tasks = TaskSet(task.without_answers() for task in as_tasks(tasks))
    solvers = [read_answers(each, tasks, scored=False) for each in submissions]
    grids = {task.id: [pool.grids for pool in pools(task, solvers)] for task in tasks}
    if not any(any(each) for each in grids.values()):
        raise RulevecError("the submissions hold no attempt at any of the tasks")
    contested = TaskSet(task for task in tasks if any(len(each) > 1 for each in grids[task.id]))

    folder = path.with_name(path.name + ".work") if path else None
    text = json.dumps([(task.to_json(), grids[task.id]) for task in tasks], default=Grid.tolist)
    attempts = hashlib.sha256(text.encode()).hexdigest()[:12]
    options = {"method": method, "preset": preset, **settings}
    options = {name: value for name, value in options.items() if value is not None}
    with resuming(folder, RERANKING_FILE, RERANKING, model, options, attempts=attempts) as fitter:
        store = Store(folder, JUDGEMENT).read(Judgement.from_json)
        job = Job(one_by_one(partial(judge, grids)))
        judged = run_jobs([job], fitter, contested, store, Plan(), progress, answers=True)
        found = {
            task.id: [entry(best_two(p)) for p in pools(task, solvers, shares, judged.get(task.id))]
            for task in tasks
        }
        if path:
            write_json(path, found)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    if failures := [f"task {id!r}: {each.error}" for id, each in judged.items() if each.error]:
        count = counted(len(failures), "task")
        warn(f"the solvers decide {count} that could not be fitted; the first is {failures[0]}")
    return found


def _checked_weights(weights: Iterable[float | None] | None, count: int) -> list[float | None]:
    given = [None] * count if weights is None else list(weights)
    if len(given) != count:
        raise RulevecError(
            f"weights must have one entry for each of {counted(count, 'submission')}"
        )
    return [None if w is None else bounded("each of weights", w, 0, 1, float) for w in given]


def _check_out(path: Path, submissions: Sequence[Submission], replace: bool) -> None:
    """Refuse to write over an input, a file inside an input's folder, or any other file."""
    paths = [Path(s).expanduser() for s in submissions if isinstance(s, str | os.PathLike)]
    check_not_input(path, [*paths, *(file for each in paths for file in each.rglob("*.json"))])
    check_replaceable(path, "a submission", lambda p: bool(Reader().tasks(read_json(p))))
    if os.path.exists(path) and not replace:
        raise RulevecError(f"{path} exists; choose another name, or give --replace")


def pools(
    task: Task,
    solvers: Sequence[Answers],
    weights: Sequence[float | None] = (),
    judged: Result | None = None,
) -> list[Pool]:
    """Gather the solvers' attempts at each test input, with what the fit made of them."""

    def at(index: int, solver: Answers) -> dict[Grid, float | None]:
        tried = [g for each in solver.attempts.get(task.id, [])[index : index + 1] for g in each]
        stated = solver.confidences.get((task.id, index), {})
        return {grid: stated.get(grid) for grid in tried if grid}

    stored = judged.tests if isinstance(judged, Judgement) else [{}] * len(task.test)
    tests = ({name: dict(items) for name, items in test.items()} for test in stored)
    return [
        Pool(attempts=[at(n, s) for s in solvers], weights=weights, **test)
        for n, test in enumerate(tests)
    ]


def judge(grids: Grids, fitter: Fitter, task: Task, pace: Pace) -> Judgement:
    (fit,) = fitter.fit([task], pace.paced(fitter.stages, fitter.loop))
    fit.check_finite()
    tests, limit = list[Any](), longest_side(fitter.model.canvas)
    for pair, pool in zip(task.test, grids[task.id], strict=True):
        likelihoods = {g: fit.log_probability(pair.input, g) for g in pool if max(g.shape) <= limit}
        if not all(map(math.isfinite, likelihoods.values())):
            raise DivergedError("fitting diverged (it gives no number); lower the learning rate")
        own = [(each.grid, each.confidence or 0.0) for each in fit.predict(pair.input)]
        tests.append({"likelihoods": [*likelihoods.items()], "own": own})
    return Judgement(task=task, tests=tests)

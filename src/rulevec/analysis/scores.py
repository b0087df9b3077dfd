"""The three meanings of pass@k, each with a 95% interval."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.results.folder import SUBMISSION, load_run
from rulevec.results.run import Result, Run
from rulevec.results.submission import Attempts, parse_submission, read_submission
from rulevec.tasks.exposure import Exposure, read_exposure
from rulevec.tasks.task import Task, as_tasks


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A score and its 95% interval, in percent."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class PassAtK:
    task: Estimate
    """Tasks with every test input right: the paper's score, and the headline."""
    fractional: Estimate
    """A task's share of test inputs right, averaged over tasks: VARC's score."""
    pair: Estimate
    """The share of all test inputs."""


@dataclass(frozen=True, kw_only=True)
class Scores:
    pass_at_1: PassAtK
    pass_at_2: PassAtK
    tasks: int
    """How many were scored, the missing ones included."""
    missing: tuple[str, ...]
    """Tasks that failed or were left out. They count as wrong."""
    not_scored: tuple[str, ...]
    """Tasks whose answers are unknown."""
    seen: tuple[str, ...] = ()
    """Scored tasks that the model was trained on, as far as the run records."""

    def to_json(self) -> dict[str, Any]:
        passes = {"pass@1": asdict(self.pass_at_1), "pass@2": asdict(self.pass_at_2)}
        return {
            **{k: {name: e["value"] for name, e in p.items()} for k, p in passes.items()},
            "intervals": {
                k: {name: [e["low"], e["high"]] for name, e in p.items()} for k, p in passes.items()
            },
            "tasks": self.tasks,
            "missing": list(self.missing),
            "not_scored": list(self.not_scored),
            "seen": list(self.seen),
        }

    def _repr_html_(self) -> str:
        from rulevec.pictures import notebook

        return notebook.scores(self)


@public
def score(
    submission: Run | Mapping[str, Any] | str | os.PathLike[str], tasks: Task | Iterable[Task]
) -> Scores:
    """Score a run or a Kaggle submission, given as an object or a path, on all of `tasks`."""
    tasks = as_tasks(tasks)
    scored = [task for task in tasks if has_answers(task)]
    if not scored:
        raise RulevecError("not scored: the tasks hold no test answers")
    if not isinstance(submission, Run | Mapping) and os.path.isdir(submission):
        submission = load_run(submission)
    attempts, exposure = _attempts(submission, scored), _exposure(submission)
    first, second = (
        [_marks(task, attempts.get(task.id, []), k) for task in scored] for k in (1, 2)
    )
    return Scores(
        pass_at_1=_pass_at_k(first),
        pass_at_2=_pass_at_k(second),
        tasks=len(scored),
        missing=tuple(task.id for task in scored if not attempts.get(task.id)),
        not_scored=tuple(task.id for task in tasks if not has_answers(task)),
        seen=tuple(task.id for task in scored if task in exposure),
    )


def has_answers(task: Task) -> bool:
    return bool(task.test) and all(pair.output is not None for pair in task.test)


def solved(result: Result) -> bool | None:
    """Whether two attempts get every test input right; None if the answers are unknown."""
    return all(_marks(result.task, _grids(result), 2)) if has_answers(result.task) else None


def _grids(result: Result) -> list[Attempts]:
    return [[candidate.grid for candidate in ranked] for ranked in result.candidates]


def _attempts(
    source: Run | Mapping[str, Any] | str | os.PathLike[str], tasks: Sequence[Task]
) -> dict[str, list[Attempts]]:
    if isinstance(source, Mapping):
        return parse_submission(dict(source))
    if not isinstance(source, Run):
        return read_submission(Path(source))
    source.check_answers()
    for task in tasks:
        result = source.results.get(task.id)
        if result and result.task.without_answers().test != task.without_answers().test:
            raise RulevecError(
                f"task {task.id!r} has other test inputs in the run; give the tasks that it solved"
            )
    return {id: _grids(result) for id, result in source.results.items()}


def _exposure(source: Run | Mapping[str, Any] | str | os.PathLike[str]) -> Exposure:
    if isinstance(source, Run):
        return source.exposure
    if isinstance(source, Mapping) or Path(source).name != SUBMISSION:
        return Exposure()
    return read_exposure(Path(source).parent)  # it may still lie in its run


def _marks(task: Task, attempts: Sequence[Attempts], k: int) -> list[bool]:
    if len(attempts) > len(task.test):
        raise RulevecError(
            f"task {task.id!r} has {len(task.test)} test inputs, but {len(attempts)} are answered"
        )
    pairs = zip_longest((pair.output for pair in task.test), attempts)
    return [answer in (tried or ())[:k] for answer, tried in pairs]


def _pass_at_k(marks: Sequence[Sequence[bool]]) -> PassAtK:
    # A task's test inputs tend to succeed together, so they are not independent trials. Counting
    # them as if they always did (Kish's effective size) errs on the wide side.
    pairs = sum(map(len, marks))
    effective = pairs**2 / sum(len(task) ** 2 for task in marks)
    return PassAtK(
        task=wilson(fmean(map(all, marks)), len(marks)),
        fractional=wilson(fmean(map(fmean, marks)), len(marks)),
        pair=wilson(sum(map(sum, marks)) / pairs, effective),
    )


def wilson(share: float, trials: float) -> Estimate:
    """Wilson's interval, which keeps a width at 0% and 100%, where ARC scores often lie."""
    weight = NormalDist().inv_cdf(0.975) ** 2 / trials
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
    low = 0.0 if share == 0 else centre - margin
    high = 1.0 if share == 1 else centre + margin
    return Estimate(value=100 * share, low=100 * low, high=100 * high)

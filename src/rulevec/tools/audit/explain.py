"""Did the search find a task's rule, and can the frozen backbone carry it out?"""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side
from rulevec.model.embeddings import Embedding, Embeddings, unit
from rulevec.model.model import Model
from rulevec.runner.driver import Progress, run_jobs
from rulevec.runner.identity import as_it_began, resumed
from rulevec.runner.pace import Pace
from rulevec.runner.plan import Job, Plan
from rulevec.runner.results import Result, waypoints
from rulevec.runner.store import Store, path_in
from rulevec.runner.worker import one_by_one
from rulevec.storage.formats import Content, Format
from rulevec.tasks.task import Demonstrations, Pair, Task, TaskSet, one_task
from rulevec.tools.audit.doubts import find_rivals, reproduces, suspect_cells
from rulevec.tools.audit.explanation import Explanation, Suspect
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.known_rules import CHECKED, frozen_solver
from rulevec.ttt.methods import Fitter
from rulevec.ttt.settings import Preset

AUDIT, AUDIT_FILE = Format("rulevec-audit", 2, "restore it, or delete the folder"), "audit.json"
FINDING = Format("rulevec-finding", 2, "delete it and resume the audit to redo its task")

_STARTS = 3
_FOLDS = 3  # demonstrations that are left out, one at a time

_PARTS = 3
_WORTHWHILE = 0.02  # of the squared length, for a further part


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding(Result):
    """A task's explanation, with the embedding that `similar` would give it."""

    explanation: Explanation

    def to_json(self) -> Content:
        return super().to_json() | {"explanation": self.explanation.to_json()}

    @classmethod
    def from_json(cls, task: Task, data: Content) -> "Finding":
        vectors = np.array(data["vectors"], np.float32)
        path, found = path_in(data, vectors.shape[-1]), Explanation.from_json(data["explanation"])
        return cls(task=task, vectors=vectors, path=path, explanation=found)


@public
def explain(
    model: Model,
    task: Task,
    *,
    preset: Preset | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Explanation:
    """Fit several embeddings to the demonstrations, and judge by them.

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
    own = {"method": "embed", "variants": 1, "starts": _STARTS}
    folder = None if out is None else Path(out).expanduser()
    settings = as_it_began(folder / AUDIT_FILE, AUDIT, settings) if folder else settings
    fitter = Fitter.of(model, preset, **own | settings)
    if fitter.settings.starts < 2:
        raise RulevecError("explain compares starts, so it needs at least 2")
    tasks = TaskSet(task.without_answers() for task in tasks)
    with resumed(folder, AUDIT_FILE, AUDIT, fitter) if folder else nullcontext():
        if folder and on_open:
            on_open(folder)
        store = Store(folder, FINDING).read(Finding.from_json)
        return run_jobs([Job(one_by_one(examine))], fitter, tasks, store, plan or Plan(), progress)


def examine(fitter: Fitter, task: Task, pace: Pace) -> Finding:
    model, starts = fitter.model, fitter.settings.starts
    limit = longest_side(model.canvas)
    given = Demonstrations.of(task, limit)
    pairs = (given.sorted() if fitter.settings.order == "sorted" else given).pairs
    folds = [
        Demonstrations(pairs[:n] + pairs[n + 1 :]).as_task(task.id)
        for n in range(min(len(pairs), CHECKED) if len(pairs) > 1 else 0)
    ]

    def fit(tasks: Sequence[Task], own_starts: int, *, planned: bool = True) -> list[Fitted]:
        share = own_starts / (2 * starts + len(folds[:_FOLDS])) if planned else 0
        stages = pace.paced(fitter.stages, fitter.loop, share)
        fits = list(fitter.but(starts=own_starts).fit(tasks, stages))
        for fitted in fits:
            fitted.check_finite()
        return fits

    def without(n: int) -> Fitted:
        return first_folds[n] if n < _FOLDS else fit([folds[n]], 1, planned=False)[0]

    (best,), first_folds = fit([task], starts), fit(folds[:_FOLDS], 1)
    inputs = {n: p.input for n, p in enumerate(task.test[:CHECKED]) if max(p.input.shape) <= limit}
    rivals = find_rivals(best, inputs, replace(fitter.loop, tasks=[task])) if inputs else ()
    suspects = (
        Suspect(demonstration=task.train.index(Pair(*pair)), cells=cells)
        for n, pair in enumerate(pairs[: len(folds)])
        if (cells := suspect_cells(best, partial(without, n), *pair))
    )
    nearest = model.embeddings.nearest(best.embedding, 1)[0]
    (control,) = fit([_under_rule(best, nearest.id)], starts)
    parts, explained = decompose(best.embedding, model.embeddings)

    def reproduced(fits: Sequence[Fitted]) -> tuple[bool, ...]:
        """Each fit's pair, listed in the task's own order."""
        tried = sorted(zip(pairs, fits, strict=False), key=lambda each: given.pairs.index(each[0]))
        return tuple(reproduces(fitted, [pair], attempts=2) for pair, fitted in tried)

    explanation = Explanation(
        demonstrations=reproduced([best] * CHECKED),
        held_out=reproduced(first_folds),
        agreement=_agreement(best),
        usual_agreement=_agreement(control),
        nearest=nearest,
        percentile=distance_percentile(best.embedding, model.embeddings),
        parts=parts,
        parts_similarity=explained,
        rivals=rivals,
        suspects=tuple(sorted(suspects, key=lambda suspect: suspect.demonstration)),
    )
    first = best.tried[0]
    vectors, path = first.embedding.vector[None, None], waypoints(first.path)
    return Finding(task=task, vectors=vectors, path=path, explanation=explanation)


def _under_rule(fitted: Fitted, id: str) -> Task:
    """The same inputs, with what the backbone makes of them under a known rule.

    How far starts agree depends on the model and the settings, so this task is the yardstick.
    """
    vector = fitted.model.as_chain(fitted.model.embeddings[id], id)
    solver = frozen_solver(fitted.model, vector, fitted.voting, fitted.demonstrations)
    inputs = [x for x, _ in fitted.pairs[:CHECKED]]
    answers = map(solver.vote_unshown, inputs)
    return Task(id, (Pair(x, r[0].grid if r else x) for x, r in zip(inputs, answers, strict=True)))


def _agreement(fitted: Fitted) -> float:
    """The mean similarity between the embeddings that the starts led to."""
    ends = unit(
        np.array([each.embedding.vector for each in fitted.tried]) - fitted.model.embeddings.centre
    )
    return fmean((ends @ ends.T)[np.triu_indices(len(ends), 1)])


def distance_percentile(embedding: Embedding, known: Embeddings) -> float:
    """The percentage of known rules that have a nearer neighbour than `embedding` has."""
    among = known.similarities(known)
    np.fill_diagonal(among, -1)
    return float(100 * np.mean(among.max(axis=1) > known.nearest(embedding, 1)[0].similarity))


def decompose(embedding: Embedding, known: Embeddings) -> tuple[dict[str, float], float]:
    """Positive weights for `known.mix`, chosen greedily, and that mix's similarity."""
    rules, goal = known.vectors - known.centre, embedding.vector - known.centre
    chosen: list[int] = []
    weights, rest = np.zeros(0), goal
    while len(chosen) < _PARTS:
        trial = [*chosen, int(np.argmax(unit(rules) @ rest))]
        fitted = np.linalg.lstsq(rules[trial].T, goal)[0]
        left = goal - fitted @ rules[trial]
        gain = (rest @ rest - left @ left) / (goal @ goal) if chosen else 1
        if fitted.min() <= 0 or gain < _WORTHWHILE:
            break
        chosen, weights, rest = trial, fitted, left
    parts = {known.ids[row]: float(weight) for row, weight in zip(chosen, weights, strict=True)}
    return parts, float(unit(goal - rest) @ unit(goal))

"""Did the search find a task's rule, and can the frozen backbone carry it out?"""

from collections.abc import Callable, Sequence
from itertools import starmap
from statistics import fmean
from typing import Any

import numpy as np

from rulevec.analysis.familiarity import decompose, distance_percentile
from rulevec.analysis.verdicts import Explanation
from rulevec.arguments import Callback, public
from rulevec.config.settings import Preset
from rulevec.errors import RulevecError, at
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.model.vectors import as_tensor
from rulevec.results.embeddings import unit
from rulevec.runner.driver import check_task, warn_of_large_pairs
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations, Pair, Task, one_task
from rulevec.ttt import prediction
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.pace import Pace
from rulevec.ttt.procedure import Procedure

_STARTS = 3
_FOLDS = 3  # demonstrations that are left out, one at a time
_CHECKED = 10  # demonstrations that the fit is tried on


@public
@in_default_modes
def explain(
    model: Model,
    task: Task,
    *,
    preset: Preset | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Explanation:
    """Fit several embeddings to the demonstrations, and judge by them. Test pairs play no part.

    `progress` is told each further share of the work.
    """
    if settings.get("method", "embed") != "embed":
        raise RulevecError("explain looks at the frozen backbone, so its method is always embed")
    own = {"method": "embed", "variants": 1, "starts": _STARTS}
    procedure = Procedure.of(model, preset, **own | settings)
    starts = procedure.settings.starts
    if starts < 2:
        raise RulevecError("explain compares starts, so it needs at least 2")
    task = one_task(task)
    with at(f"task {task.id!r}"):
        check_task(task, model, answers=False)
    warn_of_large_pairs([task], model)
    shown = Demonstrations.of(task, longest_side(model.backbone.config.canvas))
    task = Task(task.id, starmap(Pair, shown.pairs))
    left_out = range(min(len(task.train), _FOLDS) if len(task.train) > 1 else 0)
    folds = [Task(task.id, task.train[:n] + task.train[n + 1 :]) for n in left_out]

    def fit(tasks: Sequence[Task], own_starts: int) -> list[Fitted]:
        def report(work: float) -> None:
            if progress is not None:
                Callback(progress)(work * own_starts / (2 * starts + len(folds)))

        fits = list(procedure.but(starts=own_starts).fit(model, tasks, Pace(report)))
        for fitted in fits:
            fitted.check_finite()
        return fits

    with at(f"task {task.id!r}"):
        (best,) = fit([task], starts)
        without, pairs = fit(folds, 1), best.pairs
        nearest = model.embeddings.nearest(best.embedding, 1)[0]
        (control,) = fit([_under_rule(best, nearest.id)], starts)
    parts, explained = decompose(best.embedding, model.embeddings)
    return Explanation(
        demonstrations=tuple(_right(best, *pair) for pair in pairs[:_CHECKED]),
        held_out=tuple(_right(fitted, *pair) for fitted, pair in zip(without, pairs, strict=False)),
        agreement=_agreement(best),
        usual_agreement=_agreement(control),
        nearest=nearest,
        percentile=distance_percentile(best.embedding, model.embeddings),
        parts=parts,
        parts_similarity=explained,
    )


def _under_rule(fitted: Fitted, id: str) -> Task:
    """The same inputs, with what the backbone makes of them under a known rule.

    How far starts agree depends on the model and the settings, so this task is the yardstick.
    """
    vector = as_tensor(fitted.model, fitted.model.embeddings[id], id)
    inputs = [x for x, _ in fitted.pairs[:_CHECKED]]
    answers = [prediction.apply(fitted.backbone, vector, x, fitted.voting) for x in inputs]
    return Task(id, (Pair(x, r[0].grid if r else x) for x, r in zip(inputs, answers, strict=True)))


def _right(fitted: Fitted, source: Grid, target: Grid) -> bool:
    return target in [candidate.grid for candidate in fitted.predict(source)[:2]]


def _agreement(fitted: Fitted) -> float:
    """The mean similarity between the embeddings that the starts led to."""
    assert fitted.tried is not None
    ends = unit(fitted.tried - fitted.model.embeddings.centre)
    return fmean((ends @ ends.T)[np.triu_indices(len(ends), 1)])

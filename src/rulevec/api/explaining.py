"""Did the search find a task's rule, and can the frozen backbone carry it out?"""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from rulevec.analysis.familiarity import decompose, distance_percentile
from rulevec.analysis.verdicts import Explanation, Suspect
from rulevec.arguments import Callback, public
from rulevec.config.settings import Preset
from rulevec.errors import RulevecError, at
from rulevec.model.backend import in_default_modes
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.model.vectors import as_tensor
from rulevec.results.embeddings import unit
from rulevec.runner.driver import check_task, warn_of_large_pairs
from rulevec.tasks.task import Demonstrations, Pair, Task, one_task
from rulevec.ttt import prediction
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.known_rules import CHECKED
from rulevec.ttt.pace import Pace
from rulevec.ttt.procedure import Procedure
from rulevec.ttt.rivals import find_rivals, reproduces
from rulevec.ttt.suspects import suspect_cells

_STARTS = 3
_FOLDS = 3  # demonstrations that are left out, one at a time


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
    """Fit several embeddings to the demonstrations, and judge by them.

    Test inputs are read to find rivals, and their answers never. `progress` is told each further
    share of the work.
    """
    procedure, task = procedure_to_explain(model, preset, settings), one_task(task)
    warn_of_large_pairs([task], model)
    with at(f"task {task.id!r}"):
        report = None if progress is None else Callback(progress)
        return examine(model, task.without_answers(), procedure, report)[0]


def procedure_to_explain(
    model: Model, preset: Preset | None, settings: dict[str, Any]
) -> Procedure:
    if settings.get("method", "embed") != "embed":
        raise RulevecError("explain looks at the frozen backbone, so its method is always embed")
    own = {"method": "embed", "variants": 1, "starts": _STARTS}
    procedure = Procedure.of(model, preset, **own | settings)
    if procedure.settings.starts < 2:
        raise RulevecError("explain compares starts, so it needs at least 2")
    return procedure


def examine(
    model: Model, task: Task, procedure: Procedure, progress: Callable[[float], object] | None
) -> tuple[Explanation, Fitted]:
    """The evidence, and the fit to all demonstrations."""
    check_task(task, model, answers=False)
    limit, starts = longest_side(model.backbone.config.canvas), procedure.settings.starts
    given = Demonstrations.of(task, limit)
    pairs = (given.sorted() if procedure.settings.order == "sorted" else given).pairs
    folds = [
        Demonstrations(pairs[:n] + pairs[n + 1 :]).as_task(task.id)
        for n in range(min(len(pairs), CHECKED) if len(pairs) > 1 else 0)
    ]

    def fit(tasks: Sequence[Task], own_starts: int, *, planned: bool = True) -> list[Fitted]:
        def report(work: float) -> None:
            if progress and planned:
                progress(work * own_starts / (2 * starts + len(folds[:_FOLDS])))

        fits = list(procedure.but(starts=own_starts).fit(model, tasks, Pace(report)))
        for fitted in fits:
            fitted.check_finite()
        return fits

    def without(n: int) -> Fitted:
        return first_folds[n] if n < _FOLDS else fit([folds[n]], 1, planned=False)[0]

    (best,), first_folds = fit([task], starts), fit(folds[:_FOLDS], 1)
    inputs = {n: p.input for n, p in enumerate(task.test[:CHECKED]) if max(p.input.shape) <= limit}
    rivals = find_rivals(best, inputs, procedure.loop([task])) if inputs else ()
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
    return explanation, best


def _under_rule(fitted: Fitted, id: str) -> Task:
    """The same inputs, with what the backbone makes of them under a known rule.

    How far starts agree depends on the model and the settings, so this task is the yardstick.
    """
    vector = as_tensor(fitted.model, fitted.model.embeddings[id], id)
    inputs = [x for x, _ in fitted.pairs[:CHECKED]]
    answers = [prediction.apply(fitted.backbone, vector, x, fitted.voting) for x in inputs]
    return Task(id, (Pair(x, r[0].grid if r else x) for x, r in zip(inputs, answers, strict=True)))


def _agreement(fitted: Fitted) -> float:
    """The mean similarity between the embeddings that the starts led to."""
    assert fitted.tried is not None
    ends = unit(fitted.tried[:, -1] - fitted.model.embeddings.centre)
    return fmean((ends @ ends.T)[np.triu_indices(len(ends), 1)])

"""Did the search find a task's rule, and can the frozen backbone carry it out?"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from rulevec.analysis.familiarity import decompose, distance_percentile
from rulevec.analysis.verdicts import Explanation
from rulevec.config.settings import Preset, Settings, resolve
from rulevec.errors import RulevecError, at
from rulevec.model.model import Model
from rulevec.results.embeddings import unit
from rulevec.runner.run import check_task
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations, Task, one_task
from rulevec.ttt.adaptation import adapt_all
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.prediction import carry_out

_STARTS = 3
_FOLDS = 3  # demonstrations that are left out, one at a time
_CHECKED = 10  # demonstrations that the fit is tried on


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
    chosen = resolve(preset, model.device.type, **own | settings)
    if chosen.starts < 2:
        raise RulevecError("explain compares starts, so it needs at least 2")
    task = one_task(task)
    whole = Demonstrations.of(task)
    pairs = whole.pairs
    left_out = range(min(len(pairs), _FOLDS) if len(pairs) > 1 else 0)
    folds = [Demonstrations(pairs[:n] + pairs[n + 1 :]) for n in left_out]

    def fit(tasks: Sequence[Demonstrations], starts: int) -> list[Fitted]:
        def advance(share: float) -> None:
            if progress:
                progress(share * starts / (2 * chosen.starts + len(folds)))

        fits = list(adapt_all(model, tasks, replace(chosen, starts=starts), advance))
        for fitted in fits:
            fitted.check_finite()
        return fits

    with at(f"task {task.id!r}"):
        check_task(task, model, answers=False)
        (best,) = fit([whole], chosen.starts)
        without = fit(folds, 1) if folds else []
        nearest = model.embeddings.nearest(best.embedding, 1)[0]
        (control,) = fit([_under_rule(model, nearest.id, pairs[:_CHECKED], chosen)], chosen.starts)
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


def _under_rule(
    model: Model, id: str, pairs: Sequence[tuple[Grid, Grid]], settings: Settings
) -> Demonstrations:
    """The same inputs, with what the backbone makes of them under a known rule.

    How far starts agree depends on the model and the settings, so this task is the yardstick.
    """
    vector = torch.tensor(model.embeddings[id].vector, device=model.device)
    answers = [(x, carry_out(model.backbone, vector, x, settings)) for x, _ in pairs]
    return Demonstrations(tuple((x, ranked[0].grid if ranked else x) for x, ranked in answers))


def _right(fitted: Fitted, source: Grid, target: Grid) -> bool:
    return target in [candidate.grid for candidate in fitted.predict(source)[:2]]


def _agreement(fitted: Fitted) -> float:
    """The mean similarity between the embeddings that the starts led to."""
    assert fitted.tried is not None
    ends = unit(fitted.tried.cpu().numpy() - fitted.model.embeddings.centre)
    return fmean((ends @ ends.T)[np.triu_indices(len(ends), 1)])

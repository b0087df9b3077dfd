"""What a user's own loss, optimizer and stages do, which their names and their code cannot tell.

A folder keeps the figures of a few steps on a made-up task, and resumes only with the same.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import Tensor

from rulevec.model.backend import DEVICE_LOCK, Backend
from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.results.run import Run
from rulevec.seeds import stream
from rulevec.storage.folders import Behaviour, check_behaviour
from rulevec.tasks.grid import COLOURS
from rulevec.tasks.task import Pair, Task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.methods import run_stages
from rulevec.ttt.procedure import Procedure

STEPS = 3  # of each stage; over more, rounding would grow as large as a change of the code
_COMPARED = 8  # tasks


def behaviour_of(procedure: Procedure, model: Model) -> Behaviour:
    if not procedure.runs_users_code:
        return {}
    side = min(4, longest_side(model.backbone.config.canvas))
    rng, colours = stream(0, "behaviour"), np.arange(side**2) % COLOURS
    grids = [rng.permutation(colours).reshape(side, side) for _ in range(7)]
    task = Task("made-up", map(Pair, grids[1:4], grids[4:]), [Pair(grids[0])])
    try:  # in float32 and without dropout, which are the same on any device
        fit = first_steps(procedure.but(dropout=0.0), model, task, Backend())
    except Exception:  # code that needs its own tasks; any other fault shows on those too
        return {"fails": 1.0}
    figures = _losses(fit.losses, fit.losses) | dict(_moves(fit, procedure.unfitted(model, task)))
    return {name: float(np.nan_to_num(value)) for name, value in figures.items()}


def check_by_results(folder: Path, run: Run, procedure: Procedure, model: Model) -> None:
    """A run from before version 3 has no such figures, but has the first losses of its tasks."""
    finished = [r for r in run.results.values() if r.losses and not r.steps_left_out]
    for result in finished[:_COMPARED]:
        again = first_steps(procedure, model, result.task, model.backbone.backend)
        first = list(result.losses)[:1]  # later stages began where the whole of this one ended
        check_behaviour(folder, _losses(result.losses, first), _losses(again.losses, first))


def _losses(curves: Mapping[str, Sequence[float]], stages: Iterable[str]) -> Behaviour:
    return {
        f"{stage} loss {step}": loss
        for stage in stages
        for step, loss in enumerate(curves.get(stage, ())[:STEPS])
    }


def first_steps(procedure: Procedure, model: Model, task: Task, backend: Backend) -> Fitted:
    """With the same numbers from torch's global generators."""
    backbone, device = copy.deepcopy(model.backbone), model.device
    backbone.backend = backend
    loop = replace(procedure.loop([task]), on_step=None, most_steps=STEPS)
    with DEVICE_LOCK, torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(0)
        if device.type == "cuda":
            torch.cuda.set_rng_state(torch.Generator(device).manual_seed(0).get_state(), device)
        first = procedure.unfitted(replace(model, backbone=backbone), task)
        return next(run_stages(procedure.stages, [first], loop))


def _moves(fit: Fitted, first: Fitted) -> Iterator[tuple[str, float]]:
    """Early steps are too small to show in the loss."""

    def weights(each: Fitted) -> dict[str, Tensor]:
        return dict(each.backbone.named_parameters())

    before = weights(first)
    after = weights(fit).items()
    moves = [float((w - before[key] if key in before else w).norm()) for key, w in after]
    # The median, as rounding decides whether a layer with sharp attention gets any gradient.
    yield "backbone moves", median([move for move in moves if move] or [0.0])
    yield "embeddings move", float((fit.vectors - first.vectors).norm())

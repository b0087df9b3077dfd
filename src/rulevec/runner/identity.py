"""All that a fit depends on, so that a folder resumes only the work that it began.

A user's own loss, optimizer and stages are known by their names, and by what they compute in a few
steps on a made-up task, which neither their names nor their code can tell.
"""

import copy
import hashlib
import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, is_dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from statistics import median
from types import NoneType
from typing import Any

import numpy as np

from rulevec.arguments import Callback
from rulevec.model.backbones import backend_of
from rulevec.model.backend import Backend, seeded_torch
from rulevec.model.canvas import longest_side
from rulevec.model.vit import ViT
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.results import Run
from rulevec.seeds import stream
from rulevec.storage import upgrade
from rulevec.storage.folders import Behaviour, check_behaviour, check_same, claimed
from rulevec.storage.formats import Content, Format
from rulevec.tasks.grid import COLOURS
from rulevec.tasks.task import Pair, Task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.methods import Fitter

STEPS = 3  # of each stage; over more, rounding would grow as large as a change of the code
_COMPARED = 8  # tasks


@contextmanager
def resumed(
    folder: Path, manifest: str, format: Format, fitter: Fitter, **more: str
) -> Iterator[None]:
    """Lock `folder`, and start the work there or check that it is the same."""
    behaviour = behaviour_of(fitter)
    with claimed(folder, manifest):
        if not (folder / manifest).exists():
            format.write(folder / manifest, _identity(fitter) | more | {"behaviour": behaviour})
        with format.read(folder / manifest) as stored:
            pass
        check_manifest(folder, stored, fitter, behaviour, **more)
        yield


def as_it_began(path: Path, format: Format, options: dict[str, Any], *kept: str) -> dict[str, Any]:
    """`options`, with what the work whose manifest is at `path` needs to go on as it began.

    `kept` names further settings, whose defaults have changed for this kind of work.
    """
    if not os.path.exists(path):
        return options
    with format.read(path) as stored:
        return upgrade.settings_to_resume(stored) | {name: stored[name] for name in kept} | options


def check_manifest(
    path: Path, stored: Content, fitter: Fitter, behaviour: Behaviour, **more: str
) -> None:
    found, remedy = upgrade.manifest(stored), "use the same settings to resume it, or delete it"
    check_same(path, found, _identity(fitter) | more, ONLY_ROUNDING, remedy)
    check_behaviour(path, found["behaviour"], behaviour, "delete it")


def _identity(fitter: Fitter) -> Content:
    custom = {name: x for name, x in custom_parts(fitter).items() if name != "on_step"}
    backbone = fitter.model.embeddings.backbone[:12]
    return {"backbone": backbone, **asdict(fitter.settings), "custom": custom}


def runs_users_code(fitter: Fitter) -> bool:
    return bool(fitter.own_stages or fitter.loop.optimizer or fitter.loop.loss)


def custom_parts(fitter: Fitter) -> dict[str, str]:
    functions = {name: getattr(fitter.loop, name) for name in ("on_step", "optimizer", "loss")}
    found = {name: describe(value) for name, value in functions.items() if value}
    if fitter.own_stages:
        found["stages"] = ", ".join(map(describe, fitter.own_stages))
    if fitter.loop.start is not None:
        found["start"] = f"vector {hashlib.sha256(fitter.loop.start.tobytes()).hexdigest()[:8]}"
    return found


def describe(value: Any, depth: int = 3) -> str:
    """A user's function or object in words that stay the same from one process to the next.

    A function counts by its name, its code and the plain values that it closes over, so two
    lambdas differ. What it reads from globals or from other objects cannot be seen.
    """
    if isinstance(value, Callback):
        return describe(value.function, depth)
    if isinstance(value, Real | str | NoneType):
        return repr(value)
    name = getattr(value, "__qualname__", type(value).__qualname__)
    parts: dict[str, Any] = {}
    if inspect.isfunction(value):
        code = value.__code__
        plain = [v for v in inspect.getclosurevars(value).nonlocals.values() if isinstance(v, Real)]
        constants = [c for c in code.co_consts if isinstance(c, Real | str | tuple)]
        defaults = [describe(v, 0) for v in value.__defaults__ or ()]
        content = repr((code.co_code, code.co_names, constants, plain, defaults))
        return f"{name} {hashlib.sha256(content.encode()).hexdigest()[:8]}"
    if isinstance(value, partial):
        name = describe(value.func, depth)
        parts = {str(place): each for place, each in enumerate(value.args)} | value.keywords
    elif is_dataclass(value):
        parts = {f.name: getattr(value, f.name) for f in fields(value)}
        parts = {f.name: parts[f.name] for f in fields(value) if parts[f.name] is not f.default}
    elif not isinstance(value, type):
        given = inspect.signature(type(value).__init__).parameters
        parts = {key: each for key, each in getattr(value, "__dict__", {}).items() if key in given}
    listed = (f"{key}={describe(each, depth - 1)}" for key, each in parts.items() if depth)
    return f"{name}({', '.join(listed)})"


def behaviour_of(fitter: Fitter) -> Behaviour:
    if not runs_users_code(fitter):
        return {}
    side = min(4, longest_side(fitter.model.canvas))
    rng, colours = stream(0, "behaviour"), np.arange(side**2) % COLOURS
    grids = [rng.permutation(colours).reshape(side, side) for _ in range(7)]
    task = Task("made-up", map(Pair, grids[1:4], grids[4:]), [Pair(grids[0])])
    try:  # in float32 and without dropout, which are the same on any device
        fit = first_steps(fitter.but(dropout=0.0), task, Backend())
    except Exception:  # code that needs its own tasks; any other fault shows on those too
        return {"fails": 1.0}
    figures = _losses(fit.losses, fit.losses) | dict(_moves(fit, fitter.unfitted(task)))
    return {name: float(np.nan_to_num(value)) for name, value in figures.items()}


def check_by_results(folder: Path, run: Run, fitter: Fitter) -> None:
    """A run from before version 3 has no such figures, but has the first losses of its tasks."""
    finished = [r for r in run.results.values() if r.losses and not r.steps_left_out]
    for result in finished[:_COMPARED]:
        again = first_steps(fitter, result.task, backend_of(fitter.model.backbone))
        first = list(result.losses)[:1]  # later stages began where the whole of this one ended
        check_behaviour(folder, _losses(result.losses, first), _losses(again.losses, first))


def _losses(curves: Mapping[str, Sequence[float]], stages: Iterable[str]) -> Behaviour:
    return {
        f"{stage} loss {step}": loss
        for stage in stages
        for step, loss in enumerate(curves.get(stage, ())[:STEPS])
    }


def first_steps(fitter: Fitter, task: Task, backend: Backend) -> Fitted:
    """With the same numbers from torch's global generators."""
    backbone, device = copy.deepcopy(fitter.model.backbone), fitter.model.device
    if isinstance(backbone, ViT):
        backbone.backend = backend
    loop = replace(fitter.loop, on_step=None, schedule=lambda steps, _: range(steps)[:STEPS])
    with seeded_torch(0, device):
        model = replace(fitter.model, backbone=backbone)
        return next(replace(fitter, model=model, loop=loop).fit([task]))


def _moves(fit: Fitted, first: Fitted) -> Iterator[tuple[str, float]]:
    """Early steps are too small to show in the loss."""
    before, after = dict(first.backbone.named_parameters()), fit.backbone.named_parameters()
    moves = [float((w - before[key] if key in before else w).norm()) for key, w in after]
    # The median, as rounding decides whether a layer with sharp attention gets any gradient.
    yield "backbone moves", median([move for move in moves if move] or [0.0])
    yield "embeddings move", float((fit.vectors - first.vectors).norm())

"""An embedding in, without any fitting: the entry points `apply`, `walk` and `loss`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rulevec.arguments import public
from rulevec.config.fields import bounded
from rulevec.config.settings import Settings, resolve
from rulevec.model.backend import in_default_modes, without_autocast
from rulevec.model.canvas import check_fits
from rulevec.model.forward import batch_outputs, mean_losses
from rulevec.model.model import Model
from rulevec.model.samples import place
from rulevec.model.vectors import Vector, as_tensor
from rulevec.results.votes import Candidate
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, as_grid
from rulevec.tasks.task import Demonstrations, Task
from rulevec.ttt import prediction
from rulevec.ttt.prediction import Voting


@public
@in_default_modes
def apply(
    model: Model,
    embedding: Vector,
    grid: Grid | ArrayLike,
    *,
    views: int = 8,
    scale: int | None = None,
) -> tuple[Candidate, ...]:
    """Carry out any embedding's rule on `grid` with the frozen backbone. Best answer first.

    `views` placements vote, at a scale of up to `scale`, or at any for 0. The default is 2, unless
    the model has one of its own.
    """
    vector, grid = as_tensor(model, embedding, "embedding"), as_grid(grid, "grid")
    check_fits(grid, "the input", model.backbone.config.canvas)
    settings = _settings(model, views, scale)
    voting = Voting(views=views, max_scale=settings.embed_scale, token_budget=settings.token_budget)
    return prediction.apply(model.backbone, vector, grid, voting)


@dataclass(frozen=True, kw_only=True)
class Walk:
    """The answers to one input along the line between two rules."""

    input: Grid
    shares: tuple[float, ...]
    """Of the second rule, from 0 to 1."""
    answers: tuple[tuple[Candidate, ...], ...]
    """For each share, every answer, best first."""

    def _repr_html_(self) -> str:
        from rulevec.pictures import notebook

        return notebook.walk(self.input, self.shares, self.answers)


@public
def walk(
    model: Model,
    a: Vector,
    b: Vector,
    grid: Grid | ArrayLike,
    *,
    points: int = 7,
    views: int = 8,
    scale: int | None = None,
) -> Walk:
    """`apply` at `points` evenly spaced embeddings, of which `a` is the first and `b` the last."""
    bounded("points", points, 2, 10_000)
    first, last, grid = as_tensor(model, a, "a"), as_tensor(model, b, "b"), as_grid(grid, "grid")
    shares = tuple(np.linspace(0, 1, points).tolist())
    answers = (apply(model, first.lerp(last, t), grid, views=views, scale=scale) for t in shares)
    return Walk(input=grid, shares=shares, answers=tuple(answers))


@public
def loss(
    model: Model,
    vector: Vector,
    pairs: Task | Iterable[Any],
    *,
    views: int = 2,
    scale: int | None = None,
    seed: int = 0,
) -> Tensor:
    """The loss that the embedding stage minimises, as a scalar whose gradient reaches `vector`.

    `pairs` holds `Pair`s or (input, output) tuples, or is a task, for its demonstrations. Each is
    placed `views` times, and the placements depend only on the pairs and `seed`.
    """
    embeddings, shown = as_tensor(model, vector, "vector")[None, None], Demonstrations.read(pairs)
    settings, canvas = (
        _settings(model, views, scale),
        model.backbone.config.canvas,
    )
    for index, (x, y) in enumerate(shown.pairs):
        check_fits(x, f"pairs[{index}].input", canvas)
        check_fits(y, f"pairs[{index}].output", canvas)
    shown = shown.sorted()
    rng = stream(int(seed), shown.fingerprint, "loss")
    samples = [place(x, y, 0, rng, canvas, settings.embed_scale) for x, y in shown.pairs * views]
    with without_autocast():
        outputs = batch_outputs(model.backbone, embeddings, [samples], settings.token_budget)
        return torch.cat([mean_losses(*each, 1, settings.foreground) for each in outputs]).sum()


def _settings(model: Model, views: int, scale: int | None) -> Settings:
    """The same on every device, but for the token budget."""
    chosen = {"views": views} | (
        {} if scale is None else {"embed_scale": bounded("scale", scale, 0)}
    )
    preset = model.defaults.get("preset", "quick")
    return resolve(preset, model.device.type, model.defaults, **chosen)

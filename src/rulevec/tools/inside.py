"""Any embedding, without fitting: carry out its rule, take its loss, or open up a forward pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rulevec.arguments import bounded, expect, public
from rulevec.display import Figure, Gallery, Part
from rulevec.display.notebook import Displayed, squares
from rulevec.engine.packed import passes_of
from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.backend import in_default_modes, upload, without_autocast
from rulevec.model.canvas import (
    Placement,
    Sample,
    check_fits,
    longest_side,
    paint,
    place,
    read_cells,
    read_shape,
)
from rulevec.model.model import Model, Vector
from rulevec.model.packing import needed_tokens
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid, Shape, as_grid
from rulevec.tasks.task import Demonstrations, Task
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.known_rules import frozen_solver
from rulevec.ttt.prediction import Voting
from rulevec.ttt.settings import Settings, resolve
from rulevec.ttt.votes import Candidate

Hooks = Mapping[str, Callable[[Tensor], Tensor | None]]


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
    vector, grid = model.as_tensor(embedding, "embedding"), as_grid(grid, "grid")
    check_fits(grid, "the input", model.canvas)
    voting = Voting.of(_settings(model, views, scale).but(seed=0))
    return frozen_solver(model, vector, voting, Demonstrations(())).vote_unshown(grid)


@dataclass(frozen=True, kw_only=True)
class Walk(Displayed):
    """The answers to one input along the line between two rules."""

    input: Grid
    shares: tuple[float, ...]
    """Of the second rule, from 0 to 1."""
    answers: tuple[tuple[Candidate, ...], ...]
    """For each share, every answer, best first."""

    def display(self) -> Iterator[Part]:
        figures = [
            Figure(
                [f"{share:.2f} of b", *(f"{c.votes} votes" for c in best)], [c.grid for c in best]
            )
            for share, best in zip(
                self.shares, (ranked[:1] for ranked in self.answers), strict=True
            )
        ]
        yield Gallery([Figure(["input"], [self.input]), *figures])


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
    first, last, grid = model.as_tensor(a, "a"), model.as_tensor(b, "b"), as_grid(grid, "grid")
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
    embeddings, shown = model.as_tensor(vector, "vector")[None, None], Demonstrations.read(pairs)
    settings, canvas = _settings(model, views, scale), model.canvas
    for index, (x, y) in enumerate(shown.pairs):
        check_fits(x, f"pairs[{index}].input", canvas)
        check_fits(y, f"pairs[{index}].output", canvas)
    shown = shown.sorted()
    rng = stream(int(seed), shown.fingerprint, "loss")
    samples = [place(x, y, 0, rng, canvas, settings.embed_scale) for x, y in shown.pairs * views]
    passes = passes_of(model.backbone, canvas, settings.token_budget, settings.foreground)
    with without_autocast():
        return passes.losses(embeddings, [samples]).sum()


def _settings(model: Model, views: int, scale: int | None) -> Settings:
    """The same on every device, but for the token budget."""
    scales = {} if scale is None else {"embed_scale": bounded("scale", scale, 0)}
    preset = model.defaults.get("preset", "quick")
    return resolve(preset, model.defaults, model.on_cuda, views=views, **scales)


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace(Displayed):
    """Token 0 is the embedding, and the patches of the whole canvas follow, row after row."""

    input: Grid
    answer: Grid | None
    """None if the backbone drew no border and no shape was given."""
    probabilities: Tensor = field(repr=False)  # (row, column, colour)
    """Over the answer's cells; without an answer, over the input's."""
    logits: Tensor = field(repr=False)  # (row, column, symbol), over the canvas
    hidden: tuple[Tensor, ...] = field(repr=False)  # each block's output, (token, width)
    attention: tuple[Tensor, ...] | None = field(repr=False)  # each block's (head, query, key)
    tokens: Tensor = field(repr=False)  # (row, column)
    """For each cell of `probabilities`, the token that holds its first pixel."""

    def display(self) -> Iterator[Part]:
        sure = self.probabilities.detach().amax(-1)
        shades = [["#" + 3 * f"{round(255 * p):02x}" for p in row] for row in sure.tolist()]
        caption = [
            "probability of each cell's colour",
            f"white is 1; the lowest is {sure.min():.2f}",
        ]
        answer = Figure(["answer"], [self.answer]) if self.answer else Figure(["no border"])
        yield Gallery(
            [Figure(["input"], [self.input]), answer, Figure(caption, svg=squares(shades))]
        )


@public
def trace(
    model: Model | Fitted,
    embedding: Vector,
    grid: Grid | ArrayLike,
    *,
    attention: bool = False,
    hooks: Hooks | None = None,
    shape: Sequence[int] | None = None,
    scale: int = 1,
    offset: Sequence[int] = (1, 1),
) -> Trace:
    """Run one view of `grid` on the whole canvas, with a model's backbone or a fit's tuned one.

    `hooks` maps `input`, `attention.N` or `hidden.N` to a function, which is given that activation
    of block N and may return another. `shape` fixes the answer's size, to compare traces by cell.
    """
    owner = model.model if isinstance(model, Fitted) else model
    config = owner.backbone.config
    vector, grid = owner.as_tensor(embedding, "embedding"), as_grid(grid, "grid")
    placement = Placement(int(scale), *_two(offset, "offset"))
    asked = None if shape is None else _two(shape, "shape")
    _check_placed(placement, [grid.shape, asked or grid.shape], config.canvas)
    hooks, seen = _checked(hooks or {}, config.depth), dict[str, Tensor]()

    inputs = upload(paint(Sample(grid, grid, placement, 0), config.canvas)[:1], owner.device)
    keys = needed_tokens(inputs, inputs >= 0, config.patch)[0][0].nonzero().squeeze(1)

    def hook(name: str, x: Tensor) -> Tensor:
        is_attention = name.startswith("attention")
        if is_attention and not attention and name not in hooks:
            return x
        if is_attention:  # square, with a weight of 0 on each token that is no key
            x = x.new_zeros(*x.shape[:2], config.slots).index_copy(2, keys, x)
        seen[name] = x = _replaced(x, hooks[name](x.clone()), name) if name in hooks else x
        return x.index_select(2, keys) if is_attention else x

    with without_autocast():
        logits = model.backbone(inputs, vector[None], hook=hook)[0].movedim(0, -1)
    found = asked or read_shape(logits, placement)
    probabilities = read_cells(logits, placement, found or grid.shape)
    rows, columns = (
        (first + placement.scale * torch.arange(count, device=logits.device)) // config.patch
        for first, count in zip(placement[1:], probabilities.shape, strict=False)
    )
    blocks = range(config.depth)
    return Trace(
        input=grid,
        answer=Grid(probabilities.argmax(-1).tolist()) if found else None,
        probabilities=probabilities,
        logits=logits,
        hidden=tuple(seen[f"hidden.{number}"] for number in blocks),
        attention=tuple(seen[f"attention.{number}"] for number in blocks) if attention else None,
        tokens=1 + config.side * rows[:, None] + columns,
    )


def _two(values: Sequence[int], name: str) -> Shape:
    if len(values) != 2:
        raise ArgumentError(f"{name} must be two whole numbers, not {values!r:.30}")
    for value in values:
        expect(name, value, int)
    return int(values[0]), int(values[1])


def _check_placed(placement: Placement, shapes: Sequence[Shape], canvas: int) -> None:
    scale, top, left = placement
    if scale < 1 or min(top, left) < 0 or min(map(min, shapes)) < 1:
        raise RulevecError("scale and shape must be at least 1, and offset at least 0")
    for height, width in shapes:
        if max(top + scale * height, left + scale * width) > longest_side(canvas) + 1:
            raise RulevecError(
                f"a grid of {height}×{width} at scale {scale} and offset {(top, left)} does not "
                f"fit on this model's canvas of {canvas}"
            )


def _checked(hooks: Hooks, depth: int) -> Hooks:
    names = {"input", *(f"{kind}.{n}" for kind in ("attention", "hidden") for n in range(depth))}
    for name, function in hooks.items():
        if name not in names:
            raise RulevecError(
                f"hooks: no activation is called {name!r}; there are 'input', 'attention.N' and "
                f"'hidden.N', for N from 0 to {depth - 1}"
            )
        expect(f"hooks[{name!r}]", function, Callable)
    return hooks


def _replaced(old: Tensor, new: Tensor | None, name: str) -> Tensor:
    if new is None:
        return old
    if not isinstance(new, Tensor) or new.shape != old.shape:
        raise ArgumentError(f"hooks[{name!r}] must return None or a tensor of {tuple(old.shape)}")
    return new.to(old)

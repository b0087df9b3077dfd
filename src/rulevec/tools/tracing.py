"""Tracing one forward pass: its logits, hidden states and attention."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rulevec.arguments import expect, public
from rulevec.display import Figure, Gallery, Part
from rulevec.display.notebook import Displayed, squares
from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.backend import upload, without_autocast
from rulevec.model.canvas import (
    Placement,
    Sample,
    longest_side,
    paint,
    read_cells,
    read_shape,
)
from rulevec.model.model import Chain, Model
from rulevec.model.vit import ViT
from rulevec.tasks.grid import Grid, Shape, as_grid
from rulevec.tools.hooks import Hooked, Hooks
from rulevec.tools.lens import Lens
from rulevec.ttt.fitted import Fitted


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace(Displayed):
    """Token 0 is the embedding, and the patches of the whole canvas follow, row after row."""

    input: Grid
    answer: Grid | None
    """None if the backbone drew no border and no shape was given."""
    probabilities: Tensor = field(repr=False)  # (row, column, colour)
    """For each cell of the answer, or of the input if there is no answer."""
    logits: Tensor = field(repr=False)  # (row, column, symbol), over the canvas
    hidden: tuple[Tensor, ...] = field(repr=False)  # each block's output, (token, width)
    mlp: tuple[Tensor, ...] = field(repr=False)  # what each block's MLP adds, (token, width)
    neurons: tuple[Tensor, ...] = field(repr=False)  # inside each block's MLP, (token, neuron)
    lens: Lens | None = field(repr=False)
    """The grid as it reads after each block, if it is a ViT."""
    attention: tuple[Tensor, ...] | None = field(repr=False)  # each block's (head, query, key)
    tokens: Tensor | None = field(repr=False)  # (row, column)
    """For each cell of `probabilities`, the token that holds its first pixel, if it is a ViT."""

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
        if self.lens:
            yield from self.lens.display()


@public
def trace(
    model: Model | Fitted,
    embedding: Chain,
    grid: Grid | ArrayLike,
    *,
    attention: bool = False,
    hooks: Hooks | None = None,
    shape: Sequence[int] | None = None,
    scale: int = 1,
    offset: Sequence[int] = (1, 1),
) -> Trace:
    """Run one view of `grid` on the whole canvas, with a model's backbone or a fit's tuned one.

    `hooks` maps `input`, `attention.N`, `neurons.N`, `mlp.N` or `hidden.N` to a function, which is
    given that activation of block N and may return another. `shape` fixes the answer's size, to
    compare traces by cell.
    """
    owner = model.model if isinstance(model, Fitted) else model
    chain, grid = owner.as_chain(embedding, "embedding"), as_grid(grid, "grid")
    if isinstance(model, Fitted) and len(chain) < model.vectors.shape[1]:
        raise RulevecError("this fit is a chain of two; give its embedding, or both of its vectors")
    placement = Placement(int(scale), *_two(offset, "offset"))
    asked = None if shape is None else _two(shape, "shape")
    _check_placed(placement, [grid.shape, asked or grid.shape], owner.canvas)
    inputs = upload(paint(Sample(grid, grid, placement, 0), owner.canvas)[0], owner.device)
    with without_autocast():
        hooked = Hooked(model.backbone, hooks or {}, len(chain), attention, lens=True)
        logits, seen = hooked(inputs, chain)
    found = asked or read_shape(logits, placement)
    probabilities = read_cells(logits, placement, found or grid.shape)
    tokens, read = None, [read_cells(x, placement, found or grid.shape) for x in seen["lens"]]
    if isinstance(model.backbone, ViT):
        config = model.backbone.config
        rows, columns = (
            (first + placement.scale * torch.arange(count, device=logits.device)) // config.patch
            for first, count in zip(placement[1:], probabilities.shape, strict=False)
        )
        tokens = 1 + config.side * rows[:, None] + columns
    return Trace(
        input=grid,
        answer=Grid(probabilities.argmax(-1).tolist()) if found else None,
        probabilities=probabilities,
        logits=logits,
        hidden=tuple(seen["hidden"]),
        mlp=tuple(seen["mlp"]),
        neurons=tuple(seen["neurons"]),
        lens=Lens(input=grid, probabilities=torch.stack(read)) if read else None,
        attention=tuple(seen["attention"]) if attention else None,
        tokens=tokens,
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

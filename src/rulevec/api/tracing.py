"""One forward pass, opened up: its activations, and hooks that can replace them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rulevec.arguments import expect, public
from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.backend import Backend, without_autocast
from rulevec.model.batches import micro_batches
from rulevec.model.canvas import Placement, longest_side, read_cells, read_shape
from rulevec.model.forward import one_hot
from rulevec.model.model import Model
from rulevec.model.packing import exact_pack
from rulevec.model.samples import Sample
from rulevec.model.vectors import Vector, as_tensor
from rulevec.tasks.grid import Grid, Shape, as_grid
from rulevec.ttt.fitted import Fitted

Hooks = Mapping[str, Callable[[Tensor], Tensor | None]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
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

    def _repr_html_(self) -> str:
        from rulevec.pictures import notebook

        return notebook.trace(self.input, self.answer, self.probabilities.amax(-1).tolist())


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
    backbone, config = model.backbone, model.backbone.config
    owner = model.model if isinstance(model, Fitted) else model
    vector, grid = as_tensor(owner, embedding, "embedding"), as_grid(grid, "grid")
    placement = Placement(int(scale), *_two(offset, "offset"))
    asked = None if shape is None else _two(shape, "shape")
    _check_placed(placement, [grid.shape, asked or grid.shape], config.canvas)
    hooks, seen = _checked(hooks or {}, config.depth), dict[str, Tensor]()

    (batch,) = micro_batches([[Sample(grid, grid, placement, 0)]], config, Backend(), None)
    inputs, _ = batch.to(backbone.device).canvases(config.canvas)
    is_key, _ = backbone.needed_tokens(inputs, inputs >= 0)
    pack = exact_pack(is_key, torch.ones_like(is_key), config.canvas, config.patch)
    keys = pack.keys.slots

    def hook(name: str, x: Tensor) -> Tensor:
        is_attention = name.startswith("attention")
        if is_attention and not attention and name not in hooks:
            return x
        if is_attention:  # square, with a weight of 0 on each token that is no key
            x = x.new_zeros(*x.shape[:2], config.slots).index_copy(2, keys, x)
        seen[name] = x = _replaced(x, hooks[name](x.clone()), name) if name in hooks else x
        return x.index_select(2, keys) if is_attention else x

    with without_autocast():
        pixels = one_hot(pack.gather(inputs, pack.every))
        logits = pack.scatter(backbone(pack, pixels, vector[None], hook=hook))[0]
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

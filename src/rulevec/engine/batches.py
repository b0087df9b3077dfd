"""Micro-batches: samples cut into passes that fit in memory, in a form that a device can paint.

The host knows every length from the placements, so it never has to ask the device. For a GPU, a
micro-batch is padded with blank samples to one of a few capacities, and all its shapes are static.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rulevec.model.backend import Backend, upload, upload_into
from rulevec.model.canvas import BACKGROUND, BORDER, Sample, longest_side
from rulevec.model.passes import Batches
from rulevec.model.vit import Architecture
from rulevec.tasks.grid import COLOURS

Integers = NDArray[np.int64]
Rows = NDArray[np.void]

_FIELDS = np.dtype(
    [
        ("first", np.int64, 2),  # for the input and the target, the index of the top left cell
        ("steps", np.int64, (2, 2)),  # for each, the strides to the next row and the next column
        ("shape", np.int64, (2, 2)),  # for each, the height and width after the variant's turn
        ("colours", np.int64, COLOURS),
        ("scale", np.int64),
        ("corner", np.int64, 2),
        ("row", np.int64),  # the row of its embedding
        ("batch", np.int64),
        ("pixels", np.int64),  # the number of pixels with a loss in its whole batch
        ("blank", np.int64),  # its number of tokens if it is padding, and otherwise -1
    ]
)

_LADDER = (1, 2, 3, 4.25, 8.5, 16, 24, 32)  # The capacities, in 32nds of the token budget.
_GRANULE = 1024  # A snug capacity is a multiple of this many tokens.
_MAX_BUDGET = 2**18  # With more tokens, even the smallest capacity would be mostly padding.
_MAX_PLAIN_BUDGET = 2048  # The cost of plain attention grows with the square of the tokens.


class Capacity(NamedTuple):
    tokens: int
    samples: int


@dataclass(frozen=True, kw_only=True)
class MicroBatch:
    samples: list[Sample]
    cells: Tensor
    """The cells of all its grids, end to end."""
    table: Tensor
    """A row of `_FIELDS` for each sample, which travels in one copy. Further rows are padding."""
    capacity: Capacity | None

    def __getitem__(self, name: str) -> Tensor:
        assert _FIELDS.fields
        kind, offset, *_ = _FIELDS.fields[name]
        return self.table[:, offset // 8 : (offset + kind.itemsize) // 8].reshape(-1, *kind.shape)

    def canvases(self, canvas: int) -> tuple[Tensor, Tensor]:  # (sample, row, column) symbols
        """Paint the inputs and the targets as `paint` does, but all at once and on the device."""

        def area(along: Tensor) -> Tensor:
            return along[..., 0, :, None] & along[..., 1, None, :]

        # The axes of these are (sample, input | target, row | column, pixel along it).
        pixel = torch.arange(canvas, device=self.cells.device) - self["corner"][:, None, :, None]
        scale = self["scale"][:, None, None, None]
        length = self["shape"][..., None] * scale
        on_grid = (pixel >= 0) & (pixel < length)
        offset = on_grid * (pixel // scale) * self["steps"][..., None]

        index = self["first"][..., None, None] + offset[..., 0, :, None] + offset[..., 1, None, :]
        painted = self["colours"].gather(1, self.cells[index].long().flatten(1)).view_as(index)
        inputs, targets = torch.where(area(on_grid), painted, BACKGROUND).unbind(1)
        border = area((pixel >= 0) & (pixel <= length) & (length > 0)) & ~area(on_grid)
        return inputs, torch.where(border[:, 1], BORDER, targets)

    def to(self, device: torch.device) -> "MicroBatch":
        return replace(self, cells=upload(self.cells, device), table=upload(self.table, device))

    def buffer(self, config: Architecture, device: torch.device) -> "MicroBatch":
        """Allocate room on the device for any micro-batch of this capacity."""
        room = 2 * len(self.table) * longest_side(config.canvas) ** 2
        cells = torch.zeros(room, dtype=torch.uint8, device=device)
        return replace(self, cells=cells, table=torch.zeros_like(self.table, device=device))

    def fill(self, buffer: "MicroBatch") -> "MicroBatch":
        upload_into(buffer.cells[: len(self.cells)], self.cells)
        upload_into(buffer.table, self.table)
        return buffer


def tabulate(samples: Sequence[Sample]) -> Rows:
    flat = chain.from_iterable([(*x.shape, *y.shape, *at, row) for x, y, at, row, _ in samples])
    stored, scale, corner, row = np.hsplit(np.fromiter(flat, np.int64).reshape(-1, 8), [4, 5, 7])
    codes = np.frombuffer(b"".join([sample.variant.code for sample in samples]), np.uint8)
    transposes, flips, colours = np.dsplit(codes.reshape(-1, 1, 13).astype(np.int64), [1, 3])

    # A symmetry only changes the order in which a grid's cells are read.
    shape = stored.reshape(-1, 2, 2)
    steps = np.stack([shape[..., 1], np.ones_like(shape[..., 1])], axis=-1)
    shape, steps = (np.where(transposes, part[..., ::-1], part) for part in (shape, steps))
    table = np.zeros(len(samples), _FIELDS)
    table["first"], table["steps"] = (flips * (shape - 1) * steps).sum(-1), (1 - 2 * flips) * steps
    table["shape"], table["colours"], table["blank"] = shape, colours[:, 0], -1
    table["scale"], table["corner"], table["row"] = scale[:, 0], corner, row[:, 0]
    return table


def count_tokens(table: Rows, patch: int) -> tuple[Integers, Integers, Integers]:
    """Count each sample's tokens without painting it: all, the keys, and those with logits."""
    scale, corner = table["scale"][:, None, None], table["corner"][:, None]
    last = corner + table["shape"] * scale + [[-1], [0]]  # the target has a border
    spans = last // patch - corner // patch + 1
    keys, wanted = 1 + spans[:, 0].prod(-1), spans[:, 1].prod(-1)
    return keys + wanted - spans.min(1).prod(-1), keys, wanted


def micro_batches(
    batches: Batches,
    config: Architecture,
    backend: Backend,
    token_budget: int | None,
    *,
    snug: bool = False,
    share: slice = slice(None),
) -> Iterator[MicroBatch]:
    """Cut the samples, or a `share` of them, into passes of at most `token_budget` tokens.

    Without a budget, each batch is one pass. `snug` pads less, at the price of more shapes.
    """
    samples = [sample for batch in batches for sample in batch]
    table, sizes = tabulate(samples), [len(batch) for batch in batches]
    table["batch"] = np.repeat(np.arange(len(batches)), sizes)
    pixels = (table["shape"][:, 1] * table["scale"][:, None] + 1).prod(-1)
    table["pixels"] = np.bincount(table["batch"], pixels)[table["batch"]]

    tokens, numbers = count_tokens(table, config.patch)[0], np.arange(len(samples))[share]
    capacity_for: Callable[[int, int], Capacity] = partial(_snug, config)
    if token_budget is None:
        passes = np.split(numbers, np.cumsum(sizes)[:-1])
    elif not backend.pads:  # sorted, as attention takes equally long samples in one call
        numbers = numbers[np.argsort(tokens[numbers], kind="stable")]
        passes = _split(numbers, tokens, Capacity(min(token_budget, 2**62), len(numbers)))
    else:
        most = _MAX_PLAIN_BUDGET if backend.attention == "plain" else _MAX_BUDGET
        ladder = _ladder(config, min(token_budget, most))
        capacity_for = capacity_for if snug else partial(_smallest, config, ladder)
        passes = _split(numbers, tokens, _room(config, ladder[-1]))
    for chosen in passes:
        rows, total = table[chosen], int(tokens[chosen].sum())
        cells = rows["shape"].prod(-1)
        rows["first"] += cells.cumsum().reshape(-1, 2) - cells
        capacity = capacity_for(total, len(chosen)) if backend.pads else None
        rows = _padded(rows, total, capacity, config) if capacity else rows
        held = [samples[number] for number in chosen.tolist()]
        grids = bytearray().join([sample.input.cells + sample.target.cells for sample in held])
        yield MicroBatch(
            samples=held,
            cells=torch.from_numpy(np.frombuffer(grids, np.uint8)),
            table=torch.from_numpy(rows.view(np.int64).reshape(len(rows), -1)),
            capacity=capacity,
        )


def _split(numbers: Integers, tokens: Integers, room: Capacity) -> list[Integers]:
    """Fill each pass as far as `room` allows. A pass has at least one sample."""
    passes = []
    while len(numbers):
        fitting = np.searchsorted(tokens[numbers].cumsum(), room.tokens, side="right")
        count = max(1, min(int(fitting), room.samples))
        passes.append(numbers[:count])
        numbers = numbers[count:]
    return passes


@cache
def _ladder(config: Architecture, budget: int) -> list[Capacity]:
    """List the few capacities that all of test-time training uses."""
    usual = max(1, min(4 * config.side, config.slots // 2))  # tokens of a smallish sample
    sizes = {round_up(max(int(rung * budget / 32), config.slots + 1), 8) for rung in _LADDER}
    return [Capacity(size, size // usual + 2) for size in sorted(sizes)]


def _room(config: Architecture, capacity: Capacity) -> Capacity:
    """Return the room for real samples. A token and enough samples are kept for the padding."""
    return Capacity(capacity.tokens - 1, capacity.samples - _blanks(config, capacity.tokens))


def _smallest(config: Architecture, ladder: list[Capacity], tokens: int, count: int) -> Capacity:
    return next(
        rung
        for rung in ladder
        if tokens < rung.tokens and count + _blanks(config, rung.tokens - tokens) <= rung.samples
    )


def _snug(config: Architecture, tokens: int, count: int) -> Capacity:
    size = round_up(max(tokens, config.slots) + 1, _GRANULE)
    return Capacity(size, round_up(count + _blanks(config, _GRANULE) + 1, 8))


def _blanks(config: Architecture, tokens: int) -> int:
    return -(-tokens // config.slots)


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _padded(rows: Rows, tokens: int, capacity: Capacity, config: Architecture) -> Rows:
    blank = np.zeros(capacity.samples - len(rows), _FIELDS)
    left = capacity.tokens - tokens - config.slots * np.arange(len(blank))
    blank["scale"], blank["pixels"], blank["blank"] = 1, 1, left.clip(0, config.slots)
    return np.concatenate([rows, blank])

"""Micro-batches: samples cut into passes that fit in memory, in a form that a device can paint.

The host knows every length from the placements, so it never has to ask the device. For a GPU, a
micro-batch is padded with blank samples to one of a few capacities, and all its shapes are static.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rulevec.model.architecture import Architecture
from rulevec.model.backend import Backend
from rulevec.model.canvas import longest_side, paint
from rulevec.model.samples import Geometry, Integers, Sample

# The columns of a micro-batch's table.
_GRIDS, _GROWTHS, _COLOURS, _PLACEMENT = slice(0, 10), slice(10, 18), slice(18, 38), slice(38, 41)
_ROW, _NUMBER, _OWNER, _PIXELS, _BLANK, _COLUMNS = range(41, 47)

_LADDER = (1, 2, 3, 4.25, 8.5, 16, 24, 32)  # capacities, in 32nds of the token budget
_GRANULE = 1024  # tokens
_LARGEST = 2**18  # above it, even the smallest capacity would be mostly padding
_PLAIN_BUDGET = 2048  # plain attention costs the square of it


class Capacity(NamedTuple):
    tokens: int
    samples: int


@dataclass(frozen=True, kw_only=True)
class MicroBatch:
    cells: Tensor
    """Those of all its grids, end to end."""
    table: Tensor  # (sample, column)
    chosen: list[int]
    """Which of the step's samples it holds. They come first, and any further rows are padding."""
    capacity: Capacity | None

    def canvases(self, canvas: int) -> tuple[Tensor, Tensor]:
        grids, growths, colours = (
            self.table[:, part].unflatten(1, (2, -1)) for part in (_GRIDS, _GROWTHS, _COLOURS)
        )
        return paint(self.cells, grids, growths, colours, self.table[:, _PLACEMENT], canvas)

    @property
    def rows(self) -> Tensor:
        return self.table[:, _ROW]

    @property
    def numbers(self) -> Tensor:
        """`chosen`, on the device."""
        return self.table[:, _NUMBER]

    @property
    def owners(self) -> Tensor:
        """The batch that each sample belongs to."""
        return self.table[:, _OWNER]

    @property
    def pixels(self) -> Tensor:
        """How many pixels carry a loss in the whole of that batch."""
        return self.table[:, _PIXELS]

    @property
    def blanks(self) -> Tensor:
        return self.table[:, _BLANK]

    def to(self, device: torch.device) -> "MicroBatch":
        return replace(self, cells=upload(self.cells, device), table=upload(self.table, device))

    def buffer(self, config: Architecture, device: torch.device) -> "MicroBatch":
        """Room on the device for any micro-batch of this capacity."""
        room = 2 * len(self.table) * longest_side(config.canvas) ** 2
        cells = torch.zeros(room, dtype=torch.uint8, device=device)
        return replace(self, cells=cells, table=torch.zeros_like(self.table, device=device))

    def fill(self, buffer: "MicroBatch") -> None:
        upload_into(buffer.cells[: len(self.cells)], self.cells)
        upload_into(buffer.table, self.table)


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type == "cpu":
        return tensor
    return upload_into(torch.empty_like(tensor, device=device), tensor)


def upload_into(target: Tensor, source: Tensor) -> Tensor:
    """Only from pinned memory does a copy to a CUDA device not wait for it."""
    return target.copy_(source.pin_memory() if target.is_cuda else source, target.is_cuda)


def micro_batches(
    batches: Sequence[Sequence[Sample]],
    config: Architecture,
    backend: Backend,
    token_budget: int | None,
    *,
    snug: bool = False,
    share: slice = slice(None),
) -> Iterator[MicroBatch]:
    """All samples of `batches`, or a `share` of them, in passes of at most `token_budget` tokens.

    Without a budget, each batch is one pass. `snug` pads less, at the price of more shapes.
    """
    samples = [sample for batch in batches for sample in batch]
    geometry, sizes = Geometry.of(samples), [len(batch) for batch in batches]
    owners = np.repeat(np.arange(len(batches)), sizes)
    table = np.empty((len(samples), _COLUMNS), np.int64)
    grids = np.concatenate([geometry.strides(), geometry.turned], axis=-1)
    parts = (grids, geometry.growths, geometry.colours, geometry.placements)
    table[:, :_ROW] = np.concatenate([part.reshape(len(samples), -1) for part in parts], axis=1)
    table[:, _ROW] = [sample.row for sample in samples]
    table[:, _NUMBER], table[:, _OWNER], table[:, _BLANK] = np.arange(len(samples)), owners, -1
    table[:, _PIXELS] = np.bincount(owners, geometry.pixels())[owners]

    pairs = [sample.input.cells + sample.target.cells for sample in samples]
    tokens, numbers = geometry.tokens(config.patch)[0], table[share, _NUMBER]
    capacity_for: Callable[[int, int], Capacity] = partial(_snug, config)
    if token_budget is None:
        passes = np.split(numbers, np.cumsum(sizes)[:-1])
    elif not backend.pads:  # sorted, as attention takes equally long samples in one call
        numbers = numbers[np.argsort(tokens[numbers], kind="stable")]
        passes = _split(numbers, tokens, Capacity(min(token_budget, 2**62), len(numbers)))
    else:
        budget = min(token_budget, _PLAIN_BUDGET if backend.attention == "plain" else _LARGEST)
        ladder = _ladder(config, budget)
        capacity_for = capacity_for if snug else partial(_smallest, config, ladder)
        passes = _split(numbers, tokens, _room(config, ladder[-1]))
    for chosen in passes:
        rows, total = table[chosen], int(tokens[chosen].sum())
        counts = rows[:, [3, 8]] * rows[:, [4, 9]]
        rows[:, [0, 5]] += counts.cumsum().reshape(-1, 2) - counts
        capacity = capacity_for(total, len(chosen)) if backend.pads else None
        held = chosen.tolist()
        cells = bytearray().join([pairs[number] for number in held])
        yield MicroBatch(
            cells=torch.from_numpy(np.frombuffer(cells, np.uint8)),
            table=torch.from_numpy(_padded(rows, total, capacity, config) if capacity else rows),
            chosen=held,
            capacity=capacity,
        )


def _split(numbers: Integers, tokens: Integers, room: Capacity) -> list[Integers]:
    """Passes as full as `room` allows, and of at least one sample."""
    passes = []
    while len(numbers):
        fitting = np.searchsorted(tokens[numbers].cumsum(), room.tokens, side="right")
        count = max(1, min(int(fitting), room.samples))
        passes.append(numbers[:count])
        numbers = numbers[count:]
    return passes


@cache
def _ladder(config: Architecture, budget: int) -> list[Capacity]:
    """The few capacities that all of test-time training uses."""
    usual = max(1, min(4 * config.side, config.slots // 2))  # tokens of a smallish sample
    sizes = {_round_up(max(int(rung * budget / 32), config.slots + 1), 8) for rung in _LADDER}
    return [Capacity(size, size // usual + 2) for size in sorted(sizes)]


def _room(config: Architecture, capacity: Capacity) -> Capacity:
    """What real samples may take. Blank ones must be able to fill the rest, at least a token."""
    return Capacity(capacity.tokens - 1, capacity.samples - _blanks(config, capacity.tokens))


def _smallest(config: Architecture, ladder: list[Capacity], tokens: int, count: int) -> Capacity:
    return next(
        rung
        for rung in ladder
        if tokens < rung.tokens and count + _blanks(config, rung.tokens - tokens) <= rung.samples
    )


def _snug(config: Architecture, tokens: int, count: int) -> Capacity:
    size = _round_up(max(tokens, config.slots) + 1, _GRANULE)
    return Capacity(size, _round_up(count + _blanks(config, _GRANULE) + 1, 8))


def _blanks(config: Architecture, tokens: int) -> int:
    return -(-tokens // config.slots)


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _padded(rows: Integers, tokens: int, capacity: Capacity, config: Architecture) -> Integers:
    blank = np.zeros((capacity.samples - len(rows), _COLUMNS), np.int64)
    blank[:, _PLACEMENT], blank[:, _PIXELS], blank[:, _GROWTHS] = 1, 1, 2 * (1, 1, 1, 0)
    left = capacity.tokens - tokens - config.slots * np.arange(len(blank))
    blank[:, _BLANK] = left.clip(0, config.slots)
    return np.concatenate([rows, blank])

"""Placed pairs, and the table of numbers from which a device paints them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulevec.model.canvas import Placement, draw_placement, extent
from rulevec.tasks.derived import Derivation
from rulevec.tasks.grid import Grid
from rulevec.tasks.variants import IDENTITY, Variant

Integers = NDArray[np.int64]


class Sample(NamedTuple):
    """A placed pair, and the row of the embedding that is to explain it."""

    input: Grid
    target: Grid
    placement: Placement
    row: int
    variant: Variant | Derivation = IDENTITY
    """Applied to the grids as they are painted."""


def place(
    x: Grid, y: Grid, row: int, rng: np.random.Generator, canvas: int, max_scale: int
) -> Sample:
    shape = extent(x.shape, y.shape)
    return Sample(x, y, draw_placement(rng.integers, shape, canvas, max_scale), row)


def batch_stream(
    pairs: Sequence[tuple[Grid, Grid, int]],  # input, output, the embedding's row
    rng: np.random.Generator,
    *,
    batch_size: int,
    canvas: int,
    max_scale: int,
) -> Iterator[list[Sample]]:
    """Shuffled epochs without end, each pair placed anew. A batch may span two epochs."""
    batch = []
    while True:
        for index in rng.permutation(len(pairs)).tolist():
            x, y, row = pairs[index]
            batch.append(place(x, y, row, rng, canvas, max_scale))
            if len(batch) == batch_size:
                yield batch
                batch = []


@dataclass(frozen=True)
class Geometry:
    """The numbers of many samples, as arrays."""

    stored: Integers  # (sample, input | target, height | width), before the variant
    placements: Integers  # (sample, scale | top | left)
    symmetries: Integers  # (sample, input | target, transpose | flip rows | flip columns)
    colours: Integers  # (sample, input | target, colour)
    growths: Integers  # (sample, input | target, zoom | tiles down | tiles across | frame)

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Geometry":
        flat = chain.from_iterable([x.shape + y.shape + at for x, y, at, _, _ in samples])
        numbers = np.fromiter(flat, np.int64, 7 * len(samples)).reshape(-1, 7)
        codes = np.frombuffer(b"".join([sample.variant.painting for sample in samples]), np.uint8)
        changes = np.split(codes.reshape(len(samples), 2, -1).astype(np.int64), [3, 13], axis=-1)
        return cls(numbers[:, :4].reshape(-1, 2, 2), numbers[:, 4:], *changes)

    @cached_property
    def turned(self) -> Integers:  # (sample, input | target, height | width)
        return np.where(self.symmetries[..., :1], self.stored[..., ::-1], self.stored)

    @cached_property
    def shapes(self) -> Integers:  # (sample, input | target, height | width), as painted
        zoom, tiles, frame = np.split(self.growths, [1, 3], axis=-1)
        shapes: Integers = self.turned * zoom * tiles + 2 * (frame > 0)
        return shapes

    def strides(self) -> Integers:  # (sample, input | target, first cell | row step | column step)
        """A symmetry only changes the order in which a grid's cells are read."""
        steps = np.stack([self.stored[..., 1], np.ones_like(self.stored[..., 1])], axis=-1)
        steps = np.where(self.symmetries[..., :1], steps[..., ::-1], steps)
        flips = self.symmetries[..., 1:]
        first = (flips * (self.turned - 1) * steps).sum(-1, keepdims=True)
        return np.concatenate([first, (1 - 2 * flips) * steps], axis=-1)

    def pixels(self) -> Integers:
        """How many pixels of each sample carry a loss: the scaled target and its border."""
        counts: Integers = (self.shapes[:, 1] * self.placements[:, :1] + 1).prod(-1)
        return counts

    def tokens(self, patch: int) -> tuple[Integers, Integers, Integers]:
        """How many each sample needs in all, as keys, and with logits, known without painting."""
        scale, corner = self.placements[:, :1, None], self.placements[:, None, 1:]
        last = corner + self.shapes * scale + [[-1], [0]]  # the target has a border
        spans = last // patch - corner // patch + 1
        keys, wanted = 1 + spans[:, 0].prod(-1), spans[:, 1].prod(-1)
        return keys + wanted - spans.min(1).prod(-1), keys, wanted

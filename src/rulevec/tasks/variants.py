"""Variants: a symmetry and a recolouring, with an exact inverse."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.seeds import stream
from rulevec.tasks.grid import COLOUR_NAMES, COLOURS, Grid, trusted_grid
from rulevec.tasks.task import Demonstrations


@dataclass(frozen=True)
class Variant:
    """Transpose, then flip, then give each cell the colour `colours[colour]`."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False
    colours: tuple[int, ...] = tuple(range(COLOURS))

    def apply(self, grid: Grid) -> Grid:
        cells = self.move(np.ndarray(grid.shape, np.uint8, grid.cells))
        height, width = cells.shape
        return trusted_grid((height, width), cells.tobytes().translate(self._table))

    def move(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Apply the symmetry to the first two axes of an array, without recolouring."""
        cells = cells.swapaxes(0, 1) if self.transpose else cells
        return cells[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def then(self, other: "Variant") -> "Variant":
        """Compose two variants: this one is applied first, and then `other`."""
        flips = (self.flip_rows, self.flip_columns)
        rows, columns = reversed(flips) if other.transpose else flips
        turn = (
            self.transpose ^ other.transpose,
            rows ^ other.flip_rows,
            columns ^ other.flip_columns,
        )
        return Variant(*turn, tuple(other.colours[colour] for colour in self.colours))

    @cached_property
    def _table(self) -> bytes:
        return bytes(self.colours).ljust(256, b"\0")

    @cached_property
    def code(self) -> bytes:
        """The variant as 13 bytes: transpose, flip rows, flip columns, and the ten colours."""
        return bytes((self.transpose, self.flip_rows, self.flip_columns, *self.colours))

    def inverse(self) -> "Variant":
        # Undoing the flips before a transpose is undoing them after it, on the other axes.
        flips = (self.flip_rows, self.flip_columns)
        rows, columns = reversed(flips) if self.transpose else flips
        colours = tuple(self.colours.index(colour) for colour in range(COLOURS))
        return Variant(self.transpose, rows, columns, colours)

    def in_words(self, shown: Collection[int] = range(COLOURS)) -> str:
        """Say what it does, naming only the new colours that are among those `shown`."""
        turn = _TURNS[SYMMETRIES.index(replace(self, colours=IDENTITY.colours))]
        swaps = [
            f"{COLOUR_NAMES[new]} for {COLOUR_NAMES[old]}"
            for old, new in enumerate(self.colours)
            if new != old and new in shown
        ]
        return ", ".join(filter(None, [turn, f"with {', '.join(swaps)}" if swaps else ""]))

    def of(self, demonstrations: Demonstrations) -> Demonstrations:
        pairs = ((self.apply(x), self.apply(y)) for x, y in demonstrations.pairs)
        return Demonstrations(tuple(pairs))


IDENTITY = Variant()
SYMMETRIES = tuple(Variant(*turn) for turn in product((False, True), (False, True), (False, True)))
"""The eight symmetries of a square. The first is the identity."""
_TURNS = (
    *("", "mirrored left to right", "mirrored top to bottom", "turned by a half", "transposed"),
    *("turned a quarter clockwise", "turned a quarter anticlockwise"),
    "mirrored about the rising diagonal",
)


@dataclass(frozen=True)
class Changes:
    """The augmentations to draw from: indices into `SYMMETRIES`, and colours to permute."""

    symmetries: tuple[int, ...]
    colours: tuple[int, ...]

    def draw(self, rng: np.random.Generator) -> Variant:
        colours, free = np.arange(COLOURS), list(self.colours)
        colours[free] = rng.permutation(free)
        symmetry = SYMMETRIES[self.symmetries[rng.integers(len(self.symmetries))]]
        return replace(symmetry, colours=tuple(colours.tolist()))


# Two flips and three rotations.
_VARC_SYMMETRIES = [SYMMETRIES[number] for number in (1, 2, 6, 3, 5)]


def draw_variants(name: str, count: int, seed: int) -> list[Variant]:
    """List the identity, then VARC's five symmetries, then those five with random recolourings.

    A `count` of 51 gives VARC's set, and `name` and `seed` choose the colours. A recolouring
    permutes all of 1-9, so it can also be undone on colours that only a test input uses.
    """
    variants = [IDENTITY]
    for index in range(1, count):
        symmetry, colours = (
            _VARC_SYMMETRIES[(index - 1) % len(_VARC_SYMMETRIES)],
            np.arange(COLOURS),
        )
        if index > len(_VARC_SYMMETRIES):
            stream(seed, name, "colours", index).shuffle(colours[1:])
        variants.append(replace(symmetry, colours=tuple(colours.tolist())))
    return variants

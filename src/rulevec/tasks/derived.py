"""New rules from a known one: each changes its inputs or its outputs in one fixed way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulevec.seeds import stream
from rulevec.tasks.grid import COLOURS, Grid, Shape
from rulevec.tasks.variants import IDENTITY, SYMMETRIES, Variant

_JUDGED_ON = 200  # of a rule's pairs
_FITTING_SHARE = 0.1  # of those, which must still fit the canvas


class Change(NamedTuple):
    """Apply `variant`, enlarge each cell, tile the whole, and put a frame around it."""

    variant: Variant = IDENTITY
    zoom: int = 1
    tiles: Shape = (1, 1)
    frame: int = 0
    """Its colour, or 0 for none."""

    def shape(self, shape: Shape) -> Shape:
        (height, width), rim = (
            shape[::-1] if self.variant.transpose else shape,
            2 * bool(self.frame),
        )
        return height * self.zoom * self.tiles[0] + rim, width * self.zoom * self.tiles[1] + rim


@dataclass(frozen=True, kw_only=True)
class Derivation:
    input: Change = Change()
    output: Change = Change()
    swaps: bool = False
    """Whether the pair's output is the new rule's input."""

    @cached_property
    def painting(self) -> bytes:
        """As `Variant.painting`."""
        changes = self.input, self.output
        return b"".join(c.variant.code + bytes((c.zoom, *c.tiles, c.frame)) for c in changes)

    def extent(self, x: Shape, y: Shape) -> Shape:
        """The smallest shape that covers both grids of a derived pair."""
        (a, b), (c, d) = self.input.shape(x), self.output.shape(y)
        return max(a, c), max(b, d)


def draw_derivations(
    id: str, pairs: Sequence[tuple[Grid, Grid]], count: int, limit: int, seed: int
) -> list[Derivation]:
    """`count` rules, of the kinds in turn, that leave some of `pairs` within `limit` cells a side.

    None comes twice while there are others.
    """
    rng = stream(seed, id, "derived")
    sample = [(x.shape, y.shape) for x, y in pairs[:_JUDGED_ON]]

    def fits(derivation: Derivation) -> bool:
        fitting = sum(max(derivation.extent(x, y)) <= limit for x, y in sample)
        return fitting >= _FITTING_SHARE * len(sample)

    kinds = [[kind[n] for n in rng.permutation(len(kind))] for kind in _kinds(rng, count)]
    kinds += [[Derivation(swaps=True)]] * is_reversible(pairs)
    kinds = [kinds[n] for n in rng.permutation(len(kinds))]
    found: list[Derivation] = []
    while len(found) < count:
        found += filter(fits, [kind.pop() for kind in kinds if kind][: count - len(found)])
    return found


def _kinds(rng: np.random.Generator, count: int) -> list[list[Derivation]]:
    """Outputs turned or mirrored, recoloured, tiled or enlarged; inputs enlarged or framed."""
    orders = [(0, *(1 + rng.permutation(COLOURS - 1)).tolist()) for _ in range(count)]
    enlarged = [Change(zoom=2), Change(zoom=3)]
    outputs = [
        [Change(symmetry) for symmetry in SYMMETRIES[1:]],
        [Change(replace(IDENTITY, colours=order)) for order in orders],
        [Change(tiles=tiles) for tiles in ((1, 2), (2, 1), (2, 2), (3, 3))],
        enlarged,
    ]
    inputs = [enlarged, [Change(frame=colour) for colour in range(1, COLOURS)]]
    return [[Derivation(output=change) for change in kind] for kind in outputs] + [
        [Derivation(input=change) for change in kind] for kind in inputs
    ]


def is_reversible(pairs: Sequence[tuple[Grid, Grid]]) -> bool:
    """Whether an output seems to determine its input.

    No output may come from two inputs. Few pairs would ever show that, so an output must also be
    no poorer than its input, in cells or in colours.
    """
    sources: dict[Grid, Grid] = {}
    return all(
        sources.setdefault(y, x) == x
        and len(y.cells) >= len(x.cells)
        and len(set(y.cells)) >= len(set(x.cells))
        for x, y in pairs
    )

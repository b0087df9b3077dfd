"""New rules from a known one: each changes its inputs or its outputs in one fixed way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rulevec.seeds import stream
from rulevec.tasks.grid import COLOURS, Grid, Shape, trusted_grid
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

    def apply(self, grid: Grid) -> Grid:
        cells = np.asarray(self.variant.apply(grid)).repeat(self.zoom, 0).repeat(self.zoom, 1)
        cells = np.pad(np.tile(cells, self.tiles), min(self.frame, 1), constant_values=self.frame)
        return trusted_grid((len(cells), len(cells[0])), cells.tobytes())


@dataclass(frozen=True, kw_only=True)
class Derivation:
    input: Change = Change()
    output: Change = Change()
    swaps: bool = False
    """Whether the pair's output is the new rule's input."""

    def apply(self, x: Grid, y: Grid, limit: int) -> tuple[Grid, Grid] | None:
        """The new rule's pair, unless a side of it would be over `limit`."""
        x, y = (y, x) if self.swaps else (self.input.apply(x), self.output.apply(y))
        return (x, y) if max(*x.shape, *y.shape) <= limit else None


def draw_derivations(
    id: str, pairs: Sequence[tuple[Grid, Grid]], count: int, limit: int, seed: int
) -> list[Derivation]:
    """`count` rules, of the kinds in turn, that leave some of `pairs` within `limit` cells a side.

    None comes twice while there are others.
    """
    rng, sample = stream(seed, id, "derived"), pairs[:_JUDGED_ON]

    def fits(derivation: Derivation) -> bool:
        fitting = sum(bool(derivation.apply(x, y, limit)) for x, y in sample)
        return fitting >= _FITTING_SHARE * len(sample)

    kinds = [[kind[n] for n in rng.permutation(len(kind))] for kind in _kinds(rng, count)]
    if is_reversible(pairs):
        kinds.append([Derivation(swaps=True)])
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

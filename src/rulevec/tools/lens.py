"""The logit lens: the grid that the backbone's head would read off each block."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import Tensor

from rulevec.arguments import public
from rulevec.display import PALETTE, Figure, Gallery, Part, Text
from rulevec.display.notebook import Displayed
from rulevec.tasks.grid import Grid

_PER_ROW = 6


@dataclass(frozen=True, kw_only=True, eq=False)
class Lens(Displayed):
    """Each block is read at the final answer's size. The head was trained only on the last."""

    input: Grid
    probabilities: Tensor = field(repr=False)  # (block, row, column, colour)

    @property
    def grids(self) -> tuple[Grid, ...]:
        """The most probable colours after each block."""
        return tuple(map(Grid, self.probabilities.argmax(-1).tolist()))

    def display(self) -> Iterator[Part]:
        figures = [Figure([name, Text(sure, "dim")], [grid]) for name, sure, grid in self._panels()]
        yield Gallery(figures)

    @public
    def save(self, path: str | os.PathLike[str]) -> None:
        """Draw it in a `.png`, `.svg` or `.pdf`."""
        from matplotlib.colors import ListedColormap  # slow to import

        from rulevec.display import figures

        panels = self._panels()
        figure, axes = figures.panels(-(-len(panels) // _PER_ROW), _PER_ROW, (1.5, 1.95))
        for each in axes.flat:
            each.set_axis_off()
        for each, (name, sure, grid) in zip(axes.flat, panels, strict=False):
            each.imshow(np.asarray(grid), cmap=ListedColormap(PALETTE), vmin=-0.5, vmax=9.5)
            each.set_title(f"{name}\n{sure}", fontsize=9)
        figures.save(figure, Path(path).expanduser(), dpi=150)

    def _panels(self) -> list[tuple[str, str, Grid]]:
        sure = self.probabilities.amax(-1).mean((1, 2)).tolist()
        blocks = enumerate(zip(sure, self.grids, strict=True))
        read = [(f"block {n}", f"{share:.0%} sure", grid) for n, (share, grid) in blocks]
        return [("input", "", self.input), *read]

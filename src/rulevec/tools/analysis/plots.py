"""A projection as a figure: a marker for each table, and a colour for each label."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rulevec.display import printable
from rulevec.display.figures import panels
from rulevec.errors import RulevecError
from rulevec.tasks.task import Labels
from rulevec.tools.analysis.controls import Array
from rulevec.tools.analysis.targets import numbers_of

Points = Mapping[str, tuple[Sequence[str], Array]]
"""Each table's ids and their (task, 2) coordinates, by the table's name."""

_MOST_IN_LEGEND, _MOST_PANELS = 20, 4
_GREY = "0.75"
_NAME_STYLE: dict[str, Any] = {"textcoords": "offset points", "fontsize": 6, "parse_math": False}


def scatter(
    tables: Points, labels: Labels, axes_names: Sequence[str], *, with_ids: bool = False
) -> Figure:
    """Draw the points. Numeric labels get a continuous scale, and a panel for each number."""
    own = {id: labels[id] for ids, _ in tables.values() for id in ids if id in labels}
    numbers: dict[str, list[float]] = {}
    with suppress(RulevecError):
        numbers = numbers_of(own)
    columns = np.array(list(numbers.values())).T[:_MOST_PANELS]
    figure, (row,) = panels(1, len(columns) or 1, (4.6, 3.8) if numbers else (6.4, 4.2))
    markers = dict(zip(tables, cycle("o^sDvPX*")))
    names = sorted({str(label) for label in own.values()}, key=_naturally) if own else list(tables)
    named = {} if numbers else _colours(names)
    for column, axes in enumerate(row):
        norm, scale = _scale(columns[column]) if numbers else (None, None)
        for name, (ids, points) in tables.items():
            colours: list[Any] = [named.get(str(own.get(id)) if own else name, _GREY) for id in ids]
            if scale and norm:
                colours = [scale(norm(numbers[id][column])) if id in own else _GREY for id in ids]
            axes.scatter(*points.T, s=26, c=colours, marker=markers[name], edgecolors="0.3", lw=0.3)
            if with_ids:
                axes.margins(0.12)
                for id, point in zip(ids, points, strict=True):
                    axes.annotate(printable(id), point, (3, 3), **_NAME_STYLE)
        if numbers:
            whole = MaxNLocator(integer=not (columns[column] % 1).any())
            title = f"number {column + 1} of the label" if len(columns) > 1 else "label"
            mapped = axes.scatter([], [], c=[], norm=norm, cmap=scale)
            figure.colorbar(mapped, ax=axes, ticks=whole, label=title)
        axes.set(xlabel=axes_names[0], ylabel=axes_names[1])
    entries = [(name, "o", named[name]) for name in named if own and len(named) <= _MOST_IN_LEGEND]
    if len(tables) > 1:
        entries += [(name, markers[name], "0.3" if own else named[name]) for name in tables]
    if entries:
        handles = [
            Line2D([], [], ls="", marker=shape, color=colour) for _, shape, colour in entries
        ]
        texts = [printable(name) for name, _, _ in entries]
        for text in figure.legend(handles, texts, loc="outside right upper").get_texts():
            text.set_parse_math(False)
    return figure


def _naturally(name: str) -> list[Any]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]{1,99})", name))]


def _colours(names: Sequence[str]) -> dict[str, Any]:
    few = len(names) <= _MOST_IN_LEGEND
    colours = colormaps["tab10" if len(names) <= 10 else "tab20" if few else "turbo"]
    return {name: colours(n if few else n / len(names)) for n, name in enumerate(names)}


def _scale(values: Array) -> tuple[Normalize, Any]:
    """Choose a colour scale: a diverging one if there are values on both sides of 0."""
    if values.min() < 0 < values.max():
        return CenteredNorm(halfrange=np.abs(values).max()), colormaps["coolwarm"]
    return Normalize(values.min(), values.max()), colormaps["viridis"]

"""Matplotlib figures, made without pyplot so that no window or global state is involved."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rulevec.display import printable
from rulevec.errors import RulevecError
from rulevec.storage.files import check_replaceable, write_bytes

_MOST_IN_LEGEND = 20


def panels(rows: int, columns: int, size: tuple[float, float] = (3.4, 3.2)) -> tuple[Figure, Any]:
    """A figure and its (row, column) array of axes, each `size` inches."""
    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def save(figure: Figure, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise RulevecError(f"{path}: the name of a figure must end in .png, .svg or .pdf")
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=90)
    check_replaceable(path, "a plot", lambda other: b"matplotlib.org" in other.read_bytes())
    write_bytes(path, buffer.getvalue())


def scatter(groups: Mapping[str, Sequence[NDArray[np.float64]]], title: str) -> Figure:
    """Points in a colour for each group, with a legend if that stays legible."""
    figure, ((axes,),) = panels(1, 1, (7.5, 5.5))
    few = len(groups) <= _MOST_IN_LEGEND
    colours = colormaps["tab10" if len(groups) <= 10 else "tab20" if few else "turbo"]
    drawn = [
        axes.scatter(x, y, s=18, color=colours(n if few else n / len(groups)))
        for n, (x, y) in enumerate(np.transpose(points) for points in groups.values())
    ]
    if few:
        names = list(map(printable, groups))
        for text in figure.legend(drawn, names, loc="outside right upper").get_texts():
            text.set_parse_math(False)
    axes.set(title=title, xticks=[], yticks=[])
    return figure

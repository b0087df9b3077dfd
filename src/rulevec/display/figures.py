"""Matplotlib figures, made without pyplot so that no window or global state is involved."""

import io
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from rulevec.errors import RulevecError
from rulevec.storage.files import check_replaceable, write_bytes


def panels(rows: int, columns: int, size: tuple[float, float] = (3.4, 3.2)) -> tuple[Figure, Any]:
    """Make a figure and its (row, column) array of axes. `size` is one panel's, in inches."""
    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def check(path: Path) -> None:
    """Refuse a path that a figure cannot or must not be written to."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise RulevecError(f"{path}: the name of a figure must end in .png, .svg or .pdf")
    check_replaceable(path, "a plot", lambda other: b"matplotlib.org" in other.read_bytes())


def save(figure: Figure, path: Path, dpi: int = 90) -> None:
    check(path)
    buffer, kind = io.BytesIO(), path.suffix.lower().removeprefix(".")
    with rc_context({"pdf.fonttype": 42}):  # publishers refuse the default Type 3 fonts
        figure.savefig(buffer, format=kind, dpi=dpi)
    write_bytes(path, buffer.getvalue())

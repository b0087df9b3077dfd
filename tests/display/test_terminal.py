import numpy as np
import pytest
from helpers import mirror_task
from rich.console import Console

from rulevec import Grid, Pair, Task
from rulevec.display import PALETTE, Figure, Gallery
from rulevec.display.terminal import render


def text_of(task, width=80):
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        for part in task.display():
            console.print(render(part))
    return captured.get()


@pytest.mark.parametrize("small", [False, True])
def test_the_colours_on_screen_are_the_grid(small):
    grid = Grid(np.arange(15).reshape(3, 5) % 10)
    console = Console(width=80, color_system="truecolor", no_color=False)
    rows = []
    for line in console.render_lines(render(Gallery([Figure(["x"], [grid])], small=small))):
        cells = [s.style for s in line if s.style and (s.style.color or s.style.bgcolor)]
        for part in ("color", "bgcolor"):
            colours = [getattr(style, part) for style in cells if getattr(style, part)]
            rows += [[PALETTE.index(colour.name) for colour in colours]] if colours else []
    assert rows == grid.tolist()


@pytest.mark.parametrize("width", [40, 80, 200])
def test_without_colour_every_digit_of_large_grids_is_shown(width):
    shown = text_of(Task("t", [Pair(np.full((30, 30), 7), np.full((29, 30), 8))]), width)
    assert (shown.count("7"), shown.count("8")) == (900, 870)
    assert max(map(len, shown.splitlines())) <= width


def test_an_id_is_neither_markup_nor_a_control_code():
    shown = text_of(mirror_task("[red]x[/] :smile: \x1b[2J"))
    assert shown.startswith("[red]x[/] :smile: \\x1b[2J")

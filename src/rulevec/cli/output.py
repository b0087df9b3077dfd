"""Results go to stdout; progress, warnings and errors to stderr."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from rulevec.pictures.screens import text_table
from rulevec.pictures.terminal import plain
from rulevec.tasks import larc


def show(*parts: RenderableType) -> None:
    console = Console(highlight=False)
    for part in parts:
        console.print(part)


def show_line(text: str) -> None:
    """Never folded, so that a path in it can be copied."""
    Console(highlight=False).print(plain(text, "dim"), soft_wrap=True)


def show_columns(rows: Sequence[Sequence[str]]) -> None:
    """For tens of thousands of rows, over which a table of rich's would take half a minute."""
    cells = {text: plain(text) for text in set().union(*rows)}
    widths = [max(cells[text].cell_len for text in set(each)) for each in zip(*rows, strict=True)]

    @cache
    def padded(text: str, width: int) -> str:
        return cells[text].plain + " " * (width - cells[text].cell_len)

    print(*("  ".join(map(padded, row, widths)).rstrip() for row in rows), "", sep="\n")


def show_words(ids: Iterable[str]) -> None:
    """What people said these tasks' rules are, if LARC is fetched."""
    words = larc.descriptions()
    if rows := [(id, words[id]) for id in ids if id in words]:
        show(text_table(("rule", f"in words, from {larc.CREDIT}"), rows), "")


def show_json(data: Any) -> None:
    print(json.dumps(data))


def tell(message: str) -> None:
    print(f"rulevec: {plain(message).plain}", file=sys.stderr)


@contextmanager
def progress_bar(label: str, unit: str = "tasks") -> Iterator[Callable[..., None]]:
    """A bar on a terminal. In a log, a line for each tenth of the work."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn(label),
        BarColumn(),
        TextColumn("{task.percentage:3.0f}%"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=4,
        speed_estimate_period=600,
    )
    line = bar.add_task("", total=None)
    logged = 0

    def update(done: float, total: int, note: str = "") -> None:
        nonlocal logged
        bar.start()  # only now, so that a mistake found before any work is the only line
        bar.update(line, completed=done, total=total, description=note)
        before, logged = logged, 10 * int(done) // total
        if not console.is_terminal and logged > before:
            tell(f"{label}: {int(done)} of {total} {unit}" + (note and f", {note}"))

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()

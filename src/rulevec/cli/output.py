"""Results go to stdout; progress, warnings and errors to stderr."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from rulevec.display import Part, Table, printable
from rulevec.display.terminal import render
from rulevec.model.neighbours import Neighbour, NeighboursByTask
from rulevec.tasks import larc


def show(*parts: Part) -> None:
    """Print to stdout. A plain line is never wrapped, so that a path in it can be copied."""
    console = Console(highlight=False)
    for part in parts:
        console.print(render(part), soft_wrap=isinstance(part, str))


def show_words(ids: Iterable[str]) -> None:
    """Print people's descriptions of these neighbours' rules, if LARC has been fetched."""
    words = larc.descriptions()
    if rows := [(id, words[id]) for id in ids if id in words]:
        show(Table(("neighbour", f"that neighbour's own rule, from {larc.CREDIT}"), rows))


def near(neighbours: Iterable[Neighbour]) -> list[str]:
    """The description of a distant rule would only mislead."""
    return [each.id for each in neighbours if each.relation != "distant"]


def described(found: NeighboursByTask) -> dict[str, list[dict[str, Any]]]:
    """Turn neighbours into JSON, with LARC's descriptions of those that are near."""
    words = larc.descriptions()

    def entry(each: Neighbour) -> dict[str, Any]:
        if each.id in words and near([each]):
            return asdict(each) | {"description": words[each.id], "credit": larc.CREDIT}
        return asdict(each)

    return {id: list(map(entry, each)) for id, each in found.items()}


def show_json(data: Any) -> None:
    print(json.dumps(data))


def tell(message: str) -> None:
    print(f"rulevec: {printable(message)}", file=sys.stderr)


@contextmanager
def progress_bar(label: str, unit: str = "tasks", first: str = "") -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal, or else a line for each tenth of the work.

    `first` is a message to print when the work begins.
    """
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
        nonlocal logged, first
        if first:
            tell(first)
            first = ""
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

"""The originals of an audit's copies, and how each copy was made from its original."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rulevec.storage.formats import Content
from rulevec.tasks.sets import tasks_at_hand
from rulevec.tasks.task import Pair, Task
from rulevec.tasks.variants import SYMMETRIES, Variant
from rulevec.tools.report.sources import DRAWN_PAIRS, Row, Rows, Source

_MAX_ORIGINALS = 5
_TURNS = (  # in the order of SYMMETRIES
    "",
    "mirrored left to right",
    "mirrored top to bottom",
    "turned by half a turn",
    "mirrored along the main diagonal",
    "turned a quarter clockwise",
    "turned a quarter anticlockwise",
    "mirrored along the other diagonal",
)

Place = tuple[str, int]
"""A pair's part, `train` or `test`, and its number there."""


class _Match(NamedTuple):
    own: Place
    original: Place
    colours: frozenset[tuple[int, int]]
    """Each colour of the original's pair, with the colour that the copy has in its place."""

    @property
    def is_recoloured(self) -> bool:
        return any(old != new for old, new in self.colours)


def find_originals(source: Source, rows: Rows) -> None:
    """Gives each audited row its originals. A public one gets a row if it has none yet."""
    for id, audit in source.audits.items():
        row, found = rows.row(id, source.results[id].task), []
        for name, _, other in (each.partition(":") for each in audit.public_copies):
            task = next((task for task in tasks_at_hand(name) if task.id == other), None)
            found.append(rows.row(other, task))
        for other in (each.b for each in audit.copies_within if each.b in source.results):
            found.append(rows.row(other, source.results[other].task))
        found = [each for each in dict.fromkeys(row.originals + found) if each is not row]
        row.originals = found[:_MAX_ORIGINALS]


def how_copied(copy: Row, original: Row) -> Content:
    """The symmetry that matches most pairs, those pairs, and the colours that were replaced."""
    if copy.task is None or original.task is None:
        return {"row": original.number, "pairs": []}
    by_turn = {
        turn: list(_matches(copy.task, original.task, symmetry))
        for turn, symmetry in zip(_TURNS, SYMMETRIES, strict=True)
    }
    turn, matches = max(by_turn.items(), key=lambda item: _merit(item[1]))
    colours = sorted({each for match in matches for each in match.colours})
    return {
        "row": original.number,
        "turn": turn,
        "pairs": [(match.own, match.original) for match in matches],
        "colours": [(old, new) for old, new in colours if old != new],
        "sameColoursThroughout": _is_one_to_one(colours),
    }


def _merit(matches: Sequence[_Match]) -> tuple[int, int, bool]:
    """Symmetric grids match in several ways, of which the simplest is told."""
    colours = {each for match in matches for each in match.colours}
    return len(matches), -sum(match.is_recoloured for match in matches), _is_one_to_one(colours)


def _matches(copy: Task, original: Task, symmetry: Variant) -> Iterator[_Match]:
    turned = {at: [symmetry.apply(grid) for grid in pair.grids] for at, pair in _pairs(original)}
    for own, pair in _pairs(copy):
        found = []
        for place, grids in turned.items():
            if [grid.shape for grid in grids] == [grid.shape for grid in pair.grids]:
                old, new = (b"".join(grid.cells for grid in each) for each in (grids, pair.grids))
                if _is_one_to_one(colours := frozenset(zip(old, new, strict=True))):
                    found.append(_Match(own, place, colours))
        if found:
            yield min(found, key=lambda match: (match.is_recoloured, match.original != match.own))


def _pairs(task: Task) -> Iterator[tuple[Place, Pair]]:
    """The pairs that the page draws and that have an output."""
    for part, pairs in (("train", task.train), ("test", task.test)):
        for number, pair in enumerate(pairs[:DRAWN_PAIRS]):
            if pair.output is not None:
                yield (part, number), pair


def _is_one_to_one(colours: Collection[tuple[int, int]]) -> bool:
    return len({old for old, _ in colours}) == len({new for _, new in colours}) == len(colours)

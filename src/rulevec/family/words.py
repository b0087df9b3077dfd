"""Words, and the rules that are made of them.

A rule has one or more parts, which run in the order of `KINDS`. A model represents a rule as the
sum of its words' vectors. A sum has no order, which is why the order of the parts is fixed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby, product
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulevec.arguments import checked
from rulevec.errors import RulevecError
from rulevec.tasks.grid import Grid, as_grid

Cells = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Scene = Callable[[np.random.Generator, tuple[int, int], Sequence[int]], Cells]
"""Draws an input of about the given shape from the given colours."""

Kind = Literal["selector", "action", "layout", "turn", "size", "colour"]
KINDS: tuple[Kind, ...] = get_args(Kind)

LONGEST_SIDE = 30
_NAMES = ("black", "blue", "red", "green", "yellow", "grey", "magenta", "orange", "azure", "maroon")
COLOURS = {name: number for number, name in enumerate(_NAMES)}
INKS = {name: number for name, number in COLOURS.items() if number}


class UndefinedError(Exception):
    """Raised by a word that has no meaning on the grid that it is given."""


def require(condition: object) -> None:
    if not condition:
        raise UndefinedError


@dataclass(frozen=True)
class Word:
    """A function of a grid with all its arguments chosen. Its text identifies it."""

    text: str
    kind: Kind = field(compare=False)
    run: "partial[Any]" = field(compare=False, repr=False)
    scenes: tuple[Scene, ...] = field(compare=False, repr=False)
    """The kinds of input on which it does something, or none if any will do."""
    weight: float = field(compare=False, repr=False)
    arguments: tuple[tuple[str, str], ...] = field(compare=False, repr=False)
    """The name of each, and its value as it is written."""

    @property
    def stem(self) -> str:
        """The name of its function, which it shares with the words that differ in an argument."""
        return self.run.func.__name__


def word(
    kind: Kind,
    text: str,
    scenes: Sequence[Scene] = (),
    weight: float = 1.0,
    **arguments: Mapping[str, Any],
) -> Callable[[Callable[..., Any]], tuple[Word, ...]]:
    """Turn a function into one word for each choice of its `arguments`.

    Each argument maps the way that a value is written in `text` to the value. A selector takes a
    grid and returns a mask. An action takes a grid and a mask, and has `{it}` in its text for the
    selector. All other kinds take a grid. The function gets a copy of the grid, which it may
    change, and whose background is 0. `weight` says how often the function is drawn.
    """
    checked("kind", kind, Kind)

    def words(function: Callable[..., Any]) -> tuple[Word, ...]:
        found = []
        for choice in product(*arguments.values()):
            names = dict(zip(arguments, choice, strict=True))
            run = partial(function, **{key: arguments[key][name] for key, name in names.items()})
            said = text.format(it="{it}", **names)
            found.append(Word(said, kind, run, tuple(scenes), weight, tuple(names.items())))
        return tuple(found)

    return words


Part = tuple[Word, ...]
"""A selector with an action, or colour words that act at once, or one word of another kind."""


@dataclass(frozen=True)
class Rule:
    """`str(rule)` says it in a sentence, and `rule(grid)` runs it."""

    words: tuple[Word, ...]

    @cached_property
    def parts(self) -> list[Part]:
        def place(word: Word) -> int:
            return KINDS.index("action" if word.kind == "selector" else word.kind)

        return [tuple(part) for _, part in groupby(self.words, place)]

    def __str__(self) -> str:
        text = ", then ".join(map(_say, self.parts))
        return text[0].upper() + text[1:]

    def __call__(self, grid: Grid | ArrayLike) -> Grid | None:
        """The output, or None if the rule has no meaning on this grid."""
        try:
            *_, output = self.steps(np.asarray(as_grid(grid, "grid")))
        except UndefinedError:
            return None
        return Grid(output)

    def steps(self, cells: Cells) -> Iterator[Cells]:
        """The grid after each part."""
        background = background_of(cells)
        for part in self.parts:
            cells = run_part(part, cells, background)
            yield cells


def _say(part: Part) -> str:
    if part[0].kind == "selector":
        return part[1].text.replace("{it}", part[0].text)
    return " and ".join(word.text for word in part)


def background_of(cells: Cells) -> int:
    """Black, unless the grid has no black and another colour covers more than half of it."""
    counts = np.bincount(cells.ravel())
    return int(counts.argmax()) if not counts[0] and 2 * counts.max() > cells.size else 0


def run_part(part: Part, cells: Cells, background: int) -> Cells:
    if part[0].kind == "colour":
        output = cells
        for each in part:
            changed = each.run(cells.copy())
            output = np.where(changed != cells, changed, output)
        return output.astype(np.uint8)
    plain = cells * (cells != background)
    selected = [part[0].run(plain)] if part[0].kind == "selector" else []
    output = np.asarray(part[-1].run(plain, *selected), np.uint8)
    if output.ndim != 2:
        raise RulevecError(f"the word {part[-1].text!r} must return a grid of rows and columns")
    require(output.size and max(output.shape) <= LONGEST_SIDE)
    return np.where(output, output, np.uint8(background))

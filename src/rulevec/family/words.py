"""Words, and the rules that are made of them.

A rule has one or more parts, which run in the order of `KINDS`. A model represents a rule as the
sum of its words' vectors. A sum has no order, which is why the order of the parts is fixed.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby, product
from operator import attrgetter
from string import Formatter
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulevec.arguments import bounded, checked, public
from rulevec.errors import RulevecError
from rulevec.tasks.grid import COLOUR_NAMES, Grid, as_grid

Cells = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Scene = Callable[[np.random.Generator, tuple[int, int], Sequence[int]], Cells]
"""Draws an input of about the given shape from the given colours."""

Kind = Literal["selector", "action", "layout", "turn", "size", "colour"]
KINDS: tuple[Kind, ...] = get_args(Kind)

LONGEST_SIDE = 30
COLOURS = {name: number for number, name in enumerate(COLOUR_NAMES)}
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
    """The name of each argument, with its value as the text writes it."""

    @property
    def stem(self) -> object:
        """Its function, which it shares with the words that differ only in an argument."""
        return self.run.func

    @cached_property
    def place(self) -> int:
        """Where its part stands in a rule. A selector belongs to the part of its action."""
        return KINDS.index("action" if self.kind == "selector" else self.kind)

    def __call__(self, cells: Cells, *mask: Mask) -> NDArray[Any]:
        """Run the function on copies, and check what it returns."""
        result = self.run(cells.copy(), *map(np.copy, mask))
        if not isinstance(result, np.ndarray) or result.ndim != 2:
            raise RulevecError(f"the word {self.text!r} must return an array of rows and columns")
        if self.kind in ("selector", "colour") and result.shape != cells.shape:
            raise RulevecError(f"the word {self.text!r} must return an array of its grid's shape")
        if self.kind == "selector":
            return result.astype(bool, copy=False)
        require(result.size and max(result.shape) <= LONGEST_SIDE)
        is_bytes = result.dtype == np.uint8
        if not (result.max() < 10 if is_bytes else np.isin(result, range(10)).all()):
            raise RulevecError(f"the word {self.text!r} must return colours from 0 to 9")
        return result.astype(np.uint8, copy=False)


@public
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
    bounded("weight", weight, 1e-9, kind=float)
    _check_text(kind, text, arguments)

    def words(function: Callable[..., Any]) -> tuple[Word, ...]:
        given = ["grid", "mask"] if kind == "action" else ["grid"]
        try:
            inspect.signature(function).bind(*given, **arguments)
        except TypeError:
            wanted = ", ".join([*given, *arguments])
            raise RulevecError(f"the function of the word {text!r} must take ({wanted})") from None
        found = []
        for choice in product(*arguments.values()):
            names = dict(zip(arguments, choice, strict=True))
            run = partial(function, **{key: arguments[key][name] for key, name in names.items()})
            said = text.format(it="{it}", **names)
            found.append(Word(said, kind, run, tuple(scenes), weight, tuple(names.items())))
        return tuple(found)

    return words


def _check_text(kind: Kind, text: str, arguments: Mapping[str, Any]) -> None:
    for name, values in arguments.items():
        if not isinstance(values, Mapping) or not values:
            raise RulevecError(f"{name} must map names to values, as in {name}={{'two': 2}}")
    wanted = {*arguments, "it"} if kind == "action" else set(arguments)
    try:
        fields = {name for _, name, _, _ in Formatter().parse(text) if name is not None}
    except ValueError as error:
        raise RulevecError(f"the text {text!r}: {error}") from None
    if fields != wanted:
        listed = ", ".join(f"{{{name}}}" for name in sorted(wanted)) or "none"
        raise RulevecError(f"the text {text!r} must have exactly these fields: {listed}")
    if text != " ".join(text.split()).rstrip(".") or not text or "then" in text.lower().split():
        raise RulevecError(f"the text {text!r} must have single spaces, no full stop and no 'then'")


Part = tuple[Word, ...]
"""A selector with an action, or colour words that act at once, or one word of another kind."""
Run = Callable[..., NDArray[Any]]
"""Runs a word on a grid, and for an action on a mask too."""


@dataclass(frozen=True)
class Rule:
    """Some words in order. `str(rule)` says them in a sentence, and `rule(grid)` runs them."""

    words: tuple[Word, ...]

    @cached_property
    def parts(self) -> list[Part]:
        return [tuple(part) for _, part in groupby(self.words, attrgetter("place"))]

    def __str__(self) -> str:
        text = ", then ".join(map(say, self.parts))
        return text[0].upper() + text[1:]

    def __call__(self, grid: Grid | ArrayLike) -> Grid | None:
        """Return the output, or None if the rule has no meaning on this grid."""
        try:
            *_, output = self.steps(np.asarray(as_grid(grid, "grid")))
        except UndefinedError:
            return None
        return Grid(output)

    def steps(self, cells: Cells, run: Run = Word.__call__) -> Iterator[Cells]:
        """Yield the grid after each part."""
        background = background_of(cells)
        for part in self.parts:
            cells = _run_part(part, cells, background, run)
            yield cells


def say(part: Part) -> str:
    if part[0].kind == "selector":
        return part[1].text.replace("{it}", part[0].text)
    return " and ".join(word.text for word in part)


def background_of(cells: Cells) -> int:
    """Choose black, unless the grid has none and another colour covers more than half of it."""
    counts = np.bincount(cells.ravel())
    return int(counts.argmax()) if not counts[0] and 2 * counts.max() > cells.size else 0


def _run_part(part: Part, cells: Cells, background: int, run: Run) -> Cells:
    if part[0].kind == "colour":
        output = cells
        for each in part:
            changed = run(each, cells)
            output = np.where(changed != cells, changed, output)
        return output
    plain = cells * (cells != background) if background else cells
    output = run(part[0], plain)
    if part[0].kind == "selector":
        output = run(part[1], plain, output)
    return np.where(output, output, np.uint8(background)) if background else output

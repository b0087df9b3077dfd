"""Tasks made from known rules: any family of your own, and the paper's three."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations_with_replacement, product
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rulevec.arguments import checked, public
from rulevec.errors import at
from rulevec.seeds import stream
from rulevec.tasks.task import Label, Pair, Task, TaskSet

Rule = Callable[[np.random.Generator], tuple[ArrayLike, ArrayLike]]
"""Draws one input and its output."""

Family = Literal["lucd", "moves", "move-colour"]
Key = TypeVar("Key", bound=Label)
Cells = frozenset[tuple[int, int]]  # (row, column) steps from the input's one cell

_SIDE, _BLUE = 10, 1


@public
def generate(
    rules: Mapping[Key, Rule],
    *,
    split: str = "train",
    tasks: int = 1,
    pairs: int = 10,
    seed: int = 0,
) -> TaskSet:
    """Make `tasks` tasks for each rule, labelled with the rule's key.

    A task has `pairs` demonstrations and as many test pairs. Each `split` name gives other pairs.

    >>> def mirror(rng):
    ...     grid = rng.integers(0, 10, (3, 3))
    ...     return grid, grid[:, ::-1]
    >>> generate({"mirror": mirror}, split="test", tasks=2).labels
    {'mirror.test0': 'mirror', 'mirror.test1': 'mirror'}
    """
    made, labels = [], {}
    for (label, rule), number in product(rules.items(), range(tasks)):
        id = f"{label}.{split}{number}"
        rng = stream(seed, "generate", id)
        with at(f"rule {label!r}"):
            drawn = [Pair(*rule(rng)) for _ in range(2 * pairs)]
            made.append(Task(id, drawn[:pairs], drawn[pairs:]))
        labels[id] = label
    return TaskSet(made, labels)


class Move(NamedTuple):
    right: int
    up: int

    def __str__(self) -> str:
        return f"{'RL'[self.right < 0]}{abs(self.right)}-{'UD'[self.up < 0]}{abs(self.up)}"


class MoveColour(NamedTuple):
    right: int
    up: int
    colour: int

    def __str__(self) -> str:
        return f"{Move(self.right, self.up)}-C{self.colour}"

    @property
    def composed(self) -> bool:
        return self.colour != _BLUE and (self.right, self.up) != (0, 0)


@public
def rule_family(name: Family, split: Literal["train", "test"] = "train") -> dict[Label, Rule]:
    """Return the paper's rules by label. Each acts on one blue cell of a 10×10 grid.

    The splits differ only for `move-colour`: a training rule either moves the cell or recolours
    it, and a test rule does both.
    """
    checked("family", name, Family)
    checked("split", split, Literal["train", "test"])
    if name == "lucd":
        names = ("".join(two) for two in combinations_with_replacement("NLUCD", 2))
        return {name: partial(_stamp, _lucd(name), _BLUE) for name in names}
    if name == "moves":
        return {Move(x, y): _move(x, y, _BLUE) for x, y in product(range(-5, 6), repeat=2)}
    every = (MoveColour(*key) for key in product(range(-3, 4), range(-3, 4), range(1, 10)))
    return {key: _move(*key) for key in every if key.composed == (split == "test")}


def _move(right: int, up: int, colour: int) -> Rule:
    return partial(_stamp, frozenset({(-up, right)}), colour)


def _lucd(name: str) -> Cells:
    """Compose two steps: Nothing, Left, Up, or growing to a Cross or a square (D). They commute."""
    square = list(product((-1, 0, 1), (-1, 0, 1)))
    cross = [(y, x) for y, x in square if not (y and x)]
    steps = {"N": [(0, 0)], "L": [(0, -1)], "U": [(-1, 0)], "C": cross, "D": square}
    first, second = (steps[letter] for letter in name)
    return frozenset((a + c, b + d) for (a, b), (c, d) in product(first, second))


def _stamp(
    cells: Cells, colour: int, rng: np.random.Generator, side: int = _SIDE
) -> tuple[ArrayLike, ArrayLike]:
    """Draw a pair: one blue cell, placed so that all the output's cells are on the grid."""
    steps = np.array([(0, 0), *cells])
    origin = rng.integers(-steps.min(axis=0), side - steps.max(axis=0))
    source, target = np.zeros((2, side, side), np.uint8)
    source[*origin] = _BLUE
    target[*(origin + steps[1:]).T] = colour
    return source, target

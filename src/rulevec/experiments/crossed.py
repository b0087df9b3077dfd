"""Rules crossed with kinds of grid. All rules get the same inputs, so looks cannot tell them."""

from collections.abc import Callable, Mapping
from itertools import product

import numpy as np
from numpy.typing import NDArray

from rulevec import Pair, Task, TaskSet
from rulevec.seeds import stream

Cells = NDArray[np.int_]
Change = Callable[[Cells], Cells]

_PAIRS = 4


def _fall(cells: Cells) -> Cells:
    return np.take_along_axis(cells, np.argsort(cells > 0, axis=0, kind="stable"), axis=0)


RULES: dict[str, Change] = {
    "mirror": np.fliplr,
    "flip": np.flipud,
    "half_turn": lambda cells: np.rot90(cells, 2),
    "quarter_turn": np.rot90,
    "transpose": np.transpose,
    "fall": _fall,
    "enlarge": lambda cells: cells.repeat(2, 0).repeat(2, 1),
    "repeat": lambda cells: np.hstack([cells, cells]),
    "unfold": lambda cells: np.hstack([cells, np.fliplr(cells)]),
    "top_rows": lambda cells: cells[:2],
    "paint_red": lambda cells: 2 * (cells > 0),
    "frame": lambda cells: np.pad(cells[1:-1, 1:-1], 1, constant_values=8),
}


def _noise(rng: np.random.Generator) -> Cells:
    return rng.integers(1, 10, (4, 4)) * (rng.random((4, 4)) < 0.75)


def _dots(rng: np.random.Generator) -> Cells:
    cells = np.zeros((7, 7), int)
    cells.flat[rng.choice(cells.size, 7, replace=False)] = rng.integers(1, 10, 7)
    return cells


def _boxes(rng: np.random.Generator) -> Cells:
    cells = np.zeros((8, 8), int)
    for colour in rng.choice(range(1, 10), 3, replace=False):
        (top, left), (height, width) = rng.integers(0, 6, 2), rng.integers(2, 4, 2)
        cells[top : top + height, left : left + width] = colour
    return cells


def _walk(rng: np.random.Generator) -> Cells:
    """One shape of one colour."""
    cells, place, colour = np.zeros((5, 6), int), rng.integers(1, 4, 2), rng.integers(1, 10)
    while np.count_nonzero(cells) < 9:
        cells[*place] = colour
        step = rng.permutation([0, rng.choice([-1, 1])])
        place = np.clip(place + step, 0, np.subtract(cells.shape, 1))
    return cells


KINDS = {"noise": _noise, "dots": _dots, "boxes": _boxes, "shape": _walk}


def crossed_tasks(seed: int, rules: Mapping[str, Change]) -> TaskSet:
    """Each is named `RULE-KIND`, and labelled with its rule."""
    tasks, labels = [], {}
    for (kind, draw), (name, rule) in product(KINDS.items(), rules.items()):
        rng = stream(seed, "crossed", kind)
        inputs = [draw(rng) for _ in range(_PAIRS)]
        tasks.append(Task(f"{name}-{kind}", [Pair(x, rule(x)) for x in inputs], []))
        labels[tasks[-1].id] = name
    return TaskSet(tasks, labels)

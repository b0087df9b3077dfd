"""Finding the same task or pair twice, also reordered, rotated, mirrored or recoloured."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rulevec.arguments import public
from rulevec.errors import at
from rulevec.tasks.grid import COLOURS, Grid
from rulevec.tasks.task import Task, as_tasks

Kind = Literal["identical", "reordered", "turned", "recoloured", "partial", "leak"]
Example = tuple[Grid, Grid]

# Pairs with fewer borders between cells of unlike colours are equal by chance in unrelated tasks.
_TELLING = 24


@dataclass(frozen=True, kw_only=True)
class Overlap:
    a: str
    b: str
    kind: Kind
    """The least change that makes one task the other; `partial` if only some pairs are shared.

    `leak` is a task with itself, where a test pair repeats one of its demonstrations.
    """
    pairs: int
    """How many of the pairs of `a` are in `b`, in any form."""


@public
def overlap(a: Task | Iterable[Task], b: Task | Iterable[Task]) -> list[Overlap]:
    """The tasks of `a` that share pairs with tasks of `b`. A set given twice finds its repeats."""
    with at("a"):
        left = list(as_tasks(a))
    with at("b"):
        right = list(as_tasks(b))
    outlines = [[set(map(_outline, _examples(t))) for t in side] for side in (left, right)]
    common = set().union(*outlines[0]) & set().union(*outlines[1])

    def marks(task: Task) -> set[str]:
        return digests(task, wanted=lambda pair: _outline(pair) in common)

    holders = defaultdict(list)
    for number, task in enumerate(right):
        for mark in marks(task):
            holders[mark].append(number)
    same = left == right
    return [
        _compare(task, right[other])
        for number, task in enumerate(left)
        for other in sorted({other for mark in marks(task) for other in holders[mark]})
        if not same or other > number
    ] + [found for task in left if same and (found := _leak(task)).pairs]


def _leak(task: Task) -> Overlap:
    shown = {pair.input: pair.output for pair in task.train}
    repeats = sum(p.input in shown and p.output in (None, shown[p.input]) for p in task.test)
    return Overlap(a=task.id, b=task.id, kind="leak", pairs=repeats)


def digests(task: Task, wanted: Callable[[Example], bool] = lambda _: True) -> set[str]:
    """One for each telling pair, and one for the demonstrations together, however plain.

    Models store them, so what they are made of can never change.
    """
    pairs = _examples(task)
    forms = {pair: _recoloured(pair) for pair in pairs if wanted(pair)}
    found = [form for pair, form in forms.items() if _borders(pair) >= _TELLING]
    demonstrations = pairs[: len(task.train)]
    if all(pair in forms for pair in demonstrations):
        found.append(b"|".join(sorted(forms[pair] for pair in demonstrations)))
    return {hashlib.sha256(form).hexdigest()[:16] for form in found}


def _compare(a: Task, b: Task) -> Overlap:
    def match(form: Callable[[Example], Hashable]) -> bool:
        one, other = (list(map(form, _examples(task))) for task in (a, b))
        shown = Counter(one[: len(a.train)]) == Counter(other[: len(b.train)])
        return shown or Counter(one) == Counter(other)

    forms: dict[Kind, Callable[[Example], Hashable]] = {
        "reordered": tuple,
        "turned": _turned,
        "recoloured": _recoloured,
    }
    kind: Kind = "identical"
    if a.train != b.train:
        kind = next((kind for kind, form in forms.items() if match(form)), "partial")
    outlines = set(map(_outline, _examples(a))) & set(map(_outline, _examples(b)))
    ours, theirs = (
        [_recoloured(p) for p in _examples(t) if _outline(p) in outlines] for t in (a, b)
    )
    return Overlap(a=a.id, b=b.id, kind=kind, pairs=sum(map(set(theirs).__contains__, ours)))


def _examples(task: Task) -> Sequence[Example]:
    return [(p.input, p.output) for p in task.train + task.test if p.output is not None]


def _outline(pair: Example) -> Hashable:
    """Cheap, and the same for every form of a pair, so most pairs need no closer look."""
    cells = pair[0].cells + pair[1].cells
    return len(pair[0].cells), *sorted(map(cells.count, range(COLOURS)))


def _symmetries(pair: Example) -> Iterator[tuple[bytes, bytes]]:
    """The shapes and cells of the pair under each of the square's eight."""
    x, y = map(np.asarray, pair)
    for source, target in ((x, y), (x.T, y.T)):
        shapes = b"%d %d %d %d " % (*source.shape, *target.shape)
        for down, across in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            yield shapes, source[::down, ::across].tobytes() + target[::down, ::across].tobytes()


def _turned(pair: Example) -> bytes:
    return min(shapes + cells for shapes, cells in _symmetries(pair))


def _recoloured(pair: Example) -> bytes:
    """The least form under symmetries, with colours numbered as they first appear."""
    present = [c for c in range(COLOURS) if c in pair[0].cells or c in pair[1].cells]
    numbers = bytes(range(len(present)))
    return min(
        shapes + cells.translate(bytes.maketrans(bytes(sorted(present, key=cells.find)), numbers))
        for shapes, cells in _symmetries(pair)
    )


def _borders(pair: Example) -> int:
    grids = list(map(np.asarray, pair))
    return sum(int(np.count_nonzero(np.diff(g, axis=axis))) for g in grids for axis in (0, 1))

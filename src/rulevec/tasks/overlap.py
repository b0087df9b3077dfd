"""Finding the same task or pair twice, also reordered, rotated, mirrored or recoloured."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import eq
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
    same = left == right
    ours = list(map(_Forms, left))
    theirs = ours if same else list(map(_Forms, right))
    sides = [set().union(*(forms.outlines.values() for forms in side)) for side in (ours, theirs)]
    common = sides[0] & sides[1]

    @cache
    def marks(forms: _Forms) -> set[str]:
        return digests(forms.task, wanted=lambda pair: forms.outlines[pair] in common)

    holders = defaultdict(list)
    for number, forms in enumerate(theirs):
        for mark in marks(forms):
            holders[mark].append(number)
    return [
        _compare(forms, theirs[other])
        for number, forms in enumerate(ours)
        for other in sorted(set().union(*(holders[mark] for mark in marks(forms))))
        if not same or other > number
    ] + [found for task in left if same and (found := leak(task)).pairs]


def leak(task: Task) -> Overlap:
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


class _Forms:
    """A task's pairs in each form. They are worked out once, as it may match hundreds of others."""

    def __init__(self, task: Task) -> None:
        self.task, self.pairs = task, _examples(task)
        self.outlines = {pair: _outline(pair) for pair in self.pairs}

    @cached_property
    def recoloured(self) -> list[bytes]:
        return list(map(_recoloured, self.pairs))

    @cached_property
    def bags(self) -> dict[Kind, tuple[Hashable, Hashable]]:
        """By the change that is allowed: the demonstrations, and all pairs, in no order."""
        forms: dict[Kind, Sequence[Hashable]] = {
            "reordered": self.pairs,
            "turned": list(map(_turned, self.pairs)),
            "recoloured": self.recoloured,
        }
        shown = len(self.task.train)
        return {kind: (_bag(each[:shown]), _bag(each)) for kind, each in forms.items()}


def _bag(items: Iterable[Hashable]) -> Hashable:
    return frozenset(Counter(items).items())


def _compare(a: _Forms, b: _Forms) -> Overlap:
    kind: Kind = "identical"
    if a.task.train != b.task.train:
        kind = next((k for k in a.bags if any(map(eq, a.bags[k], b.bags[k]))), "partial")
    shared = sum(map(set(b.recoloured).__contains__, a.recoloured))
    return Overlap(a=a.task.id, b=b.task.id, kind=kind, pairs=shared)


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

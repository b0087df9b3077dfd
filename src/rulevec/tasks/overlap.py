"""Finding the same task or pair twice, also reordered, rotated, mirrored or recoloured."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from operator import eq
from typing import Literal

import numpy as np

from rulevec.arguments import public
from rulevec.errors import at, some
from rulevec.tasks.grid import COLOURS, Grid
from rulevec.tasks.task import Task, as_tasks

Kind = Literal["identical", "reordered", "turned", "recoloured", "partial", "leak"]
Example = tuple[Grid, Grid]

# Unrelated tasks share simpler pairs than this by chance. See `_are_distinctive`.
MIN_BORDERS = 24
MIN_ARRANGEMENTS = 2**24
MAX_ORIGINALS_TRIED = 10  # for a pair that may have been edited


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
    differences: tuple[str, ...] = field(default=(), compare=False)
    """In words: the cells that were edited, and the pairs that only one of them has."""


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

    def comparable(forms: _Forms) -> dict[bytes, Example]:
        return {_recoloured(pair): pair for pair in forms.pairs if forms.outlines[pair] in common}

    held, holders = list(map(comparable, theirs)), defaultdict(list)
    for number, pairs in enumerate(held):
        for form in pairs:
            holders[form].append(number)
    found = []
    for number, forms in enumerate(ours):
        own = held[number] if same else comparable(forms)
        for other in sorted({other for form in own for other in holders[form]}):
            if same and other <= number:
                continue
            if _share_most(forms, theirs[other]) or _are_distinctive(
                pair for form, pair in own.items() if form in held[other]
            ):
                found.append(_compare(forms, theirs[other]))
    return found + [each for task in left if same and (each := leak(task)).pairs]


def _share_most(a: "_Forms", b: "_Forms") -> bool:
    """Whether two tasks share all demonstrations in any form, or most of their pairs unchanged."""
    shown = [set(forms.recoloured[: len(forms.task.train)]) for forms in (a, b)]
    ours, theirs = set(a.pairs), set(b.pairs)
    fewest = min(len(ours), len(theirs))
    return shown[0] == shown[1] or len(ours & theirs) >= max(2, 2 * fewest / 3)


def leak(task: Task) -> Overlap:
    shown = {pair.input: pair.output for pair in task.train}
    repeats = sum(p.input in shown and p.output in (None, shown[p.input]) for p in task.test)
    return Overlap(a=task.id, b=task.id, kind="leak", pairs=repeats)


def digests(task: Task) -> set[str]:
    """Hashes that a copy would share: of each distinctive pair, and of all demonstrations together.

    Models and libraries store them, so the hash of a pair must never change.
    """
    pairs = _examples(task)
    forms = {pair: _recoloured(pair) for pair in pairs}
    found = [form for pair, form in forms.items() if _are_distinctive([pair])]
    found.append(b"|".join(sorted(forms[pair] for pair in pairs[: len(task.train)])))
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
        """For each kind of change, the demonstrations and all pairs as unordered collections."""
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
    differences = tuple(_differences(a, b))
    return Overlap(a=a.task.id, b=b.task.id, kind=kind, pairs=shared, differences=differences)


def _unshared(own: _Forms, other: _Forms) -> dict[str, Example]:
    """The pairs that `other` lacks, by place. It may lack a test answer without differing."""
    theirs, unanswered = set(other.recoloured), {p.input for p in other.task.test if not p.output}
    places = [f"train[{n}]" for n in range(len(own.task.train))]
    places += [f"test[{n}]" for n, pair in enumerate(own.task.test) if pair.output]
    found = zip(places, own.pairs, own.recoloured, strict=True)
    return {
        at: pair for at, pair, form in found if form not in theirs and pair[0] not in unanswered
    }


def _differences(a: _Forms, b: _Forms) -> Iterator[str]:
    """Describes how two tasks differ. It names no colour, which could give away a test answer."""
    names = (a.task.id, b.task.id) if a.task.id != b.task.id else ("the first", "the second")
    ours, theirs = _unshared(a, b), _unshared(b, a)
    for place, pair in list(ours.items()):
        originals = islice(theirs.items(), MAX_ORIGINALS_TRIED)
        edits = {at: _edits(pair, other) for at, other in originals}
        if near := [at for at, cells in edits.items() if cells]:
            closest = min(near, key=lambda at: len(edits[at]))
            del ours[place], theirs[closest]
            cells = some(edits[closest], 3, "; ")
            yield f"{place} of {names[0]} differs from {closest} of {names[1]} in {cells}"
    for name, places in zip(names, (ours, theirs), strict=True):
        if places:
            yield f"only {name} has {some(list(places))}"


def differing_cells(a: Grid, b: Grid) -> list[tuple[int, int]]:
    """The (row, column) of each cell in which two grids of the same shape differ."""
    return [(row, column) for row, column in np.argwhere(np.not_equal(a, b)).tolist()]


def _edits(pair: Example, other: Example) -> list[str]:
    """The cells that differ, if they are few enough for one pair to be the other, edited."""
    if [grid.shape for grid in pair] != [grid.shape for grid in other]:
        return []
    cells = [differing_cells(*two) for two in zip(pair, other, strict=True)]
    drawn = sum(len(grid.cells) - max(map(grid.cells.count, range(COLOURS))) for grid in pair)
    if sum(map(len, cells)) > max(2, drawn // 4):
        return []
    sides = zip(("input", "output"), cells, strict=True)
    return [f"{side} row {row}, column {column}" for side, own in sides for row, column in own]


def _examples(task: Task) -> Sequence[Example]:
    return [(p.input, p.output) for p in task.train + task.test if p.output is not None]


def _outline(pair: Example) -> Hashable:
    """A cheap key that turning and recolouring leave unchanged. It rules out most matches."""
    cells = pair[0].cells + pair[1].cells
    return len(pair[0].cells), *sorted(map(cells.count, range(COLOURS)))


def _symmetries(pair: Example) -> Iterator[tuple[bytes, bytes]]:
    """The shapes and cells of the pair under each of the eight rotations and mirrorings."""
    x, y = map(np.asarray, pair)
    for source, target in ((x, y), (x.T, y.T)):
        shapes = b"%d %d %d %d " % (*source.shape, *target.shape)
        for down, across in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            yield shapes, source[::down, ::across].tobytes() + target[::down, ::across].tobytes()


def _turned(pair: Example) -> bytes:
    return min(shapes + cells for shapes, cells in _symmetries(pair))


def _recoloured(pair: Example) -> bytes:
    """One form for all turned and recoloured copies: colours are numbered as they first appear."""
    present = [c for c in range(COLOURS) if c in pair[0].cells or c in pair[1].cells]
    numbers = bytes(range(len(present)))
    return min(
        shapes + cells.translate(bytes.maketrans(bytes(sorted(present, key=cells.find)), numbers))
        for shapes, cells in _symmetries(pair)
    )


def _are_distinctive(pairs: Iterable[Example]) -> bool:
    """Whether two tasks are unlikely to share all these pairs by chance.

    They need enough borders between cells of different colours. The inputs' cells must also have
    enough arrangements that are not recolourings of each other. The outputs add none, because two
    tasks with the same rule derive them alike.
    """
    borders, arrangements = 0, 1
    for pair in pairs:
        for grid in map(np.asarray, pair):
            borders += sum(int(np.count_nonzero(np.diff(grid, axis=axis))) for axis in (0, 1))
        counts = Counter(pair[0].cells).values()
        alike = math.prod(map(math.factorial, [*counts, *Counter(counts).values()]))
        arrangements *= math.factorial(sum(counts)) // alike
    return borders >= MIN_BORDERS and arrangements >= MIN_ARRANGEMENTS

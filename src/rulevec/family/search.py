"""Finding a task's rule in words: the embedding proposes rules, and their programs check them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, takewhile
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.display import Part, Text
from rulevec.family.family import Family
from rulevec.family.proposals import Proposer
from rulevec.family.shapes import objects
from rulevec.family.whole import identity
from rulevec.family.words import LONGEST_SIDE, Cells, Mask, Rule, UndefinedError, Word
from rulevec.tasks.grid import Grid, trusted_grid
from rulevec.tasks.task import Demonstrations, Task

MAX_TRIES = 8000
FURTHER_TRIES = 1000
"""How many more proposals are tried once a rule fits, in case one is shorter or disagrees."""
MAX_COMPARED = 50
"""How many of the rules that fit are run on the test inputs."""

# Any word counts as some work. Selectors and actions also count each object and the grid's area.
MAX_WORK, _WORK_OF_A_WORD, _CELLS_PER_WORK = 20_000, 4, 60


@dataclass(frozen=True)
class Description:
    """A task's rule in words, or an empty description if no sentence was found."""

    words: str | None = None
    """The shortest sentence found whose program reproduces every demonstration."""
    other_words: str | None = None
    """The shortest that does so too, but gives another answer to a test input."""

    def display(self) -> Iterator[Part]:
        if self.words:
            yield Text(f"In words: {self.words}", "bold")
        if self.other_words:
            remark = "This fits too, but answers a test differently"
            yield Text(f"{remark}: {self.other_words}", "yellow")


def describe(
    task: Task, proposer: Proposer, offset: NDArray[Any], tries: int = MAX_TRIES
) -> Description:
    """Search from `offset`, the task's embedding less the model's centre. It reads no answer."""
    checker, proposed = Checker(task), proposer.rules(offset, tries)
    found = {*islice(checker.fitting(proposed), 1)}
    if not found:  # A fit from the mean often misses a turn, and then proposes anything.
        turns = (Rule((word,)) for word in proposer.words if word.kind == "turn")
        found = {*filter(checker.fits, turns)}
    if not found:
        return Description()
    others = chain(islice(proposed, FURTHER_TRIES), proposer.commonest)
    length, best = partial(_length, proposer.family), None
    while best != (best := min(found, key=length)):
        found.update(filter(checker.fits, _shortened(best)))
        found.update(checker.fitting(chain(_variations(best, proposer.words), others)))
    answers = {pair.input: checker.output(best, pair.input) for pair in task.test}
    for rule in sorted(found, key=length)[1:MAX_COMPARED]:
        disagrees = any(checker.output(rule, x) not in (None, y) for x, y in answers.items())
        # A word that no demonstration needs could be added to any rule, and is no second reading.
        if disagrees and not any(map(checker.fits, _shortened(rule))):
            return Description(str(best), str(rule))
    return Description(str(best))


def _length(family: Family, rule: Rule) -> tuple[int, float, str]:
    """Count the sentence's English words. Of two that are as long, the commoner comes first.

    The identity counts as none, or "Delete the grey cells" would describe it where none is grey.
    """
    count = 0 if rule.words == identity else len(str(rule).split())
    return count, -prod(map(family.frequency, rule.words)), str(rule)


def _shortened(rule: Rule) -> Iterator[Rule]:
    """Yield the rule without one of its parts, or without one of its colour words."""
    yield from map(Rule, rule.parts if len(rule.parts) > 1 else [identity])
    for place, word in enumerate(rule.words):
        if word.kind == "colour" and len(rule.words) > 1:
            yield Rule(rule.words[:place] + rule.words[place + 1 :])


def _variations(rule: Rule, words: Sequence[Word]) -> Iterator[Rule]:
    """Yield every rule of one word, and the rule with one word replaced."""
    yield from (Rule((word,)) for word in words if word.kind not in ("selector", "action"))
    for place, old in enumerate(rule.words):
        before, after = rule.words[:place], rule.words[place + 1 :]
        if all(word.kind != old.kind for word in before + after):
            yield from (Rule((*before, word, *after)) for word in words if word.kind == old.kind)


class Checker:
    """Runs rules on a task's grids. It counts its work, so that no clock decides a result."""

    def __init__(self, task: Task) -> None:
        self.pairs = sorted(Demonstrations.of(task).pairs, key=lambda pair: len(pair[0].cells))
        self.tries = self.work = 0
        self._results: dict[object, NDArray[Any] | None] = {}
        self._sizes: dict[object, int] = {}

    def fitting(self, rules: Iterable[Rule]) -> Iterator[Rule]:
        """Yield the rules that fit, until the work is used up."""
        return filter(self.fits, takewhile(lambda _: self.work < MAX_WORK, rules))

    def fits(self, rule: Rule) -> bool:
        self.tries += 1
        return all(self.output(rule, x) == y for x, y in self.pairs)

    def output(self, rule: Rule, grid: Grid) -> Grid | None:
        if max(grid.shape) > LONGEST_SIDE:
            return None
        try:
            *_, cells = rule.steps(np.asarray(grid), self._run)
        except UndefinedError:
            return None
        return trusted_grid(cells.shape, cells.tobytes())

    def _run(self, word: Word, cells: Cells, *mask: Mask) -> NDArray[Any]:
        """Many rules begin alike, and many selectors pick the same cells, so results are kept."""
        grid = (cells.shape, cells.tobytes())
        key = (word.text, grid, *(each.tobytes() for each in mask))
        if key not in self._results:
            self.work += _WORK_OF_A_WORD
            if word.kind in ("selector", "action"):
                if grid not in self._sizes:
                    self._sizes[grid] = len(objects(cells)) + cells.size // _CELLS_PER_WORK
                self.work += self._sizes[grid]
            self._results[key] = None  # It stays so if the word is undefined here.
            self._results[key] = word(cells, *mask)
        if (result := self._results[key]) is None:
            raise UndefinedError
        return result

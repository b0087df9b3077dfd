"""The family: a vocabulary, and how rules and their pairs are drawn from it."""

import hashlib
import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rulevec.arguments import bounded
from rulevec.errors import RulevecError
from rulevec.family import actions, scenes, selectors, whole
from rulevec.family.words import (
    KINDS,
    LONGEST_SIDE,
    Cells,
    Kind,
    Part,
    Rule,
    UndefinedError,
    Word,
    background_of,
    require,
)
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Pair, Task, TaskSet

WORDS = tuple(
    word
    for module in (selectors, actions, whole)
    for name, words in vars(module).items()
    if not name.startswith("_") and isinstance(words, tuple) and isinstance(words[0], Word)
    for word in words
)

_SHARES: dict[Kind, float] = {
    "action": 0.54,
    "layout": 0.21,
    "turn": 0.07,
    "size": 0.08,
    "colour": 0.1,
}
"""How often a part is of each kind."""
_RECOLOURINGS = frozenset(whole.recolour)
_MAY_BE_PLAIN = frozenset((*actions.name_colour, *actions.count, *actions.crop))
"""The words whose output may be of one colour."""
_TWO_PARTS = 0.45
_HELD_OUT = 10  # one in so many combinations of words is never trained on
_TRIES = 12  # inputs that are drawn for a rule, before training gives it up


class Family:
    """The elementary rules: those of rulevec's own words, and of any further `words`.

    >>> rule = Family().parse("Move the red cells 1 down, then mirror left to right")
    >>> rule([[2, 0, 0], [0, 0, 1]])
    Grid([[0, 0, 0], [1, 0, 2]])
    """

    def __init__(self, words: Iterable[Word] = ()) -> None:
        self.words = (*WORDS, *words)
        self.numbers: dict[str, int] = {}
        self.stems: dict[Kind, dict[str, list[Word]]] = {kind: {} for kind in KINDS}
        for number, word in enumerate(self.words):
            if not isinstance(word, Word):
                raise RulevecError(f"words must be made by rulevec.word, not {word!r:.40}")
            if self.numbers.setdefault(word.text, number) != number:
                raise RulevecError(f"the family already has the word {word.text!r}")
            self.stems[word.kind].setdefault(word.stem, []).append(word)

    def parse(self, sentence: str) -> Rule:
        """The rule that `sentence` says, in any case and with or without a full stop."""
        text = " ".join(sentence.lower().rstrip(". ").split())
        parts = [self._parse_part(part) for part in re.split(r",? then ", text)]
        places = [KINDS.index(part[-1].kind) for part in parts]
        if places != sorted(set(places)):
            raise RulevecError(
                f"{sentence!r} has its parts in another order than a rule: an action on some "
                "cells, the layout, a turn, the size, the colours, each at most once"
            )
        return Rule(sum(parts, ()))

    @cached_property
    def _parts(self) -> dict[str, Part]:
        """All but those of several colour words, by their text."""
        kinds = {kind: [word for word in self.words if word.kind == kind] for kind in KINDS}
        parts: list[Part] = [(s, a) for a in kinds.pop("action") for s in kinds["selector"]]
        parts += [(word,) for word in self.words if word.kind not in ("selector", "action")]
        return {str(Rule(part)).lower(): part for part in parts}

    def _parse_part(self, text: str) -> Part:
        if text in self._parts:
            return self._parts[text]
        several = [self._parts.get(each, (None,))[-1] for each in text.split(" and ")]
        if all(word and word.kind == "colour" for word in several):
            return tuple(word for word in several if word)
        alike = sorted(self._parts, key=lambda known: -len({*known.split()} & {*text.split()}))
        (close,) = get_close_matches(text, alike[:500], n=1, cutoff=0)
        raise RulevecError(f"the family has no rule {text!r:.200}; did you mean {close!r}?")

    def draw_rule(self, rng: Generator, parts: int | None = None) -> Rule:
        """A random rule. It may be one that changes no grid."""
        count = parts or 1 + (rng.random() < _TWO_PARTS)
        kinds: set[Kind] = set()
        while len(kinds) < count:
            kinds.add(list(_SHARES)[_weighted(rng, list(_SHARES.values()))])
        ordered = sorted(kinds, key=KINDS.index)
        return Rule(tuple(word for kind in ordered for word in self._draw_part(rng, kind)))

    def _draw_part(self, rng: Generator, kind: Kind) -> Part:
        word = self._draw_word(rng, kind)
        if kind == "action":
            return self._draw_word(rng, "selector"), word
        if word not in _RECOLOURINGS:
            return (word,)
        old, new = word.run.keywords["colour"], word.run.keywords["ink"]
        more = [whole.recolour[n] for n in rng.integers(len(whole.recolour), size=rng.integers(3))]
        if rng.random() < 0.2:  # two colours change places
            more = [w for w in whole.recolour if w.run.keywords == {"colour": new, "ink": old}]
        by_colour = {each.run.keywords["colour"]: each for each in (*more, word)}
        return tuple(by_colour[colour] for colour in sorted(by_colour))

    def _draw_word(self, rng: Generator, kind: Kind) -> Word:
        stems = list(self.stems[kind].values())
        words = stems[_weighted(rng, [words[0].weight for words in stems])]
        return words[rng.integers(len(words))]

    def draw(
        self, rng: Generator, side: int = LONGEST_SIDE, *, held_out: bool = False
    ) -> tuple[Rule, tuple[Grid, Grid]]:
        """A random rule with one pair, of grids no longer than `side`."""
        while True:
            rule = self.draw_rule(rng)
            if is_held_out(rule) == held_out and (pair := draw_pair(rule, rng, side)):
                return rule, pair

    def flags(self, rules: Sequence[Rule]) -> NDArray[np.bool_]:  # (rule, word)
        """Which of the family's words each rule has."""
        found = np.zeros((len(rules), len(self.words)), bool)
        for row, rule in zip(found, rules, strict=True):
            row[[self.numbers[word.text] for word in rule.words]] = True
        return found

    def fingerprint(self) -> bytes:
        """It changes with the words, and with what they give on a few random grids."""
        digest = hashlib.sha256(ascii([(word.text, word.weight) for word in self.words]).encode())
        rng = stream(0, "fingerprint")
        for word in [words[0] for kind in self.stems.values() for words in kind.values()]:
            around = {"selector": (word, *actions.keep), "action": (*selectors.everything, word)}
            digest.update(ascii(draw_pair(Rule(around.get(word.kind, (word,))), rng)).encode())
        return digest.digest()

    def tasks(
        self,
        rules: int | str | Iterable[str | Rule],
        *,
        each: int = 1,
        pairs: int = 4,
        parts: int | None = None,
        held_out: bool = False,
        seed: int = 0,
    ) -> TaskSet:
        """`each` tasks for every rule, with `pairs` demonstrations and a test pair.

        A task's label is its rule's sentence. A number of `rules` draws so many, of `parts` parts,
        from the combinations of words that are trained on, or else from those that are `held_out`.
        """
        bounded("each", each, 1, 10_000)
        bounded("pairs", pairs, 1, 10_000)
        if parts is not None:
            bounded("parts", parts, 1, 2)
        if isinstance(rules, int):
            chosen = self._distinct(bounded("rules", rules, 1, 10_000), parts, held_out, seed)
        else:
            listed = [rules] if isinstance(rules, str) else rules
            chosen = [self.parse(rule) if isinstance(rule, str) else rule for rule in listed]
        tasks, labels = [], {}
        for number, rule in enumerate(chosen):
            for copy in range(each):
                rng = stream(seed, "family task", str(rule), copy)
                drawn = [draw_pair(rule, rng, tries=2000) for _ in range(pairs + 1)]
                found = [Pair(*pair) for pair in drawn if pair]
                if len(found) < len(drawn):
                    raise RulevecError(f"found no grid on which {str(rule)!r} makes a difference")
                tasks.append(Task(f"rule-{number:04}-{copy}", found[:-1], found[-1:]))
                labels[tasks[-1].id] = str(rule)
        return TaskSet(tasks, labels)

    def _distinct(self, count: int, parts: int | None, held_out: bool, seed: int) -> list[Rule]:
        rng, found = stream(seed, "family rules"), dict[Rule, None]()
        for _ in range(1000 * count):
            rule = self.draw_rule(rng, parts)
            wanted = is_held_out(rule) == held_out and rule not in found
            if wanted and draw_pair(rule, rng) and draw_pair(rule, rng):
                found[rule] = None
            if len(found) == count:
                return list(found)
        raise RulevecError(f"found only {len(found)} such rules; ask for fewer")


def is_held_out(rule: Rule) -> bool:
    """Whether training leaves it out, because its words, or those of a part, are never combined."""

    def is_picked(words: Sequence[Word]) -> bool:
        texts = [word.text for word in words if word not in selectors.everything]
        digest = hashlib.sha256("\n".join(texts).encode()).digest()
        return len(texts) > 1 and int.from_bytes(digest) % _HELD_OUT == 0

    return any(map(is_picked, [rule.words, *rule.parts]))


def draw_pair(
    rule: Rule, rng: Generator, side: int = LONGEST_SIDE, tries: int = _TRIES
) -> tuple[Grid, Grid] | None:
    """A pair on which every word of the rule makes a difference, if one is found."""
    for _ in range(tries):
        with suppress(UndefinedError):
            cells = _draw_input(rule, rng, side)
            return Grid(cells), Grid(_telling_output(rule, cells, side))
    return None


def _draw_input(rule: Rule, rng: Generator, side: int) -> Cells:
    low, high = [(3, 6), (5, 10), (9, 16), (15, 30)][_weighted(rng, [0.3, 0.48, 0.19, 0.03])]
    height, width = rng.integers(low, high + 1, 2).clip(max=side).tolist()
    named = [colour for word in rule.words if (colour := word.run.keywords.get("colour"))]
    count = max(len(named), 1 + _weighted(rng, [3, 5, 5, 3, 2, 1, 0.5, 0.5, 1.5]))
    others = (1 + rng.permutation(9)).tolist()
    palette = rng.permutation(list(dict.fromkeys([*named, *others]))[:count]).tolist()

    offered = [word.scenes for word in rule.words[:2] if word.scenes] or [scenes.ANY]
    choices = offered[rng.integers(len(offered))] if rng.random() < 0.9 else scenes.ANY
    scene = choices[rng.integers(len(choices))]
    cells = scene(rng, (height, height if rng.random() < 0.55 else width), palette)
    if rng.random() < 0.1 and others[-1] not in cells:  # a background that is not black
        cells = np.where(cells, cells, np.uint8(others[-1]))
        require(background_of(cells) == others[-1])
    return np.ascontiguousarray(cells, np.uint8)


def _telling_output(rule: Rule, cells: Cells, side: int) -> Cells:
    first, plain = rule.words[0], cells * (cells != background_of(cells))
    require(plain.any())
    if first.kind == "selector" and first not in selectors.everything:
        require(0 < np.count_nonzero(first.run(plain)) < np.count_nonzero(plain))
    grids = [cells, *rule.steps(cells)]
    if rule.words != whole.identity:
        require(not any(map(np.array_equal, grids, grids[1:])))
    for word in rule.parts[-1]:
        require(word not in _RECOLOURINGS or word.run.keywords["colour"] in grids[-2])
    require(np.ptp(grids[-1]) or _MAY_BE_PLAIN.intersection(rule.words))
    require(grids[-1].any() and max(*cells.shape, *grids[-1].shape) <= side)
    return grids[-1]


def _weighted(rng: Generator, weights: Sequence[float]) -> int:
    """A random index. `rng.choice` takes five times as long."""
    ends = list(accumulate(weights))
    return bisect(ends, rng.random() * ends[-1])

"""The family: a vocabulary, and how rules and their tasks are drawn from it."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rulevec.arguments import bounded, checked, public
from rulevec.errors import ArgumentError, RulevecError, at
from rulevec.family import actions, selectors, whole
from rulevec.family.pairs import RECOLOURINGS, draw_pair, weighted
from rulevec.family.sentences import parse, parts_by_text
from rulevec.family.words import KINDS, LONGEST_SIDE, Kind, Part, Rule, Word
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
_SHARE_OF_TWO_PARTS = 0.45
_HELD_OUT_ONE_IN = 10


class Family:
    """The elementary rules: those of rulevec's own words, and of any further `words`.

    >>> rule = Family().parse("Move the red cells 1 down, then mirror left to right")
    >>> rule([[2, 0, 0], [0, 0, 1]])
    Grid([[0, 0, 0], [1, 0, 2]])
    """

    @public
    def __init__(self, words: Iterable[Word | tuple[Word, ...]] = ()) -> None:
        own = [word for each in words for word in (each if isinstance(each, tuple) else [each])]
        self.words = (*WORDS, *own)
        self.numbers: dict[str, int] = {}
        self.stems: dict[Kind, dict[object, list[Word]]] = {kind: {} for kind in KINDS}
        for number, word in enumerate(self.words):
            if not isinstance(word, Word):
                raise ArgumentError(f"words must be made by rulevec.word, not {word!r:.40}")
            if self.numbers.setdefault(word.text.lower(), number) != number:
                raise RulevecError(f"the family already has the word {word.text!r}")
            self.stems[word.kind].setdefault(word.stem, []).append(word)

    @public
    def parse(self, sentence: str) -> Rule:
        """Read a rule from its sentence, in any letter case and with or without a full stop."""
        return parse(sentence, self._parts)

    @cached_property
    def _parts(self) -> dict[str, Part]:
        return parts_by_text(self.words)

    def draw_rule(self, rng: Generator, parts: int | None = None) -> Rule:
        """Draw a rule. It may be one that changes no grid."""
        count = parts or 1 + (rng.random() < _SHARE_OF_TWO_PARTS)
        kinds: set[Kind] = set()
        while len(kinds) < count:
            kinds.add(list(_SHARES)[weighted(rng, list(_SHARES.values()))])
        ordered = sorted(kinds, key=KINDS.index)
        return Rule(tuple(word for kind in ordered for word in self._draw_part(rng, kind)))

    def _draw_part(self, rng: Generator, kind: Kind) -> Part:
        word = self._draw_word(rng, kind)
        if kind == "action":
            return self._draw_word(rng, "selector"), word
        if word not in RECOLOURINGS:
            return (word,)
        old, new = word.run.keywords["colour"], word.run.keywords["ink"]
        more = [whole.recolour[n] for n in rng.integers(len(whole.recolour), size=rng.integers(3))]
        if rng.random() < 0.2:  # two colours change places
            more = [w for w in whole.recolour if w.run.keywords == {"colour": new, "ink": old}]
        by_colour = {each.run.keywords["colour"]: each for each in (*more, word)}
        return tuple(by_colour[colour] for colour in sorted(by_colour))

    def _draw_word(self, rng: Generator, kind: Kind) -> Word:
        stems = list(self.stems[kind].values())
        words = stems[weighted(rng, [words[0].weight for words in stems])]
        return words[rng.integers(len(words))]

    def frequency(self, word: Word) -> float:
        """How often a part that is drawn has this word."""
        stems = self.stems[word.kind]
        share = word.weight / sum(words[0].weight for words in stems.values())
        return _SHARES.get(word.kind, 1) * share / len(stems[word.stem])

    def draw(
        self, rng: Generator, side: int = LONGEST_SIDE, *, held_out: bool = False
    ) -> tuple[Rule, tuple[Grid, Grid]]:
        """Draw a rule with one pair, whose grids have no side longer than `side`."""
        while True:
            rule = self.draw_rule(rng)
            if is_held_out(rule) == held_out and (pair := draw_pair(rule, rng, side)):
                return rule, pair

    def flags(self, rules: Sequence[Rule]) -> NDArray[np.bool_]:  # (rule, word)
        """Mark which of the family's words each rule has."""
        found = np.zeros((len(rules), len(self.words)), bool)
        for row, rule in zip(found, rules, strict=True):
            row[[self.numbers[word.text.lower()] for word in rule.words]] = True
        return found

    def fingerprint(self) -> bytes:
        """Hash the words, and what they make of a few random grids."""
        digest = hashlib.sha256(ascii([(word.text, word.weight) for word in self.words]).encode())
        rng = stream(0, "fingerprint")
        for word in [words[0] for kind in self.stems.values() for words in kind.values()]:
            around = {"selector": (word, *actions.keep), "action": (*selectors.everything, word)}
            digest.update(ascii(draw_pair(Rule(around.get(word.kind, (word,))), rng)).encode())
        return digest.digest()

    @public
    def tasks(
        self,
        rules: int | str | Rule | Iterable[str | Rule],
        *,
        each: int = 1,
        pairs: int = 4,
        parts: int | None = None,
        held_out: bool = False,
        seed: int = 0,
    ) -> TaskSet:
        """Make `each` tasks for every rule, with `pairs` demonstrations and one test pair.

        A task's label is its rule's sentence. If `rules` is a number, that many distinct rules
        are drawn. They have `parts` parts, or one or two by default. With `held_out` they are
        combinations of words that training never draws.
        """
        bounded("each", each, 1, 10_000)
        bounded("pairs", pairs, 1, 10_000)
        seed = checked("seed", seed, int)
        if isinstance(rules, Iterable | Rule):
            if parts is not None or held_out:
                raise RulevecError("parts and held_out apply only if rules is a number")
            listed = [rules] if isinstance(rules, str | Rule) else rules
            with at("rules"):
                chosen = [each if isinstance(each, Rule) else self.parse(each) for each in listed]
        else:
            parts = None if parts is None else bounded("parts", parts, 1, 2)
            chosen = self._distinct(
                bounded("the number of rules", rules, 1, 10_000), parts, held_out, seed
            )
        tasks, labels = [], {}
        for number, rule in enumerate(chosen):
            for copy in range(each):
                rng = stream(seed, "family task", str(rule), copy)
                found = [_pair_or_error(rule, rng) for _ in range(pairs + 1)]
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


def _pair_or_error(rule: Rule, rng: Generator) -> Pair:
    if pair := draw_pair(rule, rng, tries=2000):
        return Pair(*pair)
    raise RulevecError(f"found no grid on which each word of {str(rule)!r} makes a difference")


def is_held_out(rule: Rule) -> bool:
    """Whether training leaves it out, because its words, or those of a part, are never combined."""

    def is_picked(words: Sequence[Word]) -> bool:
        texts = [word.text for word in words if word not in selectors.everything]
        digest = hashlib.sha256("\n".join(texts).encode()).digest()
        return len(texts) > 1 and int.from_bytes(digest) % _HELD_OUT_ONE_IN == 0

    return any(map(is_picked, [rule.words, *rule.parts]))

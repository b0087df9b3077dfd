"""The rules that an embedding suggests, best first.

A model represents a rule as the sum of its words' vectors. A beam search builds such sums word by
word, and ranks each by its cosine to the embedding and by how often the family draws it.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.family.family import Family
from rulevec.family.pairs import RECOLOURINGS
from rulevec.family.words import Rule

Numbers = NDArray[np.intp]
Floats = NDArray[np.floating[Any]]

COSINE_WEIGHT = 45
"""A rule's score is its cosine times this, plus the logarithm of its frequency."""
BEAM, MAX_WORDS, MAX_PARTS = 1000, 5, 2


class Proposer:
    """Ranks a family's rules. Without `vectors` of the words, the commonest come first."""

    def __init__(self, family: Family, vectors: Mapping[str, Floats]) -> None:
        self.family, self.words = family, family.words
        words = family.words
        nothing = np.zeros_like(next(iter(vectors.values()), [0]))
        self.vectors = np.array([vectors.get(word.text, nothing) for word in words], np.float32)
        self.products = self.vectors @ self.vectors.T
        self.places = np.array([word.place for word in words])
        self.is_selector = np.array([word.kind == "selector" for word in words])
        is_action = np.array([word.kind == "action" for word in words])
        frequencies = np.array(list(map(family.frequency, words)), np.float32)

        # How often each word begins a rule, and how often it follows each other word.
        self.first = frequencies * ~is_action
        begins_part = ~self.is_selector[:, None] & (self.places[:, None] < self.places)
        self.next = frequencies * (begins_part | (self.is_selector[:, None] & is_action))
        # Recolourings that act at once stand in the order of the colours that they replace.
        recolourings = [n for n, word in enumerate(words) if word in RECOLOURINGS]
        old, new = (
            np.array([words[n].run.keywords[name] for n in recolourings])
            for name in ("colour", "ink")
        )
        is_swap = (old[:, None] == new) & (new[:, None] == old)
        further = (old[:, None] < old) * np.where(is_swap, 1, 1 / len(recolourings))
        self.next[np.ix_(recolourings, recolourings)] = further
        # The same for a rule that has no room for another part, and then for one that has.
        self.following = np.stack([self.next * (self.places[:, None] == self.places), self.next])
        self.can_go_on = self.following.max(axis=2) > 0

    @cached_property
    def commonest(self) -> list[Rule]:
        return list(self.rules(np.zeros(1), BEAM))

    def rules(self, offset: Floats, count: int) -> Iterator[Rule]:
        """Yield the `count` best for an embedding that lies at `offset` from the model's centre."""
        along = np.zeros(len(self.words), np.float32)
        if self.vectors.any() and offset.any():
            along = self.vectors @ (offset / np.linalg.norm(offset)).astype(np.float32)
        beam = np.zeros((1, 0), np.intp)  # (rule, position): the words' numbers
        frequencies = self.first[None]  # (rule, word): of each rule with each word added
        found: list[Numbers] = []
        scores: list[Floats] = []
        for _ in range(MAX_WORDS):
            (columns,) = frequencies.any(axis=0).nonzero()
            rows, chosen = np.divmod(np.flatnonzero(frequencies[:, columns] > 0), len(columns))
            cosines, words = self._cosines(beam, columns, along)[rows, chosen], columns[chosen]
            score = COSINE_WEIGHT * cosines + np.log(frequencies[rows, words])
            best = _best(score, count)
            rows, words = rows[best], words[best]
            beam, is_whole = np.column_stack([beam[rows], words]), ~self.is_selector[words]
            found += list(beam[is_whole])
            scores.append(score[best][is_whole])
            kept, following = self._following(beam)
            beam, frequencies = beam[kept], frequencies[rows, words][kept, None] * following
        for index in _best(np.concatenate(scores), count):
            yield Rule(tuple(self.words[number] for number in found[index].tolist()))

    def _following(self, beam: Numbers) -> tuple[Numbers, Floats]:
        """Pick the first rules that can go on, and say how often each word comes next in them."""
        last, places = beam[:, -1], self.places[beam]
        room = (1 + np.count_nonzero(np.diff(places), axis=1) < MAX_PARTS).astype(np.intp)
        kept = np.flatnonzero(self.can_go_on[room, last])[:BEAM]
        return kept, self.following[room[kept], last[kept]]

    def _cosines(self, beam: Numbers, words: Numbers, along: Floats) -> Floats:  # (rule, word)
        """Compute the cosine of each rule with each word added, from the words' dot products."""
        own = self.products[beam[:, :, None], beam[:, None]].sum(axis=(1, 2))[:, None]
        cross = self.products.take(words, axis=1)[beam.T].sum(axis=0)
        lengths = np.sqrt((own + 2 * cross + self.products[words, words]).clip(min=1e-12))
        cosines: Floats = (along[beam].sum(axis=1)[:, None] + along[words]) / lengths
        return cosines


def _best(scores: Floats, count: int) -> Numbers:
    """Find the places of the highest scores, in order. Sorting them all would take much longer."""
    least = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    (places,) = np.nonzero(scores >= least)
    return places[np.argsort(-scores[places], kind="stable")[:count]]

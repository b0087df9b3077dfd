"""The rules that an embedding suggests, best first.

A model represents a rule as the sum of its words' vectors. A beam search builds such sums word by
word, and ranks each by its cosine to the embedding and by how common its words are.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.family.family import Family
from rulevec.family.pairs import RECOLOURINGS
from rulevec.family.words import Rule

Numbers = NDArray[np.intp]

COSINE_WEIGHT = 60  # against the logarithm of a rule's frequency
BEAM = 1000
MAX_WORDS, MAX_PARTS = 5, 2


class Proposer:
    """Without `vectors`, it proposes the commonest rules first."""

    def __init__(self, family: Family, vectors: Mapping[str, NDArray[Any]]) -> None:
        self.words = words = family.words
        nothing = np.zeros_like(next(iter(vectors.values()), [0]))
        self.vectors = np.array([vectors.get(word.text, nothing) for word in words], np.float32)
        self.products = self.vectors @ self.vectors.T
        self.log_frequencies = np.log([family.frequency(word) for word in words], dtype=np.float32)
        self.places = np.array([word.place for word in words])
        self.is_selector = np.array([word.kind == "selector" for word in words])
        self.is_action = np.array([word.kind == "action" for word in words])
        # Recolourings that act at once are listed in the order of the colours that they replace.
        replaced = np.array(
            [w.run.keywords["colour"] if w in RECOLOURINGS else np.nan for w in words]
        )
        self.joins = (self.is_selector[:, None] & self.is_action) | (replaced[:, None] < replaced)
        """Whether a word can follow another within one part."""
        self.follows = ~self.is_selector[:, None] & (self.places[:, None] < self.places)
        """Whether a word can begin the part after another."""

    def rules(self, offset: NDArray[Any], count: int) -> Iterator[Rule]:
        """Yield the `count` best for an embedding that lies at `offset` from the model's centre."""
        along = np.zeros(len(self.words), np.float32)
        if self.vectors.any() and offset.any():
            along = self.vectors @ (offset / np.linalg.norm(offset)).astype(np.float32)
        beam = np.zeros((1, 0), int)  # (rule, position): the words' numbers
        allowed = ~self.is_action[None]  # (rule, word)
        found, ranks = [], []
        for _ in range(MAX_WORDS):
            (columns,) = allowed.any(axis=0).nonzero()
            rows, chosen = allowed[:, columns].nonzero()
            scores = self._scores(beam, columns, along)[rows, chosen]
            best = _best(scores, count)
            beam, scores = np.column_stack([beam[rows[best]], columns[chosen[best]]]), scores[best]
            last = beam[:, -1]
            found += list(beam[~self.is_selector[last]])
            ranks.append(scores[~self.is_selector[last]])
            has_room = np.count_nonzero(np.diff(self.places[beam]), axis=1) + 1 < MAX_PARTS
            allowed = self.joins[last] | (self.follows[last] & has_room[:, None])
            kept = np.flatnonzero(allowed.any(axis=1))[:BEAM]
            beam, allowed = beam[kept], allowed[kept]
        for index in _best(np.concatenate(ranks), count):
            yield Rule(tuple(self.words[number] for number in found[index].tolist()))

    def _scores(self, beam: Numbers, words: Numbers, along: NDArray[Any]) -> NDArray[Any]:
        """Score each rule of the beam (rows) with each of these words added (columns)."""
        own = self.products[beam[:, :, None], beam[:, None]].sum(axis=(1, 2))[:, None]
        cross = self.products[:, words][beam].sum(axis=1)
        lengths = np.sqrt((own + 2 * cross + self.products[words, words]).clip(min=1e-12))
        cosines = (along[beam].sum(axis=1)[:, None] + along[words]) / lengths
        common = self.log_frequencies[beam].sum(axis=1)[:, None] + self.log_frequencies[words]
        scores: NDArray[Any] = COSINE_WEIGHT * cosines + common
        return scores


def _best(scores: NDArray[Any], count: int) -> Numbers:
    """Find the places of the highest scores, in order. Sorting them all takes much longer."""
    least = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    (places,) = np.nonzero(scores >= least)
    return places[np.argsort(-scores[places], kind="stable")[:count]]

"""Random streams named by what they are for, so that no result depends on what ran before."""

import hashlib
from collections.abc import Iterator

import numpy as np


def stream(seed: int, *names: str | int | bytes) -> np.random.Generator:
    """The same generator for the same seed and names, and an independent one otherwise."""
    digest = hashlib.sha256(repr((seed, *names)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


class Draws:
    """The numbers that a new generator would give one at a time, without its cost for each call.

    That cost would keep a GPU waiting for its batches.

    >>> draws, rng = Draws(stream(0)), stream(0)
    >>> (draws.integers(7), draws.random()) == (rng.integers(7), rng.random())
    True
    """

    def __init__(self, rng: np.random.Generator) -> None:
        def words() -> Iterator[int]:
            while True:
                yield from rng.bit_generator.random_raw(256).tolist()

        def halves(words: Iterator[int]) -> Iterator[int]:
            for word in words:
                yield word & 0xFFFFFFFF
                yield word >> 32

        self._words = words()
        self._halves = halves(self._words)

    def random(self) -> float:
        return (next(self._words) >> 11) * 2.0**-53

    def integers(self, count: int) -> int:
        """One of `range(count)`, by Lemire's method, for a count below 2³²."""
        if count == 1:
            return 0
        while True:
            high, low = divmod(next(self._halves) * count, 2**32)
            if low >= count or low >= 2**32 % count:
                return high

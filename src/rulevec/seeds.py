"""Random streams named by what they are for, so that no result depends on what ran before."""

import hashlib

import numpy as np


def stream(seed: int, *names: str | int | bytes) -> np.random.Generator:
    """The same generator for the same seed and names, and an independent one otherwise."""
    digest = hashlib.sha256(repr((seed, *names)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))

"""Embeddings that all reproduce a task's demonstrations, and answer a test input differently."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from rulevec.analysis.verdicts import Rival
from rulevec.tasks.grid import Grid
from rulevec.ttt.embedding_stage import EmbeddingStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.known_rules import CHECKED, STEADY, best_fitting
from rulevec.ttt.loop import Loop
from rulevec.ttt.starts import first_start

_KNOWN = 6  # rules from which a search starts


def find_rivals(fit: Fitted, inputs: dict[int, Grid], loop: Loop) -> tuple[Rival, ...]:
    """For each input on which they differ, the answers of the embeddings that fit."""
    fits, found = list(_fitting(fit, list(inputs.values()), loop)), list[Rival]()
    steady = STEADY * fit.voting.views * len(fit.variants)
    for index, grid in inputs.items() if len(fits) > 1 else ():
        answers: dict[Grid, Rival] = {}
        for each in fits:
            for best in each.vote(grid)[:1]:
                if best.votes >= steady and best.grid not in answers:
                    (nearest,) = fit.model.embeddings.nearest(each.embedding, 1)
                    answers[best.grid] = Rival(
                        test=index, input=grid, grid=best.grid, votes=best.votes, nearest=nearest
                    )
        found += answers.values() if len(answers) > 1 else []
    return tuple(found)


def _fitting(fit: Fitted, inputs: Sequence[Grid], loop: Loop) -> Iterator[Fitted]:
    """Starts near the mean tend to find the same rule, so known rules are tried beside them.

    Those that do not fit as they stand get a short and gentle stage, which keeps them apart.
    """
    vectors = best_fitting(fit)
    has_a_lead = any(reproduces(fit, [pair], attempts=2) for pair in fit.pairs[:CHECKED])
    if not (has_a_lead or _reproduces(_at(fit, vectors[0]))):
        return
    known = list(islice(_unlike(fit, vectors, inputs), _KNOWN))
    assert fit.tried is not None
    yield from filter(_reproduces, [*known, *(_at(fit, path[-1]) for path in fit.tried)])
    usual = loop.configure(EmbeddingStage())
    gentle = EmbeddingStage(
        name="rival",
        steps=max(1, usual.steps_for(fit, loop) // 2),
        lr=usual.lr / 2,
        noise=usual.noise / 2,
        starts=1,
    )
    moved = gentle.run([each for each in known if not _reproduces(each)], loop)
    yield from filter(_reproduces, (replace(each, earlier=None) for each in moved))


def _unlike(fit: Fitted, vectors: NDArray[np.float32], inputs: Sequence[Grid]) -> Iterator[Fitted]:
    """Many known rules do the same here. One view tells which are worth a closer look."""
    glance, seen = replace(fit, voting=replace(fit.voting, views=1)), set()
    for vector in vectors:
        answers = tuple(c.grid for grid in inputs[:2] for c in _at(glance, vector).vote(grid))
        if answers not in seen:
            seen.add(answers)
            yield _at(fit, vector)


def _at(fit: Fitted, vector: NDArray[np.float32]) -> Fitted:
    return replace(fit, vectors=first_start(fit, vector), votes={})


def _reproduces(fit: Fitted) -> bool:
    return reproduces(fit, fit.pairs[:CHECKED])


def reproduces(fit: Fitted, pairs: Sequence[tuple[Grid, Grid]], attempts: int = 1) -> bool:
    return all(y in [c.grid for c in fit.vote(x)[:attempts]] for x, y in pairs)

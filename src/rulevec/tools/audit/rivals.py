"""Rules that fit a task's demonstrations as well as its own, and answer a test input otherwise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from torch import Tensor

from rulevec.tasks.grid import Grid
from rulevec.tools.audit.explanation import Rival
from rulevec.tools.audit.left_out import CHECKED
from rulevec.ttt.embedding_stage import EmbeddingStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.known_rules import best_fitting
from rulevec.ttt.loop import Loop

STEADY = 0.5  # of the views
_KNOWN = 6  # rules from which a search starts


def find_rivals(
    fit: Fitted, others: Sequence[Fitted], inputs: dict[int, Grid], loop: Loop
) -> tuple[Rival, ...] | None:
    """For each input on which they differ, the answers of the embeddings that fit, or None if no
    embedding does. Those of the `others` are tried too."""
    fits, found = list(_fitting(fit, others, list(inputs.values()), loop)), list[Rival]()
    steady = STEADY * fit.voting.views * len(fit.variants)
    for index, grid in inputs.items() if len(fits) > 1 else ():
        answers: dict[Grid, Rival] = {}
        for each in fits:
            for best in each.predict(grid)[:1]:
                if best.votes >= steady and best.grid not in answers:
                    (nearest,) = fit.model.embeddings.nearest(each.embedding, 1)
                    answers[best.grid] = Rival(
                        test=index, input=grid, grid=best.grid, votes=best.votes, nearest=nearest
                    )
        found += answers.values() if len(answers) > 1 else []
    return tuple(found) if fits else None


def _fitting(
    fit: Fitted, others: Sequence[Fitted], inputs: Sequence[Grid], loop: Loop
) -> Iterator[Fitted]:
    """Starts near the mean tend to find the same rule, so known rules are tried beside them.

    Those that do not fit as they stand get a short and gentle stage, which keeps them apart.
    """
    vectors = best_fitting(fit.model, fit.solver)
    has_a_lead = any(reproduces(fit, [pair], attempts=2) for pair in fit.pairs[:CHECKED])
    if not (has_a_lead or _reproduces(_at(fit, vectors[0]))):
        return
    known = list(islice(_unlike(fit, vectors, inputs), _KNOWN))
    fitted = (_at(fit, each.vectors[0]) for each in (*fit.tried, *others))
    yield from filter(_reproduces, [*known, fit, *fitted])
    gentle = EmbeddingStage(
        name="rival",
        steps=max(1, EmbeddingStage().steps_for(fit, loop) // 2),
        lr=loop.settings.embed_rate / 2,
        noise=loop.settings.embed_noise / 2,
        starts=1,
    )
    moved = gentle.run([each for each in known if not _reproduces(each)], loop)
    yield from filter(_reproduces, (replace(each, earlier=None) for each in moved))


def _unlike(fit: Fitted, vectors: Tensor, inputs: Sequence[Grid]) -> Iterator[Fitted]:
    """Many known rules do the same here. One view tells which are worth a closer look."""
    glance, seen = replace(fit, voting=replace(fit.voting, views=1)), set()
    for vector in vectors:
        answers = tuple(c.grid for grid in inputs[:2] for c in _at(glance, vector).predict(grid))
        if answers not in seen:
            seen.add(answers)
            yield _at(fit, vector)


def _at(fit: Fitted, vector: Tensor) -> Fitted:
    return replace(fit, vectors=vector.expand_as(fit.vectors))


def _reproduces(fit: Fitted) -> bool:
    return reproduces(fit, fit.pairs[:CHECKED])


def reproduces(fit: Fitted, pairs: Sequence[tuple[Grid, Grid]], attempts: int = 1) -> bool:
    return all(y in [c.grid for c in fit.predict(x)[:attempts]] for x, y in pairs)

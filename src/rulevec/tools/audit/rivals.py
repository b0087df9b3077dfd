"""The rules that reproduce all of a task's demonstrations, and what they answer to a test input.

A rule here is an embedding: one that was fitted to the task, or one that the backbone was trained
with. If two such rules answer a test input differently, the demonstrations leave the answer open.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from rulevec.model.backend import upload
from rulevec.model.canvas import place, read_answer
from rulevec.model.neighbours import Neighbour
from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import Example
from rulevec.ttt.fitted import Fitted

KNOWN_RULES_TRIED = 24


@dataclass(frozen=True, kw_only=True)
class Rival:
    """One answer to a test input, from an embedding that reproduces the demonstrations."""

    test: int
    input: Grid
    grid: Grid
    votes: int
    nearest: Neighbour
    """The training embedding that is nearest to that embedding, by cosine."""


def reproduces(fit: Fitted, pairs: Sequence[Example], attempts: int = 1) -> bool:
    return all(y in [c.grid for c in fit.predict(x)[:attempts]] for x, y in pairs)


@torch.no_grad()
def known_rules_near(fit: Fitted) -> list[Fitted]:
    """The training embeddings near the fit that get its smallest demonstration right in one view.

    Fits that start at the mean tend to find the same rule, so these add the variety. Where the
    demonstrations change nothing, any rule that does not apply to them would fit, so none counts.
    """
    if all(x == y for x, y in fit.pairs):
        return []
    model = fit.model
    cosines = model.embeddings.cosines(fit.embedding.vector)
    rows = np.argsort(-cosines, kind="stable")[:KNOWN_RULES_TRIED]
    vectors = upload(model.embeddings.vectors[rows, None], model.device)
    x, y = min(fit.pairs, key=lambda pair: len(pair[0].cells) + len(pair[1].cells))
    sample = place(x, y, 0, fit.stream("known rules"), model.canvas, 1)
    views = [sample._replace(row=row) for row in range(len(rows))]
    return [
        replace(fit, vectors=vectors[view.row].expand(len(fit.variants), 1, -1))
        for view, logits in fit.solver.passes.logits(vectors, views)
        if (answer := read_answer(logits, view.placement)) and answer[0] == y
    ]


def find_rivals(rules: Sequence[Fitted], test: int, grid: Grid) -> list[Rival]:
    """The different answers of `rules` to a test input, or nothing if they give only one.

    An answer counts only if all of a rule's views give it. Any other may be the backbone's mistake.
    """
    answers: dict[Grid, Rival] = {}
    for rule in rules:
        for best in rule.predict(grid)[:1]:
            if best.votes == rule.voting.views * len(rule.variants) and best.grid not in answers:
                (nearest,) = rule.model.embeddings.nearest(rule.embedding, 1)
                answers[best.grid] = Rival(
                    test=test, input=grid, grid=best.grid, votes=best.votes, nearest=nearest
                )
    return list(answers.values()) if len(answers) > 1 else []

"""The verdict that the known rules give: does one of them, or a chain of two, reproduce a task?

The survey ran each rule in a single view. Here the best ones vote, as a fit's views do.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rulevec.model.canvas import longest_side
from rulevec.model.neighbours import GOOD_SHARE, Match
from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import Example
from rulevec.tools.audit.explanation import Verdict
from rulevec.tools.audit.rivals import as_fit
from rulevec.tools.familiarity.survey import Survey
from rulevec.ttt.embedding_stage import EmbeddingStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.loop import Loop
from rulevec.ttt.rivals import reproduces

MIN_SHARE_TO_FIT = 0.75  # what a rule must explain by itself, for a little fit of it to count
A_LITTLE = 1 / 4  # of the embedding stage's steps and of its learning rate
MAX_VOTED = 4


@dataclass(frozen=True)
class Ran:
    verdict: Verdict
    rules: tuple[Match, ...] = ()
    steps: dict[int, tuple[Grid, ...]] = field(default_factory=dict)
    """The grid after each rule, for each pair by its number."""


def run_known(survey: Survey, fit: Fitted, pairs: Sequence[Example], loop: Loop) -> Ran:
    """Rules that explain less than half never count, as they may be right by chance."""
    good = survey.good
    # Of the rules that reproduce the task, a training task is named before a sentence.
    for trial in sorted([*good][:MAX_VOTED], key=lambda t: t.name not in fit.model.embeddings):
        if reproduces(rule := as_fit(trial, fit), pairs):
            return Ran("known", (good[trial],), _steps([rule], pairs))
    best = next(iter(good), None)
    if best and good[best].explains >= MIN_SHARE_TO_FIT:
        fitted = _fitted_a_little(as_fit(best, fit), loop)
        if reproduces(fitted, pairs):
            return Ran("known", (good[best],), _steps([fitted], pairs))
    if (chain := survey.chain) and chain.explained >= GOOD_SHARE:
        both = chain.first, chain.second
        steps = _steps([as_fit(trial, fit) for trial in both], pairs)
        if all(n in steps and steps[n][-1] == y for n, (_, y) in enumerate(pairs)):
            return Ran("composed", tuple(survey.match(t, chain.explained) for t in both), steps)
    if best:
        return Ran("recognised", (good[best],), _steps([as_fit(best, fit)], pairs))
    return Ran("unfamiliar")


def _fitted_a_little(rule: Fitted, loop: Loop) -> Fitted:
    steps = math.ceil(A_LITTLE * EmbeddingStage().steps_for(rule, loop))
    stage = EmbeddingStage(steps=steps, lr=A_LITTLE * loop.settings.embed_rate, starts=1)
    (fitted,) = stage.run([rule], loop)
    return replace(fitted, earlier=None)  # so that only the fitted vector votes


def _steps(rules: Sequence[Fitted], pairs: Sequence[Example]) -> dict[int, tuple[Grid, ...]]:
    """Run the rules one after the other on each input. One that draws no grid leaves it out."""

    def grids(grid: Grid) -> Iterator[Grid]:
        for rule in rules:
            fits = max(grid.shape) <= longest_side(rule.model.canvas)
            if not (ranked := rule.predict(grid) if fits else ()):
                return
            yield (grid := ranked[0].grid)

    found = {n: tuple(grids(x)) for n, (x, _) in enumerate(pairs)}
    return {n: each for n, each in found.items() if len(each) == len(rules)}

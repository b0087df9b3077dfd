"""The rules that reproduce all of a task's demonstrations, and what they answer to a test input.

A rule here is an embedding: one that was fitted to the task, or one that the backbone was trained
with. If two such rules answer a test input differently, the demonstrations leave the answer open.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from rulevec.model.backend import upload
from rulevec.model.neighbours import Neighbour
from rulevec.tasks.grid import Grid
from rulevec.tasks.variants import IDENTITY
from rulevec.tools.familiarity.survey import Survey
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.trials import Trial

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


def as_fit(trial: Trial, fit: Fitted) -> Fitted:
    """Put a known rule in the place of the fit's vector, so that its views can vote."""
    vectors = upload(np.array(trial.vector, np.float32)[None, None], fit.model.device)
    return replace(fit, vectors=vectors, variants=[trial.frame], tried=(), rival=None)


def known_rules(survey: Survey, fit: Fitted) -> list[Fitted]:
    """The known rules that the survey found to get its first demonstration right.

    Fits that start at the mean tend to find the same rule, so these add the variety. Where the
    demonstrations change nothing, any rule that does not apply to them would fit, so none counts.
    Nor does a disguised rule or a sentence, as there are so many that some fit by chance.
    """
    if all(x == y for x, y in fit.pairs):
        return []
    trials, table = survey.trials, fit.model.embeddings
    near = islice(fit.model.known_rows.by_rule(survey.vector), KNOWN_RULES_TRIED)
    found = [*(Trial(id, table[id].vector) for id in near), *survey.best]
    plain = [each for each in found if each.disguise == IDENTITY and each.name in table]
    return [as_fit(each, fit) for each in trials.screen(plain) if trials.is_right(each, 1)]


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

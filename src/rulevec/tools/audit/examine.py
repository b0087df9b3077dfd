"""Examining one task: fit it with each demonstration left out, then give a verdict and check it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import fmean

import numpy as np

from rulevec.model.canvas import longest_side
from rulevec.model.embeddings import unit
from rulevec.model.neighbours import GOOD_SHARE
from rulevec.runner.pace import Pace
from rulevec.runner.results import waypoints
from rulevec.tasks.task import Demonstrations, Pair, Task
from rulevec.tools.audit.answers import expected_answer
from rulevec.tools.audit.by_known_rules import run_known
from rulevec.tools.audit.explanation import VERDICTS, Explanation, Finding, Verdict, offered
from rulevec.tools.audit.left_out import MAX_PAIRS, folds_of, margin_of, shares_of
from rulevec.tools.audit.rivals import find_rivals, known_rules
from rulevec.tools.audit.suspects import find_suspect
from rulevec.tools.audit.swaps import find_swaps
from rulevec.tools.familiarity.known import KnownRules
from rulevec.tools.familiarity.survey import Survey
from rulevec.tools.similar.library import Surveyed
from rulevec.tools.similar.public import of_results, training_library
from rulevec.tools.similar.search import nearest
from rulevec.tools.wording import describer
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.methods import Fitter
from rulevec.ttt.rivals import reproduces, reproducing


class Fits:
    """An embedding fitted to all of a task's demonstrations, and one fitted without each fold."""

    def __init__(self, fitter: Fitter, task: Task, pace: Pace) -> None:
        shown = Demonstrations.of(task, longest_side(fitter.model.canvas))
        pairs = (shown.sorted() if fitter.settings.order == "sorted" else shown).pairs
        self.pairs, folds = pairs[:MAX_PAIRS], folds_of(len(pairs))
        rests = [tuple(p for n, p in enumerate(pairs) if n not in fold) for fold in folds]
        tasks = [task, *(Demonstrations(rest).as_task(task.id) for rest in rests)]
        self.loop = replace(fitter.loop, tasks=tasks)
        stages = pace.paced(fitter.stages, fitter.loop, 1 / len(tasks))
        self.best, *self.of_folds = fitter.fit(tasks, stages)
        for fit in (self.best, *self.of_folds):
            fit.check_finite()
        # Each pair, with the fit that lacks it and that fit's probabilities for its output.
        self.left_out = [
            (fit, (x, y), shares_of(fit, x, y.shape))
            for fit, (x, y) in zip(cycle(self.of_folds), self.pairs, strict=False)
        ]
        self.margin = margin_of(self.left_out) if self.left_out else None
        self.reproduced = [reproduces(self.best, [pair], attempts=2) for pair in self.pairs]
        self.predicted = [reproduces(fit, [pair], attempts=2) for fit, pair, _ in self.left_out]

    @property
    def verdict(self) -> Verdict:
        """The verdict if no known rule reproduces the demonstrations."""
        if fmean(self.reproduced) > 0.5 and fmean(self.predicted or [True]) >= 0.5:
            return "reachable"
        is_good = self.margin and self.margin.is_significant and self.margin.share >= GOOD_SHARE
        return "recognised" if is_good else "unfamiliar"

    @property
    def is_beyond_chance(self) -> bool:
        return self.verdict != "unfamiliar" or bool(self.margin and self.margin.is_significant)

    def rules(self, survey: Survey) -> list[Fitted]:
        """The fits, and the known rules near them, that reproduce every demonstration."""
        fits = [*(self.best.tried or [self.best]), *self.of_folds, *known_rules(survey, self.best)]
        return list(reproducing(fits, self.pairs))


def examine(fitter: Fitter, task: Task, pace: Pace) -> Finding:
    fits, model = Fits(fitter, task, pace), fitter.model
    best, known, limit = fits.best, training_library(model), longest_side(model.canvas)
    first = best.tried[0] if best.tried else best  # a library holds the first start's embedding
    survey = Survey(KnownRules(model, known.roles), fitter, task, first.embedding.vector)
    ran, rules = run_known(survey, best, fits.pairs, fits.loop), fits.rules(survey)
    verdict = min(ran.verdict, fits.verdict, key=list(VERDICTS).index)
    tests = enumerate(task.test[:MAX_PAIRS])
    inputs = {n: pair.input for n, pair in tests if max(pair.input.shape) <= limit}
    # The fits sort the pairs, but the evidence is listed in the task's own order.
    places = [task.train.index(Pair(*pair)) for pair in fits.pairs]
    order = sorted(range(len(places)), key=places.__getitem__)

    # If any rule reproduces every demonstration, none of them is accused.
    swapped, suspect = list[int](), None
    is_cleared = bool(rules) or ran.verdict in ("known", "composed")
    if not is_cleared:
        swapped = find_swaps([(fit, pair) for fit, pair, _ in fits.left_out])
    if not is_cleared and not swapped and fits.is_beyond_chance:
        suspect = find_suspect(best, fits.left_out, fits.loop)
    all_right = len(fits.pairs) > 1 and bool(is_cleared or suspect)
    checked = {"ambiguous": rules and inputs, "suspect cells": all_right, "swapped": all_right}

    fit = Surveyed(
        task=task,
        vectors=first.vectors[:1].numpy(force=True),
        path=waypoints(first.path),
        matches=survey.matches,
        familiarity=survey.familiarity,
    )
    ((closest,),) = nearest(of_results(model, [fit]), [known], 1).values()
    explanation = Explanation(
        verdict=verdict,
        familiarity=fit.familiarity,
        model=model.name,
        rules=ran.rules,
        steps={places[n]: ran.steps[n] for n in order if n in ran.steps},
        **vars(describer(model)(task, best.embedding.vector)),
        demonstrations=tuple(fits.reproduced[n] for n in order),
        held_out=tuple(fits.predicted[n] for n in order if fits.predicted),
        margin=fits.margin.bits if fits.margin else None,
        explained=fits.margin.share if fits.margin else None,
        agreement=_agreement([best, *fits.of_folds]),
        nearest=offered(closest, verdict),
        outputs={places[n]: c.grid for n in order for c in best.predict(fits.pairs[n][0])[:1]},
        answers={n: found for n, x in inputs.items() if (found := expected_answer(best, rules, x))},
        rivals=tuple(rival for n, x in inputs.items() for rival in find_rivals(rules, n, x)),
        suspects=(replace(suspect, demonstration=places[suspect.demonstration]),)
        if suspect
        else (),
        swapped=tuple(sorted(places[n] for n in swapped)),
        checked=tuple(name for name, was_made in checked.items() if was_made),
    )
    return Finding(**vars(fit), explanation=explanation)


def _agreement(fits: Sequence[Fitted]) -> float:
    """The mean cosine between the fits' embeddings."""
    ends = unit(np.array([fit.embedding.vector for fit in fits]) - fits[0].model.embeddings.centre)
    return fmean((ends @ ends.T)[np.triu_indices(len(ends), 1)].tolist() or [1])

"""All the fits behind one task's explanation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from rulevec.model.canvas import longest_side
from rulevec.model.embeddings import Embedding, Embeddings, unit
from rulevec.model.neighbours import Neighbour
from rulevec.runner.pace import Pace
from rulevec.runner.results import Result, waypoints
from rulevec.tasks.grid import Grid
from rulevec.tasks.overlap import Example
from rulevec.tasks.task import Demonstrations, Pair, Task
from rulevec.tools.audit.explanation import Explanation, Finding, Verdict
from rulevec.tools.audit.left_out import CHECKED, folds_of, margin_of, shares_of
from rulevec.tools.audit.rivals import find_rivals, reproduces
from rulevec.tools.audit.suspects import Expected, Judged, Suspect, judge
from rulevec.tools.audit.swaps import find_swaps
from rulevec.tools.similar.library import Library
from rulevec.tools.similar.public import of_results, training_library
from rulevec.tools.similar.search import nearest
from rulevec.ttt.backbone_stage import BackboneStage
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.methods import Fitter
from rulevec.ttt.votes import tally

_PARTS = 3
_WORTHWHILE = 0.02  # of the squared length, for a further part
_PROMISING = 0.25  # the share of a margin, from which a backbone may learn the rest


class Fits:
    """The frozen backbone, fitted to all of a task's demonstrations and to each fold."""

    def __init__(self, fitter: Fitter, task: Task, pace: Pace) -> None:
        shown = Demonstrations.of(task, longest_side(fitter.model.canvas))
        pairs = (shown.sorted() if fitter.settings.order == "sorted" else shown).pairs
        self.pairs, self.folds = pairs[:CHECKED], folds_of(len(pairs))
        rests = [tuple(p for n, p in enumerate(pairs) if n not in fold) for fold in self.folds]
        self.tasks = [task, *(Demonstrations(rest).as_task(task.id) for rest in rests)]
        stages = pace.paced(fitter.stages, fitter.loop, 1 / len(self.tasks))
        self.best, *self.of_folds = fitter.fit(self.tasks, stages)
        for fit in (self.best, *self.of_folds):
            fit.check_finite()
        self.loop, self.left_out = replace(fitter.loop, tasks=self.tasks), self.each(self.of_folds)
        self.shares = [shares_of(fit, x, y.shape) for fit, (x, y) in self.left_out]
        judged = [(*each, own) for each, own in zip(self.left_out, self.shares, strict=True)]
        self.margin = margin_of(judged) if judged else None
        self.reproduced = [reproduces(self.best, [pair], attempts=2) for pair in self.pairs]
        self.predicted = [reproduces(fit, [pair], attempts=2) for fit, pair in self.left_out]

    def each(self, fits: Sequence[Fitted]) -> list[tuple[Fitted, Example]]:
        """Each pair, with the one of the folds' `fits` that lacks it."""
        return [(fits[n % len(fits)], pair) for n, pair in enumerate(self.pairs) if fits]

    @property
    def verdict(self) -> Verdict:
        if fmean(self.reproduced) > 0.5 and fmean(self.predicted or [True]) >= 0.5:
            return "known"
        return "recognised" if self.margin and self.margin.is_significant else "unfamiliar"

    def judged(self) -> tuple[Judged, Sequence[Fitted]]:
        """The outputs, and by whom: the frozen fit, or where that is unsure, tuned backbones."""
        outputs = [y for _, y in self.pairs]
        if not self.margin or self.verdict == "unfamiliar":
            return Judged(), [self.best]
        seen = [shares_of(self.best, x, y.shape) for x, y in self.pairs]
        found = judge(outputs, self.shares, seen)
        if found.rest_is_right or len(self.folds) < 3 or self.margin.share < _PROMISING:
            return found, [self.best]
        tuned = list(self._tuned())
        shares = [shares_of(fit, x, y.shape) for fit, (x, y) in self.each(tuned)]
        again = judge(outputs, shares, seen)
        return (again, tuned) if again.is_clear else (found, [self.best])

    def _tuned(self) -> Iterator[Fitted]:
        """Together they take the steps of one backbone stage."""
        for fit in self.of_folds:
            steps = math.ceil(BackboneStage().steps_for(fit, self.loop) / len(self.folds))
            (tuned,) = BackboneStage(steps=steps).run([fit], self.loop)
            tuned.check_finite()
            yield tuned


def examine(fitter: Fitter, task: Task, pace: Pace) -> Finding:
    fits, known = Fits(fitter, task, pace), fitter.model.embeddings
    best, limit = fits.best, longest_side(fitter.model.canvas)
    inputs = {n: p.input for n, p in enumerate(task.test[:CHECKED]) if max(p.input.shape) <= limit}
    # Each pair's place in the task, in whose order the evidence is listed.
    places = [task.train.index(Pair(*pair)) for pair in fits.pairs]
    order = sorted(range(len(places)), key=places.__getitem__)

    rivals = find_rivals(best, fits.of_folds, inputs, fits.loop) if inputs else None
    swapped = find_swaps(fits.left_out, fits.reproduced)
    judged, judges = (Judged(), [best]) if swapped else fits.judged()
    clear = {"ambiguous": rivals is not None, "suspect cells": judged.is_clear}
    clear["swapped"] = swapped is not None or judged.is_clear
    suspects = (
        Suspect(demonstration=places[n], cells=judged.cells[n])
        for n in order
        if judged.cells and judged.cells[n]
    )
    parts, explained = decompose(best.embedding, known)
    first = best.tried[0] if best.tried else best  # of several starts, as a library has one
    vectors = first.vectors[:1].numpy(force=True)
    fit = Result(task=task, vectors=vectors, path=waypoints(first.path))
    closest, percentile = among_known(
        of_results(fitter.model, [fit]), training_library(fitter.model)
    )
    explanation = Explanation(
        verdict=fits.verdict,
        demonstrations=tuple(fits.reproduced[n] for n in order),
        held_out=tuple(fits.predicted[n] for n in order if fits.predicted),
        margin=fits.margin.bits if fits.margin else None,
        explained=fits.margin.share if fits.margin else None,
        agreement=_agreement([best, *fits.of_folds]),
        nearest=closest,
        percentile=percentile,
        parts=parts,
        parts_similarity=explained,
        outputs={places[n]: c.grid for n in order for c in best.predict(fits.pairs[n][0])[:1]},
        answers={n: found for n, x in inputs.items() if (found := _expected(judges, x))},
        rivals=rivals or (),
        suspects=tuple(suspects),
        swapped=tuple(sorted(places[n] for n in swapped or ())),
        checked=tuple(name for name, is_clear in clear.items() if is_clear),
    )
    return Finding(**vars(fit), explanation=explanation)


def _expected(fits: Sequence[Fitted], grid: Grid) -> Expected | None:
    """Their joint answer, in the size that the first gives it."""
    for best in tally(fits[0].solver.answer(grid))[:1]:
        return Expected.of(np.mean([shares_of(fit, grid, best.grid.shape) for fit in fits], axis=0))
    return None


def _agreement(fits: Sequence[Fitted]) -> float:
    ends = unit(np.array([fit.embedding.vector for fit in fits]) - fits[0].model.embeddings.centre)
    return fmean((ends @ ends.T)[np.triu_indices(len(ends), 1)].tolist() or [1])


def among_known(query: Library, known: Library) -> tuple[Neighbour, float]:
    """The nearest known rule, and the percentage of those that have a nearer neighbour."""
    ((closest,),) = nearest(query, [known], 1).values()
    among = known.embeddings.cosines(known.embeddings.vectors)
    np.fill_diagonal(among, -1)
    own = known.embeddings.cosines(query.embeddings.vectors).max()
    return closest, float(100 * np.mean(among.max(axis=1) > own))


def decompose(embedding: Embedding, known: Embeddings) -> tuple[dict[str, float], float]:
    """Positive weights for `known.mix`, chosen greedily, and that mix's similarity."""
    rules, goal = known.vectors - known.centre, embedding.vector - known.centre
    chosen: list[int] = []
    weights, rest = np.zeros(0), goal
    while len(chosen) < _PARTS:
        trial = [*chosen, int(np.argmax(unit(rules) @ rest))]
        fitted = np.linalg.lstsq(rules[trial].T, goal)[0]
        left = goal - fitted @ rules[trial]
        gain = (rest @ rest - left @ left) / (goal @ goal) if chosen else 1
        if fitted.min() <= 0 or gain < _WORTHWHILE:
            break
        chosen, weights, rest = trial, fitted, left
    parts = {known.ids[row]: float(weight) for row, weight in zip(chosen, weights, strict=True)}
    return parts, float(unit(goal - rest) @ unit(goal))

"""Which of the rules that a backbone was trained on fit a task's demonstrations as they stand."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rulevec.engine.packed import passes_of, tokens_of
from rulevec.model.backend import upload
from rulevec.model.canvas import Sample, place
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.seeds import stream
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import IDENTITY
from rulevec.ttt.prediction import Solver, Voting
from rulevec.ttt.votes import Candidate

CHECKED = 10  # demonstrations that a rule is tried on, and test inputs
STEADY = 0.5  # of the views; an answer with fewer is a slip, and no rule's
_VIEWS = 4  # of a known rule
_TOKENS = 4000  # that a first look at all rules may cost
_SHORT_LIST = 16
_VARIED = 3  # rules whose variants are tried too


def frozen_solver(model: Model, vector: Tensor, voting: Voting, shown: Demonstrations) -> Solver:
    """The model's own backbone under any one embedding, or a chain of them."""
    passes = passes_of(model.backbone, model.canvas, voting.token_budget)
    return Solver(passes, vector.view(1, -1, vector.shape[-1]), [IDENTITY], shown, voting)


class Rivals:
    """The known rules that may fit a task. Each is tried on the demonstrations at most once."""

    def __init__(self, model: Model, fit: Solver) -> None:
        voting = replace(fit.voting, max_scale=min(fit.voting.max_scale or 2, 2))
        # One for all rules, so that the weights are cast once.
        self.frozen = frozen_solver(model, fit.embeddings[0, -1], voting, fit.demonstrations)
        self.vectors, self.fits = best_fitting(model, fit), dict[int, bool]()

    def answer(self, grid: Grid, answer: Grid) -> Candidate | None:
        """Another than `answer`, by a rule that reproduces the demonstrations."""
        for rule in range(len(self.vectors)):
            glance = self._best(rule, grid, 1) if self.fits.get(rule, True) else None
            if glance and glance.grid != answer and self._reproduces(rule):
                rival = self._best(rule, grid, _VIEWS)
                if rival and rival.grid != answer:
                    return rival
        return None

    def _reproduces(self, rule: int) -> bool:
        if rule not in self.fits:
            pairs = self.frozen.demonstrations.pairs[:CHECKED]
            shown = ((self._best(rule, x, _VIEWS), y) for x, y in pairs)
            self.fits[rule] = all(found and found.grid == y for found, y in shown)
        return self.fits[rule]

    def _best(self, rule: int, grid: Grid, views: int) -> Candidate | None:
        voting, vector = replace(self.frozen.voting, views=views), self.vectors[rule]
        ranked = replace(self.frozen, embeddings=vector[None, None], voting=voting).vote(grid)
        return ranked[0] if ranked and ranked[0].votes >= STEADY * views else None


@torch.no_grad()
def best_fitting(model: Model, fit: Solver) -> Tensor:  # (rule, width)
    """The known rules with the lowest loss, best first. They are sought near `fit`'s embedding."""
    table, turned, shown = model.embeddings, model.variant_rows, fit.demonstrations
    rng = stream(fit.voting.seed, shown.fingerprint, "known rules")
    samples = [place(x, y, 0, rng, model.canvas, 1) for x, y in shown.pairs[:4]]
    tokens = tokens_of(model.backbone, model.canvas, samples)
    smallest, most = [samples[tokens.argmin()]], _TOKENS // tokens.min() + 1
    listed = min(_SHORT_LIST, _TOKENS // (2 * tokens.sum()) + 1)
    passes = passes_of(model.backbone, model.canvas, fit.voting.token_budget)

    def best(vectors: Vectors, some: list[Sample]) -> NDArray[np.intp]:
        batches = [[sample._replace(row=row) for sample in some] for row in range(len(vectors))]
        losses = passes.losses(upload(vectors[:, None], model.device), batches)
        return np.argsort(losses.numpy(force=True), kind="stable")[:listed]

    rows = np.argsort(-table.cosines(fit.embeddings[0, -1].numpy(force=True)), kind="stable")[:most]
    rows = rows[best(table.vectors[rows], smallest)]
    vectors = table.vectors[rows]
    if turned:  # a rule's mirror image is often its rival
        ids = [table.ids[row] for row in rows[:_VARIED] if table.ids[row] in turned.numbers]
        others = turned.vectors[[turned.numbers[id] for id in ids], 1:].astype(np.float32)
        vectors = np.concatenate([vectors, others.reshape(-1, len(table.centre))[: most // 2]])
        vectors = vectors[best(vectors, smallest)]
    return upload(vectors[best(vectors, samples)], model.device)

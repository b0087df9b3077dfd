"""Which of the rules that a backbone was trained on fit a task's demonstrations as they stand."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from rulevec.model.batches import upload
from rulevec.model.forward import batch_outputs, mean_losses
from rulevec.model.samples import Geometry, Sample, place
from rulevec.results.votes import Candidate
from rulevec.tasks.grid import Grid
from rulevec.tasks.variants import IDENTITY
from rulevec.ttt.prediction import predict

if TYPE_CHECKING:
    from rulevec.ttt.fitted import Fitted

CHECKED = 10  # demonstrations that a rule is tried on, and test inputs
STEADY = 0.5  # of the views; an answer with fewer is a slip, and no rule's
_VIEWS = 4  # of a known rule
_TOKENS = 4000  # that a first look at all rules may cost
_SHORT_LIST = 16
_VARIED = 3  # rules whose variants are tried too


def rival_answer(fit: "Fitted", grid: Grid, answer: Grid) -> Candidate | None:
    """Another answer than `answer`, by a known rule that reproduces the demonstrations."""
    backbone, scale = fit.model.backbone, min(fit.voting.max_scale or 2, 2)

    def best(vector: NDArray[np.float32], source: Grid, views: int) -> Candidate | None:
        rows = upload(torch.from_numpy(vector)[None, None], backbone.device)
        voting = replace(fit.voting, views=views, max_scale=scale)
        ranked = predict(backbone, rows, [IDENTITY], fit.demonstrations, source, voting)
        return ranked[0] if ranked and ranked[0].votes >= STEADY * views else None

    for vector in best_fitting(fit):
        if (glance := best(vector, grid, 1)) is None or glance.grid == answer:
            continue
        shown = ((best(vector, x, _VIEWS), y) for x, y in fit.pairs[:CHECKED])
        if all(found and found.grid == y for found, y in shown):
            rival = best(vector, grid, _VIEWS)
            if rival and rival.grid != answer:
                return rival
    return None


def best_fitting(fit: "Fitted") -> NDArray[np.float32]:  # (rule, width)
    """The known rules with the lowest loss, best first. They are sought near `fit`'s embedding."""
    table, turned, config = fit.model.embeddings, fit.model.variant_rows, fit.backbone.config
    rng = fit.stream("known rules")
    samples = [place(x, y, 0, rng, config.canvas, 1) for x, y in fit.pairs[:4]]
    tokens = Geometry.of(samples).tokens(config.patch)[0]
    smallest, most = [samples[tokens.argmin()]], _TOKENS // tokens.min() + 1
    listed = min(_SHORT_LIST, _TOKENS // (2 * tokens.sum()) + 1)

    def best(vectors: NDArray[np.float32], some: list[Sample]) -> NDArray[np.intp]:
        return np.argsort(_losses(fit, vectors, some), kind="stable")[:listed]

    rows = np.argsort(-table.cosines(fit.embedding.vector), kind="stable")[:most]
    rows = rows[best(table.vectors[rows], smallest)]
    vectors = table.vectors[rows]
    if turned:  # a rule's mirror image is often its rival
        ids = [table.ids[row] for row in rows[:_VARIED] if table.ids[row] in turned.numbers]
        others = turned.vectors[[turned.numbers[id] for id in ids], 1:].astype(np.float32)
        vectors = np.concatenate([vectors, others.reshape(-1, config.width)[: most // 2]])
        vectors = vectors[best(vectors, smallest)]
    return vectors[best(vectors, samples)]


@torch.no_grad()
def _losses(
    fit: "Fitted", vectors: NDArray[np.float32], samples: list[Sample]
) -> NDArray[np.float32]:
    rows = upload(torch.from_numpy(vectors)[:, None], fit.backbone.device)
    batches = [[sample._replace(row=row) for sample in samples] for row in range(len(vectors))]
    outputs = batch_outputs(fit.model.backbone, rows, batches, fit.voting.token_budget)
    return torch.stack([mean_losses(*each, len(batches)) for each in outputs]).sum(0).cpu().numpy()

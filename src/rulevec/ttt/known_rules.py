"""Searching the rules that a backbone was trained on for those that fit a task unchanged."""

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
from rulevec.ttt.prediction import Solver

TOKENS_FOR_FIRST_LOOK = 4000
MAX_RULES_KEPT = 16
RULES_TRIED_IN_ALL_VARIANTS = 3


@torch.no_grad()
def best_fitting(model: Model, fit: Solver) -> Tensor:  # (rule, width)
    """Find the known rules with the lowest loss, best first, among those near the embedding."""
    table, turned, shown = model.embeddings, model.variant_rows, fit.demonstrations
    rng = stream(fit.voting.seed, shown.fingerprint, "known rules")
    samples = [place(x, y, 0, rng, model.canvas, 1) for x, y in shown.pairs[:4]]
    tokens = tokens_of(model.backbone, model.canvas, samples)
    smallest, most = [samples[tokens.argmin()]], TOKENS_FOR_FIRST_LOOK // tokens.min() + 1
    listed = min(MAX_RULES_KEPT, TOKENS_FOR_FIRST_LOOK // (2 * tokens.sum()) + 1)
    passes = passes_of(model.backbone, model.canvas, fit.voting.token_budget)

    def best(vectors: Vectors, some: list[Sample]) -> NDArray[np.intp]:
        batches = [[sample._replace(row=row) for sample in some] for row in range(len(vectors))]
        losses = passes.losses(upload(vectors[:, None], model.device), batches)
        return np.argsort(losses.numpy(force=True), kind="stable")[:listed]

    rows = np.argsort(-table.cosines(fit.embeddings[0, -1].numpy(force=True)), kind="stable")[:most]
    rows = rows[best(table.vectors[rows], smallest)]
    vectors = table.vectors[rows]
    if turned:  # a rule's mirror image often fits too
        first = (table.ids[row] for row in rows[:RULES_TRIED_IN_ALL_VARIANTS])
        ids = [id for id in first if id in turned.numbers]
        others = turned.vectors[[turned.numbers[id] for id in ids], 1:].astype(np.float32)
        vectors = np.concatenate([vectors, others.reshape(-1, len(table.centre))[: most // 2]])
        vectors = vectors[best(vectors, smallest)]
    return upload(vectors[best(vectors, samples)], model.device)

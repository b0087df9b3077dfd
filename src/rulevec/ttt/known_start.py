"""The start `search`: the one of the model's own vectors that explains a task best."""

from itertools import islice

import numpy as np
from torch import Tensor

from rulevec.model.backend import upload
from rulevec.model.embeddings import Vectors, unit
from rulevec.model.model import Model
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.trials import WORD_RANK, Trial, Trials, turns

FINALISTS = 3


def known_start(fit: Fitted) -> Tensor:  # (variant, 1, width)
    """Find the best known vector for each variant. `fit`, from the mean, proposes which to try."""
    found, passes = [], fit.solver.passes
    for variant, hint in zip(fit.variants, fit.vectors[:, -1].numpy(force=True), strict=True):
        trials = Trials.of(passes, variant.of(fit.demonstrations).pairs)
        screened = trials.screen(_proposed(fit.model, hint, trials.budget // 2))
        found.append(trials.finalists(screened, FINALISTS)[0].vector)
    return upload(np.array(found, np.float32)[:, None], fit.model.device)


def _proposed(model: Model, hint: Vectors, count: int) -> list[Trial]:
    """List the rows and the words that are nearest. A nearer rule is tried in more variants."""
    known, centre = model.known_rows, model.embeddings.centre
    found = [
        Trial(id, known.vectors[row], known.variants[row], is_learnt=True, rank=rank * place)
        for rank, (id, rows) in enumerate(islice(known.by_rule(hint).items(), count), 1)
        for place, row in enumerate(rows[: count // rank], 1)
    ]
    if words := list(model.words):
        cosines = unit(np.array([*model.words.values()], np.float32)) @ (hint - centre)
        for rank, n in enumerate(np.argsort(-cosines, kind="stable")[:count].tolist(), 1):
            found.append(Trial(words[n], centre + model.words[words[n]], rank=WORD_RANK * rank))
    return [*sorted(found, key=lambda trial: trial.rank)[:count], *turns(model)]

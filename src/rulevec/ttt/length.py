"""How long a backbone stage is. A length in tokens gives small grids more steps than large ones."""

import math
from statistics import fmean

from rulevec.engine.packed import tokens_of
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.settings import Settings

# On a CPU, in tokens: the update, and the length at which attention doubles a sample's cost.
_UPDATE, _ATTENTION = 50, 1500
_LEAST = 150  # that a step counts as; the smallest grids have no use for more steps
_DRAWN = 24  # samples


def backbone_steps(fit: Fitted, settings: Settings) -> int:
    if not settings.backbone_tokens:
        pairs = settings.backbone_epochs * len(fit.pairs) * len(fit.variants)
        return settings.backbone_steps or math.ceil(pairs / settings.backbone_batch)
    samples = next(fit.batches({0: 0}, fit.stream("length"), _DRAWN, settings.backbone_scale))
    tokens = tokens_of(fit.backbone, fit.model.canvas, samples)
    step = _UPDATE + settings.backbone_batch * fmean(tokens * (1 + tokens / _ATTENTION))
    return math.ceil(settings.backbone_tokens / max(step, _LEAST))

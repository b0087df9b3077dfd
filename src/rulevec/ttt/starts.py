"""Where an embedding begins."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rulevec.model.batches import upload
from rulevec.model.model import Model

if TYPE_CHECKING:
    from rulevec.ttt.fitted import Fitted

RANDOM_STD = 0.02  # VARC's, for a new embedding


def spread_of(model: Model) -> float:
    """How far a training embedding's numbers typically lie from their mean."""
    return max(float(model.embeddings.vectors.std(axis=0).mean()), RANDOM_STD)


def first_start(fit: "Fitted", vector: NDArray[np.float32] | None) -> Tensor:
    """(variant, depth, width): `vector` for every variant, or without one noise, as in VARC."""
    shape = fit.vectors.shape
    if vector is not None:
        return upload(torch.from_numpy(np.broadcast_to(vector, shape).copy()), fit.model.device)
    return torch.stack([RANDOM_STD * _noise(fit, variant, 0) for variant in range(shape[0])])


def other_start(fit: "Fitted", variant: int, start: int) -> Tensor:  # (depth, width)
    """New noise if the fit is still its first noise; otherwise a point around where it stands."""
    noise = _noise(fit, variant, start)
    if fit.random_start and not fit.stages:
        return RANDOM_STD * noise
    return fit.vectors[variant] + spread_of(fit.model) / 2 * noise


def _noise(fit: "Fitted", variant: int, start: int) -> Tensor:
    drawn = fit.stream("start", variant, start).standard_normal(fit.vectors.shape[1:], np.float32)
    return upload(torch.from_numpy(drawn), fit.model.device)

"""An embedding in any of the forms in which users hold one."""

from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from rulevec.errors import ArgumentError, RulevecError
from rulevec.model.model import Model
from rulevec.results.embeddings import Embedding

Vector: TypeAlias = Embedding | Tensor | np.ndarray


def as_tensor(model: Model, vector: Vector, name: str) -> Tensor:  # (width,)
    """In float32 on the model's device. A tensor's gradient flows back to it."""
    if isinstance(vector, Embedding):
        model.embeddings.check_backbone(vector.backbone)
        vector = np.asarray(vector.vector)
    if isinstance(vector, np.ndarray):
        if vector.dtype.kind not in "fiu":
            raise ArgumentError(f"{name} must hold numbers, not {vector.dtype}")
        vector = torch.from_numpy(vector.astype(np.float32))
    width = model.backbone.config.width
    if vector.shape != (width,):
        raise RulevecError(f"{name} must have the shape ({width},), not {tuple(vector.shape)}")
    return vector.to(model.device, torch.float32)

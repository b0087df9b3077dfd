"""The computation of VARC's official code, on a `Backbone`'s weights, to be timed against.

The whole canvas is computed, attention is written out, every weight gets a gradient, and a batch is
built one sample at a time. It leaves out dropout, which would only make it slower.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.model.backbone import Backbone, Block
from rulevec.model.batches import Sample
from rulevec.model.canvas import BACKGROUND, BORDER, SYMBOLS, Placement
from rulevec.model.devices import precision
from rulevec.tasks.grid import Grid

BATCH = 8


class Dense(nn.Module):
    def __init__(self, backbone: Backbone, embeddings: Tensor) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(backbone).requires_grad_()
        self.embeddings = nn.Parameter(embeddings.detach().clone())

    def forward(self, inputs: Tensor, rows: Tensor) -> Tensor:  # (sample, symbol, row, column)
        backbone, patch = self.backbone, self.backbone.shape.patch
        kernel = backbone.patch_weight.unflatten(0, (patch, patch)).permute(3, 2, 0, 1)
        pixels = F.embedding(inputs, backbone.symbols).permute(0, 3, 1, 2)
        x = F.conv2d(pixels, kernel, backbone.patch_bias, stride=patch).flatten(2).mT
        x = torch.cat([self.embeddings[rows, None], x + backbone.positions], dim=1)
        is_key = F.max_pool2d((inputs != BACKGROUND).float(), patch).flatten(1) > 0
        hidden = ~F.pad(is_key, (1, 0), value=True)[:, None, None]
        for block in backbone.blocks:
            assert isinstance(block, Block)
            x = self._block(block, x, hidden)
        side = backbone.shape.canvas // patch
        logits: Tensor = backbone.head(backbone.norm(x))[:, 1:]
        logits = logits.reshape(-1, side, side, patch, patch, SYMBOLS).permute(0, 5, 1, 3, 2, 4)
        return logits.reshape(-1, SYMBOLS, side * patch, side * patch)

    def _block(self, block: Block, x: Tensor, hidden: Tensor) -> Tensor:
        q, k, v = (
            layer(x).unflatten(2, (block.heads, -1)).transpose(1, 2)
            for layer in (block.query, block.key, block.value)
        )
        scores = self._rope(q) @ self._rope(k).mT * q.shape[-1] ** -0.5
        weights = scores.masked_fill(hidden, -torch.inf).softmax(-1)
        x = block.norm1(x + block.mix((weights @ v).transpose(1, 2).flatten(2)))
        out: Tensor = block.norm2(x + block.linear2(F.gelu(block.linear1(x))))
        return out

    def _rope(self, x: Tensor) -> Tensor:
        cos, sin = self.backbone.turns.repeat_interleave(2, dim=1).unbind(-1)
        return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], dim=-1).flatten(-2) * sin


class Baseline:
    """On CUDA it is compiled and runs in bfloat16, as the official code does."""

    def __init__(self, backbone: Backbone, embeddings: Tensor, *, trains_backbone: bool) -> None:
        self.dense = Dense(backbone, embeddings)
        self.device, self.canvas = backbone.device, backbone.shape.canvas
        self.call = torch.compile(self.dense) if self.device.type == "cuda" else self.dense
        trained = self.dense.parameters() if trains_backbone else [self.dense.embeddings]
        self.optimiser = torch.optim.AdamW(trained, lr=3e-4, weight_decay=0)

    def logits(self, samples: Sequence[Sample]) -> Tensor:
        inputs = torch.stack([self._painted(s.input, s.placement, 0) for s in samples])
        rows = torch.tensor([sample.row for sample in samples])
        with precision(self.device):
            logits: Tensor = self.call(inputs.to(self.device), rows.to(self.device))
        return logits.float()

    def loss(self, samples: Sequence[Sample]) -> Tensor:
        targets = torch.stack([self._painted(s.target, s.placement, 1) for s in samples])
        logits = self.logits(samples)
        return F.cross_entropy(logits, targets.to(self.device), ignore_index=BACKGROUND)

    def learn(self, samples: Sequence[Sample]) -> None:
        self.dense.zero_grad()
        self.loss(samples).backward()
        nn.utils.clip_grad_norm_(self.dense.parameters(), 1.0)
        self.optimiser.step()

    @torch.no_grad()
    def predict(self, samples: Sequence[Sample]) -> None:
        self.logits(samples).argmax(1).tolist()

    def _painted(self, grid: Grid, placement: Placement, border: int) -> Tensor:
        scale, top, left = placement
        cells = np.asarray(grid).repeat(scale, 0).repeat(scale, 1)
        cells = np.pad(cells, (0, border), constant_values=BORDER)
        canvas = torch.full((self.canvas, self.canvas), BACKGROUND)
        canvas[top : top + cells.shape[0], left : left + cells.shape[1]] = torch.tensor(cells)
        return canvas

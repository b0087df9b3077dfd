"""The computation of VARC's official code, on our ViT's weights, to be timed against.

The whole canvas is computed, attention is written out, every weight gets a gradient, and a batch is
built one sample at a time. Dropout sits where the official code has it. Its logging is left out.
"""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.model.canvas import BACKGROUND, SYMBOLS, Sample, paint
from rulevec.model.vit import Block, ViT


class Dense(nn.Module):
    def __init__(self, backbone: ViT, embeddings: Tensor, dropout: float) -> None:
        super().__init__()
        self.drop = nn.Dropout(dropout)
        self.backbone = copy.deepcopy(backbone).requires_grad_()
        self.embeddings = nn.Parameter(embeddings.detach().clone())

    def forward(self, inputs: Tensor, rows: Tensor) -> Tensor:  # (sample, symbol, row, column)
        backbone, patch = self.backbone, self.backbone.config.patch
        kernel = backbone.patch_weight.unflatten(0, (patch, patch)).permute(3, 2, 0, 1)
        pixels = F.embedding(inputs, backbone.symbols).permute(0, 3, 1, 2)
        x = F.conv2d(pixels, kernel, backbone.patch_bias, stride=patch).flatten(2).mT
        x = self.drop(torch.cat([self.embeddings[rows, None], x + backbone.positions], dim=1))
        is_key = F.max_pool2d((inputs != BACKGROUND).float(), patch).flatten(1) > 0
        hidden = ~F.pad(is_key, (1, 0), value=True)[:, None, None]
        for block in backbone.blocks:
            assert isinstance(block, Block)
            x = self._block(block, x, hidden)
        side = backbone.config.canvas // patch
        logits: Tensor = backbone.head(backbone.norm(x))[:, 1:]
        logits = logits.reshape(-1, side, side, patch, patch, SYMBOLS).permute(0, 5, 1, 3, 2, 4)
        return logits.reshape(-1, SYMBOLS, side * patch, side * patch)

    def _block(self, block: Block, x: Tensor, hidden: Tensor) -> Tensor:
        attention, mlp, drop = block.attention, block.feed_forward, self.drop
        q, k, v = (
            layer(x).unflatten(2, (attention.heads, -1)).transpose(1, 2)
            for layer in (attention.query, attention.key, attention.value)
        )
        scores = self._rope(q) @ self._rope(k).mT * q.shape[-1] ** -0.5
        weights = drop(scores.masked_fill(hidden, -torch.inf).softmax(-1))
        x = block.norm1(x + drop(drop(attention.mix((weights @ v).transpose(1, 2).flatten(2)))))
        out: Tensor = block.norm2(x + drop(mlp.linear2(drop(F.gelu(mlp.linear1(x))))))
        return out

    def _rope(self, x: Tensor) -> Tensor:
        cos, sin = self.backbone.freqs_cis.repeat_interleave(2, dim=1).unbind(-1)
        return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], dim=-1).flatten(-2) * sin


class Baseline:
    """On CUDA it has float16, a loss scaler and `reduce-overhead`, as the official scripts do."""

    def __init__(
        self, backbone: ViT, embeddings: Tensor, *, trains_backbone: bool, dropout: float
    ) -> None:
        self.dense = Dense(backbone, embeddings, dropout)
        self.device, self.canvas = backbone.device, backbone.config.canvas
        self.cuda = self.device.type == "cuda"
        compile = partial(torch.compile, mode="reduce-overhead", dynamic=False)
        self.call = compile(self.dense) if self.cuda else self.dense
        self.trained = list(self.dense.parameters()) if trains_backbone else [self.dense.embeddings]
        self.optimizer = torch.optim.AdamW(self.trained, lr=3e-4, weight_decay=0)
        self.scaler = torch.GradScaler(enabled=self.cuda)

    def loss(self, samples: Sequence[Sample]) -> Tensor:
        return F.cross_entropy(*self.logits(samples), ignore_index=BACKGROUND)

    def logits(self, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        """Return the logits and the targets."""
        canvases = np.stack([paint(sample, self.canvas) for sample in samples])
        inputs, targets = torch.tensor(canvases, device=self.device).unbind(1)
        rows = torch.tensor([sample.row for sample in samples], device=self.device)
        with torch.autocast(self.device.type, torch.float16, enabled=self.cuda):
            return self.call(inputs.contiguous(), rows).float(), targets

    def learn(self, samples: Sequence[Sample]) -> None:
        self.dense.zero_grad()
        self.scaler.scale(self.loss(samples)).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.trained, 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    @torch.no_grad()
    def predict(self, samples: Sequence[Sample]) -> None:
        self.dense.eval()
        self.logits(samples)[0].argmax(1).tolist()

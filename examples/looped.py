"""A looped transformer with a gated, convolutional MLP, in the manner of LoopViT and URM.

rulevec pretrain small --backbone looped:Looped --data my-tasks/ --out models/looped
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SYMBOLS = 12


class Attention(nn.Module):
    """With a learnt bias for each offset between two patches, and for the embedding's token."""

    offsets: Tensor

    def __init__(self, width: int, heads: int, side: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        places = torch.cartesian_prod(torch.arange(side), torch.arange(side))
        rows, columns = (places[:, None] - places + side - 1).unbind(-1)
        offsets = F.pad(1 + rows * (2 * side - 1) + columns, (1, 0, 1, 0))
        self.register_buffer("offsets", offsets, persistent=False)
        self.bias = nn.Parameter(torch.zeros(heads, 1 + (2 * side - 1) ** 2))

    def forward(self, x: Tensor) -> Tensor:  # (sample, token, width)
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, 10 * self.bias[:, self.offsets])
        return self.mix(attended.transpose(1, 2).flatten(2))


class ConvGLU(nn.Module):
    """A patch's gate reads its eight neighbours. The embedding's token has none."""

    def __init__(self, width: int, hidden: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.up, self.down = nn.Linear(width, 2 * hidden), nn.Linear(hidden, width)
        self.convolution = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.up(x).chunk(2, -1)
        image = gate[:, 1:].unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        gate = torch.cat([gate[:, :1], self.convolution(image).flatten(2).mT], 1)
        return self.down(F.silu(gate) * value)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, side: int) -> None:
        super().__init__()
        self.norm1, self.attention = nn.RMSNorm(width), Attention(width, heads, side)
        self.norm2, self.mlp = nn.RMSNorm(width), ConvGLU(width, 3 * width // 2, side)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Looped(nn.Module):
    """One block, applied `loops` times. `canvas` and `width` must be those of the recipe."""

    def __init__(self, canvas: int = 32, width: int = 64, patch: int = 2, loops: int = 3) -> None:
        super().__init__()
        self.patch, self.side = patch, canvas // patch
        self.embed = nn.Conv2d(SYMBOLS, width, patch, stride=patch)
        self.positions = nn.Parameter(0.02 * torch.randn(self.side**2, width))
        self.steps = nn.Parameter(0.02 * torch.randn(loops, width))
        self.block = Block(width, max(1, width // 32), self.side)
        self.norm, self.head = nn.RMSNorm(width), nn.Linear(width, SYMBOLS * patch**2)

    def forward(self, canvas: Tensor, embedding: Tensor) -> Tensor:
        """(sample, row, column) symbols and (sample, width) to (sample, symbol, row, column)."""
        pixels = F.one_hot(canvas, SYMBOLS).permute(0, 3, 1, 2).float()
        patches = self.embed(pixels).flatten(2).mT + self.positions
        x = torch.cat([embedding[:, None], patches], 1)
        for step in self.steps:
            x = self.block(x + step)
        logits = self.head(self.norm(x[:, 1:])).mT.unflatten(2, (self.side, self.side))
        return F.pixel_shuffle(logits, self.patch)

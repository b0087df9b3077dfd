"""The VARC transformer, on packed tokens. It owns no task table: an embedding is an input."""

from collections.abc import Callable
from dataclasses import MISSING, asdict, dataclass, fields
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.errors import RulevecError
from rulevec.model.attention import attend
from rulevec.model.canvas import SYMBOLS
from rulevec.model.packing import Pack, Tokens


@dataclass(frozen=True, kw_only=True)
class Architecture:
    canvas: int
    patch: int
    width: int
    depth: int
    heads: int
    mlp: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if type(value) is not int or value < 1:
                raise RulevecError(f"{name} must be a whole number above 0, not {value!r}")
        if self.canvas < 3 or self.canvas % self.patch:
            raise RulevecError("the canvas must be at least 3, and a multiple of the patch")
        if self.width % (4 * self.heads):
            raise RulevecError("the width must be a multiple of 4 × heads, for 2D RoPE")

    def fingerprint(self) -> str:
        """What a backbone's hash covers of its architecture.

        A field with a default counts only where it differs from it, so that adding one leaves the
        hashes in stored runs valid.
        """
        values = [(each, getattr(self, each.name)) for each in fields(self)]
        required = [value for each, value in values if each.default is MISSING]
        changed = [(f.name, value) for f, value in values if f.default not in (MISSING, value)]
        return repr((*required, *changed))


class Turned(NamedTuple):
    """Tokens with the RoPE turn of each: (token, 1, pair of dims, cos | sin)."""

    tokens: Tokens
    turns: Tensor


class Block(nn.Module):
    """A post-norm transformer block."""

    compiler: str | None = None

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = nn.Linear(shape.width, shape.width)
        self.key = nn.Linear(shape.width, shape.width)
        self.value = nn.Linear(shape.width, shape.width)
        self.mix = nn.Linear(shape.width, shape.width)
        self.norm1 = nn.LayerNorm(shape.width)
        self.linear1 = nn.Linear(shape.width, shape.mlp)
        self.linear2 = nn.Linear(shape.mlp, shape.width)
        self.norm2 = nn.LayerNorm(shape.width)

    def forward(
        self,
        x: Tensor,  # (query, width)
        context: Tensor,  # (key, width)
        queries: Turned,
        keys: Turned,
        dropout: float,
    ) -> Tensor:  # (query, width)
        before, after = _compiled(self.compiler) if self.compiler else (Block.before, Block.after)
        q, k, v = before(self, x, context, queries.turns, keys.turns)
        return after(self, x, attend(q, k, v, queries.tokens, keys.tokens, dropout), dropout)

    def before(
        self, x: Tensor, context: Tensor, q_turns: Tensor, k_turns: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        q = _turn(self.query(x).unflatten(1, (self.heads, -1)), q_turns)
        k = _turn(self.key(context).unflatten(1, (self.heads, -1)), k_turns)
        return q, k, self.value(context).unflatten(1, (self.heads, -1))

    def after(self, x: Tensor, attended: Tensor, dropout: float) -> Tensor:
        attended = self.mix(attended.flatten(1))
        x = self.norm1(x + F.dropout(F.dropout(attended, dropout), dropout))  # twice, as in VARC
        hidden = F.dropout(F.gelu(self.linear1(x)), dropout)
        out: Tensor = self.norm2(x + F.dropout(self.linear2(hidden), dropout))
        return out


@cache
def _compiled(backend: str) -> tuple[Callable[..., tuple[Tensor, ...]], Callable[..., Tensor]]:
    """The block is an argument, so every block and every copy of a backbone shares the code."""
    return (
        torch.compile(Block.before, dynamic=True, backend=backend),
        torch.compile(Block.after, dynamic=True, backend=backend),
    )


class Backbone(nn.Module):
    turns: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        pixels, patches, width = shape.patch**2, (shape.canvas // shape.patch) ** 2, shape.width
        self.symbols = nn.Parameter(torch.randn(SYMBOLS, width))
        # The patch convolution, as (pixel in patch, width in, width out).
        self.patch_weight = nn.Parameter(
            torch.randn(pixels, width, width) / (pixels * width) ** 0.5
        )
        self.patch_bias = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(0.02 * torch.randn(patches, width))
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, pixels * SYMBOLS)
        self.register_buffer("turns", _rope_table(shape), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.symbols.device

    def compile_blocks(self, backend: str = "inductor") -> None:
        """Compile what surrounds attention. It sees only tensors, so any pack reuses the code."""
        for block in self.blocks:
            block.compiler = backend  # type: ignore[assignment]

    def forward(
        self,
        pack: Pack,
        pixels: Tensor,  # (token, pixel in patch, symbol), one-hot or soft
        embeddings: Tensor,  # (sample, width)
        dropout: float = 0.0,
    ) -> Tensor:  # (wanted token, pixel in patch, symbol) logits
        # Symbol embedding and patch convolution are both linear, so they fold into one table.
        table = (self.symbols @ self.patch_weight).flatten(0, 1)
        positions = self.positions.index_select(0, (pack.every.slots - 1).clamp(min=0))
        x = pixels.flatten(1) @ table + self.patch_bias + positions
        x = F.dropout(x.index_copy(0, pack.every.offsets[:-1].long(), embeddings), dropout)

        every, keys, wanted = (
            Turned(tokens, self.turns[tokens.slots, None])
            for tokens in (pack.every, pack.keys, pack.wanted)
        )
        *blocks, last = self.blocks
        for block in blocks:
            x = block(x, x.index_select(0, pack.keys.rows), every, keys, dropout)
        # Nothing attends to the last block's output, so it runs only where logits are wanted.
        x, context = x.index_select(0, pack.wanted.rows), x.index_select(0, pack.keys.rows)
        logits: Tensor = self.head(self.norm(last(x, context, wanted, keys, dropout)))
        return logits.view(len(logits), -1, SYMBOLS)


def _rope_table(shape: Architecture) -> Tensor:  # (slot, pair of dims, cos | sin)
    """Half of a head's dims turn with the patch's row, half with its column; slot 0 stays put."""
    half, side = shape.width // shape.heads // 2, shape.canvas // shape.patch
    frequencies = 10000 ** (-torch.arange(0, half, 2) / half)
    places = torch.cartesian_prod(torch.arange(side), torch.arange(side))
    angles = F.pad((places[..., None] * frequencies).flatten(1), (0, 0, 1, 0))
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def _turn(x: Tensor, turns: Tensor) -> Tensor:
    """RoPE: each pair of neighbouring dims is a complex number, and turning it is one product."""
    pairs = x.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # it fuses real arithmetic, and has no complex kernels
        (a, b), (cos, sin) = pairs.unbind(-1), turns.unbind(-1)
        turned = torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(turns))
    return turned.flatten(-2).to(x.dtype)

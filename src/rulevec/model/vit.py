"""VARC's vision transformer. It owns no task table: an embedding is an input."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.errors import RulevecError
from rulevec.model.attention import Pattern, attend, written_out
from rulevec.model.backend import LINEAR, NO_DROPOUT, Backend, Dropout
from rulevec.model.canvas import SYMBOLS
from rulevec.model.packing import Pack, exact_pack, needed_tokens, one_hot

Hook = Callable[[str, Tensor], Tensor]
"""Given a named activation of a single sample, it returns the one to go on with."""

# The standard deviation of a block's first weights, times the root of their fan-in. The small ones
# make each block begin near the identity, which a deep post-norm stack needs.
_GAINS = {
    "attention.query": 0.7,
    "attention.key": 0.7,
    "attention.value": 0.7,
    "feed_forward.linear1": 0.7,
    "attention.mix": 0.1,
    "feed_forward.linear2": 0.1,
}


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

    @property
    def side(self) -> int:
        """Patches along one edge of the canvas."""
        return self.canvas // self.patch

    @property
    def slots(self) -> int:
        """The most tokens that a sample can have: the task token and every patch."""
        return 1 + self.side**2


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, device="cpu", dtype=torch.float32)

    def reset_parameters(self) -> None:
        """Nothing, as torch's would draw from its global generator: see `init_weights`."""

    def forward(self, input: Tensor) -> Tensor:
        linear = F.linear if torch.compiler.is_compiling() else LINEAR.get()
        return linear(input, self.weight, self.bias)


LayerNorm = partial(nn.LayerNorm, device="cpu", dtype=torch.float32)


class Attention(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = Linear(config.width, config.width)
        self.key = Linear(config.width, config.width)
        self.value = Linear(config.width, config.width)
        self.mix = Linear(config.width, config.width)

    def forward(self, x: Tensor, pattern: Pattern, dropout: Dropout, hook: Hook | None) -> Tensor:
        """(token, width) to (query, head, dim). `mix` then joins the heads."""
        context, heads = pattern.keys.of(x), (self.heads, -1)
        q = self.query(pattern.queries.of(x)).unflatten(1, heads)
        q = apply_rotary_emb(q, pattern.query_freqs)
        k = apply_rotary_emb(self.key(context).unflatten(1, heads), pattern.key_freqs)
        v = self.value(context).unflatten(1, heads)
        if hook:
            return written_out(q, k, v, partial(hook, "attention"))
        return attend(q, k, v, pattern, dropout)


class FeedForward(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.linear1 = Linear(config.width, config.mlp)
        self.linear2 = Linear(config.mlp, config.width)

    def forward(self, x: Tensor, dropout: Dropout, hook: Hook | None = None) -> Tensor:
        neurons = F.gelu(self.linear1(x))
        out = dropout(self.linear2(dropout(hook("neurons", neurons) if hook else neurons)))
        return hook("mlp", out) if hook else out


class Block(nn.Module):
    """A post-norm transformer block."""

    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.norm1 = LayerNorm(config.width)
        self.feed_forward = FeedForward(config)
        self.norm2 = LayerNorm(config.width)

    def forward(
        self, x: Tensor, pattern: Pattern, dropout: Dropout, hook: Hook | None = None
    ) -> Tensor:  # (token, width) to (query, width)
        attended = self.attention(x, pattern, dropout, hook)
        return self.finish(pattern.queries.of(x), attended, dropout, hook)

    def finish(
        self, x: Tensor, attended: Tensor, dropout: Dropout, hook: Hook | None = None
    ) -> Tensor:
        """All that follows the attention kernel. Its output is dropped out twice, as in VARC."""
        x = self.norm1(x + dropout(dropout(self.attention.mix(attended.flatten(1))))).type_as(x)
        out: Tensor = self.norm2(x + self.feed_forward(x, dropout, hook)).type_as(x)
        return out


class ViT(nn.Module):
    """A new one has no values in its weights: load them, or call `init_weights`."""

    freqs_cis: Tensor

    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.config, self.backend = config, Backend()
        pixels, width = config.patch**2, config.width
        zeros = partial(torch.zeros, device="cpu", dtype=torch.float32)
        self.symbols = nn.Parameter(zeros(SYMBOLS, width))
        # The patch convolution, as (pixel in patch, width in, width out).
        self.patch_weight = nn.Parameter(zeros(pixels, width, width))
        self.patch_bias = nn.Parameter(zeros(width))
        self.positions = nn.Parameter(zeros(config.side**2, width))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.depth))
        self.norm = LayerNorm(width)
        self.head = Linear(width, pixels * SYMBOLS)
        self.register_buffer("freqs_cis", precompute_freqs_cis(config), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.symbols.device

    def forward(
        self,
        canvas: Tensor,  # (sample, row, column) symbols
        embedding: Tensor,  # (sample, width)
    ) -> Tensor:  # (sample, symbol, row, column) logits
        """The whole canvas is the pack in which every patch is wanted."""
        is_key, _ = needed_tokens(canvas, canvas >= 0, self.config.patch)
        pack = exact_pack(is_key, torch.ones_like(is_key), self.config.canvas, self.config.patch)
        pixels = one_hot(pack.gather(canvas, pack.every))
        return pack.scatter(self.packed(pack, pixels, embedding)).movedim(-1, 1)

    def packed(
        self,
        pack: Pack,
        pixels: Tensor,  # (token, pixel in patch, symbol), one-hot or soft
        embeddings: Tensor,  # (sample, width)
        dropout: Dropout = NO_DROPOUT,
        hook: Hook | None = None,
    ) -> Tensor:  # (wanted token, pixel in patch, symbol) logits
        x = dropout(self.embed(pixels, pack.every.slots, embeddings, pack.task_rows))
        x = hook("input", x) if hook else x

        pattern = Pattern(pack.every, pack.keys, self.freqs_cis, self.backend.attention)
        for number, block in enumerate(self.blocks):
            if number == len(self.blocks) - 1 and pack.wanted is not pack.every:
                pattern = replace(pattern, queries=pack.wanted)  # no one attends to the others
            inner = hook and partial(_in_block, hook, number)
            x = block(x, pattern, dropout, inner)
            x = inner("hidden", x) if inner else x
        return self.unembed(x)

    def embed(self, pixels: Tensor, slots: Tensor, embeddings: Tensor, task_rows: Tensor) -> Tensor:
        """Symbol embedding and patch convolution are both linear, so they fold into one table."""
        table = (self.symbols @ self.patch_weight).flatten(0, 1)
        positions = (self.positions + self.patch_bias).index_select(0, (slots - 1).clamp(min=0))
        x = torch.addmm(positions, pixels.flatten(1), table)
        return x.index_copy(0, task_rows, embeddings.type_as(x))

    def unembed(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.norm(x)).unflatten(1, (-1, SYMBOLS))
        return logits

    @torch.no_grad()
    def init_weights(
        self, generator: torch.Generator, scheme: Literal["torch", "varc", "scaled"] = "torch"
    ) -> None:
        """Draw torch's default weights, then VARC's small symbols or our scaled layers."""
        fan_in = self.config.patch**2 * self.config.width
        self.symbols.normal_(generator=generator)
        self.patch_weight.normal_(generator=generator).div_(fan_in**0.5)
        self.positions.normal_(generator=generator).mul_(0.02)
        for layer in self.modules():
            if isinstance(layer, Linear):
                for weight in (layer.weight, layer.bias):
                    bound = layer.in_features**-0.5
                    weight.uniform_(-bound, bound, generator=generator)
        if scheme == "varc":
            self.symbols.normal_(std=0.02, generator=generator)
            self.patch_weight.uniform_(-(fan_in**-0.5), fan_in**-0.5, generator=generator)
        elif scheme == "scaled":
            self.patch_weight.normal_(std=0.5 / fan_in**0.5, generator=generator)
            for block in self.blocks:
                for name, gain in _GAINS.items():
                    weight = block.get_parameter(f"{name}.weight")
                    weight.normal_(std=gain / weight.shape[1] ** 0.5, generator=generator)
                    block.get_parameter(f"{name}.bias").zero_()

    def estimate_flops(self, tokens: int, keys: int, wanted: int) -> tuple[int, int]:
        """Count the FLOPs of one sample's forward pass, in the linear layers and in attention."""
        width, depth = self.config.width, self.config.depth
        queries = (depth - 1) * tokens + wanted
        layers = 2 * width * (queries * (width + self.config.mlp) + depth * keys * width)
        return 2 * (layers + wanted * width * self.head.out_features), 4 * width * queries * keys


def _in_block(hook: Hook, number: int, name: str, x: Tensor) -> Tensor:
    return hook(f"{name}.{number}", x)


def precompute_freqs_cis(config: Architecture) -> Tensor:  # (slot, pair of dims, cos | sin)
    """Half of a head's dims turn with the patch's row, half with its column; slot 0 stays put."""
    arange = partial(torch.arange, device="cpu", dtype=torch.float32)
    half = config.width // config.heads // 2
    frequencies = 10000 ** (-arange(0, half, 2) / half)
    places = torch.cartesian_prod(arange(config.side), arange(config.side))
    angles = F.pad((places[..., None] * frequencies).flatten(1), (0, 0, 1, 0))
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def apply_rotary_emb(x: Tensor, freqs_cis: Tensor) -> Tensor:
    """RoPE: each pair of neighbouring dims is a complex number, and turning it is one product."""
    pairs = x.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # it fuses real arithmetic, and has no complex kernels
        (a, b), (cos, sin) = pairs.unbind(-1), freqs_cis.unbind(-1)
        turned = torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(freqs_cis))
    return turned.flatten(-2).type_as(x)

"""Running a backbone on the whole canvas, with a user's functions between its layers."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.arguments import expect
from rulevec.errors import ArgumentError, RulevecError, some
from rulevec.model.backend import upload
from rulevec.model.canvas import BACKGROUND, SYMBOLS, Sample, paint
from rulevec.model.packing import exact_pack, needed_tokens, one_hot
from rulevec.model.passes import Passes
from rulevec.model.vit import ViT
from rulevec.tasks.grid import COLOURS

Hooks = Mapping[str, Callable[[Tensor], Tensor | None]]
Seen = dict[str, list[Tensor]]
"""The activations of each kind, in the order in which they were computed."""

_IN_A_BLOCK = ("attention", "neurons", "mlp", "hidden")


@dataclass(frozen=True)
class Hooked:
    """A backbone with hooks.

    For a chain of two embeddings the ViT runs twice, and the numbers of its blocks continue.
    """

    backbone: nn.Module
    hooks: Hooks
    depth: int
    attention: bool = False
    lens: bool = False
    """Whether to record the logits that the head reads off each block."""

    def __post_init__(self) -> None:
        if isinstance(self.backbone, ViT):
            blocks = self.depth * len(self.backbone.blocks)
            names = ["input", *(f"{k}.{n}" for k in _IN_A_BLOCK for n in range(blocks))]
            kinds = some([f"'{kind}.N'" for kind in _IN_A_BLOCK], 4)
            listed = f"'input', {kinds}, for N from 0 to {blocks - 1}"
        elif self.depth > 1 or self.attention:
            raise RulevecError("a chain of two, and attention, need rulevec's own backbone")
        else:
            names = [name for name, _ in self.backbone.named_modules() if name]
            listed = f"its modules: {some(names, 12)}"
        for name, function in self.hooks.items():
            if name not in names:
                raise RulevecError(f"hooks: no activation is called {name!r}; there are {listed}")
            expect(f"hooks[{name!r}]", function, Callable)

    def __call__(self, canvas: Tensor, chain: Tensor) -> tuple[Tensor, Seen]:
        """Compute one canvas's logits (row, column, symbol), and record the activations."""
        seen: Seen = defaultdict(list)
        if isinstance(self.backbone, ViT):
            return self._of_vit(self.backbone, canvas[None], chain, seen), seen

        def hook(name: str, _: nn.Module, __: Any, output: Any) -> Tensor:
            if not isinstance(output, Tensor):
                raise RulevecError(f"hooks: the module {name!r} does not return one tensor")
            seen["hidden"].append(self._replaced(name, output))
            return seen["hidden"][-1]

        with ExitStack() as stack:
            for name in self.hooks:
                module = self.backbone.get_submodule(name)
                stack.enter_context(module.register_forward_hook(partial(hook, name)))
            return self.backbone(canvas[None], chain)[0].movedim(0, -1), seen

    def _of_vit(self, vit: ViT, canvas: Tensor, chain: Tensor, seen: Seen) -> Tensor:
        config = vit.config
        is_key, _ = needed_tokens(canvas, canvas >= 0, config.patch)
        pack = exact_pack(is_key, torch.ones_like(is_key), config.canvas, config.patch)
        keys, symbols = is_key[0].nonzero().squeeze(1), pack.gather(canvas, pack.every)

        def hook(run: int, name: str, x: Tensor) -> Tensor:
            kind, _, block = name.partition(".")
            name = f"{kind}.{run * len(vit.blocks) + int(block)}" if block else name
            if kind == "attention" and (self.attention or name in self.hooks):
                # A hook sees a square matrix, with zeros for the tokens that are not keys.
                square = x.new_zeros(*x.shape[:2], config.slots).index_copy(2, keys, x)
                seen[kind].append(self._replaced(name, square))
                return seen[kind][-1].index_select(2, keys)
            if kind == "attention" or (kind == "input" and run):
                return x
            seen[kind].append(self._replaced(name, x))
            return seen[kind][-1]

        pixels = one_hot(symbols)
        for run, vector in enumerate(chain):
            logits = vit.packed(pack, pixels, vector[None], hook=partial(hook, run))
            colours = F.pad(logits[..., :COLOURS].softmax(-1), (0, SYMBOLS - COLOURS))
            pixels = torch.where((symbols != BACKGROUND)[..., None], colours, pixels)
        if self.lens:
            seen["lens"] = [pack.scatter(vit.unembed(x))[0] for x in seen["hidden"]]
        return pack.scatter(logits)[0]

    def _replaced(self, name: str, old: Tensor) -> Tensor:
        new = self.hooks[name](old.clone()) if name in self.hooks else None
        if new is not None and (not isinstance(new, Tensor) or new.shape != old.shape):
            raise ArgumentError(
                f"hooks[{name!r}] must return None or a tensor of {tuple(old.shape)}"
            )
        return old if new is None else new.to(old)


@dataclass(eq=False, kw_only=True)
class HookedPasses(Passes):
    """Each sample runs alone, so that a hook sees what it sees in a trace."""

    hooked: Hooked

    def _forward(self, embeddings: Tensor, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        painted = np.stack([paint(sample, self.canvas) for sample in samples])
        inputs, targets = upload(painted, embeddings.device).unbind(1)
        each = zip(inputs, samples, strict=True)
        return torch.stack([self.hooked(x, embeddings[s.row])[0] for x, s in each]), targets

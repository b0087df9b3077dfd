"""Blocks whose work around torch's attention kernel is compiled, for long work on a CUDA device.

Compiling takes too long for the self-check, so each compiled function is compared with the eager
one when it is first used. Only code that has passed is ever run, and the one fallback is eager.
"""

import copy
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rulevec.engine.selfcheck import relative_error
from rulevec.errors import first_line, warn
from rulevec.model.attention import Pattern, attend
from rulevec.model.backend import DEVICE_LOCK, Dropout, generator
from rulevec.model.vit import Block, Hook, ViT, apply_rotary_emb
from rulevec.seeds import stream

Piece = Callable[..., tuple[Tensor, ...]]

_TOLERANCE = 0.05
_OPTIONS = {
    # For many tokens Inductor would compile again, to kernels that have had wrong gradients.
    "triton.mix_order_reduction": False,
    # Draw the same dropout masks as eager code, so that gradients can be compared under dropout.
    "fallback_random": True,
}

faults: dict[torch.device, str] = {}
"""Why compiled code is not used on a device."""
_passed: set[tuple[Hashable, ...]] = set()


def is_used(device: torch.device) -> bool:
    return device not in faults and any(case[0] == device for case in _passed)


def compiled(backbone: nn.Module) -> nn.Module:
    """On CUDA, return a copy of the ViT with compiled blocks. Any other backbone stays as it is."""
    if not isinstance(backbone, ViT) or backbone.device.type != "cuda":
        return backbone
    backbone = copy.deepcopy(backbone)
    for block in backbone.blocks:
        block.__class__ = CompiledBlock if type(block) is Block else type(block)
    return backbone


class CompiledBlock(Block):
    """The block is an argument of the compiled functions, so all blocks share their code."""

    def forward(
        self, x: Tensor, pattern: Pattern, dropout: Dropout, hook: Hook | None = None
    ) -> Tensor:
        # Answering is too little work to pay for compiling it too.
        if hook or not x.requires_grad or pattern.keys.offsets is None or x.device in faults:
            return super().forward(x, pattern, dropout, hook)
        q, k, v = self._run(_before_attention, x, pattern.query_freqs)
        (out,) = self._run(_after_attention, x, attend(q, k, v, pattern, dropout), dropout)
        return out

    def _run(self, part: Piece, x: Tensor, *others: Any) -> tuple[Tensor, ...]:
        kind: list[Hashable] = [each.p for each in others if isinstance(each, Dropout)]
        kind += [x.dtype, self.attention.heads, self.feed_forward.linear1.weight.shape]
        case = (x.device, part, self.norm1.weight.requires_grad, *kind)
        if case not in _passed and x.device not in faults:
            with DEVICE_LOCK:
                if fault := _fault(part, self, x, *others):
                    faults[x.device] = fault
                    warn(
                        f"on {x.device}, compiled blocks failed ({fault}); going on without "
                        "compiling, which is about half as fast"
                    )
                else:
                    _passed.add(case)
        return (part if x.device in faults else _without_compiling(part))(self, x, *others)


def _before_attention(block: Block, x: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
    """In a padded pack every token gets a key and a value, so one product makes all three."""
    layers = block.attention.query, block.attention.key, block.attention.value
    weight, bias = torch.cat([a.weight for a in layers]), torch.cat([a.bias for a in layers])
    q, k, v = F.linear(x, weight, bias).unflatten(1, (3, block.attention.heads, -1)).unbind(1)
    return apply_rotary_emb(q, freqs_cis), apply_rotary_emb(k, freqs_cis), v.contiguous()


def _after_attention(block: Block, x: Tensor, attended: Tensor, dropout: Dropout) -> tuple[Tensor]:
    return (block.finish(x, attended, dropout),)


@cache
def _compile(part: Piece) -> Piece:
    known = torch._inductor.list_options()
    options: dict[str, Any] = {name: x for name, x in _OPTIONS.items() if name in known}
    return torch.compile(part, dynamic=False, fullgraph=True, options=options)


@cache
def _without_compiling(part: Piece) -> Piece:
    """Run the code that is already compiled, or eager code for arguments that it does not cover."""
    run: Piece = torch._dynamo.run(part)
    return run


def _fault(part: Piece, block: Block, *arguments: Any) -> str | None:
    """Compare compiled with eager code on unit-normal activations, and describe any fault.

    Attention is left out, because in a trained model it can be so sharp that it hides a fault.
    """
    try:
        ours = _computed(partial(_compile(part), block), block, arguments)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the compilers' errors share no other base
        return first_line(error)
    eager = _computed(partial(part, block), block, arguments)
    error_found = relative_error(ours, eager)
    # If eager code gives NaN too, the fit has diverged, which is reported elsewhere.
    diverged = not all(each.isfinite().all() for each in eager)
    return None if error_found <= _TOLERANCE or diverged else f"its error is {error_found:.2g}"


def _computed(function: Piece, block: Block, arguments: Sequence[Any]) -> list[Tensor]:
    """List each output, followed by its own gradients for all activations and trained weights."""
    device = block.norm1.weight.device
    random = generator(stream(0, "compiled"), device)

    def normal(like: Tensor) -> Tensor:
        return torch.empty_like(like).normal_(generator=random)

    def stand_in(value: Any) -> Any:
        if isinstance(value, Dropout):
            return Dropout(value.p)  # it draws from the generator that is put back below
        value = normal(value).requires_grad_() if value.requires_grad else value.clone()
        torch._dynamo.maybe_mark_dynamic(value, 0)  # one compilation serves every capacity
        return value

    given = list(map(stand_in, arguments))
    leaves = [x for x in (*given, *block.parameters()) if getattr(x, "requires_grad", False)]
    found, number, count = [], 0, 1
    while number < count:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            outputs = function(*given)
        back = [normal(out) * (place == number) for place, out in enumerate(outputs)]
        with torch.autocast(device.type, enabled=False):
            grads = torch.autograd.grad(outputs, leaves, back, materialize_grads=True)
        found += [outputs[number].detach(), *grads]
        number, count = number + 1, len(outputs)
    return found

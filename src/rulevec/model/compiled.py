"""Blocks whose work around the attention kernel is compiled, for long work on a CUDA device.

Compiling takes too long for the self-check, so a compiled block is checked against the eager one
when it is first used. It steps down from our attention kernel to torch's, and from there to eager.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from rulevec.errors import first_line, warn
from rulevec.model.attention import Pattern, attend
from rulevec.model.backbone import Backbone, Block, Hook, apply_rotary_emb
from rulevec.model.backend import DEVICE_LOCK, relative_error
from rulevec.model.dropout import Dropout

Tier = Literal["fused", "compiled", "eager"]

_TOLERANCE = 0.05
_TIERS: tuple[Tier, ...] = get_args(Tier)
_COSTS = {
    "compiled": "with torch's attention kernel, which is about a third slower",
    "eager": "without compiling, which is about half as fast",
}

faults: dict[torch.device, dict[str, str]] = {}
"""The cause for each tier that has failed on a device."""
_chosen: dict[tuple[Any, ...], Tier] = {}


def tier_used(device: torch.device) -> Tier:
    """By the latest kind of work on `device`."""
    return next((tier for case, tier in reversed(_chosen.items()) if case[0] == device), "eager")


def compiled(backbone: Backbone) -> Backbone:
    """A copy with compiled blocks; on another device than CUDA, the backbone itself."""
    if backbone.device.type != "cuda":
        return backbone
    backbone = copy.deepcopy(backbone)
    for block in backbone.blocks:
        block.__class__ = CompiledBlock
    return backbone


class CompiledBlock(Block):
    """It is an argument of the compiled functions, so all blocks and copies share their code."""

    def forward(
        self, x: Tensor, pattern: Pattern, dropout: Dropout, hook: Hook | None = None
    ) -> Tensor:
        # Answering is too little work to pay for compiling it too.
        if hook or not x.requires_grad or pattern.keys.offsets is None:
            return super().forward(x, pattern, dropout, hook)
        return self._run(self._tier(x, pattern, dropout), x, pattern, dropout)

    def _run(self, tier: Tier, x: Tensor, pattern: Pattern, dropout: Dropout) -> Tensor:
        if tier == "eager":
            return super().forward(x, pattern, dropout)
        if tier == "fused":
            from rulevec.model.fused_attention import fused_attention  # it needs Triton

            attended = fused_attention(_call(_project, self, x), pattern)
        else:
            q, k, v = _call(_project_and_rotate, self, x, pattern.query_freqs)
            attended = attend(q, k, v, pattern, dropout)
        out: Tensor = _call(Block.finish, self, x, attended, dropout)
        return out

    def _tier(self, x: Tensor, pattern: Pattern, dropout: Dropout) -> Tier:
        """The best that has not failed on this device, checked once for each kind of work."""
        head, trains = x.shape[1] // self.attention.heads, self.norm1.weight.requires_grad
        case = (x.device, trains, dropout.p, head, *self.feed_forward.linear1.weight.shape)
        if case not in _chosen:
            fusable = pattern.kernel == "flash" and head in (32, 64) and not dropout.p
            with DEVICE_LOCK:
                _chosen[case] = self._choose(_TIERS[0 if fusable else 1 :], x, pattern, dropout)
        return _chosen[case]

    def _choose(self, tiers: Sequence[Tier], x: Tensor, pattern: Pattern, dropout: Dropout) -> Tier:
        failed, latest = faults.setdefault(x.device, {}), None
        for tier in tiers:
            if tier == "eager":
                break
            if f"{tier} blocks" not in failed:
                if not (fault := self._fault(tier, x, pattern, dropout)):
                    break
                failed[f"{tier} blocks"], latest = fault, f"{tier} blocks failed ({fault})"
        if latest:
            warn(f"on {x.device}, {latest}; going on {_COSTS[tier]}")
        return tier

    def _fault(self, tier: Tier, x: Tensor, pattern: Pattern, dropout: Dropout) -> str | None:
        """Why the tier cannot be used, if its output or gradients are not the eager block's.

        With dropout only the output is compared, and may differ as two eager ones do.
        """

        def computed(tier: Tier) -> Sequence[Tensor]:
            leaf = x.detach().requires_grad_()
            out = self._run(tier, leaf, pattern, dropout)
            weights = [weight for weight in self.parameters() if weight.requires_grad]
            with torch.autocast(x.device.type, enabled=False):
                grads = torch.autograd.grad(
                    out, [leaf, *weights], leaf.detach().roll(1, 1) / len(x)
                )
            return (
                out.detach(),
                grads[0],
                torch.cat([grad.flatten() for grad in grads[1:] or grads]),
            )

        with torch.random.fork_rng([x.device] * x.is_cuda, enabled=bool(dropout.p)):
            try:
                ours = computed(tier)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # the compilers' errors share no other base
                return first_line(error)
            eager, again = computed("eager"), computed("eager")
        count = 1 if dropout.p and all(part.isfinite().all() for part in ours) else len(ours)
        found = relative_error(ours[:count], eager[:count])
        allowed = _TOLERANCE + 3 * relative_error(again[:count], eager[:count])
        # Where the eager block gives no number either, the fit has diverged, and that is reported.
        return None if found <= allowed or allowed != allowed else f"its error is {found:.2g}"


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Only the number of tokens varies, so one compilation serves every capacity."""
    for argument in arguments:
        if isinstance(argument, Tensor):
            torch._dynamo.maybe_mark_dynamic(argument, 0)
    return _compile(function)(*arguments)


@cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)


def _project(block: Block, x: Tensor) -> Tensor:  # (token, q | k | v, head, dim)
    """In a padded pack every token gets a key and a value, so one product makes all three."""
    layers = block.attention.query, block.attention.key, block.attention.value
    weight, bias = torch.cat([a.weight for a in layers]), torch.cat([a.bias for a in layers])
    qkv: Tensor = F.linear(x, weight, bias).unflatten(1, (3, block.attention.heads, -1))
    return qkv


def _project_and_rotate(block: Block, x: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
    q, k, v = _project(block, x).unbind(1)
    return apply_rotary_emb(q, freqs_cis), apply_rotary_emb(k, freqs_cis), v.contiguous()

"""Not in the paper: a rule's profile, which is what its embedding makes the backbone compute.

Embeddings that lie apart can do the same to a grid, and then their hidden states are alike.
"""

import numpy as np
import torch
from torch import Tensor

from rulevec.model.attention import Pattern
from rulevec.model.backend import NO_DROPOUT, in_default_modes, upload
from rulevec.model.canvas import BACKGROUND, Placement, Sample, longest_side, paint
from rulevec.model.embeddings import Vectors
from rulevec.model.model import Model
from rulevec.model.packing import exact_pack, needed_tokens, one_hot
from rulevec.model.vit import ViT
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations, Task

# Every rule is tried on these. Stored profiles depend on them, and on the numbers below.
_PROBES = (
    "0000000 0330000 0330080 0000080 0008880 0000000 0200000",
    "105020 000400 060003 200100 007000 040090",
    "55555 51125 51525 52225 55555",
    "00040000 00040000 11141111 00040000 00040660 07040660 00040000",
)
_SHOWN = 3  # demonstrations
# With more, a task's original is found more often, but tasks on equal inputs look too alike.
_OWN_SHARE = 2 / 3
_BLOCKS = 0.2, 0.8  # of the depth; the first blocks hold the input, and the last the output


@in_default_modes
@torch.no_grad()
def profile_of(model: Model, vector: Vectors, task: Task) -> Vectors | None:
    """The mean hidden state on the task's own inputs and on the probes, if the backbone is ours."""
    if not isinstance(model.backbone, ViT):
        return None
    side = longest_side(model.canvas)
    own = Demonstrations.of(task, side).sorted().pairs[:_SHOWN]
    probes = [Grid([list(map(int, row[:side])) for row in p.split()[:side]]) for p in _PROBES]
    samples = [Sample(x, y, Placement(1, 1, 1), 0) for x, y in (*own, *((p, p) for p in probes))]
    states = _hidden_states(model.backbone, upload(vector.copy(), model.device), samples)
    mean = states[len(own) :].mean(0).lerp(states[: len(own)].mean(0), _OWN_SHARE)
    return mean.numpy(force=True).astype(float).round(4).astype(np.float32)  # as it is stored


def _hidden_states(vit: ViT, vector: Tensor, samples: list[Sample]) -> Tensor:
    """(sample, task token | patches' mean), averaged over the middle blocks."""
    canvas, patch, depth = vit.config.canvas, vit.config.patch, vit.config.depth
    painted = np.stack([paint(sample, canvas) for sample in samples])
    inputs, targets = upload(painted, vit.device).unbind(1)
    pack = exact_pack(*needed_tokens(inputs, targets != BACKGROUND, patch), canvas, patch)
    pixels, tokens = one_hot(pack.gather(inputs, pack.every)), pack.every
    x = vit.embed(pixels, tokens.slots, vector.expand(len(samples), -1), pack.task_rows)
    pattern, hidden = Pattern(tokens, pack.keys, vit.freqs_cis, vit.backend.attention), []
    first, last = (round(share * depth) for share in _BLOCKS)
    for block in vit.blocks[:last]:
        hidden.append(x := block(x, pattern, NO_DROPOUT))
    each = torch.stack(hidden[first:]).mean(0).split(tokens.lengths)
    return torch.stack([torch.cat([own[0], own[1:].mean(0)]) for own in each])

"""Each optimizer and schedule against torch's own."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch.optim import lr_scheduler

from rulevec.optim import AdamW, NormalizedAdam, warmup_cosine
from rulevec.pretraining.muon import Muon
from rulevec.pretraining.recipes import Recipe
from rulevec.pretraining.trainer import warmup_stable_decay


def descend(make, shapes=((5, 8), (8,)), before=lambda weight, start: None):
    """The weights after 20 steps on the same gradients, under one of torch's schedulers."""
    random = torch.Generator().manual_seed(0)
    starts = [torch.randn(shape, generator=random) for shape in shapes]
    weights = [start.clone().requires_grad_() for start in starts]
    optimizer = make(weights)
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.9)
    for step in range(20):
        for weight, start in zip(weights, starts, strict=True):
            weight.grad = torch.randn(weight.shape, generator=random) * 0.7**step
            before(weight, start)
        optimizer.step()
        scheduler.step()
    return [weight.detach() - start for weight, start in zip(weights, starts, strict=True)]


def test_adamw_is_torchs():
    ours = descend(lambda w: AdamW(w, lr=0.1, weight_decay=0.2, beta2=0.9))
    theirs = descend(lambda w: torch.optim.AdamW(w, 0.1, (0.9, 0.9), weight_decay=0.2))
    torch.testing.assert_close(ours, theirs)


def test_muon_is_torchs_up_to_its_bfloat16():
    shapes = [(12, 20), (20, 12), (12, 20)]
    ours = descend(lambda w: Muon(w, lr=0.1, weight_decay=0.1, dtype=torch.float32), shapes)
    theirs = descend(lambda w: torch.optim.Muon(w, 0.1, adjust_lr_fn="match_rms_adamw"), shapes)
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)
    assert ours[0].abs().max() > 0.3


def test_normalized_adam_is_torchs_adamw_on_unit_gradients_about_the_start():
    def normalize(weight, start):
        weight.grad = F.normalize(weight.grad, dim=-1)

    def reference(weights):
        """Its weights are the offsets from the start, in spreads."""
        offsets.extend(weight.detach().zero_() for weight in weights)
        return torch.optim.AdamW(weights, 0.4, NormalizedAdam.BETAS, weight_decay=0.2)

    offsets = []
    ours = descend(lambda w: NormalizedAdam(w, lr=0.4, weight_decay=0.2, spread=0.3, adaptive=True))
    descend(reference, before=normalize)
    torch.testing.assert_close(ours, [0.3 * offset for offset in offsets])


def test_without_adaptivity_it_is_momentum_on_unit_gradients():
    """A unit gradient's mean square is 1 / width. Adam with a huge eps is its averaged gradient."""

    def normalize(weight, start):
        weight.grad = F.normalize(weight.grad, dim=-1)

    ours = descend(lambda w: NormalizedAdam(w, lr=0.4, weight_decay=0, spread=0.3, adaptive=False))
    lr = 0.4 * 0.3 * 8**0.5 * 1e8
    theirs = descend(
        lambda w: torch.optim.Adam(w, lr, NormalizedAdam.BETAS, eps=1e8), before=normalize
    )
    torch.testing.assert_close(ours, theirs)


def test_our_optimizers_do_not_import_the_compiler():
    code = (
        "import sys, torch; from rulevec.optim import AdamW; w = torch.ones(2);"
        "w.grad = w.clone(); AdamW([w], lr=1, weight_decay=0).step();"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def torch_shares(steps, make, milestones):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler = lr_scheduler.SequentialLR(optimizer, make(optimizer), milestones)
    for _ in range(steps):
        yield scheduler.get_last_lr()[0]
        optimizer.step()
        scheduler.step()


def test_warmup_cosine_is_torchs_linear_then_cosine():
    def phases(o):
        return [
            lr_scheduler.LinearLR(o, 1 / 4, total_iters=3),
            lr_scheduler.CosineAnnealingLR(o, 36),
        ]

    ours = [warmup_cosine(step, 40, 0.1) for step in range(40)]
    assert ours == pytest.approx(list(torch_shares(40, phases, [4])))


@pytest.mark.parametrize("fall", ["linear", "cosine"])
def test_warmup_stable_decay_is_torchs_three_phases(fall):
    def phases(o):
        last = (
            lr_scheduler.LinearLR(o, 1, 0, 20)
            if fall == "linear"
            else lr_scheduler.CosineAnnealingLR(o, 20)
        )
        return [lr_scheduler.LinearLR(o, 1 / 4, total_iters=3), last]

    recipe = Recipe(warmup=0.1, cooldown=0.5, fall=fall)
    ours = [warmup_stable_decay(step, 40, recipe) for step in range(40)]
    assert ours == pytest.approx(list(torch_shares(40, phases, [20])))

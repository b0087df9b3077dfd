"""Small tasks and models that tests share."""

import time
from pathlib import Path

import numpy as np
import torch

from rulevec import Pair, Task, adapt
from rulevec.engine.batches import micro_batches
from rulevec.engine.packed import PackedPasses
from rulevec.model.backbones import frozen_copy, hash_backbone
from rulevec.model.backend import Backend
from rulevec.model.model import assemble
from rulevec.model.vit import Architecture, ViT

FIXTURES = Path(__file__).parent / "fixtures"
SHARED = Path(__file__).parents[2] / "shared"  # public data; tests that use it skip without it
INPUTS = FIXTURES / "inputs"
BRIEF = {"embed_steps": 3, "backbone_steps": 3, "views": 3, "turned_views": 3, "variants": 1}
GIVEN = {"order": "given"}  # its streams make the random model draw a border


def mirror_task(id="mirror", seed=0, side=3, pairs=3):
    cells = np.random.default_rng(seed).integers(0, 10, (pairs + 1, side, side))
    *train, test = (Pair(grid, grid[:, ::-1]) for grid in cells)
    return Task(id, train, [test])


def random_model(seed=0, **changes):
    shape = {"canvas": 12, "patch": 2, "width": 16, "depth": 2, "heads": 2, "mlp": 24} | changes
    architecture = Architecture(**shape)
    generator, backbone = torch.Generator().manual_seed(seed), ViT(architecture)
    backbone.init_weights(generator)
    table = 0.3 * torch.randn(3, architecture.width, generator=generator)
    return assemble("random", frozen_copy(backbone), architecture.canvas, ["a", "b", "c"], table)


def files_of(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)


def canvases(samples, canvas):
    """Their inputs and their targets, painted."""
    config = Architecture(canvas=canvas, patch=1, width=4, depth=1, heads=1, mlp=1)
    return next(micro_batches([samples], config, Backend(), None)).canvases(canvas)


def packed(backbone, token_budget=10**4, **options):
    return PackedPasses(backbone, backbone.config.canvas, token_budget=token_budget, **options)


def fit(model, task=None, **settings):
    return adapt(model, task or mirror_task(), **BRIEF | settings)


def state(fitted):
    return fitted.vectors.tolist(), hash_backbone(fitted.backbone), fitted.losses

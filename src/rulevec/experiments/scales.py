"""The settings that all experiments share at each scale: `toy`, `cpu` and `paper`.

Each experiment's module adds its own in `SIZES`.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rulevec.pretraining.recipes import RecipeName
from rulevec.tools.analysis.geometry import Projection
from rulevec.ttt.settings import AS_IN_VARC, Preset

ScaleName = Literal["toy", "cpu", "paper"]
OnOwnModels = Literal["lucd", "moves", "interpolation", "composition"]
Name = Literal[
    "motivation",
    OnOwnModels,
    "retrieval",
    "neighbours",
    "concepts",
    "transfer",
    "relatedness",
]

# Settings that several of the experiments' own models begin from.
SMALL = {"patch": 2, "canvas": 12, "muon_rate": 0.005, "task_rate": 0.004, "task_decay": 0.3}
_AS_IN_THE_PAPER = AS_IN_VARC | {"backbone_steps": 40}
SMALL_FIT = _AS_IN_THE_PAPER | {
    "foreground": 10.0,
    "views": 1,
    "embed_optimiser": "sgd",
    "embed_rate": 0.1,
    "embed_noise": 0.3,
    "embed_scale": 1,
    "backbone_batch": 4,
    "backbone_rate": 1e-3,
    "backbone_scale": 1,
}
TOY = {"canvas": 12, "depth": 2, "width": 32, "heads": 1, "mlp": 64, "task_rate": 0.02}
_BRIEF = {"embed_steps": 15, "backbone_steps": 2, "backbone_batch": 1, "views": 1}
TOY_FIT = SMALL_FIT | _BRIEF | {"embed_rate": 0.25}


@dataclass(frozen=True, kw_only=True)
class Size:
    """One experiment's size at one scale. A name ending in `every` takes every n-th task."""

    seeds: int = 1
    training: dict[str, Any] = field(default_factory=dict)
    """The recipe of the model that the experiment trains."""
    finetuning: dict[str, Any] | None = None
    """The recipe for fine-tuning the ARC model on the same rules, or None to leave that out."""
    fit: dict[str, Any] = field(default_factory=dict)
    """The settings of test-time training on the experiment's own model."""
    tasks: int = 1
    """Test tasks for each generated rule."""
    searched: int | None = None
    """Breadth and depth run on this many of the smallest evaluation tasks."""
    reach: int = 5
    """The longest move."""
    every: int = 1
    """Thins out the test tasks."""
    control_every: int = 1
    """Thins them out further for Full-TTT, where that is only a control."""


# The paper does not say how long its own models trained, so the steps are our guess.
PAPER_SIZE = Size(seeds=3, training={"steps": 20_000}, tasks=10)


@dataclass(frozen=True, kw_only=True)
class Scale:
    preset: Preset = "paper"
    projection: Projection = "umap"
    recipe: RecipeName = "varc-18m"

    # The runs on the ARC model, which experiments share.
    model: str = "varc"
    arc_fit: dict[str, Any] = field(default_factory=dict)
    smallest: int | None = None
    """Use only this many of a set's tasks, those with the fewest cells."""
    backbone_every: dict[str, int] = field(default_factory=dict)
    """For each set, methods that train the backbone run on every n-th task."""
    generated_every: dict[str, int] = field(default_factory=dict)
    """For each generated set, all methods run on every n-th task."""


_CPU = Scale(
    preset="quick",
    recipe="small",
    model="arc1-10m",
    arc_fit=_AS_IN_THE_PAPER | {"voters": "last"},
    backbone_every={
        "arc1/train": 25,
        "arc1/eval": 4,
        "arc2/eval": 30,
        "conceptarc": 20,
        "mini-arc": 15,
        "lucd/test": 5,
        "moves/test": 5,
    },
    generated_every={"lucd/test": 10, "moves/test": 80},
)

SCALES: dict[ScaleName, Scale] = {
    "paper": Scale(),
    "cpu": _CPU,
    # This scale takes seconds, and shows that an experiment runs. Its figures mean little.
    "toy": replace(
        _CPU,
        projection="pca",
        arc_fit=_AS_IN_THE_PAPER | _BRIEF | {"embed_scale": 1, "backbone_scale": 1},
        smallest=4,
        backbone_every={"arc1/eval": 4, "arc2/eval": 4, "conceptarc": 4},
        generated_every={"lucd/test": 150, "moves/test": 1210},
    ),
}

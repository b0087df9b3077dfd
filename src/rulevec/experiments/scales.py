"""How large each experiment is: for a test, for a CPU, or as in the paper."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rulevec.analysis.projections import Projection
from rulevec.config.recipes import RecipeName
from rulevec.config.settings import Preset

ScaleName = Literal["toy", "cpu", "paper"]
Name = Literal[
    "lucd",
    "moves",
    "interpolation",
    "composition",
    "retrieval",
    "neighbours",
    "concepts",
    "transfer",
]

# For the models that the experiments train at CPU scale. docs/experiments.md gives the reasons.
_SMALL = {"patch": 2, "canvas": 12, "muon_rate": 0.005, "task_rate": 0.004, "task_decay": 0.3}
_SMALL_FIT = {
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
_LONG_FIT = _SMALL_FIT | {
    "views": 6,
    "embed_steps": 120,
    "embed_batch": 2,
    "embed_rate": 0.15,
    "embed_decay": 0.02,
    "embed_noise": 0.1,
    "embed_scale": 2,
    "backbone_scale": 2,
}
_SCALED = _SMALL | {"canvas": 24, "max_scale": 2, "task_rate": 0.003, "task_dropout": 0.1}


@dataclass(frozen=True, kw_only=True)
class Scale:
    """The defaults are the paper's size. A name ending in `every` takes every n-th task."""

    seeds: dict[Name, int] = field(default_factory=dict)
    """How many; one for an experiment that is not named."""
    preset: Preset = "paper"
    projection: Projection = "umap"

    # Experiments that train their own model.
    recipe: RecipeName = "varc-18m"
    training: dict[Name, dict[str, Any]]
    longer: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Laid over `training` for one split of `interpolation`."""
    own_fit: dict[Name, dict[str, Any]] = field(default_factory=dict)
    reach: int = 5
    """The longest move."""
    lucd_tasks: int = 10
    move_tasks: int = 10
    composed_every: int = 1
    control_every: int = 1
    """For Full-TTT in `interpolation` and `composition`, where it is only a control."""

    # Experiments on the ARC model.
    model: str | None = "hf:VisionARC/offline_train_ViT/checkpoint_best.pt"
    arc_fit: dict[str, Any] = field(default_factory=dict)
    smallest: int | None = None
    """Use only this many of a set's tasks, those with the fewest cells."""
    backbone_every: dict[str, int] = field(default_factory=dict)
    """By set, for the methods that train the backbone."""
    generated_every: dict[str, int] = field(default_factory=dict)
    searched: int | None = None
    """Breadth and depth run on this many of the smallest evaluation tasks."""


def paper() -> Scale:
    """The paper does not say how long its own models trained, so the steps are our guess."""
    own: tuple[Name, ...] = ("lucd", "moves", "interpolation", "composition", "concepts")
    return Scale(seeds=dict.fromkeys(own, 3), training={name: {"steps": 20_000} for name in own})


def cpu() -> Scale:
    return Scale(
        seeds={"lucd": 3, "moves": 3},
        preset="quick",
        recipe="small",
        training={
            "lucd": _SMALL | {"steps": 1200, "task_noise": 0.05},
            "moves": _SMALL
            | {
                "steps": 2400,
                "batch": 24,
                "muon_rate": 0.004,
                "task_rate": 0.002,
                "task_noise": 0.02,
                "smoothing_from": 0.6,
            },
            "interpolation": _SCALED | {"steps": 2200},
            "composition": _SCALED | {"steps": 2000},
            "concepts": {"patch": 2, "steps": 1500, "task_rate": 0.005, "foreground": 1.0},
        },
        longer={"three": {"steps": 4400}},
        own_fit={
            "lucd": _SMALL_FIT,
            "moves": _SMALL_FIT | {"embed_steps": 60, "embed_rate": 0.05, "embed_noise": 0.1},
            "interpolation": _LONG_FIT,
            "composition": _SMALL_FIT
            | {
                "embed_scale": 2,
                "embed_steps": 80,
                "embed_batch": 2,
                "embed_decay": 0.4,
                "foreground": 100.0,
                "backbone_steps": 150,
                "views": 3,
            },
            "concepts": _SMALL_FIT | {"foreground": 1.0, "backbone_batch": 2},
        },
        move_tasks=1,
        composed_every=3,
        control_every=5,
        model=None,
        arc_fit={"voters": "last"},  # as in the paper
        backbone_every={
            "arc1/train": 25,
            "arc1/eval": 28,
            "conceptarc": 20,
            "mini-arc": 15,
            "lucd/test": 5,
            "moves/test": 5,
        },
        generated_every={"lucd/test": 10, "moves/test": 80},
        searched=16,
    )


def toy() -> Scale:
    """Seconds, to see that an experiment runs. Its figures mean little."""
    brief = {"embed_steps": 15, "backbone_steps": 2, "backbone_batch": 1, "views": 1}
    flat = {"canvas": 12, "depth": 2, "width": 32, "heads": 1, "mlp": 64, "task_rate": 0.02}
    coarse = flat | {"steps": 80, "patch": 2}
    fit = _SMALL_FIT | brief | {"embed_rate": 0.25}
    return replace(
        cpu(),
        seeds={},
        projection="pca",
        longer={"three": {"steps": 300}},
        training={
            "lucd": coarse,
            "moves": flat | {"canvas": 6, "steps": 150, "muon_rate": 0.01, "rate": 0.005},
            "interpolation": {"canvas": 6, "mlp": 64, "batch": 12, "steps": 200}
            | {"rate": 0.002, "muon_rate": 0.01, "task_rate": 0.005},
            "composition": coarse
            | {"steps": 250, "smoothing": 0.0, "foreground": 40.0}
            | {"rate": 0.005, "muon_rate": 0.01, "task_rate": 0.01},
            "concepts": coarse | {"canvas": 32},
        },
        own_fit={
            "lucd": fit,
            "moves": fit,
            "interpolation": fit
            | {"embed_steps": 40, "embed_rate": 0.15, "embed_noise": 0.0, "embed_decay": 0.0},
            "composition": fit | {"embed_steps": 20, "embed_rate": 0.1, "foreground": 100.0},
            "concepts": fit,
        },
        reach=2,
        lucd_tasks=1,
        composed_every=23,
        arc_fit=brief | {"embed_scale": 1, "backbone_scale": 1},
        smallest=4,
        backbone_every={"arc1/eval": 4, "conceptarc": 4},
        generated_every={"lucd/test": 150, "moves/test": 1210},
        searched=1,
    )

"""Every setting of test-time training, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rulevec.arguments import checked
from rulevec.errors import RulevecError
from rulevec.options import Options, Precision, option

Method = Literal["embed", "full", "two-step", "auto", "ensemble"]
Preset = Literal["quick", "thorough", "standard", "paper"]
Optimiser = Literal["adam", "sgd"]
BackboneOptimiser = Literal["normalized", "adamw"]
Voters = Literal["both", "last"]
Start = Literal["mean", "search", "random"]
Order = Literal["given", "sorted"]


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """The defaults are the `quick` preset."""

    method: Method = option("two-step", "The stages that are trained on a task's demonstrations.")
    seed: int = option(0, "Seed of every random choice.")
    variants: int = option(1, "Turned or recoloured copies of a task that are fitted.", 1, 1000)
    views: int = option(8, "Views of a test input for each variant.", 1, 1000)
    turned_views: int = option(32, "Views with test-time augmentation, per backbone.", 0, 10**4)
    voters: Voters = option("both", "Whose views vote: those of all stages, or only of the last.")
    order: Order = option("sorted", "Whether demonstrations are sorted, or kept in order.")
    dropout: float = option(0.0, "Dropout in the backbone while fitting.", 0, 0.9)
    foreground: float = option(1.0, "Weight in the loss of cells that are not black.", 1e-6)

    start: Start = option("mean", "An embedding's start: the mean, also a known rule, or noise.")
    starts: int = option(1, "Embeddings tried, of which the best is kept (breadth).", 1, 8)
    depth: int = option(1, "Embeddings applied one after the other.", 1, 2)

    embed_steps: int = option(40, "Embedding stage: steps.", 0, 10**12)
    embed_epochs: int = option(0, "Embedding stage: epochs, in place of steps.", 0, 10**12)
    embed_batch: int = option(1, "Embedding stage: batch size, for each embedding.", 1, 4096)
    embed_optimiser: Optimiser = option("adam", "Embedding stage: the optimizer.")
    embed_rate: float = option(0.4, "Embedding stage: peak learning rate, scaled to the model.")
    embed_decay: float = option(0.2, "Embedding stage: weight decay, towards the start.")
    embed_noise: float = option(0.6, "Embedding stage: noise added to it, scaled to the model.")
    embed_scale: int = option(2, "Embedding stage: largest scale factor of a grid; 0 for no limit.")

    backbone_tokens: int = option(24_000, "Backbone stage: its length in tokens.", 0, 10**12)
    backbone_steps: int = option(0, "Backbone stage: steps, in place of tokens.", 0, 10**12)
    backbone_epochs: int = option(0, "Backbone stage: epochs, in place of steps.", 0, 10**12)
    backbone_batch: int = option(3, "Backbone stage: batch size, over all variants.", 1, 4096)
    backbone_optimiser: BackboneOptimiser = option("normalized", "Backbone stage: the optimizer.")
    backbone_rate: float = option(1.5e-4, "Backbone stage: peak learning rate.")
    backbone_decay: float = option(0.0, "Backbone stage: weight decay.")
    backbone_clip: float = option(1.0, "Backbone stage: largest gradient norm, for adamw.", 1e-6)
    backbone_scale: int = option(1, "Backbone stage: largest scale factor; 0 for no limit.")
    backbone_augment: float = option(1.0, "Backbone stage: share of pairs augmented.", 0, 1)

    sure: float = option(0.5, "Confidence at which auto and ensemble stop training.", 0, 1)
    precision: Precision = option("auto", "Precision of matrix products; auto takes the fastest.")
    token_budget: int = option(2048, "Tokens in a micro-batch; lower it to save memory.", 1)


AS_IN_VARC: dict[str, Any] = {"backbone_optimiser": "adamw", "backbone_scale": 0}
AS_IN_VARC |= {"backbone_augment": 0.0, "turned_views": 0}


def quick() -> Settings:
    """Seconds a task on a laptop."""
    return Settings()


def thorough() -> Settings:
    """Minutes a task on a laptop, for up to three backbones. `METHODS` lists the stages."""
    return quick().but(method="ensemble", sure=0.7)


def standard() -> Settings:
    """More variants and steps, for a GPU."""
    return quick().but(
        variants=6,
        views=10,
        turned_views=96,
        embed_scale=0,
        embed_steps=80,
        embed_batch=2,
        backbone_steps=300,
        backbone_batch=16,
        backbone_scale=2,
    )


def paper() -> Settings:
    """VARC's recipe. The paper gives no optimizer for the embedding stage, so that one is ours."""
    return quick().but(
        variants=51,
        views=10,
        embed_scale=0,
        voters="last",
        dropout=0.1,
        start="random",
        embed_epochs=100,
        embed_batch=8,
        embed_rate=0.2,
        embed_decay=0.0,
        embed_noise=0.0,
        backbone_epochs=100,
        backbone_batch=8,
        backbone_rate=3e-4,
        **AS_IN_VARC,
    )


def resolve(
    preset: Preset | None, defaults: Mapping[str, Any], on_cuda: bool = False, /, **given: Any
) -> Settings:
    """Start from a preset, apply the model's `defaults`, and then what the caller has `given`.

    If the caller names no preset, it is the model's, or else `standard`. `standard` and `paper` are
    made for CUDA, so on another device `quick` replaces them unless the caller asks for them.
    """
    own = dict(defaults)
    usual = own.pop("preset", "standard")
    usual = "quick" if usual in ("standard", "paper") and not on_cuda else usual
    presets = {"quick": quick, "thorough": thorough, "standard": standard, "paper": paper}
    settings = presets[checked("preset", preset or usual, Preset)]()
    if on_cuda:
        settings = settings.but(token_budget=32768)
    if given.get("method") == "full":
        own["start"] = "random"  # as Full-TTT is defined
    settings = settings.but(**own).but(**given)
    if settings.method == "full" and settings.starts > 1:
        raise RulevecError("starts needs an embedding stage; use the method embed or two-step")
    if settings.start == "search" and (settings.method == "full" or settings.depth > 1):
        raise RulevecError("start=search needs an embedding stage, and a depth of 1")
    return settings

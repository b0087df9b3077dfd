"""Every setting of test-time training, and the presets."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from rulevec.config.fields import (
    check_names,
    check_one_length,
    checked,
    cleared_lengths,
    option,
    validate,
)
from rulevec.errors import RulevecError

Method = Literal["embed", "full", "two-step", "auto"]
Preset = Literal["quick", "standard", "paper"]
Optimiser = Literal["adam", "sgd"]
Voters = Literal["both", "last"]
Start = Literal["mean", "random"]

ADDED = {"sure": 0.5, "voters": "last"}
"""The settings that a stored run may lack, each at the value under which nothing differs."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the `quick` preset."""

    method: Method = option("two-step", "What is trained at test time.")
    seed: int = option(0, "Seed of every random choice.")
    variants: int = option(1, "Variants of a task, each with its own embedding.", 1, 1000)
    views: int = option(8, "Placements that vote, for each variant.", 1, 1000)
    voters: Voters = option("both", "Of two stages, whose views vote.")
    dropout: float = option(0.0, "Dropout while fitting.", 0, 0.9)
    foreground: float = option(1.0, "Weight in the loss of cells that are not black.", 1e-6)
    warmup: float = option(0.1, "Share of a stage before its rate peaks.", 0, 1)

    start: Start = option("mean", "An embedding's first value: the training mean, or noise.")
    starts: int = option(1, "Breadth: embeddings tried; the best-fitting is kept.", 1, 8)
    depth: int = option(1, "Depth: embeddings applied one after the other.", 1, 2)

    embed_steps: int = option(40, "Embedding stage: steps.")
    embed_epochs: int = option(0, "Embedding stage: passes, in place of steps.")
    embed_batch: int = option(1, "Embedding stage: pairs a step, for each embedding.", 1, 4096)
    embed_optimiser: Optimiser = option("adam", "Embedding stage: how a gradient becomes a step.")
    embed_rate: float = option(0.4, "Embedding stage: peak rate, in spreads.")
    embed_decay: float = option(0.2, "Embedding stage: pull back to the first value.")
    embed_noise: float = option(0.6, "Embedding stage: noise on the embedding, in spreads.")
    embed_scale: int = option(2, "Embedding stage and its views: largest scale; 0 for any.")

    backbone_steps: int = option(40, "Backbone stage: steps.")
    backbone_epochs: int = option(0, "Backbone stage: passes, in place of steps.")
    backbone_batch: int = option(3, "Backbone stage: pairs a step, over all variants.", 1, 4096)
    backbone_rate: float = option(1.5e-4, "Backbone stage: peak rate.")
    backbone_decay: float = option(0.0, "Backbone stage: weight decay.")
    backbone_clip: float = option(1.0, "Backbone stage: largest gradient norm.", 1e-6)
    backbone_scale: int = option(0, "Backbone stage and its views: largest scale; 0 for any.")

    sure: float = option(0.5, "auto: the confidence that spares the backbone stage.", 0, 1)
    token_budget: int = option(2048, "Tokens in one pass; lower it to save memory.", 1)

    def __post_init__(self) -> None:
        validate(self)
        check_one_length(self, "embed_")
        check_one_length(self, "backbone_")
        if self.method == "full" and self.starts > 1:
            raise RulevecError("starts needs an embedding stage; use the method embed or two-step")


def quick() -> Settings:
    """Seconds a task on a laptop."""
    return Settings()


def standard() -> Settings:
    """More variants and steps, for a GPU. It has not been tuned."""
    return Settings(
        variants=6,
        views=10,
        embed_scale=0,
        embed_steps=80,
        embed_batch=2,
        backbone_steps=300,
        backbone_batch=16,
    )


def paper() -> Settings:
    """VARC's recipe. The paper gives no rate for the embedding stage, so that one is ours."""
    return Settings(
        variants=51,
        views=10,
        embed_scale=0,
        voters="last",
        dropout=0.1,
        start="random",
        embed_steps=0,
        embed_epochs=100,
        embed_batch=8,
        embed_rate=0.2,
        embed_decay=0.0,
        embed_noise=0.0,
        backbone_steps=0,
        backbone_epochs=100,
        backbone_batch=8,
        backbone_rate=3e-4,
    )


def resolve(preset: Preset | None, device: str, **overrides: Any) -> Settings:
    """Lay `overrides` over a preset: by default `standard` on CUDA and `quick` elsewhere."""
    name = checked("preset", preset or ("standard" if device == "cuda" else "quick"), Preset)
    check_names(Settings, overrides)
    implied: dict[str, Any] = {"token_budget": 32768} if device == "cuda" else {}
    if overrides.get("method") == "full":
        implied["start"] = "random"  # as Full-TTT is defined
    implied |= cleared_lengths(overrides, "embed_") | cleared_lengths(overrides, "backbone_")
    base = {"quick": quick, "standard": standard, "paper": paper}[name]()
    return replace(base, **(implied | overrides))

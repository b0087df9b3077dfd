"""Every setting of test-time training, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from rulevec.arguments import expect
from rulevec.config.fields import (
    check_names,
    check_one_length,
    checked,
    cleared_lengths,
    in_range,
    option,
    validate,
)
from rulevec.errors import RulevecError

Method = Literal["embed", "full", "two-step", "auto"]
Preset = Literal["quick", "thorough", "standard", "paper"]
Optimiser = Literal["adam", "sgd"]
Voters = Literal["both", "last"]
Start = Literal["mean", "random"]
Order = Literal["given", "sorted"]

ADDED = {
    "sure": 0.5,
    "voters": "last",
    "order": "given",
    "backbone_stop": 0.0,
    "backbone_augment": 0.0,
    "plain_steps": 0,
}
"""The settings that a stored run may lack, each at the value under which nothing differs."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the `quick` preset."""

    method: Method = option("two-step", "What is trained at test time.")
    seed: int = option(0, "Seed of every random choice.")
    variants: int = option(1, "Variants of a task, each with its own embedding.", 1, 1000)
    views: int = option(8, "Placements that vote, for each variant.", 1, 1000)
    voters: Voters = option("both", "Of several stages, whose views vote.")
    order: Order = option("sorted", "Demonstrations: sort them, or keep the order given.")
    dropout: float = option(0.0, "Dropout while fitting.", 0, 0.9)
    foreground: float = option(1.0, "Weight in the loss of cells that are not black.", 1e-6)
    warmup: float = option(0.1, "Share of a stage in which the learning rate rises.", 0, 1)

    start: Start = option("mean", "An embedding's first value: the training mean, or noise.")
    starts: int = option(1, "Breadth: embeddings tried; the best-fitting is kept.", 1, 8)
    depth: int = option(1, "Depth: embeddings applied one after the other.", 1, 2)

    embed_steps: int = option(40, "Embedding stage: steps.", 0, 10**12)
    embed_epochs: int = option(0, "Embedding stage: epochs, in place of steps.", 0, 10**12)
    embed_batch: int = option(1, "Embedding stage: batch size, for each embedding.", 1, 4096)
    embed_optimiser: Optimiser = option("adam", "Embedding stage: the optimizer.")
    embed_rate: float = option(0.4, "Embedding stage: peak learning rate, in spreads.")
    embed_decay: float = option(0.2, "Embedding stage: weight decay, towards the start.")
    embed_noise: float = option(0.6, "Embedding stage: noise on the embedding, in spreads.")
    embed_scale: int = option(2, "Embedding stage and its views: largest scale; 0 for any.")

    backbone_steps: int = option(40, "Backbone stage: steps.", 0, 10**12)
    backbone_epochs: int = option(0, "Backbone stage: epochs, in place of steps.", 0, 10**12)
    backbone_batch: int = option(3, "Backbone stage: batch size, over all variants.", 1, 4096)
    backbone_rate: float = option(1.5e-4, "Backbone stage: peak learning rate.")
    backbone_decay: float = option(0.0, "Backbone stage: weight decay.")
    backbone_clip: float = option(1.0, "Backbone stage: largest gradient norm.", 1e-6)
    backbone_scale: int = option(0, "Backbone stage and its views: largest scale; 0 for any.")
    backbone_stop: float = option(0.0, "Backbone stage: it ends below this loss per changed cell.")
    backbone_augment: float = option(
        0.0, "Backbone stage: share of pairs turned and recoloured.", 0, 1
    )
    plain_steps: int = option(0, "Steps of a second backbone, never augmented.", 0, 10**12)

    sure: float = option(0.5, "auto: the confidence that spares the backbone stage.", 0, 1)
    token_budget: int = option(2048, "Tokens in a micro-batch; lower it to save memory.", 1)

    def __post_init__(self) -> None:
        validate(self)
        check_one_length(self, "embed_")
        check_one_length(self, "backbone_")
        if self.method == "full" and self.starts > 1:
            raise RulevecError("starts needs an embedding stage; use the method embed or two-step")
        if self.plain_steps and self.voters == "last" and self.method != "embed":
            raise RulevecError(
                "with voters last, only one of the two backbones would vote; "
                "set voters to both, or plain_steps to 0"
            )


def quick() -> Settings:
    """Seconds a task on a laptop."""
    return Settings()


def thorough() -> Settings:
    """Minutes a task on a laptop: one backbone learns augmented pairs, and another plain ones."""
    return Settings(
        views=16, backbone_steps=200, backbone_scale=2, backbone_augment=0.67, plain_steps=100
    )


def standard() -> Settings:
    """More variants and steps, for a GPU."""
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
    """VARC's recipe. The paper gives no optimizer for the embedding stage, so that one is ours."""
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


def resolve(
    preset: Preset | None,
    device: str,
    defaults: Mapping[str, Any] | None = None,
    /,
    **overrides: Any,
) -> Settings:
    """`overrides`, laid over a model's `defaults`, laid over a preset.

    Unless the caller names one, that is the model's or `standard` on CUDA. Elsewhere it is `quick`
    in place of a preset that is made for CUDA.
    """
    own = dict(defaults or {})
    usual = own.pop("preset", "standard")
    if device != "cuda" and usual in ("standard", "paper"):
        usual = "quick"
    presets = {"quick": quick, "thorough": thorough, "standard": standard, "paper": paper}
    settings = presets[checked("preset", preset or usual, Preset)]()
    implied: dict[str, Any] = {"token_budget": 32768} if device == "cuda" else {}
    if overrides.get("method") == "full":
        own["start"] = "random"  # as Full-TTT is defined
    for layer in (own, overrides):
        check_names(Settings, layer)
        implied |= cleared_lengths(layer, "embed_") | cleared_lengths(layer, "backbone_") | layer
    return replace(settings, **implied)


@dataclass(frozen=True, repr=False)
class _Follows:
    setting: str

    def __repr__(self) -> str:
        return f"<{self.setting}>"


def follows(setting: str) -> Any:
    """The default of a stage's field: whatever the preset, the model and the keywords make it."""
    return _Follows(setting)


def check_overrides(stage: Any) -> None:
    """Hold the fields that a stage was given to the types and ranges of their settings."""
    known = {each.name: each for each in fields(Settings)}
    for each in fields(stage):
        value = getattr(stage, each.name)
        if isinstance(value, _Follows):
            continue
        expect(each.name, value, each.type)
        if isinstance(each.default, _Follows) and not callable(value):
            value = in_range(each.name, value, known[each.default.setting])
            object.__setattr__(stage, each.name, value)


def fill_from(stage: Any, settings: Mapping[str, Any]) -> Any:
    """`stage`, with a value in each field that follows a setting."""
    values = {each.name: getattr(stage, each.name) for each in fields(stage)}
    open_fields = {name: v.setting for name, v in values.items() if isinstance(v, _Follows)}
    if not open_fields:
        return stage
    given = {name: value for name, value in values.items() if name not in open_fields}
    filled = {name: settings[setting] for name, setting in open_fields.items()}
    stage = replace(stage, **filled | cleared_lengths(given) | given)
    if "steps" in values:
        check_one_length(stage)
    return stage

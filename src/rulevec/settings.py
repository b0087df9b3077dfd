"""Every setting of test-time training, and the presets. A field is a flag and a keyword alike."""

import difflib
import math
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

from rulevec.errors import RulevecError

Method = Literal["embed", "full", "two-step"]
Preset = Literal["quick", "standard", "paper"]
Start = Literal["mean", "random"]


def _setting(default: Any, help: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the `quick` preset."""

    method: Method = _setting("two-step", "What is trained at test time.")
    seed: int = _setting(0, "Seed of every random choice.")
    variants: int = _setting(1, "Variants of a task, each with its own embedding.", 1, 1000)
    views: int = _setting(8, "Placements that vote, for each variant.", 1, 1000)
    max_scale: int = _setting(2, "Largest scale of a placement; 0 for all that fit.")
    dropout: float = _setting(0.0, "Dropout while fitting.", 0, 0.9)
    warmup: float = _setting(0.1, "Share of a stage before its rate peaks.", 0, 1)

    start: Start = _setting("mean", "An embedding's first value: the training mean, or noise.")
    starts: int = _setting(1, "Breadth: embeddings tried; the best-fitting is kept.", 1, 8)
    depth: int = _setting(1, "Depth: embeddings applied one after the other.", 1, 2)

    embed_steps: int = _setting(40, "Embedding stage: steps.")
    embed_epochs: int = _setting(0, "Embedding stage: passes, in place of steps.")
    embed_batch: int = _setting(1, "Embedding stage: pairs a step, for each embedding.", 1, 4096)
    embed_rate: float = _setting(0.4, "Embedding stage: peak rate, in spreads.")
    embed_decay: float = _setting(0.2, "Embedding stage: pull back to the first value.")
    embed_noise: float = _setting(0.6, "Embedding stage: noise on the embedding, in spreads.")

    backbone_steps: int = _setting(40, "Backbone stage: steps.")
    backbone_epochs: int = _setting(0, "Backbone stage: passes, in place of steps.")
    backbone_batch: int = _setting(3, "Backbone stage: pairs a step, over all variants.", 1, 4096)
    backbone_rate: float = _setting(1e-4, "Backbone stage: peak rate.")
    backbone_decay: float = _setting(0.0, "Backbone stage: weight decay.")
    backbone_clip: float = _setting(1.0, "Backbone stage: largest gradient norm.", 1e-6)

    token_budget: int = _setting(2048, "Tokens in one pass; lower it to save memory.", 1)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _checked(setting.name, getattr(self, setting.name), setting.type)
            low, high = setting.metadata["range"]
            if not isinstance(value, str) and not (low <= value <= high and math.isfinite(value)):
                bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise RulevecError(f"{setting.name} must be {bounds}, not {value}")
            object.__setattr__(self, setting.name, value)
        for stage in ("embed", "backbone"):
            if bool(getattr(self, f"{stage}_steps")) == bool(getattr(self, f"{stage}_epochs")):
                raise RulevecError(
                    f"exactly one of {stage}_steps and {stage}_epochs must be above 0"
                )
        if self.method == "full" and self.starts > 1:
            raise RulevecError("starts needs an embedding stage; use the method embed or two-step")


def _checked(name: str, value: Any, kind: Any) -> Any:
    """`value` as a plain str, int or float, so that NumPy's numbers store and seed alike."""
    if choices := get_args(kind):
        if value not in choices:
            raise RulevecError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return value
    if isinstance(value, bool) or not isinstance(value, Integral if kind is int else Real):
        raise RulevecError(f"{name} must be a {'whole ' * (kind is int)}number, not {value!r}")
    return kind(value)


def quick() -> Settings:
    """Seconds a task on a laptop."""
    return Settings()


def standard() -> Settings:
    """Seconds a task on a GPU."""
    return Settings(
        variants=6,
        views=10,
        max_scale=0,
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
        max_scale=0,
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
    """Lay `overrides` over a preset: by default `quick` on a CPU and `standard` on a GPU."""
    name = _checked("preset", preset or ("quick" if device == "cpu" else "standard"), Preset)
    known = [setting.name for setting in fields(Settings)]
    if unknown := overrides.keys() - known:
        close = difflib.get_close_matches(min(unknown), known, n=1, cutoff=0)
        raise RulevecError(f"unknown setting {min(unknown)!r}; did you mean {close[0]!r}?")
    implied: dict[str, Any] = {"token_budget": 32768} if device == "cuda" else {}
    if overrides.get("method") == "full":
        implied["start"] = "random"  # as Full-TTT is defined
    for stage in ("embed", "backbone"):
        lengths = (f"{stage}_steps", f"{stage}_epochs")
        if any(overrides.get(length) for length in lengths):
            implied |= dict.fromkeys(lengths, 0)
    base = {"quick": quick, "standard": standard, "paper": paper}[name]()
    return replace(base, **(implied | overrides))

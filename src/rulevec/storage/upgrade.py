"""What earlier releases stored, brought to the shape that this one reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rulevec.errors import RulevecError
from rulevec.storage.formats import Content

# Settings that older files lack, each with the value that gives the behaviour of that time.
_ADDED_SETTINGS = {
    "sure": 0.5,
    "voters": "last",
    "order": "given",
    "backbone_augment": 0.0,
    "backbone_tokens": 0,
    "backbone_optimiser": "adamw",
    "turned_views": 0,
}
# Settings that no longer exist, each with the value that gives today's behaviour.
_REMOVED_SETTINGS = {
    "warmup": 0.1,
    "backbone_stop": 0,
    "reach": 0,
    "second_length": 0,
    "plain_steps": 0,
}
# The presets changed these when they began to state a stage's length in tokens.
_CHANGED_IN_PRESETS = {"backbone_steps", "backbone_epochs", "backbone_scale", "views", "sure"}
_ADDED_TO_RECIPES = {"fitting": "none"}

# Before version 3 of a result there were only these stages, so a name says what one trained.
_STAGES = {
    "embedding": ("embed", ["embeddings"]),
    "backbone": ("backbone", ["backbone"]),
    "joint": ("backbone", ["embeddings", "backbone"]),
}


def settings(stored: Mapping[str, Any]) -> Content:
    """Add the settings that are missing, and drop the removed ones where they had no effect.

    What had an effect that no setting gives today stays, and `check_resumable` refuses it.
    """
    found = {**stored, **{name: x for name, x in _ADDED_SETTINGS.items() if name not in stored}}
    if not _is_of_0_3_or_older(stored):
        return found
    trains_backbone, share = found["method"] != "embed", found["backbone_augment"]
    if found["turned_views"] and share == 0.67:  # this share was raised to 1 part of the way
        found["backbone_augment"] = 1.0
    elif trains_backbone and share:
        found["augmentation"] = "by an earlier schedule"
    if trains_backbone and found["turned_views"]:
        found["ranking"] = "by a vote on each cell"
    had_effect = {"warmup": True, "reach": found["method"] == "auto" and found["backbone_tokens"]}
    for name, neutral in _REMOVED_SETTINGS.items():
        if found.get(name) == neutral or not had_effect.get(name, trains_backbone):
            found.pop(name, None)
    return found


def check_resumable(folder: Path, settings: Mapping[str, Any], *, answers: bool = True) -> None:
    """Refuse to add to work whose upgraded `settings` this version cannot follow."""
    names = [*_REMOVED_SETTINGS, "augmentation", *(["ranking"] if answers else [])]
    if gone := [f"{name} {settings[name]}" for name in names if name in settings]:
        raise RulevecError(
            f"{folder} was started with {', '.join(gone)}, which this version no longer has; "
            "finish it with the version that started it, or choose another folder"
        )


def settings_to_resume(stored: Content) -> Content:
    """Pick the stored settings that its command could not state, or whose defaults have changed."""
    kept = (_ADDED_SETTINGS.keys() - stored.keys()) | {"order"}
    if _is_of_0_3_or_older(stored):
        kept.add("backbone_augment")
        if "backbone_tokens" not in stored:
            kept |= _CHANGED_IN_PRESETS
        if "reach" not in stored and stored["method"] == "two-step":  # it was every preset's
            kept.add("method")
    return {name: settings(stored)[name] for name in kept}


def _is_of_0_3_or_older(stored: Mapping[str, Any]) -> bool:
    """Every one of those releases stored a `warmup`. Upgraded settings have none, or a note."""
    return "warmup" in stored and stored.keys().isdisjoint(("augmentation", "ranking"))


def precision_to_resume(stored: Content) -> str:
    """Name the precision for a CPU. Before it was stored, a CPU always computed in float32."""
    return "bfloat16" if stored.get("precision") == "bfloat16" else "float32"


def recipe_to_resume(stored: Content) -> Content:
    return {name: value for name, value in _ADDED_TO_RECIPES.items() if name not in stored}


def model(data: Content) -> Content:
    """Version 2 added fitting defaults, version 3 the backbone's hash, and 4 the calibration."""
    defaults = {k: x for k, x in data.get("defaults", {}).items() if k not in _REMOVED_SETTINGS}
    return {"backbone": None, "calibration": {}} | data | {"defaults": defaults}


def run(data: Content) -> Content:
    """In version 1, a model's defaults played no part. Until 4, only one model was calibrated."""
    added = {"custom": {}, "uses_defaults": data["version"] > 1}
    added["calibrated"] = data["model"] == "arc1-10m"
    return added | data | {"settings": settings(data["settings"])}


def finding(data: Content) -> Content:
    """Before version 4, no known rule was run, and `known` meant what `reachable` does now."""
    if data["version"] > 3 or data["explanation"]["verdict"] != "known":
        return data
    return data | {"explanation": data["explanation"] | {"verdict": "reachable"}}


def result(data: Content, settings: Mapping[str, Any]) -> Content:
    """Version 3 added the stages' records."""
    if data["version"] > 2:
        return data
    stages, left_out = [], 0
    for name, curve in data["losses"].items():
        prefix, trained = _STAGES[name]
        stages.append({"name": name, "trained": trained, "max_scale": settings[f"{prefix}_scale"]})
        left_out += max(0, settings[f"{prefix}_steps"] - len(curve))
    return data | {"stages": stages, "steps_left_out": left_out}

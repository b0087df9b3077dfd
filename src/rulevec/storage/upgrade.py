"""What earlier releases stored, brought to the shape that this one reads.

A setting that a file lacks counts as the value under which nothing differs.
"""

from collections.abc import Mapping
from typing import Any

from rulevec.storage.formats import Content

_ADDED_SETTINGS = {
    "sure": 0.5,
    "voters": "last",
    "order": "given",
    "backbone_stop": 0.0,
    "backbone_augment": 0.0,
    "plain_steps": 0,
    "backbone_tokens": 0,
    "backbone_optimiser": "adamw",
    "turned_views": 0,
    "second_length": 0.0,
    "reach": 0.0,
}
# The presets changed these when a length in tokens came.
_OF_THE_PRESETS = {"backbone_steps", "backbone_epochs", "backbone_scale", "backbone_augment"}
_OF_THE_PRESETS |= {"plain_steps", "views", "sure"}
_ADDED_TO_RECIPES = {"fitting": "none", "derived": 0}

# Before version 3 of a result there were only these stages, so a name says what one did.
_STAGES = {
    "embedding": ("embed", ["embeddings"]),
    "backbone": ("backbone", ["backbone"]),
    "joint": ("backbone", ["embeddings", "backbone"]),
}


def settings(stored: Mapping[str, Any]) -> Content:
    return {**stored, **{name: x for name, x in _ADDED_SETTINGS.items() if name not in stored}}


def settings_to_resume(stored: Content) -> Content:
    """Those that its command could not yet state, and those whose defaults have changed."""
    kept = (_ADDED_SETTINGS.keys() - stored.keys()) | {"order"}
    kept |= set() if "backbone_tokens" in stored else _OF_THE_PRESETS
    if "reach" not in stored and stored["method"] == "two-step":  # the default of its day
        kept.add("method")
    return {name: settings(stored)[name] for name in kept}


def precision_to_resume(stored: Content) -> str:
    """On a CPU, which computed in float32 before the precision was stored, and has no float16."""
    return "bfloat16" if stored.get("precision") == "bfloat16" else "float32"


def recipe_to_resume(stored: Content) -> Content:
    return {name: value for name, value in _ADDED_TO_RECIPES.items() if name not in stored}


def model(data: Content) -> Content:
    """Version 1 has no fitting defaults, and before version 3 the backbone's hash is unstated."""
    return {"defaults": {}, "backbone": None} | data


def run(data: Content) -> Content:
    """In version 1, a model's fitting defaults played no part."""
    added = {"custom": {}, "behaviour": {}, "uses_defaults": data["version"] > 1}
    return added | data | {"settings": settings(data["settings"])}


def result(data: Content, settings: Mapping[str, Any]) -> Content:
    """Version 1 has no confidences either. Its reader works them out."""
    if data["version"] > 2:
        return data
    stages, left_out = [], 0
    for name, curve in data["losses"].items():
        prefix, trained = _STAGES[name]
        stages.append({"name": name, "trained": trained, "max_scale": settings[f"{prefix}_scale"]})
        left_out += max(0, settings[f"{prefix}_steps"] - len(curve))
    return data | {"stages": stages, "steps_left_out": left_out}


def manifest(data: Content) -> Content:
    """Of an audit or a reranking. Version 1 has no record of what a user's code computes."""
    return settings({"behaviour": {}} | data)


def judgements(data: Content) -> Content:
    """By task, from the one file of a reranking before version 3."""

    def judgement(entry: Content) -> Content:
        if data["version"] > 1:
            return entry
        return {"likelihoods": [[entry["attempt_2"], -1.0], [entry["attempt_1"], 0.0]], "own": []}

    return {id: list(map(judgement, entries)) for id, entries in data["done"].items()}

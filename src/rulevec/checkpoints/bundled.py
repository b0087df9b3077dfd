"""The models that come with the package. Finding one needs no torch."""

import json
from pathlib import Path
from typing import Any

DEFAULT = "taught-10m"
_MODELS = Path(__file__).parents[1] / "model"


def folders() -> dict[str, Path]:
    """Each bundled model's folder, by the name that the two share."""
    return {path.parent.name: path.parent for path in _MODELS.glob("*/model.json")}


def name_of(backbone: str) -> str | None:
    """The bundled model whose backbone has this hash, or a hash that begins so."""
    hashes = {name: _manifest(folder)["backbone"] for name, folder in folders().items()}
    return next(
        (name for name, own in hashes.items() if backbone and own.startswith(backbone)), None
    )


def calibration_of(backbone: str | None) -> dict[str, Any]:
    """What was fitted to a bundled backbone, for copies that were saved without it."""
    name = name_of(backbone or "")
    return dict(_manifest(folders()[name])["calibration"]) if name else {}


def _manifest(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "model.json").read_bytes()))

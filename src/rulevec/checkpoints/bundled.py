"""The models that come with the package. Finding one needs no torch."""

import json
from pathlib import Path

DEFAULT = "arc1-10m"
_MODELS = Path(__file__).parents[1] / "model"


def folders() -> dict[str, Path]:
    """Each bundled model's folder, by its name."""
    return {_manifest(path.parent)["name"]: path.parent for path in _MODELS.glob("*/model.json")}


def name_of(backbone: str) -> str | None:
    """The bundled model whose backbone has this hash, or a hash that begins so."""
    hashes = {name: _manifest(folder)["backbone"] for name, folder in folders().items()}
    return next(
        (name for name, own in hashes.items() if backbone and own.startswith(backbone)), None
    )


def _manifest(folder: Path) -> dict[str, str]:
    return dict(json.loads((folder / "model.json").read_bytes()))

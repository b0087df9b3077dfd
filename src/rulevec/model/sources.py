"""Finding a model: a bundled one, a folder, a VARC checkpoint, or one on the Hugging Face Hub."""

import os
from dataclasses import replace
from pathlib import Path

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.backend import in_default_modes
from rulevec.model.checkpoint import MANIFEST, read_folder
from rulevec.model.devices import move, pick_device
from rulevec.model.hub import fetch
from rulevec.model.model import Model
from rulevec.model.varc import OFFICIAL, read_varc

BUNDLED = Path(__file__).parent / "default"


@public
@in_default_modes
def load_model(source: str | os.PathLike[str] | None = None, *, device: str = "auto") -> Model:
    """Load the bundled model, `varc`, a model folder, a VARC `.pt` file, or one on the Hub.

    That last is `hf:OWNER/REPO[@REVISION][/FILE]`. A model folder wins over a name.
    """
    target, model = pick_device(device), _read(source)
    move(model.backbone, target)
    return replace(model, asked_device=device)


def load_bundled(backbone: str) -> Model | None:
    """The bundled model with this backbone, if there is one."""
    model = load_model()
    return model if model.embeddings.backbone == backbone else None


def _read(source: str | os.PathLike[str] | None) -> Model:
    if isinstance(source, str) and source.startswith("hf:"):
        path = fetch(source)
        try:
            return _read(path)
        except RulevecError:  # the Hub's cache would keep a corrupt download for ever
            return _read(fetch(source, again=True))
    if source == "varc" and not _is_model_folder("varc"):
        return replace(_read(OFFICIAL), name="varc", defaults={"preset": "paper"})
    if source is None or (source == "default" and not _is_model_folder("default")):
        source = BUNDLED
    path = Path(source).expanduser()
    if not os.path.exists(path):
        raise RulevecError(
            f"no model at {path}; give a model folder, a VARC .pt file, varc or hf:OWNER/REPO"
        )
    return read_folder(path) if path.is_dir() else read_varc(path)


def _is_model_folder(name: str) -> bool:
    return os.path.isfile(Path(name, MANIFEST))

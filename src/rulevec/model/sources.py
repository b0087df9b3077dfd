"""Finding a model: the bundled one, a folder, a VARC checkpoint, or one on Hugging Face."""

import os
from pathlib import Path
from urllib.parse import quote

from rulevec.errors import RulevecError
from rulevec.model.checkpoint import read_folder
from rulevec.model.devices import pick_device
from rulevec.model.model import Model
from rulevec.model.varc import read_varc
from rulevec.storage.downloads import cache_folder, download

BUNDLED = Path(__file__).parent / "default"


def load_model(source: str | os.PathLike[str] | None = None, *, device: str = "auto") -> Model:
    """Load the bundled model, a model folder, a VARC `.pt` file, or `hf:OWNER/REPO/FILE`."""
    target = pick_device(device)
    if isinstance(source, str) and source.startswith("hf:"):
        source = _download(source)
    path = BUNDLED if source is None else Path(source).expanduser()
    if not os.path.exists(path):
        raise RulevecError(
            f"no model at {path}; give a model folder, a VARC .pt file or hf:OWNER/REPO/FILE"
        )
    model = read_folder(path) if path.is_dir() else read_varc(path)
    model.backbone.to(target)
    return model


def _download(source: str) -> Path:
    parts = source.removeprefix("hf:").split("/")
    if len(parts) < 3 or any(part in ("", ".", "..") or "\\" in part for part in parts):
        raise RulevecError(f"{source!r} is not of the form hf:OWNER/REPO/FILE")
    owner, repository, *file = parts
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    url = f"{endpoint}/{quote('/'.join([owner, repository, 'resolve', 'main', *file]))}"
    remedy = "check the name, or fetch it another way and give its path"
    return download(url, cache_folder().joinpath("hf", *parts), remedy)

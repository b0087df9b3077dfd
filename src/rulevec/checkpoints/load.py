"""Finding a model: a bundled one, a folder, a VARC checkpoint, or one on the Hugging Face Hub."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from torch import nn

from rulevec.arguments import public
from rulevec.checkpoints import bundled
from rulevec.checkpoints.folder import MODEL_FILE, OPTIONAL, WEIGHTS, read_folder
from rulevec.checkpoints.varc import OFFICIAL, read_varc
from rulevec.engine.devices import move, pick_device
from rulevec.errors import RulevecError, first_line
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model

FORM = "hf:OWNER/REPO[@REVISION][/FILE]"
_PICKLES = (".pt", ".pth")


@public
@in_default_modes
def load_model(
    source: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    backbone: nn.Module | None = None,
) -> Model:
    """Load a bundled model by name, `varc`, a model folder, a VARC `.pt` file, or one on the Hub.

    That last is `hf:OWNER/REPO[@REVISION][/FILE]`. A model folder wins over a name. One that was
    trained with your own backbone needs a new module as `backbone`, which gets its weights.
    """
    target, model = pick_device(device), _read(source, backbone)
    if backbone is not None and model.backbone is not backbone:
        raise RulevecError(f"{source} has rulevec's own backbone; leave backbone out")
    move(model.backbone, target)
    return replace(model, asked_device=device)


def _read(source: str | os.PathLike[str] | None, backbone: nn.Module | None = None) -> Model:
    if isinstance(source, str) and source.startswith("hf:"):
        path = fetch(source)
        try:
            return _read(path, backbone)
        except RulevecError:  # the Hub's cache would keep a corrupt download for ever
            return _read(fetch(source, again=True), backbone)
    if source == "varc" and not _is_model_folder("varc"):
        return replace(_read(OFFICIAL), name="varc", defaults={"preset": "paper"})
    names = bundled.folders()
    names["default"] = names[bundled.DEFAULT]
    if source is None:
        source = names["default"]
    elif isinstance(source, str) and source in names and not _is_model_folder(source):
        source = names[source]
    path = Path(source).expanduser()
    if not os.path.exists(path):
        raise RulevecError(
            f"no model at {path}; give a model folder, a VARC .pt file, varc or hf:OWNER/REPO, or "
            f"a bundled model: {', '.join(sorted(bundled.folders()))}"
        )
    return read_folder(path, backbone) if path.is_dir() else read_varc(path)


def _is_model_folder(name: str) -> bool:
    return os.path.isfile(Path(name, MODEL_FILE))


def fetch(source: str, *, again: bool = False) -> Path:
    """The file, or the model folder, in the Hub's cache. A `/` in a revision is written `%2F`.

    With `again`, what the cache holds is downloaded anew.
    """
    import huggingface_hub as hub  # slow to import, and seldom needed
    from huggingface_hub import errors

    parts = source.removeprefix("hf:").split("/")
    if len(parts) < 2 or any(part in ("", ".", "..") or "\\" in part for part in parts):
        raise RulevecError(f"{source!r} is not of the form {FORM}")
    name, _, revision = parts[1].partition("@")
    repository, inner = f"{parts[0]}/{name}", PurePosixPath(*parts[2:])

    def download(file: PurePosixPath) -> Path:
        get = partial(
            hub.hf_hub_download, endpoint=os.environ.get("HF_ENDPOINT"), force_download=again
        )
        return Path(get(repository, str(file), revision=unquote(revision) or None))

    def optional(file: PurePosixPath) -> Path | None:
        """Download a file, or return None if the Hub has ever said that it does not exist."""
        try:
            return download(file)
        except errors.LocalEntryNotFoundError:  # it gave no answer
            at = unquote(revision) or None
            known = hub.try_to_load_from_cache(repository, str(file), revision=at)
            if known is not hub._CACHED_NO_EXIST:
                raise
        except errors.EntryNotFoundError:
            pass
        return None

    try:
        manifest = optional(inner / MODEL_FILE) if inner.suffix not in _PICKLES else None
        if manifest is None:
            return download(inner if parts[2:] else inner / MODEL_FILE)
        # The cache keeps a folder for each commit, and all files must come from the same one.
        revision = manifest.parents[len(inner.parts)].name
        download(inner / WEIGHTS)
        for file in OPTIONAL:
            optional(inner / file)
        return manifest.parent
    except errors.HFValidationError as error:
        raise RulevecError(f"{source!r} is not of the form {FORM}") from error
    except Exception as error:  # the library's own, the system's, and those of its HTTP client
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        cause = first_line(error) if response is None else f"HTTP {response.status_code}"
        raise RulevecError(
            f"cannot download {source} ({cause}); check the name, the connection and HF_TOKEN, or "
            "fetch it another way and give its path"
        ) from error

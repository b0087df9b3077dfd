"""Checkpoints and model folders on the Hugging Face Hub."""

import os
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from rulevec.errors import RulevecError, first_line
from rulevec.model import checkpoint
from rulevec.storage.downloads import cache_folder

FORM = "hf:OWNER/REPO[@REVISION][/FILE]"
_PICKLES = (".pt", ".pth")


def fetch(source: str) -> Path:
    """The file, or the model folder, in the Hub's cache. A `/` in a revision is written `%2F`."""
    from huggingface_hub import errors, hf_hub_download  # slow to import, and seldom needed

    parts = source.removeprefix("hf:").split("/")
    if len(parts) < 2 or any(part in ("", ".", "..") or "\\" in part for part in parts):
        raise RulevecError(f"{source!r} is not of the form {FORM}")
    if os.path.isfile(kept := cache_folder().joinpath("hf", *parts)):
        return kept  # where rulevec 0.1 put its downloads
    name, _, revision = parts[1].partition("@")
    inner = PurePosixPath(*parts[2:])

    def download(file: PurePosixPath) -> Path:
        at, endpoint = unquote(revision) or None, os.environ.get("HF_ENDPOINT")
        return Path(
            hf_hub_download(f"{parts[0]}/{name}", str(file), revision=at, endpoint=endpoint)
        )

    def optional(file: PurePosixPath) -> Path | None:
        try:
            return download(file)
        except errors.EntryNotFoundError:
            return None

    try:
        manifest = optional(inner / checkpoint.MANIFEST) if inner.suffix not in _PICKLES else None
        if manifest is None:
            return download(inner if parts[2:] else inner / checkpoint.MANIFEST)
        # The cache keeps a folder for each commit, and all files must come from the same one.
        revision = manifest.parents[len(inner.parts)].name
        download(inner / checkpoint.WEIGHTS)
        for file in checkpoint.OPTIONAL:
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

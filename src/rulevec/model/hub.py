"""Checkpoints and model folders on the Hugging Face Hub."""

import os
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from rulevec.errors import RulevecError, first_line
from rulevec.model import checkpoint

FORM = "hf:OWNER/REPO[@REVISION][/FILE]"
_PICKLES = (".pt", ".pth")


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
        at, endpoint = unquote(revision) or None, os.environ.get("HF_ENDPOINT")
        return Path(
            hub.hf_hub_download(
                repository, str(file), revision=at, endpoint=endpoint, force_download=again
            )
        )

    def optional(file: PurePosixPath) -> Path | None:
        """None only if the Hub has said that there is no such file, now or earlier."""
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

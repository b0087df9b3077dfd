"""The cache folder, and fetching a file into it."""

import os
from pathlib import Path

from rulevec.errors import RulevecError

LAST_USED = ".used"
"""An empty file in each spare folder, which is written again whenever a command takes it up."""


def cache_folder() -> Path:
    import pooch  # slow to import, and seldom needed

    return Path(os.environ.get("RULEVEC_CACHE") or pooch.os_cache("rulevec"))


def is_spare(folder: str | os.PathLike[str]) -> bool:
    """Whether rulevec chose this folder in the cache, because the user named none."""
    return Path(folder, LAST_USED).is_file()


def download(url: str, path: Path, remedy: str) -> Path:
    """Fetch `url` to `path`, whole or not at all, unless it is there already."""
    import pooch

    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True  # the library does not print
    try:
        return Path(pooch.retrieve(url, known_hash=None, fname=path.name, path=path.parent))
    except OSError as error:  # the errors of `requests` are among these
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise RulevecError(f"cannot download {url} ({cause}); {remedy}") from error
    finally:
        logger.disabled = was_disabled

"""Folders of resumable work. One command uses each at a time, and only with the same settings."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from rulevec.errors import RulevecError
from rulevec.storage.cache import is_spare
from rulevec.storage.files import explained


@contextmanager
def claimed(folder: Path, manifest: str) -> Iterator[None]:
    """Lock a folder that is new, empty, or holds `manifest`. Anyone else's files are left alone."""
    with explained("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        is_ours = (folder / manifest).exists() or is_spare(folder)
        if not is_ours and any(folder.glob("[!.]*")):
            raise RulevecError(f"{folder} holds other files and no {manifest}; choose a new folder")
    with locked(folder):
        yield


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with explained("write", folder):
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
            except filelock.Timeout as error:
                raise RulevecError(f"{folder} is in use by another command; wait for it") from error
        yield


def check_same(
    folder: Path,
    found: Mapping[str, Any],
    wanted: Mapping[str, Any],
    free: Collection[str] = (),
    remedy: str = "use the same settings to resume it, or choose another folder",
) -> None:
    differences = [
        f"{name} {found.get(name)} (now {value})"
        for name, value in wanted.items()
        if name not in free and found.get(name) != value
    ]
    if differences:
        raise RulevecError(f"{folder} was started with {', '.join(differences)}; {remedy}")


def check_code(
    folder: Path,
    found: Mapping[str, str],
    wanted: Mapping[str, str],
    remedy: str = "choose another folder",
) -> None:
    """Refuse to go on unless the user's own parts are known to be those that the work began with.

    Earlier releases recorded a shorter hash, which did not cover the whole of the code.
    """
    for name in sorted((found.keys() | wanted.keys()) - {"on_step"}):
        before, now = found.get(name), wanted.get(name)
        if before is None:
            cause = f"with no record of your custom {name}"
        elif name != "start" and not re.search(r" [0-9a-f]{16}$", before):
            cause = f"by an earlier rulevec, whose record of your custom {name} cannot be compared"
        elif before != now:
            cause = f"with the custom {name} {before} (now {now})"
        else:
            continue
        raise RulevecError(f"{folder} was started {cause}; {remedy}")

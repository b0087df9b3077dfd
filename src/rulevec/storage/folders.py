"""Folders of long work: one command at a time, and resumed only with the same settings."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from rulevec.errors import RulevecError
from rulevec.storage.files import explained


@contextmanager
def claimed(folder: Path, manifest: str) -> Iterator[None]:
    """Lock a folder that is new, empty, or holds `manifest`. Anyone else's files are left alone."""
    with ExitStack() as stack:
        with explained("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / manifest).exists() and any(folder.glob("[!.]*")):
                raise RulevecError(
                    f"{folder} holds other files and no {manifest}; choose a new folder"
                )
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

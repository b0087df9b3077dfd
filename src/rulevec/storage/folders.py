"""Folders of long work: one command at a time, and resumed only with the same settings."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from rulevec.errors import RulevecError
from rulevec.storage.files import explained

Behaviour = dict[str, float]
"""Named figures of what a user's own loss, optimizer and stages do. Empty if there are none."""

_ROUNDING = 3e-4  # ten times what other kernels and numbers of threads were seen to change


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


def check_behaviour(
    folder: Path, found: Behaviour, wanted: Behaviour, remedy: str = "choose another folder"
) -> None:
    """Refuse a user's code that does not do what it did. Processors differ in their rounding."""
    if found.keys() != wanted.keys() or not all(
        math.isclose(found[name], wanted[name], rel_tol=_ROUNDING) for name in found
    ):
        cause = "computes something else" if found else "it has no record of"
        raise RulevecError(f"{folder} was started with code of yours that {cause}; {remedy}")

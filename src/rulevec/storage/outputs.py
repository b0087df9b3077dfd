"""An output replaces only an earlier output of its kind: never an input, nor any other file."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from rulevec.errors import RulevecError
from rulevec.storage.files import explained


def check_not_input(out: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Under whatever names: a link counts as what it leads to."""
    sources = filter(os.path.exists, map(os.path.expanduser, inputs))
    if os.path.exists(out) and any(os.path.samefile(source, out) for source in sources):
        raise RulevecError(f"{out} is an input, which would be lost; choose another --out")


def check_replaceable(path: Path, kind: str, is_one: Callable[[Path], bool]) -> None:
    """Refuse a file that holds something else than `kind`. Where `is_one` fails, it does."""
    with explained("write", path):
        if not os.path.isfile(path) or not path.stat().st_size:
            return
    try:
        if is_one(path):
            return
    except Exception:  # a reader that meets another format can raise nearly anything
        pass
    raise RulevecError(f"{path} exists and is not {kind}; choose another name, or delete it")


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)

"""Reading a file within limits, and writing one whole or not at all."""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from rulevec.errors import RulevecError

MAX_FILE_BYTES = 256 * 2**20
MAX_ITEMS = 8_000_000
"""The most lists and strings in a file. Each can take 30 times its 2 bytes once it is read."""


@contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    """Turn the operating system's refusals into errors for the user."""
    try:
        yield
    except OSError as error:
        raise RulevecError(f"cannot {action} {path}: {error.strerror or error}") from error


def check_size(size: int, where: str) -> None:
    if size > MAX_FILE_BYTES:
        raise RulevecError(
            f"{where}: {size:,} bytes is over the limit of {MAX_FILE_BYTES >> 20} MiB; split it"
        )


def read_bytes(path: Path) -> bytes:
    with explained("read", path):
        check_size(path.stat().st_size, str(path))
        return fetched(path.read_bytes(), path)


def fetched(data: bytes, path: PurePath) -> bytes:
    """A clone that was made without Git LFS has small stand-ins for its large files."""
    if data.startswith(b"version https://git-lfs."):
        raise RulevecError(f"{path} is only a pointer of Git LFS; run `git lfs pull` in its clone")
    return data


def decode(data: bytes, where: str) -> str:
    """Decode UTF-8, -16 or -32, with or without a byte order mark, as `json.loads` does."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise RulevecError(f"{where}: not UTF-8 text; save it as UTF-8") from error


def check_items(text: str, where: str, *, lines: bool = False) -> None:
    count = text.count("[") + text.count("{") + text.count('"') // 2
    if lines:
        count += max(text.count("\n"), text.count("\r"))
    if count > MAX_ITEMS:
        raise RulevecError(
            f"{where}: {count:,} rows, lists and texts is over the limit of {MAX_ITEMS:,}; split it"
        )


def parse_json(text: str, where: str, *, first_line: int = 1) -> Any:
    check_items(text, where)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        cause = "the text ends too early" if error.pos >= len(error.doc.rstrip()) else error.msg
        if text[error.pos : error.pos + 1] == "'":
            cause = "single quotes are Python's and not JSON; write the file with json.dump"
        raise RulevecError(f"{where}: {place}: not valid JSON ({cause})") from error
    except MemoryError as error:
        raise RulevecError(f"{where}: too large for this machine's memory; split it") from error
    except RecursionError as error:
        raise RulevecError(f"{where}: the JSON is nested too deeply") from error
    except ValueError as error:
        raise RulevecError(f"{where}: {error}") from error


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers keep the last of two equal keys, which would lose a task without a word."""
    result: dict[str, Any] = {}
    for key, value in items:
        if key in result:
            raise ValueError(f"the key {key!r} appears twice in one object")
        result[key] = value
    return result


def read_json(path: Path) -> Any:
    return parse_json(decode(read_bytes(path), str(path)), str(path))


def write_bytes(path: Path, data: bytes) -> None:
    """Replace `path` atomically: a full disk or a kill leaves the old content."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with explained("write", path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            _replace(temporary, path)
        finally:
            with suppress(OSError):
                temporary.unlink()


def _replace(source: Path, target: Path) -> None:
    """Try for three seconds, as Windows refuses while a virus scanner has either file open."""
    for pause in (0.05, 0.1, 0.2, 0.4, 0.8, 1.6):
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    return os.replace(source, target)


def write_json(path: Path, data: Any, *, indent: int | None = None) -> None:
    write_bytes(path, json.dumps(data, indent=indent, allow_nan=False).encode() + b"\n")


def remove(path: Path) -> None:
    with explained("remove", path):
        path.unlink(missing_ok=True)


def check_not_input(out: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an output that is one of the inputs, also through a link."""
    sources = filter(os.path.exists, map(os.path.expanduser, inputs))
    if os.path.exists(out) and any(os.path.samefile(source, out) for source in sources):
        raise RulevecError(f"{out} is an input, which would be lost; choose another --out")


def check_replaceable(path: Path, kind: str, is_one: Callable[[Path], bool]) -> None:
    """Refuse to write over a file with content, unless `is_one` finds that it is of this `kind`."""
    with explained("write", path):
        if not os.path.isfile(path) or not path.stat().st_size:
            return
    with suppress(Exception):  # a reader that meets another format can raise nearly anything
        if is_one(path):
            return
    raise RulevecError(f"{path} exists and is not {kind}; choose another name, or delete it")


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)

"""Named arrays as one `.npz` file that declares its format and version."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rulevec.errors import RulevecError, at
from rulevec.storage.files import check_version, explained, write_bytes


def write_arrays(path: Path, name: str, version: int, **arrays: Any) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, format=name, version=version, **arrays)
    write_bytes(path, buffer.getvalue())


@contextmanager
def open_arrays(path: Path, name: str, version: int, remedy: str) -> Iterator[Mapping[str, Any]]:
    """An array that is missing or of the wrong kind is reported as damage, with the `remedy`."""
    try:
        with explained("read", path), np.load(path, allow_pickle=False) as data:
            check_version({k: data[k].item() for k in ("format", "version")}, path, name, version)
            with at(str(path)):
                yield data
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise RulevecError(f"{path}: not a whole {name} file; {remedy}") from error

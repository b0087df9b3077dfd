"""Files that state their format and version, and errors that say how to mend a damaged one."""

import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rulevec.errors import RulevecError
from rulevec.storage.files import decode, explained, parse_json, read_bytes, write_bytes, write_json

Content = dict[str, Any]

_WRONG_CONTENT = (LookupError, TypeError, ValueError, AttributeError, RulevecError)
_WRONG_BYTES = (
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    safetensors.SafetensorError,
)


@dataclass(frozen=True)
class Format:
    """A kind of stored file.

    Its readers are context managers, and report an error inside them as damage to the file.
    """

    name: str
    version: int
    remedy: str

    def stamped(self, content: Mapping[str, Any]) -> Content:
        return {"format": self.name, "version": self.version, **content}

    def write(self, path: Path, content: Mapping[str, Any], *, indent: int | None = None) -> None:
        write_json(path, self.stamped(content), indent=indent)

    def read(self, path: Path) -> AbstractContextManager[Content]:
        data = read_bytes(path)
        return self.opened(path, lambda: parse_json(decode(data, str(path)), str(path)))

    def write_arrays(self, path: Path, **arrays: Any) -> None:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **self.stamped(arrays))
        write_bytes(path, buffer.getvalue())

    def read_arrays(self, path: Path) -> AbstractContextManager[Content]:
        def load() -> Content:
            with np.load(path, allow_pickle=False) as file:
                return {name: x if x.ndim else x.item() for name, x in file.items()}

        return self.opened(path, load)

    def write_tensors(self, path: Path, about: Content, tensors: Content) -> None:
        metadata = {"about": json.dumps(self.stamped(about))}
        write_bytes(path, safetensors.numpy.save(tensors, metadata))

    def read_tensors(self, path: Path) -> AbstractContextManager[Content]:
        """Read the metadata, with the arrays under the key `tensors`."""

        def load() -> Content:
            with safetensors.safe_open(path, "np") as file:
                tensors = {name: file.get_tensor(name) for name in list(file.keys())}
                return dict(json.loads(file.metadata()["about"]), tensors=tensors)

        return self.opened(path, load)

    @contextmanager
    def opened(self, path: Path, load: Callable[[], Any]) -> Iterator[Content]:
        with self.intact(path):
            content = load()
        if not isinstance(content, dict) or content.get("format") != self.name:
            raise RulevecError(f"{path}: not a {self.name} file; {self.remedy}")
        if content.get("version") not in range(1, self.version + 1):
            raise RulevecError(
                f"{path}: format version {content.get('version')!r}, but this rulevec reads up to "
                f"{self.version}; upgrade rulevec"
            )
        with self.intact(path):
            yield content

    @contextmanager
    def intact(self, path: Path) -> Iterator[None]:
        with explained("read", path):
            try:
                yield
            except (*_WRONG_CONTENT, *_WRONG_BYTES) as error:
                cause = str(error).removeprefix(f"{path}: ")
                cause = f"it lacks {cause}" if isinstance(error, KeyError) else cause
                raise RulevecError(f"{path}: damaged ({cause:.100}); {self.remedy}") from error

"""The files at a path, whether it is one file, a folder or a zip."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath

from rulevec.errors import RulevecError
from rulevec.storage import files
from rulevec.storage.files import check_size, explained, fetched, read_bytes

Files = Mapping[PurePath, Callable[[], bytes]]
"""Maps each path to a function that reads it. A gzipped file is unpacked, and loses its `.gz`."""


@contextmanager
def files_at(path: Path, suffixes: Collection[str], within: str | None = None) -> Iterator[Files]:
    """Find the files with one of `suffixes` in a folder or a zip, or take a single file as it is.

    If some of them lie in a subfolder named `within`, the others are left out.
    """

    def wanted(names: Iterable[PurePath]) -> list[PurePath]:
        visible = (n for n in names if not any(p[0] == "." or p == "__MACOSX" for p in n.parts))
        found = [name for name in visible if without_gz(name).suffix.lower() in suffixes]
        return [name for name in found if within in name.parts] or found

    with explained("read", path):
        if path.is_dir():
            names = wanted(each.relative_to(path) for each in path.rglob("*") if each.is_file())
            yield unzipped({path / name: partial(read_bytes, path / name) for name in names})
        elif path.suffix.lower() != ".zip":
            yield unzipped({path: partial(read_bytes, path)})
        else:
            try:
                with zipfile.ZipFile(path) as archive:
                    listed = (member for member in archive.infolist() if not member.is_dir())
                    members = {PurePath(member.filename): member for member in listed}
                    chosen = {path / name: members[name] for name in wanted(members)}
                    for name, member in chosen.items():
                        check_size(member.file_size, str(name))

                    def read(name: Path) -> bytes:
                        return fetched(archive.read(chosen[name]), name)

                    yield unzipped({name: partial(read, name) for name in chosen})
            except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
                raise RulevecError(f"{path}: not a readable zip ({error})") from error


def without_gz(path: PurePath) -> PurePath:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def unzipped(found: Files) -> Files:
    """Unpack the gzipped files, except those that lie beside an unpacked copy."""
    packed = {
        without_gz(p): partial(_gunzip, read, p) for p, read in found.items() if p != without_gz(p)
    }
    return packed | {path: read for path, read in found.items() if path == without_gz(path)}


def _gunzip(read: Callable[[], bytes], path: PurePath) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(read())).read(files.MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RulevecError(f"{path}: not a readable gzip file ({error})") from error
    check_size(len(data), f"{path}, unpacked")
    return data

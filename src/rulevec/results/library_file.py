"""A library as one file, and where the one for a backbone is kept."""

import io
import json
import zipfile
import zlib
from pathlib import Path

import numpy as np

from rulevec.errors import RulevecError, at
from rulevec.results.embeddings import Embeddings
from rulevec.results.library import Library, Summary
from rulevec.storage.downloads import cache_folder
from rulevec.storage.files import check_version, explained, write_bytes

FORMAT, VERSION, FILE = "rulevec-library", 1, "library.npz"


def library_folder(backbone: str) -> Path:
    return cache_folder() / "libraries" / backbone[:16]


def write_library(library: Library, path: Path) -> None:
    table = library.embeddings
    about = {
        "backbone": table.backbone,
        "method": table.method,
        "settings": library.settings,
        "tasks": [
            {"id": id, "sets": sets, "fingerprint": s.fingerprint, "digests": sorted(s.digests)}
            for id, sets, s in zip(table.ids, library.sets, library.summaries, strict=True)
        ],
    }
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        format=FORMAT,
        version=VERSION,
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        centre=table.centre,
        vectors=table.vectors.astype(np.float16),
        statistics=np.array([summary.statistics for summary in library.summaries]),
    )
    write_bytes(path, buffer.getvalue())


def read_library(path: Path) -> Library:
    try:
        with explained("read", path), np.load(path, allow_pickle=False) as data:
            check_version({k: data[k].item() for k in ("format", "version")}, path, FORMAT, VERSION)
            about = json.loads(data["about"].tobytes())
            with at(str(path)):
                embeddings = Embeddings(
                    (task["id"] for task in about["tasks"]),
                    data["vectors"],
                    backbone=about["backbone"],
                    method=about["method"],
                    centre=data["centre"],
                )
            return Library(
                embeddings=embeddings,
                sets=[tuple(task["sets"]) for task in about["tasks"]],
                summaries=[
                    Summary(
                        fingerprint=task["fingerprint"],
                        digests=frozenset(task["digests"]),
                        statistics=statistics,
                    )
                    for task, statistics in zip(about["tasks"], data["statistics"], strict=True)
                ],
                settings=about["settings"],
            )
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise RulevecError(
            f"{path}: not a whole {FORMAT} file; `rulevec library` writes it again"
        ) from error

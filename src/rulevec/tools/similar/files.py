"""A library as a file, and the one that comes with the bundled model."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from rulevec.checkpoints import bundled
from rulevec.model.embeddings import Embeddings
from rulevec.storage.formats import Format
from rulevec.tools.similar.library import Library, Summary

FILE = "library.npz"
LIBRARY = Format("rulevec-library", 2, "`rulevec library` writes it again")


def write_library(library: Library, path: Path) -> None:
    table = library.embeddings
    about = {
        "backbone": table.backbone,
        "method": table.method,
        "settings": library.settings,
        "tasks": [
            {"id": id, "sets": sets, "fingerprint": s.fingerprint, "digests": sorted(s.digests)}
            for id, sets, s in library.entries()
        ],
    }
    LIBRARY.write_arrays(
        path,
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        centre=table.centre,
        vectors=table.vectors.astype(np.float16),
        statistics=np.array([summary.statistics for summary in library.summaries]),
    )


def read_library(path: Path) -> Library:
    with LIBRARY.read_arrays(path) as data:
        about = json.loads(data["about"].tobytes())
        tasks, space = about["tasks"], {name: about[name] for name in ("backbone", "method")}
        ids = [task["id"] for task in tasks]
        return Library(
            embeddings=Embeddings(ids, data["vectors"], centre=data["centre"], **space),
            sets=[tuple(task["sets"]) for task in tasks],
            summaries=[
                Summary(fingerprint=t["fingerprint"], digests=frozenset(t["digests"]), statistics=s)
                for t, s in zip(tasks, data["statistics"], strict=True)
            ],
            settings=about["settings"],
        )


@cache
def shipped_library() -> Library:
    """The library of `arc1-10m`. Its sets and summaries hold for any model."""
    return read_library(bundled.folders()["arc1-10m"] / FILE)

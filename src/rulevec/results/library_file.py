"""A library as one file, and where the one for a backbone is kept."""

import json
from pathlib import Path

import numpy as np

from rulevec.results.embeddings import Embeddings
from rulevec.results.library import Library, Summary
from rulevec.storage.arrays import open_arrays, write_arrays
from rulevec.storage.downloads import cache_folder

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
    write_arrays(
        path,
        FORMAT,
        VERSION,
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        centre=table.centre,
        vectors=table.vectors.astype(np.float16),
        statistics=np.array([summary.statistics for summary in library.summaries]),
    )


def read_library(path: Path) -> Library:
    with open_arrays(path, FORMAT, VERSION, "`rulevec library` writes it again") as data:
        about = json.loads(data["about"].tobytes())
        return Library(
            embeddings=Embeddings(
                (task["id"] for task in about["tasks"]),
                data["vectors"],
                backbone=about["backbone"],
                method=about["method"],
                centre=data["centre"],
            ),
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

"""A library as a file, and the one that comes with the bundled model."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from rulevec.checkpoints import BUNDLED
from rulevec.model.embeddings import Embeddings
from rulevec.storage.formats import Content, Format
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
        **_profiles_as_bytes(library),
    )


def _profiles_as_bytes(library: Library) -> Content:
    """Each one's difference from the mean, as a step and a byte for each of its numbers."""
    if (mean := library.mean_profile) is None or not library.has_profiles:
        return {}
    offsets = np.array([library.profiles[id] for id in library.embeddings]) - mean
    steps = np.abs(offsets).max(axis=1, keepdims=True).clip(min=1e-9) / 127
    profiles = (offsets / steps).round().astype(np.int8)
    return {"mean_profile": mean, "profile_steps": steps, "profiles": profiles}


def read_library(path: Path) -> Library:
    with LIBRARY.read_arrays(path) as data:
        about = json.loads(data["about"].tobytes())
        tasks, space = about["tasks"], {name: about[name] for name in ("backbone", "method")}
        ids, mean, profiles = [task["id"] for task in tasks], data.get("mean_profile"), {}
        if mean is not None:
            profiles = dict(zip(ids, mean + data["profile_steps"] * data["profiles"], strict=True))
        return Library(
            embeddings=Embeddings(ids, data["vectors"], centre=data["centre"], **space),
            sets=[tuple(task["sets"]) for task in tasks],
            summaries=[
                Summary(fingerprint=t["fingerprint"], digests=frozenset(t["digests"]), statistics=s)
                for t, s in zip(tasks, data["statistics"], strict=True)
            ],
            settings=about["settings"],
            profiles=profiles,
            mean_profile=mean,
        )


@cache
def shipped_library() -> Library:
    return read_library(BUNDLED / FILE)

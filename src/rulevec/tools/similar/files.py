"""A library as a file, and the one that comes with the bundled model."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rulevec.checkpoints import bundled
from rulevec.model.embeddings import Embeddings
from rulevec.model.neighbours import Match
from rulevec.storage.codec import decode, encode
from rulevec.storage.formats import Format
from rulevec.tasks.roles import NO_ROLES
from rulevec.tools.similar.library import Library, Summary, Words

FILE = "library.npz"
LIBRARY = Format("rulevec-library", 3, "`rulevec library` writes it again")


def write_library(library: Library, path: Path) -> None:
    """A vector is stored as its offset from the centre, in 255 steps of its own size."""
    table, summaries = library.embeddings, library.summaries
    tasks = [
        {"id": id, "sets": sets, "fingerprint": s.fingerprint, "digests": sorted(s.digests)}
        | {"matches": encode(s.matches), "familiarity": s.familiarity, "words": s.words}
        for id, sets, s in library.entries()
    ]
    about = {"backbone": table.backbone, "method": table.method, "settings": library.settings}
    offsets = table.vectors - table.centre
    steps = np.abs(offsets).max(axis=1, keepdims=True).clip(min=1e-12) / 127
    LIBRARY.write_arrays(
        path,
        about=np.frombuffer(json.dumps(about | {"tasks": tasks}).encode(), np.uint8),
        centre=table.centre,
        steps=steps,
        codes=np.rint(offsets / steps).astype(np.int8),
        statistics=np.array([summary.statistics for summary in summaries]),
        roles=np.array([summary.roles for summary in summaries]),
    )


def read_library(path: Path) -> Library:
    with LIBRARY.read_arrays(path) as stored:
        about = json.loads(stored["about"].tobytes())
        tasks, space = about["tasks"], {name: about[name] for name in ("backbone", "method")}
        if stored["version"] < 3:
            vectors, roles = stored["vectors"], [NO_ROLES] * len(tasks)
        else:
            vectors, roles = stored["centre"] + stored["steps"] * stored["codes"], stored["roles"]
        summaries = [
            Summary(
                fingerprint=task["fingerprint"],
                digests=frozenset(task["digests"]),
                statistics=statistics,
                roles=own,
                matches=decode(tuple[Match, ...] | None, task.get("matches")),
                familiarity=task.get("familiarity"),
                words=Words(*task["words"]) if task.get("words") else None,
            )
            for task, statistics, own in zip(tasks, stored["statistics"], roles, strict=True)
        ]
        ids = [task["id"] for task in tasks]
        return Library(
            embeddings=Embeddings(ids, vectors, centre=stored["centre"], **space),
            sets=[tuple(task["sets"]) for task in tasks],
            summaries=summaries,
            settings=about["settings"],
        )


def shipped_library(model: str = bundled.DEFAULT) -> Library:
    """Read a bundled model's library. Its sets and the tasks' summaries hold for any model.

    So only the default model's file holds the summaries, and another model's takes them from there.
    """
    return _shipped(model)


@cache
def _shipped(model: str) -> Library:
    library = read_library(bundled.folders()[model] / FILE)
    if model == bundled.DEFAULT:
        return library
    known = {id: summary for id, _, summary in shipped_library().entries()}
    of_a_model: dict[str, Any] = dict.fromkeys(("matches", "familiarity", "words"))
    return replace(library, summaries=[replace(known[x], **of_a_model) for x in library.embeddings])

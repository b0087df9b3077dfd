"""Embeddings as files for other tools: NumPy and CSV."""

import os
from pathlib import Path

import numpy as np

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.embeddings import Embeddings
from rulevec.model.tables import Rows, as_table
from rulevec.storage.files import check_replaceable, head
from rulevec.storage.formats import Format
from rulevec.storage.tables import write_csv
from rulevec.tasks.sets import PUBLIC
from rulevec.tools.similar.files import shipped_library

EMBEDDINGS = Format("rulevec-embeddings", 2, "export it again")


@public
def export_embeddings(embeddings: Rows, path: str | os.PathLike[str]) -> None:
    """Write a `.npz`, which rulevec also reads, or a `.csv` with a row for each task.

    A fit at depth 2 is a chain of two vectors. The one that applies first is stored under `first`.
    """
    path, embeddings = Path(path).expanduser(), as_table(embeddings, "embeddings")
    first = {id: each.first for id, each in embeddings.items() if each.first is not None}
    if path.suffix.lower() == ".csv":
        prefixes = ("e", "first") if first else ("e",)
        headings = ["id", *(f"{prefix}{n}" for prefix in prefixes for n in range(embeddings.width))]
        check_replaceable(path, "a table of embeddings", lambda p: head(p).startswith(b"id,e0,e1,"))
        write_csv(path, headings, ([id, *e.chain[::-1].ravel()] for id, e in embeddings.items()))
    elif path.suffix.lower() == ".npz":
        check_replaceable(path, "a file of embeddings", lambda p: read_embeddings(p) is not None)
        stored = {name: getattr(embeddings, name) for name in ("backbone", "method")}
        stored |= {"centre": embeddings.centre} if embeddings.has_centre else {}
        if first:
            stored |= {"first_ids": list(first), "first": list(first.values())}
        ids = np.array(embeddings.ids, str)
        EMBEDDINGS.write_arrays(path, ids=ids, vectors=embeddings.vectors, **stored)
    else:
        raise RulevecError(f"{path}: the name must end in .npz or .csv")


@public
def read_embeddings(path: str | os.PathLike[str]) -> Embeddings:
    """Read a `.npz` that `export_embeddings` wrote, or the default model's library.

    That is `all`, or the name of a public set.
    """
    if isinstance(path, str) and path in ("all", *PUBLIC):
        return shipped_library().within(PUBLIC if path == "all" else [path]).embeddings
    with EMBEDDINGS.read_arrays(Path(path).expanduser()) as data:
        stored = {name: data[name] for name in ("backbone", "method")}
        ids, vectors = data["ids"].tolist(), data["vectors"]
        table = Embeddings(ids, vectors, centre=data.get("centre"), **stored)
        if "first" not in data:
            return table
        first = zip(data["first_ids"].tolist(), data["first"], strict=True)
        chains = {id: np.array([vector, table[id].vector]) for id, vector in first}
        return table.updated(table.alike(chains, table.method))

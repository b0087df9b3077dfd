"""Embeddings as files for other tools: NumPy and CSV."""

import os
from pathlib import Path

import numpy as np

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.model.embeddings import Embeddings
from rulevec.storage.files import check_replaceable, head
from rulevec.storage.formats import Format
from rulevec.storage.tables import write_csv

EMBEDDINGS = Format("rulevec-embeddings", 1, "export it again")


@public
def export_embeddings(embeddings: Embeddings, path: str | os.PathLike[str]) -> None:
    """Write a `.npz`, which rulevec also reads, or a `.csv` with a row for each task."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".csv":
        headings = ["id", *(f"e{index}" for index in range(embeddings.vectors.shape[1]))]
        check_replaceable(path, "a table of embeddings", lambda p: head(p).startswith(b"id,e0,e1,"))
        write_csv(path, headings, ([id, *e.vector] for id, e in embeddings.items()))
    elif path.suffix.lower() == ".npz":
        check_replaceable(path, "a file of embeddings", lambda p: read_embeddings(p) is not None)
        stored = {name: getattr(embeddings, name) for name in ("centre", "backbone", "method")}
        ids = np.array(embeddings.ids, str)
        EMBEDDINGS.write_arrays(path, ids=ids, vectors=embeddings.vectors, **stored)
    else:
        raise RulevecError(f"{path}: the name must end in .npz or .csv")


@public
def read_embeddings(path: str | os.PathLike[str]) -> Embeddings:
    """Read a `.npz` that `export_embeddings` wrote."""
    with EMBEDDINGS.read_arrays(Path(path).expanduser()) as data:
        stored = {name: data[name] for name in ("centre", "backbone", "method")}
        return Embeddings(data["ids"].tolist(), data["vectors"], **stored)

"""Embeddings as files for other tools: NumPy and CSV."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.results.embeddings import Embeddings
from rulevec.storage.arrays import open_arrays, write_arrays
from rulevec.storage.files import write_bytes
from rulevec.storage.outputs import check_replaceable, head

FORMAT, VERSION = "rulevec-embeddings", 1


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
        write_arrays(
            path,
            FORMAT,
            VERSION,
            ids=np.array(embeddings.ids, str),
            vectors=embeddings.vectors,
            centre=embeddings.centre,
            backbone=embeddings.backbone,
            method=embeddings.method,
        )
    else:
        raise RulevecError(f"{path}: the name must end in .npz or .csv")


@public
def read_embeddings(path: str | os.PathLike[str]) -> Embeddings:
    """Read a `.npz` that `export_embeddings` wrote."""
    with open_arrays(Path(path).expanduser(), FORMAT, VERSION, "export it again") as data:
        return Embeddings(
            data["ids"].tolist(),
            data["vectors"],
            backbone=data["backbone"].item(),
            method=data["method"].item(),
            centre=data["centre"],
        )


def write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([headings, *(map(_inert, row) for row in rows)])
    write_bytes(path, text.getvalue().encode(errors="backslashreplace"))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula; a quote in front stops it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

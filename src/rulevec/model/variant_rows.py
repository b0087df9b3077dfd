"""The embeddings of the training tasks' variants, for further pre-training and for rivals."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from rulevec.errors import RulevecError
from rulevec.storage.files import check_version, explained, write_bytes
from rulevec.tasks.variants import Variant

FORMAT, VERSION, FILE = "rulevec-variants", 1, "variants.safetensors"


@dataclass(frozen=True, kw_only=True, eq=False)
class VariantRows:
    """The first variant of each task is the identity."""

    numbers: Mapping[str, int]
    """Each task's row, by id."""
    changes: NDArray[np.uint8]  # (task, variant, transpose | flip rows | flip columns | 10 colours)
    vectors: NDArray[np.floating]  # (task, variant, width)

    @classmethod
    def of(
        cls, variants: Mapping[str, list[Variant]], vectors: NDArray[np.floating]
    ) -> "VariantRows":
        changes = [[list(variant.code) for variant in row] for row in variants.values()]
        numbers = {id: number for number, id in enumerate(variants)}
        return cls(numbers=numbers, changes=np.array(changes, np.uint8), vectors=vectors)

    def variants(self, id: str) -> list[Variant]:
        """Empty for a task that is not here."""
        rows = self.changes[self.numbers[id]].tolist() if id in self.numbers else []
        return [
            Variant(transpose=bool(a), flip_rows=bool(b), flip_columns=bool(c), colours=tuple(rest))
            for a, b, c, *rest in rows
        ]


def write_variant_rows(rows: VariantRows, folder: Path) -> None:
    about = json.dumps(
        {"format": FORMAT, "version": VERSION, "ids": list(rows.numbers), "sha256": _checksum(rows)}
    )
    arrays = {"changes": rows.changes, "vectors": rows.vectors}
    write_bytes(folder / FILE, safetensors.numpy.save(arrays, {"about": about}))


def read_variant_rows(folder: Path) -> VariantRows | None:
    path = folder / FILE
    if not os.path.exists(path):
        return None
    try:
        with explained("read", path), safetensors.safe_open(path, "np") as file:
            about = check_version(json.loads(file.metadata()["about"]), path, FORMAT, VERSION)
            rows = VariantRows(
                numbers={id: number for number, id in enumerate(about["ids"])},
                changes=file.get_tensor("changes"),
                vectors=file.get_tensor("vectors"),
            )
        if "sha256" in about and about["sha256"] != _checksum(rows):
            raise ValueError("the checksum differs")
        return rows
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RulevecError(f"{path}: damaged; copy the model again") from error


def _checksum(rows: VariantRows) -> str:
    return hashlib.sha256(rows.changes.tobytes() + rows.vectors.tobytes()).hexdigest()

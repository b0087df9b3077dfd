"""The pre-training folder: a manifest, the last checkpoint, the metrics, and then the model."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from rulevec.checkpoints.folder import MODEL_FILE
from rulevec.errors import RulevecError
from rulevec.options import ONLY_ROUNDING
from rulevec.storage import upgrade
from rulevec.storage.files import decode, parse_json, read_bytes, remove, write_bytes
from rulevec.storage.folders import check_same, claimed
from rulevec.storage.formats import Content, Format

PRETRAINING = Format("rulevec-pretraining", 1, "restore it, or give --replace to begin again")
MANIFEST, CHECKPOINT, METRICS = "pretraining.json", "checkpoint.safetensors", "metrics.jsonl"

_CHECKSUM = "sha256"

# These leave the weights as they are, up to rounding.
_FREE_SETTINGS = {"check_every", *ONLY_ROUNDING}

Metrics = dict[str, Any]


@contextmanager
def open_folder(
    folder: Path, identity: dict[str, Any], steps: int, *, replace: bool
) -> Iterator[None]:
    """Start pre-training in `folder`, or resume the same there. No one else can meanwhile.

    With `replace` it begins again, unless this very work is under way there. A model in the folder
    stays until there is a new one.
    """
    with claimed(folder, MANIFEST):
        if replace and (folder / MANIFEST).exists() and not _is_under_way(folder, identity, steps):
            write_metrics(folder, [])  # first, or the old model would pass for the new one
            remove(folder / CHECKPOINT)
            PRETRAINING.write(folder / MANIFEST, identity, indent=1)
        elif not (folder / MANIFEST).exists():
            PRETRAINING.write(folder / MANIFEST, identity, indent=1)
        _check_identity(folder, identity)
        yield


def _check_identity(folder: Path, identity: dict[str, Any]) -> None:
    found = began_with(folder)
    remedy = "use the same settings to resume it, choose another folder, or give --replace"
    check_same(folder, upgrade.recipe_to_resume(found) | found, identity, _FREE_SETTINGS, remedy)


def _is_under_way(folder: Path, identity: dict[str, Any], steps: int) -> bool:
    try:
        _check_identity(folder, identity)
        _, history = _read_checkpoint(folder / CHECKPOINT)
    except RulevecError:
        return False
    return not _is_last(history[-1], steps)


def _is_last(row: Metrics, steps: int) -> bool:
    """A schedule that was shortened to end in time states its length."""
    return bool(row.get("step") == row.get("steps", steps))


def began_with(folder: Path) -> Content:
    """The manifest of the pre-training in `folder`, if there is one."""
    if not os.path.exists(folder / MANIFEST):
        return {}
    with PRETRAINING.read(folder / MANIFEST) as found:
        return found


def save(folder: Path, state: dict[str, Tensor], history: list[Metrics]) -> None:
    """The checkpoint holds the metrics too, so a kill cannot leave the two out of step."""
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()}
    text = json.dumps(history)
    tensors[_CHECKSUM] = torch.frombuffer(bytearray(_checksum(tensors, text)), dtype=torch.uint8)
    write_bytes(folder / CHECKPOINT, safetensors.torch.save(tensors, {"history": text}))
    write_metrics(folder, history)


def _checksum(tensors: dict[str, Tensor], history: str) -> bytes:
    digest = hashlib.sha256(history.encode())
    for _, tensor in sorted(tensors.items()):
        digest.update(tensor.detach().cpu().contiguous().numpy().tobytes())
    return digest.digest()


def finished_without_checkpoint(folder: Path, steps: int) -> Metrics | None:
    """The last metrics, if the folder holds a finished model whose checkpoint was deleted."""
    if (folder / CHECKPOINT).exists() or not (folder / MODEL_FILE).exists():
        return None
    path = folder / METRICS
    lines = read_bytes(path).splitlines() if path.exists() else [b"{}"]
    if not lines:  # the model is the one that is being replaced
        return None
    last = parse_json(decode(lines[-1], str(path)), str(path))
    if not isinstance(last, dict) or not _is_last(last, steps):
        raise RulevecError(
            f"{folder} holds a model but no {CHECKPOINT} to go on from; start from it with --model "
            "in another folder, or give --replace to begin again"
        )
    return last


def write_metrics(folder: Path, history: list[Metrics]) -> None:
    write_bytes(folder / METRICS, "".join(json.dumps(row) + "\n" for row in history).encode())


@torch.no_grad()
def restore(folder: Path, state: dict[str, Tensor]) -> list[Metrics]:
    """Fill `state` from the checkpoint, if there is one, and return the metrics up to it."""
    path = folder / CHECKPOINT
    if not path.exists():
        return []
    tensors, history = _read_checkpoint(path)
    with PRETRAINING.intact(path):
        for name, tensor in state.items():
            if tensors[name].shape != tensor.shape:
                raise ValueError(f"{name} has another shape")
            tensor.copy_(tensors[name])
    return history


def _read_checkpoint(path: Path) -> tuple[dict[str, Tensor], list[Metrics]]:
    with PRETRAINING.intact(path), safetensors.safe_open(path, "np") as file:
        tensors = {name: torch.from_numpy(file.get_tensor(name)) for name in list(file.keys())}
        text, stated = file.metadata()["history"], tensors.pop(_CHECKSUM, None)
        if stated is not None and bytes(stated.tolist()) != _checksum(tensors, text):
            raise ValueError("its checksum differs")
        return tensors, list(json.loads(text))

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

from rulevec.config.recipes import ADDED
from rulevec.errors import RulevecError
from rulevec.model import checkpoint
from rulevec.storage.files import (
    decode,
    explained,
    parse_json,
    read_bytes,
    read_versioned,
    remove,
    write_bytes,
    write_json,
)
from rulevec.storage.folders import check_same, claimed

FORMAT, VERSION = "rulevec-pretraining", 1
MANIFEST, CHECKPOINT, METRICS = "pretraining.json", "checkpoint.safetensors", "metrics.jsonl"

_CHECKSUM = "sha256"
_DAMAGED = "damaged; restore it, or give --replace to begin again"

# These leave the weights as they are, up to rounding.
_FREE_SETTINGS = {"token_budget", "check_every"}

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
            _write_manifest(folder, identity)
        elif not (folder / MANIFEST).exists():
            _write_manifest(folder, identity)
        _check_identity(folder, identity)
        yield


def _write_manifest(folder: Path, identity: dict[str, Any]) -> None:
    write_json(folder / MANIFEST, {"format": FORMAT, "version": VERSION, **identity}, indent=1)


def _check_identity(folder: Path, identity: dict[str, Any]) -> None:
    found = read_versioned(folder / MANIFEST, FORMAT, VERSION)
    remedy = "use the same settings to resume it, choose another folder, or give --replace"
    check_same(folder, ADDED | found, identity, _FREE_SETTINGS, remedy)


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


def began_with(folder: Path) -> dict[str, Any] | None:
    """The manifest of the pre-training in `folder`, if there is one."""
    path = folder / MANIFEST
    return read_versioned(path, FORMAT, VERSION) if os.path.exists(path) else None


def save(folder: Path, state: dict[str, Tensor], history: list[Metrics]) -> None:
    """The checkpoint holds the metrics too, so a kill cannot leave the two out of step."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    text = json.dumps(history)
    tensors[_CHECKSUM] = torch.tensor(
        list(_checksum(tensors, text)), dtype=torch.uint8, device="cpu"
    )
    write_bytes(folder / CHECKPOINT, safetensors.torch.save(tensors, {"history": text}))
    write_metrics(folder, history)


def _checksum(tensors: dict[str, Tensor], history: str) -> bytes:
    digest = hashlib.sha256(history.encode())
    for _, tensor in sorted(tensors.items()):
        digest.update(tensor.detach().cpu().contiguous().numpy().tobytes())
    return digest.digest()


def finished_without_checkpoint(folder: Path, steps: int) -> Metrics | None:
    """The last metrics, if the folder holds a finished model whose checkpoint was deleted."""
    if (folder / CHECKPOINT).exists() or not (folder / checkpoint.MANIFEST).exists():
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
    if any(name not in tensors or tensors[name].shape != x.shape for name, x in state.items()):
        raise RulevecError(f"{path}: {_DAMAGED}")
    for name, tensor in state.items():
        tensor.copy_(tensors[name])
    return history


def _read_checkpoint(path: Path) -> tuple[dict[str, Tensor], list[Metrics]]:
    try:
        with explained("read", path), safetensors.safe_open(path, "np") as file:
            tensors = {name: torch.from_numpy(file.get_tensor(name)) for name in list(file.keys())}
            text = file.metadata()["history"]
        stated = tensors.pop(_CHECKSUM, None)  # checkpoints of rulevec 0.1 have none
        if stated is not None and bytes(stated.tolist()) != _checksum(tensors, text):
            raise ValueError("the checksum differs")
        return tensors, list(json.loads(text))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RulevecError(f"{path}: {_DAMAGED}") from error

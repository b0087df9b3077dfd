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
    write_bytes,
    write_json,
)
from rulevec.storage.folders import check_same, claimed

FORMAT, VERSION = "rulevec-pretraining", 1
MANIFEST, CHECKPOINT, METRICS = "pretraining.json", "checkpoint.safetensors", "metrics.jsonl"

_CHECKSUM = "sha256"

# These leave the weights as they are, up to rounding.
_FREE_SETTINGS = {"token_budget", "check_every"}

Metrics = dict[str, Any]


@contextmanager
def open_folder(folder: Path, identity: dict[str, Any], *, replace: bool) -> Iterator[None]:
    """Start pre-training in `folder`, or resume the same there. No one else can meanwhile.

    With `replace` it begins again. A model in the folder stays until there is a new one.
    """
    with claimed(folder, MANIFEST):
        if replace or not (folder / MANIFEST).exists():
            with explained("write", folder):
                (folder / CHECKPOINT).unlink(missing_ok=True)
            manifest = {"format": FORMAT, "version": VERSION, **identity}
            write_json(folder / MANIFEST, manifest, indent=1)
        found = read_versioned(folder / MANIFEST, FORMAT, VERSION)
        remedy = "use the same settings to resume it, choose another folder, or give --replace"
        check_same(folder, ADDED | found, identity, _FREE_SETTINGS, remedy)
        yield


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
    lines = read_bytes(folder / METRICS).splitlines() if (folder / METRICS).exists() else []
    last = (
        parse_json(decode(lines[-1], str(folder / METRICS)), str(folder / METRICS)) if lines else {}
    )
    if not isinstance(last, dict) or last.get("step") != steps:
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
    try:
        with explained("read", path), safetensors.safe_open(path, "np") as file:
            for name, tensor in state.items():
                tensor.copy_(torch.from_numpy(file.get_tensor(name)))
            text, names = file.metadata()["history"], file.keys()
            # Checkpoints of rulevec 0.1 have no checksum.
            if _CHECKSUM in names and bytes(file.get_tensor(_CHECKSUM).tolist()) != _checksum(
                state, text
            ):
                raise ValueError("the checksum differs")
            return list(json.loads(text))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RulevecError(
            f"{path}: damaged; restore it, or give --replace to begin again"
        ) from error

"""The pre-training folder: a manifest, the last checkpoint, the metrics, and then the model."""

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
from rulevec.storage.files import explained, read_versioned, write_bytes, write_json
from rulevec.storage.folders import check_same, claimed

FORMAT, VERSION = "rulevec-pretraining", 1
MANIFEST, CHECKPOINT, METRICS = "pretraining.json", "checkpoint.safetensors", "metrics.jsonl"

# These leave the weights as they are, up to rounding.
_FREE_SETTINGS = {"token_budget", "check_every"}

Metrics = dict[str, Any]


@contextmanager
def open_folder(folder: Path, identity: dict[str, Any]) -> Iterator[None]:
    """Start pre-training in `folder`, or resume the same there. No one else can meanwhile."""
    with claimed(folder, MANIFEST):
        if not (folder / MANIFEST).exists():
            manifest = {"format": FORMAT, "version": VERSION, **identity}
            write_json(folder / MANIFEST, manifest, indent=1)
        found = read_versioned(folder / MANIFEST, FORMAT, VERSION)
        check_same(folder, ADDED | found, identity, _FREE_SETTINGS)
        yield


def began_with(folder: Path) -> dict[str, Any] | None:
    """The manifest of the pre-training in `folder`, if there is one."""
    path = folder / MANIFEST
    return read_versioned(path, FORMAT, VERSION) if os.path.exists(path) else None


def save(folder: Path, state: dict[str, Tensor], history: list[Metrics]) -> None:
    """The checkpoint holds the metrics too, so a kill cannot leave the two out of step."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    write_bytes(
        folder / CHECKPOINT, safetensors.torch.save(tensors, {"history": json.dumps(history)})
    )
    write_metrics(folder, history)


def write_metrics(folder: Path, history: list[Metrics]) -> None:
    write_bytes(folder / METRICS, "".join(json.dumps(row) + "\n" for row in history).encode())


@torch.no_grad()
def restore(folder: Path, state: dict[str, Tensor]) -> list[Metrics]:
    """Fill `state` from the checkpoint, if there is one, and return the metrics up to it."""
    path = folder / CHECKPOINT
    if not path.exists():
        return []
    try:
        with explained("read", path), safetensors.safe_open(path, "pt") as file:
            for name, tensor in state.items():
                tensor.copy_(file.get_tensor(name))
            return list(json.loads(file.metadata()["history"]))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RulevecError(f"{path}: damaged; restore it, or delete it to begin again") from error

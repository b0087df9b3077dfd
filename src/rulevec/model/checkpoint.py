"""The model folder: `model.json` and `weights.safetensors`."""

import hashlib
import os
from dataclasses import asdict, replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from rulevec.errors import RulevecError, at
from rulevec.model.backbone import Architecture
from rulevec.model.model import Model, assemble
from rulevec.model.variant_rows import read_variant_rows, write_variant_rows
from rulevec.storage.files import explained, read_versioned, write_bytes, write_json
from rulevec.tasks.exposure import read_exposure, write_exposure

FORMAT, VERSION = "rulevec-model", 1
MANIFEST, WEIGHTS = "model.json", "weights.safetensors"
_TABLE = "task_embeddings"


def save_model(model: Model, folder: str | os.PathLike[str]) -> None:
    """Write `model` as a folder that `load_model` reads back exactly. Never replaces a model."""
    folder = Path(folder)
    if os.path.exists(folder / MANIFEST):
        raise RulevecError(f"{folder} already holds a model; choose another folder")
    write_model(model, folder)


def write_model(model: Model, folder: Path) -> None:
    tensors = {**model.backbone.state_dict(), _TABLE: torch.tensor(model.embeddings.vectors)}
    data = safetensors.torch.save({name: _smallest(tensor) for name, tensor in tensors.items()})
    write_bytes(folder / WEIGHTS, data)
    write_exposure(model.exposure, folder)
    if model.variant_rows:
        write_variant_rows(model.variant_rows, folder)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "name": model.name,
        "architecture": asdict(model.backbone.shape),
        "weights_sha256": hashlib.sha256(data).hexdigest(),
        "task_ids": model.embeddings.ids,
    }
    write_json(folder / MANIFEST, manifest, indent=1)


def _smallest(tensor: Tensor) -> Tensor:
    """float16 where that loses nothing."""
    tensor = tensor.cpu().contiguous()
    return tensor.half() if torch.equal(tensor.half().float(), tensor) else tensor


def read_folder(folder: Path) -> Model:
    manifest = read_versioned(folder / MANIFEST, FORMAT, VERSION)
    with explained("read", folder / WEIGHTS):
        data = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(data).hexdigest() != manifest.get("weights_sha256"):
        raise RulevecError(
            f"{folder / WEIGHTS}: damaged (its checksum is not the one in {MANIFEST}); "
            "copy the model again"
        )
    with at(str(folder / MANIFEST)):
        try:
            weights = safetensors.torch.load(data)
            table = weights.pop(_TABLE)
            shape = Architecture(**manifest["architecture"])
            model = assemble(manifest["name"], shape, weights, manifest["task_ids"], table)
        except (KeyError, TypeError, safetensors.SafetensorError) as error:
            raise RulevecError(f"damaged ({error!r}); copy the model again") from error
    exposure = model.exposure | read_exposure(folder)
    return replace(model, exposure=exposure, variant_rows=read_variant_rows(folder))

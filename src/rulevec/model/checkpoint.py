"""The model folder: `model.json` and `weights.safetensors`."""

import hashlib
import os
from dataclasses import asdict, replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from rulevec.arguments import public
from rulevec.config.settings import resolve
from rulevec.errors import RulevecError, at
from rulevec.model import variant_rows
from rulevec.model.architecture import Architecture
from rulevec.model.card import CARD, card
from rulevec.model.model import Model, assemble, hash_backbone, stored_weights
from rulevec.storage.files import (
    explained,
    read_bytes,
    read_versioned,
    remove,
    write_bytes,
    write_json,
)
from rulevec.tasks import exposure

FORMAT, VERSION = "rulevec-model", 3
MANIFEST, WEIGHTS = "model.json", "weights.safetensors"
OPTIONAL = (exposure.FILE, variant_rows.FILE)
_TABLE = "task_embeddings"


@public
def save_model(model: Model, folder: str | os.PathLike[str]) -> None:
    """Write `model` as a folder that `load_model` reads back exactly. Never replaces a model."""
    folder = Path(folder).expanduser()
    if os.path.exists(folder / MANIFEST):
        raise RulevecError(f"{folder} already holds a model; choose another folder")
    if taken := [name for name in (WEIGHTS, *OPTIONAL) if os.path.exists(folder / name)]:
        raise RulevecError(f"{folder} holds {taken[0]}, which would be lost; choose another folder")
    write_model(model, folder)


def write_model(model: Model, folder: Path) -> None:
    """In place of all files of the model that the folder may hold, but a card that was edited."""
    if not os.path.exists(folder / CARD) or _has_its_own_card(folder):
        write_bytes(folder / CARD, card(model).encode())
    table = torch.tensor(model.embeddings.vectors, device="cpu")
    tensors = {**stored_weights(model.backbone), _TABLE: table}
    data = safetensors.torch.save({name: _smallest(tensor) for name, tensor in tensors.items()})
    write_bytes(folder / WEIGHTS, data)
    exposure.write_exposure(model.exposure, folder)
    if model.variant_rows:
        variant_rows.write_variant_rows(model.variant_rows, folder)
    else:
        remove(folder / variant_rows.FILE)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "name": model.name,
        "architecture": asdict(model.backbone.config),
        "backbone": hash_backbone(model.backbone),
        "weights_sha256": hashlib.sha256(data).hexdigest(),
        "task_ids": model.embeddings.ids,
        "defaults": dict(model.defaults),
    }
    write_json(folder / MANIFEST, manifest, indent=1)


def _has_its_own_card(folder: Path) -> bool:
    try:
        return read_bytes(folder / CARD) == card(read_folder(folder)).encode()
    except RulevecError:
        return False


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
            config = Architecture(**manifest["architecture"])
            model = assemble(manifest["name"], config, weights, manifest["task_ids"], table)
            if manifest["version"] > 2 and manifest["backbone"] != model.embeddings.backbone:
                raise ValueError("the architecture is not that of the backbone's hash")
            defaults = dict(manifest.get("defaults", {}))
            resolve(None, "cpu", defaults)
        except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
            raise RulevecError(f"damaged ({error!r}); copy the model again") from error
    return replace(
        model,
        exposure=model.exposure | exposure.read_exposure(folder),
        variant_rows=variant_rows.read_variant_rows(folder),
        defaults=defaults,
        folder=folder.resolve(),
    )

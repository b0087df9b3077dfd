"""The model folder: `model.json`, `weights.safetensors`, a card, and some optional files."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor, nn

from rulevec.arguments import public
from rulevec.checkpoints import bundled, difference
from rulevec.checkpoints.card import card
from rulevec.errors import RulevecError, at, warn
from rulevec.model.backbones import filled, is_as_built, stored_weights
from rulevec.model.embeddings import Embeddings
from rulevec.model.model import Model, VariantRows, assemble
from rulevec.model.vit import Architecture, ViT
from rulevec.storage import upgrade
from rulevec.storage.files import read_bytes, remove, write_bytes
from rulevec.storage.formats import Content, Format
from rulevec.tasks.exposure import EXPOSURE_FILE, Exposure
from rulevec.ttt.confidence import check_weights
from rulevec.ttt.settings import resolve

MODEL = Format("rulevec-model", 4, "copy the model again")
VARIANTS = Format("rulevec-variants", 1, "copy the model again")
MODEL_FILE, WEIGHTS, CARD = "model.json", "weights.safetensors", "README.md"
VARIANTS_FILE = "variants.safetensors"
OPTIONAL = (EXPOSURE_FILE, VARIANTS_FILE)
_TABLE, _WORDS = "task_embeddings", "word_vectors"
_VARIANT_CHANGES, _VARIANT_OFFSETS = "variant_changes", "variant_offsets"


@public
def save_model(model: Model, folder: str | os.PathLike[str]) -> None:
    """Write `model` as a folder that `load_model` reads back exactly. Never replaces a model."""
    folder = Path(folder).expanduser()
    if os.path.exists(folder / MODEL_FILE):
        raise RulevecError(f"{folder} already holds a model; choose another folder")
    if taken := [name for name in (WEIGHTS, *OPTIONAL) if os.path.exists(folder / name)]:
        raise RulevecError(f"{folder} holds {taken[0]}, which would be lost; choose another folder")
    if isinstance(model.backbone, ViT) and not is_as_built(model.backbone):
        raise RulevecError(
            "the backbone's layers are no longer those of its architecture, so it could not be "
            "loaded; wrap it in a module of your own, and give that to load_model as backbone"
        )
    if not all(weight.sum().isfinite() for weight in model.backbone.parameters()):
        raise RulevecError("some weights are not finite numbers, so it could not be loaded")
    resolve(None, model.defaults)
    model.rehash()
    write_model(model, folder)


def write_model(model: Model, folder: Path) -> None:
    """Replace the model that the folder may hold. A card that someone has edited is kept."""
    if not os.path.exists(folder / CARD) or _has_its_own_card(folder):
        write_bytes(folder / CARD, card(model).encode())
    table = torch.tensor(model.embeddings.vectors, device="cpu")
    tensors = {**stored_weights(model.backbone), _TABLE: table}
    if model.words:
        tensors[_WORDS] = torch.from_numpy(np.stack(list(model.words.values())))
    data = safetensors.torch.save({name: _smallest(tensor) for name, tensor in tensors.items()})
    write_bytes(folder / WEIGHTS, data)
    model.exposure.write(folder)
    if rows := model.variant_rows:
        about = {"ids": list(rows.numbers), "sha256": _checksum(rows)}
        arrays = {"changes": rows.changes, "vectors": rows.vectors}
        VARIANTS.write_tensors(folder / VARIANTS_FILE, about, arrays)
    else:
        remove(folder / VARIANTS_FILE)
    manifest = {
        "name": model.name,
        "architecture": model.shape,
        "backbone": model.embeddings.backbone,
        "weights_sha256": hashlib.sha256(data).hexdigest(),
        "card_sha256": hashlib.sha256(card(model).encode()).hexdigest(),
        "task_ids": model.embeddings.ids,
        "words": list(model.words),
        "defaults": dict(model.defaults),
        "calibration": dict(model.calibration),
    }
    if not isinstance(model.backbone, ViT):  # the class is named for people, and never looked up
        manifest["own"] = {"class": type(model.backbone).__name__, "signature": model.signature}
    MODEL.write(folder / MODEL_FILE, manifest, indent=1)


def _has_its_own_card(folder: Path) -> bool:
    try:
        text = read_bytes(folder / CARD)
        with MODEL.read(folder / MODEL_FILE) as manifest:
            stated = manifest.get("card_sha256")
        if stated:
            return bool(stated == hashlib.sha256(text).hexdigest())
        return text == card(read_folder(folder)).encode()
    except RulevecError:
        return False


def _smallest(tensor: Tensor) -> Tensor:
    """Copy a tensor, in float16 if that loses nothing. The file cannot hold tied weights."""
    tensor = tensor.cpu().clone(memory_format=torch.contiguous_format)
    is_exact = tensor.is_floating_point() and torch.equal(tensor.half().to(tensor.dtype), tensor)
    return tensor.half() if is_exact else tensor


def read_table(folder: Path) -> Embeddings | None:
    """The embeddings of a model with a backbone of its own, which need none of its code."""
    manifest, weights = _read_files(folder)
    if "own" not in manifest:
        return None
    with MODEL.intact(folder / MODEL_FILE):
        vectors = weights[_TABLE].float().numpy()
        space = {"backbone": manifest["backbone"], "method": "pretraining"}
        return Embeddings(manifest["task_ids"], vectors, centre=vectors.mean(axis=0), **space)


def _read_files(folder: Path) -> tuple[Content, dict[str, Tensor]]:
    with MODEL.read(folder / MODEL_FILE) as stored:
        manifest, checksum = upgrade.model(stored), stored["weights_sha256"]
    with MODEL.intact(folder / WEIGHTS):
        data = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(data).hexdigest() != checksum:
            raise ValueError(f"its checksum is not the one in {MODEL_FILE}")
        if "base" not in manifest:
            return manifest, safetensors.torch.load(data)
        arrays = difference.decode(safetensors.numpy.load(data), _arrays_of(manifest["base"]))
        return manifest, {name: torch.from_numpy(array) for name, array in arrays.items()}


def _arrays_of(base: str) -> difference.Arrays:
    """The backbone's weights in a bundled model, from which another is stored as a difference."""
    _, weights = _read_files(bundled.folders()[base])
    return {name: tensor.float().numpy() for name, tensor in weights.items() if name != _TABLE}


def write_difference(model: Model, base: str, folder: Path, step: Callable[[str], float]) -> None:
    """Write a model that was continued from the bundled `base` and kept its rules, but rounded.

    `step` gives the coarseness for a matrix's name, as `difference.encode` takes it; 0 is exact.
    """
    write_model(model, folder)
    manifest, weights = _read_files(folder)
    arrays = {name: tensor.half().numpy() for name, tensor in weights.items()}
    shared = _read_variants(bundled.folders()[base] / VARIANTS_FILE)
    if (rows := model.variant_rows) and shared:
        ids = manifest["variant_ids"] = [id for id in rows.numbers if id not in shared.numbers]
        numbers = [rows.numbers[id] for id in ids]
        arrays[_VARIANT_CHANGES] = rows.changes[numbers]
        arrays[_VARIANT_OFFSETS] = rows.vectors[numbers] - rows.vectors[numbers, :1]
    rounded = [name for name, x in arrays.items() if x.ndim > 1 and x.dtype.kind == "f"]
    steps = {name: step(name) for name in rounded if name != _TABLE and step(name)}
    data = safetensors.numpy.save(difference.encode(arrays, _arrays_of(base), steps))
    write_bytes(folder / WEIGHTS, data)
    remove(folder / VARIANTS_FILE)
    manifest |= {"base": base, "weights_sha256": hashlib.sha256(data).hexdigest(), "backbone": None}
    MODEL.write(folder / MODEL_FILE, manifest)
    manifest["backbone"] = read_folder(folder).embeddings.backbone
    MODEL.write(folder / MODEL_FILE, manifest, indent=1)


def _variants_of_difference(
    manifest: Content, weights: dict[str, Tensor], table: Tensor
) -> VariantRows | None:
    """The base's rows, and after them those of the new rules, which are taken out of `weights`."""
    shared = _read_variants(bundled.folders()[manifest["base"]] / VARIANTS_FILE)
    if not shared or "variant_ids" not in manifest:
        return shared
    ids, places = manifest["variant_ids"], {id: n for n, id in enumerate(manifest["task_ids"])}
    vectors = table[[places[id] for id in ids], None].float() + weights.pop(_VARIANT_OFFSETS)
    return VariantRows(
        numbers={id: number for number, id in enumerate([*shared.numbers, *ids])},
        changes=np.concatenate([shared.changes, weights.pop(_VARIANT_CHANGES).numpy()]),
        vectors=np.concatenate([shared.vectors, vectors.numpy()]),
    )


def read_folder(folder: Path, backbone: nn.Module | None = None) -> Model:
    manifest, weights = _read_files(folder)
    with MODEL.intact(folder / MODEL_FILE):
        shape, ids, table = manifest["architecture"], manifest["task_ids"], weights.pop(_TABLE)
        own, name, canvas = manifest.get("own"), manifest["name"], shape["canvas"]
        kind, signature = (own["class"], tuple(own["signature"])) if own else ("", ())
        vectors = weights.pop(_WORDS, torch.empty(0, device="cpu")).float().numpy()
        words = dict(zip(manifest.get("words", ()), vectors, strict=True))
        rows = _variants_of_difference(manifest, weights, table) if "base" in manifest else None
        resolve(None, manifest["defaults"])
        calibration = dict(manifest["calibration"]) or bundled.calibration_of(manifest["backbone"])
        check_weights(calibration.get("confidence", {}))
        if not own:
            model = assemble(name, filled(ViT(Architecture(**shape)), weights), canvas, ids, table)
            if manifest["backbone"] not in (None, model.embeddings.backbone):
                raise ValueError("the architecture is not that of the backbone's hash")
    if bool(own) != (backbone is not None):
        needed = f"a backbone of its own, a {kind!r:.60}; give a new one as backbone"
        unwanted = "rulevec's own backbone; leave backbone out"
        raise RulevecError(f"{folder} has {needed if own else unwanted}")
    if backbone is not None:
        with at(f"{folder} was saved with another backbone, a {kind!r:.60}"):
            model = assemble(name, filled(backbone.cpu(), weights), canvas, ids, table, signature)
        if model.embeddings.backbone != manifest["backbone"]:
            warn(
                f"the backbone does not compute what the one of {folder} did, so it has a new hash"
            )
            calibration = {}
    return replace(
        model,
        exposure=model.exposure | Exposure.read(folder),
        variant_rows=rows or _read_variants(folder / VARIANTS_FILE),
        words=words,
        defaults=dict(manifest["defaults"]),
        calibration=calibration,
        folder=folder.resolve(),
    )


def _read_variants(path: Path) -> VariantRows | None:
    if not os.path.exists(path):
        return None
    with VARIANTS.read_tensors(path) as data:
        numbers = {id: number for number, id in enumerate(data["ids"])}
        rows = VariantRows(numbers=numbers, **data["tensors"])
        if "sha256" in data and data["sha256"] != _checksum(rows):
            raise ValueError("its checksum differs")
        return rows


def _checksum(rows: VariantRows) -> str:
    return hashlib.sha256(rows.changes.tobytes() + rows.vectors.tobytes()).hexdigest()

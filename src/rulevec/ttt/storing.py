"""A `Fitted` as one safetensors file, with its tuned backbone but not the model's own."""

import hashlib
import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from rulevec.arguments import public
from rulevec.errors import RulevecError, at
from rulevec.model.backbone import Backbone
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model, build_backbone, stored_weights
from rulevec.model.sources import load_bundled
from rulevec.results.stages import StageRecord
from rulevec.storage.files import check_version, explained, write_bytes
from rulevec.storage.outputs import check_replaceable
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Variant
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.prediction import Voting

FORMAT, VERSION = "rulevec-fitted", 2


@public
def save_fitted(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    """Write `fitted` to a file, from which `load_fitted` reads a fit that predicts the same."""
    fitted.check_finite()
    path = Path(path).expanduser()
    check_replaceable(path, "a saved fit", lambda other: _about(other)["format"] == FORMAT)
    tensors = {"path": torch.tensor(fitted.path, device="cpu")}
    fit: Fitted | None = fitted
    while fit:  # each stage's fit, as the views of all may vote
        tensors[f"vectors.{len(fit.stages)}"] = fit.vectors
        if fit.stages and "backbone" in fit.stages[-1].trained:
            weights = stored_weights(fit.backbone)
            if extra := weights.keys() ^ stored_weights(fit.model.backbone).keys():
                raise RulevecError(
                    f"the stage {fit.stages[-1].name!r} changed the backbone's layers "
                    f"({min(extra)}); merge what it added into the weights to save it"
                )
            tensors |= {f"backbone.{len(fit.stages)}.{key}": w for key, w in weights.items()}
        fit = fit.earlier
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    about = {
        "format": FORMAT,
        "version": VERSION,
        "model": fitted.model.name,
        "backbone": fitted.model.embeddings.backbone,
        "method": fitted.method,
        "pairs": [[x.tolist(), y.tolist()] for x, y in fitted.pairs],
        "variants": [asdict(variant) for variant in fitted.variants],
        "voting": asdict(fitted.voting),
        "stages": [asdict(stage) for stage in fitted.stages],
        "losses": fitted.losses,
    }
    about["sha256"] = _checksum(about, tensors)
    write_bytes(path, safetensors.torch.save(tensors, {"about": json.dumps(about)}))


@public
@in_default_modes
def load_fitted(path: str | os.PathLike[str], model: Model | None = None) -> Fitted:
    """Read what `save_fitted` wrote. `model` is the one that was adapted, unless it is bundled."""
    path = Path(path).expanduser()
    try:
        with explained("read", path), safetensors.safe_open(path, "np") as file:
            about = check_version(_about(path), path, FORMAT, VERSION)
            tensors = {name: torch.from_numpy(file.get_tensor(name)) for name in list(file.keys())}
        with at(str(path)):
            if _checksum(about, tensors) != about["sha256"]:
                raise RulevecError("damaged (its checksum differs); copy it again")
            model = model or load_bundled(about["backbone"])
            if model is None or model.embeddings.backbone != about["backbone"]:
                raise RulevecError(
                    f"it was fitted with the model {about['model']!r}; pass that one"
                )
            return _rebuilt(model, about, tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RulevecError(f"{path}: not a whole {FORMAT} file; copy it again") from error


def _rebuilt(model: Model, about: dict[str, Any], tensors: dict[str, Tensor]) -> Fitted:
    records, path = list(map(StageRecord.from_json, about["stages"])), tensors["path"].numpy()
    fit = Fitted(
        model=model,
        method=about["method"],
        demonstrations=Demonstrations(tuple((Grid(x), Grid(y)) for x, y in about["pairs"])),
        variants=list(map(Variant.from_json, about["variants"])),
        vectors=tensors[f"vectors.{len(records)}"].to(model.device),
        backbone=model.backbone,
        path=path,
        voting=Voting(**about["voting"]),
    )
    if min(fit.voting.views, fit.voting.token_budget) < 1:
        raise ValueError("nothing would vote")
    for number, record in enumerate(records, 1):
        tuned = "backbone" in record.trained
        fit = fit.after(
            record.name,
            vectors=tensors[f"vectors.{number}"],
            backbone=_backbone(model, tensors, f"backbone.{number}.") if tuned else None,
            losses=about["losses"][record.name],
            max_scale=record.max_scale,
        )
        fit = replace(fit, stages=tuple(records[:number]), path=path)
    return fit


def _backbone(model: Model, tensors: dict[str, Tensor], prefix: str) -> Backbone:
    weights = {key.removeprefix(prefix): w for key, w in tensors.items() if key.startswith(prefix)}
    backbone = build_backbone(model.backbone.config, weights).to(model.device)
    backbone.backend = model.backbone.backend
    return backbone


def _about(path: Path) -> Any:
    with safetensors.safe_open(path, "np") as file:
        return json.loads(file.metadata()["about"])


def _checksum(about: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    """In version 1 it covers only the tensors' numbers."""
    digest = hashlib.sha256()
    if about["version"] > 1:
        shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
        digest.update(json.dumps([about | {"sha256": None}, shapes], sort_keys=True).encode())
    for _, tensor in sorted(tensors.items()):
        digest.update(tensor.numpy().data)
    return digest.hexdigest()

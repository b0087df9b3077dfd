"""Saving a `Fitted` as one safetensors file, which holds its tuned backbones but not the model."""

import copy
import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rulevec.arguments import public
from rulevec.checkpoints import bundled
from rulevec.checkpoints.load import load_model
from rulevec.engine.processor import in_precision
from rulevec.errors import RulevecError
from rulevec.model.backbones import filled, stored_weights
from rulevec.model.backend import in_default_modes
from rulevec.model.model import Model
from rulevec.storage import upgrade
from rulevec.storage.codec import decode
from rulevec.storage.files import check_replaceable
from rulevec.storage.formats import Content, Format
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Demonstrations
from rulevec.tasks.variants import Variant
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.prediction import Voting
from rulevec.ttt.records import StageRecord
from rulevec.ttt.votes import Rank, tally

FITTED = Format("rulevec-fitted", 3, "copy it again")


@public
def save_fitted(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    """Write `fitted` to a file, from which `load_fitted` reads a fit that predicts the same."""
    fitted.check_finite()
    path = Path(path).expanduser()
    check_replaceable(path, "a saved fit", lambda other: bool(_read(other)))
    tensors = {}
    for fit in fitted.history():  # the views of each stage may vote
        tensors[f"vectors.{len(fit.stages)}"] = fit.vectors
        if fit.rival is not None:
            tensors[f"rival.{len(fit.stages)}"] = fit.rival
        if fit.stages and "backbone" in fit.stages[-1].trained:
            weights = stored_weights(fit.backbone)
            if extra := weights.keys() ^ stored_weights(fit.model.backbone).keys():
                raise RulevecError(
                    f"the stage {fit.stages[-1].name!r} changed the backbone's layers "
                    f"({min(extra)}); merge what it added into the weights to save it"
                )
            tensors |= {f"backbone.{len(fit.stages)}.{key}": w for key, w in weights.items()}
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    arrays = {name: np.ascontiguousarray(x) for name, x in (arrays | {"path": fitted.path}).items()}
    about = {
        "model": fitted.model.name,
        "backbone": fitted.model.embeddings.backbone,
        "method": fitted.method,
        "precision": fitted.model.precision,
        "pairs": [[x.tolist(), y.tolist()] for x, y in fitted.pairs],
        "variants": [asdict(variant) for variant in fitted.variants],
        "voting": asdict(fitted.voting),
        "stages": [asdict(stage) for stage in fitted.stages],
        "losses": fitted.losses,
    }
    FITTED.write_tensors(path, about | {"sha256": _checksum(FITTED.stamped(about), arrays)}, arrays)


@public
@in_default_modes
def load_fitted(
    path: str | os.PathLike[str], model: Model | None = None, *, rank: Rank = tally
) -> Fitted:
    """Read what `save_fitted` wrote.

    Give the `model` that was adapted, unless it is bundled. A file holds no code, so if the fit had
    a `rank` of your own, give that again too.
    """
    path = Path(path).expanduser()
    about, arrays = _read(path)
    with FITTED.intact(path):
        if _checksum(about, arrays) != about["sha256"]:
            raise ValueError("its checksum differs")
        backbone, name = str(about["backbone"]), about["model"]
    model = model or load_model(bundled.name_of(backbone))
    model.rehash()
    if model.embeddings.backbone != backbone:
        raise RulevecError(f"{path}: it was fitted with the model {name!r}; pass that one")
    with FITTED.intact(path):
        tensors = {key: torch.from_numpy(x) for key, x in arrays.items()}
        return replace(_rebuilt(model, about, tensors), rank=rank)


def _read(path: Path) -> tuple[Content, Content]:
    with FITTED.read_tensors(path) as about:
        return about, about.pop("tensors")


def _rebuilt(model: Model, about: dict[str, Any], tensors: dict[str, Tensor]) -> Fitted:
    if model.device.type == "cpu":
        model = in_precision(model, upgrade.precision_to_resume(about))
    records, path = decode(Sequence[StageRecord], about["stages"]), tensors["path"].numpy()
    fit = Fitted(
        model=model,
        method=about["method"],
        demonstrations=Demonstrations(tuple((Grid(x), Grid(y)) for x, y in about["pairs"])),
        variants=decode(Sequence[Variant], about["variants"]),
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
            kept=record.kept,
        )
        rival = (
            tensors[f"rival.{number}"].to(model.device) if f"rival.{number}" in tensors else None
        )
        fit = replace(fit, stages=records[:number], path=path, rival=rival)
    return fit


def _backbone(model: Model, tensors: dict[str, Tensor], prefix: str) -> nn.Module:
    weights = {key.removeprefix(prefix): w for key, w in tensors.items() if key.startswith(prefix)}
    return filled(copy.deepcopy(model.backbone), weights)


def _checksum(about: Content, arrays: Content) -> str:
    """Hash the metadata and the arrays. Version 1 hashed only the arrays' numbers."""
    digest = hashlib.sha256()
    if about["version"] > 1:
        shapes = {name: list(array.shape) for name, array in arrays.items()}
        digest.update(json.dumps([about | {"sha256": None}, shapes], sort_keys=True).encode())
    for _, array in sorted(arrays.items()):
        digest.update(array.data)
    return digest.hexdigest()

"""Reading the official VARC checkpoints. Their names and layouts end at this file."""

import math
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rulevec.errors import RulevecError, at, some
from rulevec.model.backbones import filled
from rulevec.model.model import Model, assemble
from rulevec.model.vit import Architecture, ViT
from rulevec.storage.files import explained
from rulevec.tasks.sets import load_tasks

OFFICIAL = "hf:VisionARC/offline_train_ViT/checkpoint_best.pt"


def read_varc(path: Path) -> Model:
    content = _unpickle_tensors(path)
    with at(str(path)):
        try:
            checkpoint = content if isinstance(content, dict) else {}
            state = {k.removeprefix("_orig_mod."): v for k, v in checkpoint["model_state"].items()}
            config = _architecture(state, checkpoint["config"])
            weights, table = convert(state, config), state.pop("task_token_embed.weight")
        except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "unexpected layout"
            raise RulevecError(f"not a VARC ViT checkpoint ({cause})") from error
        # The rotary tables are constants, which the ViT computes itself.
        if unused := [name for name in state if ".rotary.freqs" not in name]:
            raise RulevecError(
                f"not VARC's own ViT, which would leave these weights unused: {some(unused)}; "
                "load it as a backbone of your own"
            )
        # The file names no tasks. Those trained on ARC-AGI-1 hold its 400 in sorted order.
        rows = len(table)
        ids = load_tasks("arc1/train").ids if rows == 400 else [f"row-{i}" for i in range(rows)]
        return assemble(path.stem, filled(ViT(config), weights), config.canvas, ids, table.detach())


def _unpickle_tensors(path: Path) -> Any:
    with explained("read", path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise RulevecError(
                f"{path}: not a checkpoint of plain tensors; it is cut short or damaged, or holds "
                "Python objects, which are never loaded"
            ) from error


def _architecture(state: dict[str, Tensor], config: dict[str, Any]) -> Architecture:
    """Read the architecture off the weights' shapes, which tell all but the number of heads."""
    if config.get("num_task_tokens", 1) != 1:
        raise RulevecError("only checkpoints with one task token are supported")
    width, _, patch, _ = state["patch_embed.proj.weight"].shape
    return Architecture(
        canvas=patch * math.isqrt(state["positional_embed"].shape[1]),
        patch=patch,
        width=width,
        depth=sum(key.endswith("self_attn.qkv.weight") for key in state),
        heads=config["num_heads"],
        mlp=len(state["encoder.layers.0.linear1.weight"]),
    )


def convert(state: dict[str, Tensor], config: Architecture) -> dict[str, Tensor]:
    """Take the ViT's weights out of `state`, and return them under our names."""
    weights = {
        "symbols": state.pop("color_embed.weight"),
        "patch_weight": state.pop("patch_embed.proj.weight").permute(2, 3, 1, 0).flatten(0, 1),
        "patch_bias": state.pop("patch_embed.proj.bias"),
        "positions": state.pop("positional_embed")[0],
    }
    for kind in ("weight", "bias"):
        weights |= {f"{name}.{kind}": state.pop(f"{name}.{kind}") for name in ("norm", "head")}
        for index in range(config.depth):
            theirs, ours = f"encoder.layers.{index}", f"blocks.{index}"
            qkv = state.pop(f"{theirs}.self_attn.qkv.{kind}").chunk(3)
            for name, part in zip(("query", "key", "value"), qkv, strict=True):
                weights[f"{ours}.{name}.{kind}"] = part
            weights[f"{ours}.mix.{kind}"] = state.pop(f"{theirs}.self_attn.proj.{kind}")
            for name in ("norm1", "linear1", "linear2", "norm2"):
                weights[f"{ours}.{name}.{kind}"] = state.pop(f"{theirs}.{name}.{kind}")
    return weights

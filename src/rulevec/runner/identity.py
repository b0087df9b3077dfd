"""All that a fit depends on, so that a folder resumes only the work that it began."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rulevec.model.backbones import is_as_built
from rulevec.model.model import Model
from rulevec.options import ONLY_ROUNDING
from rulevec.runner.code import code_name, identify_code
from rulevec.runner.folder import check_model
from rulevec.storage import upgrade
from rulevec.storage.folders import check_code, check_same, claimed
from rulevec.storage.formats import Content, Format
from rulevec.ttt.methods import Fitter


@contextmanager
def resuming(
    folder: Path | None,
    manifest: str,
    format: Format,
    model: Model,
    options: dict[str, Any],
    *,
    remote: bool = False,
    kept: Sequence[str] = (),
    **more: str,
) -> Iterator[Fitter]:
    """Lock `folder`, and start work there or check that it is the same work as before.

    `options` are the keywords of `adapt`, and `more` is whatever else must stay the same. `kept`
    names settings whose stored values replace today's defaults. `remote` says that other machines
    do the work. Without a folder, this only makes the fitter.
    """
    if folder is None:
        yield Fitter.of(model, **options)
        return
    found = None
    if os.path.exists(folder / manifest):
        with format.read(folder / manifest) as stored:
            options = {name: stored[name] for name in kept} | options
            options = resumed_options(stored, model, options, remote=remote)
            found = upgrade.settings(stored)
    fitter = Fitter.of(model, **options)
    backbone, custom = fitter.model.embeddings.backbone[:12], custom_parts(fitter)
    wanted = {"backbone": backbone, **stored_settings(fitter, remote=remote), **more}
    with claimed(folder, manifest):
        if found is None:
            format.write(folder / manifest, wanted | {"custom": custom})
        else:
            check_model(folder, found["backbone"], backbone)
            upgrade.check_resumable(folder, found)
            check_code(folder, found["custom"], custom)
            check_same(folder, found, wanted, ONLY_ROUNDING)
        yield fitter


def resumed_options(
    stored: Content, model: Model, options: dict[str, Any], *, remote: bool
) -> dict[str, Any]:
    """Add to `options` what work with the `stored` settings needs to go on as it began."""
    options = upgrade.settings_to_resume(stored) | options
    on_this_cpu = model.device.type == "cpu" and not remote
    if on_this_cpu and options.get("precision", "auto") == "auto" != stored.get("precision"):
        options["precision"] = upgrade.precision_to_resume(stored)
    return options


def stored_settings(fitter: Fitter, *, remote: bool) -> Content:
    """List the settings, with the precision that `auto` stands for unless remote workers choose."""
    return asdict(fitter.settings) | ({} if remote else {"precision": fitter.model.precision})


def runs_users_code(fitter: Fitter) -> bool:
    return any(_users_code(fitter).values())


def _users_code(fitter: Fitter) -> dict[str, Any]:
    functions = {name: getattr(fitter.loop, name) for name in ("optimizer", "loss", "rank")}
    return functions | {"stages": fitter.own_stages}


def custom_parts(fitter: Fitter, *, warns: bool = True) -> dict[str, str]:
    """Give a name and a hash to each part of the method that the user replaced."""
    loop, backbone, code = fitter.loop, fitter.model.backbone, _users_code(fitter)
    found = {name: identify_code(part, warns=warns) for name, part in code.items() if part}
    if not is_as_built(backbone):
        found["backbone"] = identify_code(backbone, without_weights=True, warns=warns)
    if loop.on_step:  # it only observes, so it may change
        found["on_step"] = code_name(loop.on_step)
    if loop.start is not None:
        found["start"] = f"vector {hashlib.sha256(loop.start.tobytes()).hexdigest()[:8]}"
    return found

"""The entry point: run experiments over their seeds, and keep what they find."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from rulevec.arguments import bounded, checked, public
from rulevec.errors import RulevecError, needs_extra
from rulevec.experiments import table
from rulevec.experiments.context import Context, Progress
from rulevec.experiments.scales import SCALES, Name, ScaleName, Size
from rulevec.storage.folders import claimed
from rulevec.ttt.confidence import UNCALIBRATED

_DRAW_MAPS = {"moves", "retrieval"}


@public
def reproduce(
    name: Name | Literal["all"],
    out: str | os.PathLike[str],
    *,
    scale: ScaleName = "cpu",
    seeds: Sequence[int] | None = (),
    model: str | os.PathLike[str] | None = None,
    generated: str | os.PathLike[str] | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> list[table.Row]:
    """Run one of the paper's experiments, or all, and write the rows and figures to `out`.

    `model` replaces the scale's ARC model. `generated` holds new pairs of public tasks under their
    ids, for `relatedness`. The same call resumes.
    """
    names: tuple[Name, ...] = get_args(Name) if name == "all" else (checked("name", name, Name),)
    shared = SCALES[checked("scale", scale, ScaleName)]
    shared = shared if model is None else replace(shared, model=os.fspath(model))
    for seed in seeds or ():
        bounded("seeds", seed, 0, 2**32 - 1)
    if generated is not None and "relatedness" not in names:
        raise RulevecError("only the relatedness experiment reads generated pairs")
    if shared.projection == "umap" and _DRAW_MAPS.intersection(names) and not find_spec("umap"):
        with needs_extra("umap"):  # Fail now, and not after an hour's work.
            import_module("umap")
    folder, rows = Path(out).expanduser(), []
    with claimed(folder, table.RESULTS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", UNCALIBRATED)  # No experiment reads a confidence.
        table.store(folder, [])
        for experiment in names:
            module = import_module(f"rulevec.experiments.{experiment}")
            size = getattr(module, "SIZES", {}).get(scale, Size())
            chosen = list(dict.fromkeys(seeds or range(size.seeds)))
            measures = []
            for seed in chosen:
                context = Context(
                    name=experiment,
                    scale_name=scale,
                    scale=shared,
                    size=size,
                    seed=seed,
                    device=device,
                    work=folder / "work" / f"{scale}-seed{seed}",
                    pictures=folder if seed == chosen[0] else None,
                    generated=None if generated is None else Path(generated).expanduser(),
                    progress=progress or (lambda *_: None),
                )
                measures += [(seed, measure) for measure in module.run(context)]
            found = table.gather(experiment, scale, measures)
            table.store(folder, found)
            rows += found
    return rows

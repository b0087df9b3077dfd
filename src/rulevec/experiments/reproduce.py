"""The entry point: run experiments over their seeds, and keep what they find."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from rulevec.config.fields import checked
from rulevec.errors import RulevecError, needs_extra
from rulevec.experiments import scales, table
from rulevec.experiments.context import Context, Progress
from rulevec.experiments.scales import Name, ScaleName
from rulevec.storage.folders import claimed

_DRAW_MAPS = {"moves", "retrieval"}


def reproduce(
    name: Name | Literal["all"],
    out: str | os.PathLike[str],
    *,
    scale: ScaleName = "cpu",
    seeds: Sequence[int] = (),
    model: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> list[table.Row]:
    """Run one of the paper's experiments, or all, and write the rows and figures to `out`.

    `model` replaces the scale's ARC model; `labels` gives concepts for ARC-AGI-1 tasks. The same
    call resumes.
    """
    names: tuple[Name, ...] = get_args(Name) if name == "all" else (checked("name", name, Name),)
    size = getattr(scales, checked("scale", scale, ScaleName))()
    size = size if model is None else replace(size, model=model)
    if labels is not None and "concepts" not in names:
        raise RulevecError("only the concepts experiment reads labels")
    if size.projection == "umap" and _DRAW_MAPS.intersection(names) and not find_spec("umap"):
        with needs_extra("umap"):  # now, not after an hour's work
            import_module("umap")
    folder, rows = Path(out).expanduser(), []
    with claimed(folder, table.RESULTS):
        table.store(folder, [])
        for experiment in names:
            chosen = list(dict.fromkeys(seeds or range(size.seeds.get(experiment, 1))))
            measures = []
            for seed in chosen:
                context = Context(
                    name=experiment,
                    scale=size,
                    seed=seed,
                    device=device,
                    work=folder / "work" / f"{scale}-seed{seed}",
                    pictures=folder if seed == chosen[0] else None,
                    labels=None if labels is None else Path(labels),
                    progress=progress or (lambda *_: None),
                )
                run = import_module(f"rulevec.experiments.{experiment}").run
                measures += [(seed, measure) for measure in run(context)]
            found = table.gather(experiment, scale, measures)
            table.store(folder, found)
            rows += found
    return rows

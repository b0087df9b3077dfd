"""The commands that measure rulevec itself: `reproduce`, `bench` and `doctor`."""

import math
from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

import rulevec
from rulevec.cli.flags import Device, Json, Positional, flag
from rulevec.cli.output import progress_bar, show, show_json, tell
from rulevec.display import Table
from rulevec.errors import RulevecError
from rulevec.experiments import table
from rulevec.experiments.scales import Name, ScaleName
from rulevec.options import Precision

_MODELS = ("default", "varc-18m")
Work = Literal["embedding", "backbone", "pretraining", "prediction"]

_COLUMNS = {
    "samples_per_second": ("samples/s", ".1f"),
    "baseline_samples_per_second": ("baseline", ".2f"),
    "ratio": ("ratio", ".1f"),
    "limit_gflops": ("limit", ".0f"),
    "percent_of_limit": ("% limit", ".0f"),
}


@dataclass(frozen=True, kw_only=True)
class Reproduce:
    """Run an experiment of the paper, and set its figures beside the paper's."""

    name: Annotated[Positional[Literal[Name, "all"]], flag("Which experiment.")]
    out: Annotated[Path, flag("For results, figures and the work.", "DIR")]
    scale: Annotated[ScaleName, flag("Seconds, a CPU's size or the paper's.", default=True)] = "cpu"
    seeds: Annotated[tuple[int, ...], flag("In place of the scale's.", "N…")] = ()
    model: Annotated[str | None, flag("The ARC model, in place of the scale's.", "M")] = None
    generated: Annotated[Path | None, flag("New pairs of public tasks, for relatedness.")] = None
    device: Device = "auto"
    json: Json = False

    def run(self) -> None:
        options = {name: value for name, value in vars(self).items() if name != "json"}
        with progress_bar("reproducing", "steps or tasks") as progress:
            rows = rulevec.reproduce(progress=progress, **options)
        if self.json:
            show_json(rows)
        else:
            for experiment, some in groupby(map(table.cells, rows), key=lambda cells: cells[0]):
                show(Table((experiment, *table.HEADINGS[2:-1]), [cells[1:-1] for cells in some]))
            show(f"The rows and figures of the {self.scale} scale are in {self.out}")


@dataclass(frozen=True, kw_only=True)
class Bench:
    """Time each kind of work, beside VARC's code and the device's limit."""

    models: Annotated[tuple[str, ...], flag("Default: default and varc-18m.", "M…")] = _MODELS
    work: Annotated[tuple[Work, ...], flag("The kinds of step to time. Default: all.")] = ()
    seconds: Annotated[float, flag("For each figure, at least.", default=True)] = 10.0
    device: Device = "auto"
    precision: Annotated[Precision, flag("Of large products.", default=True)] = "auto"
    json: Json = False

    def run(self) -> None:
        if not 0 < self.seconds < math.inf:
            raise RulevecError(f"seconds must be above 0, not {self.seconds}")
        bench = import_module("rulevec.bench.bench").bench  # only now, as it imports torch
        found: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
        options = (self.seconds, self.device, self.precision)
        for model, work, figures in bench(self.models, self.work, *options):
            tell(f"timed {work} on {model}: {figures['samples_per_second']:.1f} samples a second")
            found[model][work] = figures
        if self.json:
            show_json(
                [
                    {"metric": metric, "value": value, "model": model, "work": work}
                    for model, works in found.items()
                    for work, figures in works.items()
                    for metric, value in figures.items()
                ]
            )
            return
        headings, digits = zip(*_COLUMNS.values(), strict=True)
        for model, works in found.items():
            rows = [[w, *map(format, map(x.get, _COLUMNS), digits)] for w, x in works.items()]
            show(model, Table(("work", *headings), rows))


@dataclass(frozen=True, kw_only=True)
class Doctor:
    """Check the device, and print what a bug report needs."""

    device: Device = "auto"
    json: Json = False

    def run(self) -> None:
        tell("checking the device; on a GPU this compiles, which can take a minute")
        diagnose = import_module("rulevec.bench.doctor").diagnose  # only now, as it imports torch
        found = diagnose(self.device, seconds=1.0)
        if self.json:
            show_json(found)
            return
        faults = [f"{way}: {cause}" for way, cause in found["faults"].items()]
        error = "failed" if found["check_error"] is None else f"error {found['check_error']:.2g}"
        checked = f"{error}, in {found['check_seconds']} s"
        rate = f"{found['embedding_samples_per_second']:,} samples/s in the embedding stage"
        lines = {
            "rulevec": "{rulevec}, Python {python}, torch {torch}".format(**found),
            "system": found["system"],
            "device": "{device} ({hardware})".format(**found),
            "precision": found["precision"] or "none works",
            "attention": found["attention"] or "none works",
            "CUDA graphs": "yes" if found["graphs"] else "no",
            "blocks": found["blocks"],
            "self-check": "not needed on a CPU" if found["device"] == "cpu" else checked,
            "faults": "; ".join(faults) or "none",
            "rate": f"{rate}, on {found['rate_device']}",
        }
        for name, value in lines.items():
            print(f"{name:12} {value}")

"""The `bench` command."""

import math
from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Literal

import tyro

from rulevec.cli.flags import Device, Json, optional
from rulevec.cli.output import show, show_json, tell
from rulevec.errors import RulevecError
from rulevec.pictures.screens import text_table
from rulevec.pictures.terminal import plain

_COLUMNS = {
    "samples_per_second": ("samples/s", ".1f"),
    "baseline_samples_per_second": ("baseline", ".2f"),
    "ratio": ("ratio", ".1f"),
    "limit_gflops": ("limit", ".0f"),
    "percent_of_limit": ("% limit", ".0f"),
    "peak_mb": ("MB", ".0f"),
    "baseline_peak_mb": ("baseline", ".0f"),
}


@dataclass(frozen=True, kw_only=True)
class Bench:
    """Time each kind of work, beside the official computation and the device's limit."""

    models: Annotated[
        tuple[str, ...], tyro.conf.arg(metavar="M…", help="default, varc-18m, or your own.")
    ] = ("default", "varc-18m")
    work: Annotated[
        tuple[Literal["embedding", "backbone", "pretraining", "prediction"], ...],
        optional("Default: all."),
    ] = ()
    seconds: Annotated[float, tyro.conf.arg(help="For each figure, at least.")] = 10.0
    device: Device = "auto"
    json: Json = False

    def run(self) -> None:
        if not 0 < self.seconds < math.inf:
            raise RulevecError(f"seconds must be above 0, not {self.seconds}")
        bench = import_module("rulevec.bench.bench").bench  # only now, as it imports torch
        rows, notes = [], []
        cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for row in bench(self.models, self.work, self.seconds, self.device):
            rows.append(row)
            if row["metric"] == "ratio":
                tell(f"timed {row['work']} on {row['model']}")
            if row["metric"] == "host_tokens_per_second":
                notes.append(
                    f"For {row['model']}, one core prepares {row['value'] / 1e6:.1f}M tokens/s."
                )
            if row["metric"] in _COLUMNS:
                cell = format(row["value"], _COLUMNS[row["metric"]][1])
                cells[row["model"]][row["work"]].append(cell)
        if self.json:
            show_json(rows)
        else:
            headings = ("work", *(heading for heading, _ in _COLUMNS.values()))
            for model, works in cells.items():
                lines = ([work, *line] for work, line in works.items())
                show(plain(model), text_table(headings, lines), "")
            show(*map(plain, notes))

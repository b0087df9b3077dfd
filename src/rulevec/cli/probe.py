"""The commands that work on embeddings: `probe`, `retrieval`, `project` and `export`."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Annotated

import rulevec
from rulevec.checkpoints import bundled
from rulevec.cli.flags import Json, LabelSources, Positional, flag, merged_labels, model_of
from rulevec.cli.output import show, show_json, tell
from rulevec.display import Table
from rulevec.errors import RulevecError
from rulevec.model.embeddings import Embeddings
from rulevec.runner.folder import is_run
from rulevec.runner.shortfall import cut_short, not_reached, shortfall_notes
from rulevec.tasks.labels import warn_of_unmatched
from rulevec.tasks.sets import PUBLIC
from rulevec.tools.analysis.geometry import Projection, plane
from rulevec.tools.analysis.probes import HoldOut

_SOURCE = flag(
    "A run, an exported .npz, a public set, all, or a model such as default.", "EMBEDDINGS"
)
Source = Annotated[Positional[str], _SOURCE]


def _embeddings(source: str) -> Embeddings:
    if source.lower().endswith(".npz"):
        return rulevec.read_embeddings(source)
    if is_run(source):
        run = rulevec.load_run(source)
        for note in shortfall_notes(cut_short(run), not_reached(run)):
            tell(f"warning: {source}: {note}")
        return run.embeddings
    if source in ("all", *PUBLIC) and not os.path.isfile(Path(source, "model.json")):
        return rulevec.read_embeddings(source)
    if os.path.isfile(Path(source, "model.json")) and (
        table := import_module("rulevec.checkpoints.folder").read_table(Path(source))
    ):
        return table  # type: ignore[no-any-return]
    if (
        source in ("default", "varc", *bundled.folders())
        or source.startswith("hf:")
        or os.path.exists(source)
    ):
        return rulevec.load_model(source, device="cpu").embeddings
    raise RulevecError(f"no embeddings at {source}; give a run, a .npz, a public set or a model")


@dataclass(frozen=True, kw_only=True)
class Probe:
    """Measure how well a linear map reads labels off embeddings."""

    embeddings: Source
    labels: LabelSources = ()
    regression: Annotated[bool, flag("The labels are numbers, not classes.")] = False
    fit_on: Annotated[str | None, flag("Fit on these instead of by folds.", "EMBEDDINGS")] = None
    hold_out: Annotated[HoldOut, flag("Hold out tasks, or whole labels.", default=True)] = "tasks"
    tasks: Annotated[str | None, flag("The tasks, for the grid statistics.", "TASKS")] = None
    folds: Annotated[int, flag("Folds of the cross-validation.", default=True)] = 5
    seed: Annotated[int, flag("Seed of the folds.", default=True)] = 0
    json: Json = False

    def run(self) -> None:
        if not self.labels and self.embeddings not in PUBLIC:
            raise RulevecError("give --labels, as these embeddings have no labels of their own")
        labels = merged_labels(self.labels or (self.embeddings,))
        table = _embeddings(self.embeddings)
        fit_on = None if self.fit_on is None else _embeddings(self.fit_on)
        tasks = None if self.tasks is None else rulevec.load_tasks(self.tasks)
        names = ("regression", "folds", "seed", "hold_out")
        options = {name: getattr(self, name) for name in names}
        result = rulevec.probe(table, labels, fit_on=fit_on, tasks=tasks, **options)
        warn_of_unmatched(labels, [*table, *(fit_on or ())])
        if self.json:
            show_json(result.to_json())
        else:
            show(*result.display())


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """Measure how often a task's nearest embedding in another table is its own."""

    embeddings: Source
    among: Annotated[str | None, flag("Default: the bundled model's.", "EMBEDDINGS")] = None
    k: Annotated[tuple[int, ...], flag("Numbers of neighbours.", "K…", default=True)] = (1, 5, 10)
    json: Json = False

    def run(self) -> None:
        queries = _embeddings(self.embeddings)
        known = _embeddings(self.among or model_of(self.embeddings) or "default")
        ranks = rulevec.retrieval_ranks(queries, known)
        possible = [k for k in self.k if k < len(ranks)]
        overlap = rulevec.neighbourhood_overlap(queries, known, possible)
        top = {k: 100 * fmean(rank <= k for rank in ranks.values()) for k in self.k}
        if self.json:
            show_json({"top": top, "overlap": overlap, "ranks": ranks})
        else:
            headings = ("k", "own embedding in the top k", "overlap of the k nearest")
            shared = {k: f"{value:.1f}%" for k, value in overlap.items()}
            rows = [(str(k), f"{top[k]:.1f}%", shared.get(k, "")) for k in top]
            show(Table(headings, rows), f"Tasks in both tables: {len(ranks)}")


@dataclass(frozen=True, kw_only=True)
class Project:
    """Draw embeddings in a plane, coloured by label or by source."""

    embeddings: Annotated[Positional[tuple[str, ...]], _SOURCE]
    out: Annotated[Path | None, flag("A .png, .svg or .pdf to write.", "FILE")] = None
    method: Annotated[Projection, flag("UMAP needs the [umap] extra.", default=True)] = "pca"
    labels: LabelSources = ()
    names: Annotated[bool, flag("Write each task's id beside its point.")] = False
    seed: Annotated[int, flag("UMAP's seed.", default=True)] = 0
    json: Json = False

    def run(self) -> None:
        from rulevec.display import figures  # slow to import
        from rulevec.tools.analysis.plots import scatter

        if not self.out and not self.json:
            raise RulevecError("give --out FILE for a picture, or --json for the points")
        tables, labels = list(map(_embeddings, self.embeddings)), merged_labels(self.labels)
        planes, axes = plane(tables, self.method, self.seed)
        warn_of_unmatched(labels, [id for table in tables for id in table])
        drawn = {
            name: (t.ids, x) for name, t, x in zip(self.embeddings, tables, planes, strict=True)
        }
        rows = [
            {"source": source, "id": id, "x": x, "y": y}
            for source, (ids, points) in drawn.items()
            for id, (x, y) in zip(ids, points, strict=True)
        ]
        if self.out:
            figures.save(scatter(drawn, labels, axes, with_ids=self.names), self.out, dpi=200)
        if self.json:
            show_json(rows)
        else:
            show(f"Drew {len(rows)} embeddings in {self.out}")


@dataclass(frozen=True, kw_only=True)
class Export:
    """Write embeddings for other tools."""

    embeddings: Source
    out: Annotated[Path, flag("A .npz or .csv to write.", "FILE")]

    def run(self) -> None:
        table = _embeddings(self.embeddings)
        rulevec.export_embeddings(table, self.out)
        show(f"Wrote {len(table)} embeddings to {self.out}")

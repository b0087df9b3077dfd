"""The commands that work on embeddings: `probe`, `retrieval`, `project` and `export`."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Annotated

import tyro

import rulevec
from rulevec.analysis.projections import Projection
from rulevec.cli.flags import Json, Labels, merged_labels, optional
from rulevec.cli.output import show, show_json
from rulevec.errors import RulevecError
from rulevec.pictures import screens
from rulevec.pictures.terminal import plain
from rulevec.results.embeddings import Embeddings
from rulevec.results.folder import MANIFEST
from rulevec.tasks.labels import warn_of_unmatched

_SOURCES = "A run, an exported .npz, or a model's training table ('default' is the bundled one)."
_SOURCE = tyro.conf.arg(metavar="EMBEDDINGS", help=_SOURCES)
Source = Annotated[str, tyro.conf.Positional, _SOURCE]


def _embeddings(source: str) -> Embeddings:
    if source.lower().endswith(".npz"):
        return rulevec.read_embeddings(source)
    if os.path.exists(Path(source, MANIFEST)):
        return rulevec.load_run(source).embeddings
    if source == "default" or source.startswith("hf:") or os.path.exists(source):
        return rulevec.load_model(None if source == "default" else source, device="cpu").embeddings
    raise RulevecError(f"no embeddings at {source}; give a run, a .npz, a model or 'default'")


@dataclass(frozen=True, kw_only=True)
class Probe:
    """Measure how well a linear map reads labels off embeddings."""

    embeddings: Source
    labels: Labels
    regression: Annotated[bool, optional("The labels are numbers, not classes.")] = False
    fit_on: Annotated[
        str | None, optional("Fit on these, in place of cross-validating.", "EMBEDDINGS")
    ] = None
    folds: Annotated[int, tyro.conf.arg(help="Folds of the cross-validation.")] = 5
    seed: Annotated[int, tyro.conf.arg(help="Seed of the folds.")] = 0
    json: Json = False

    def run(self) -> None:
        table, labels = _embeddings(self.embeddings), merged_labels(self.labels)
        fit_on = None if self.fit_on is None else _embeddings(self.fit_on)
        result = rulevec.probe(
            table,
            labels,
            regression=self.regression,
            fit_on=fit_on,
            folds=self.folds,
            seed=self.seed,
        )
        warn_of_unmatched(labels, [*table, *(fit_on or ())])
        if self.json:
            show_json({n: getattr(result, n) for n in ("metric", "value", "chance", "predictions")})
            return
        name, sign = ("RMSE", "") if self.regression else ("Accuracy", "%")
        show(
            f"{name} {result.value:.2f}{sign} (chance {result.chance:.2f}{sign}), "
            f"on the {len(result.predictions)} of {len(table)} tasks that have a label"
        )


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """Measure whether tasks find themselves and their neighbours in another table."""

    embeddings: Source
    among: Annotated[str, _SOURCE] = "default"
    k: Annotated[tuple[int, ...], tyro.conf.arg(metavar="K…", help="Neighbours.")] = (1, 5, 10)
    json: Json = False

    def run(self) -> None:
        queries, known = _embeddings(self.embeddings), _embeddings(self.among)
        ranks = rulevec.retrieval_ranks(queries, known)
        overlap = rulevec.neighbourhood_overlap(
            queries, known, [k for k in self.k if k < len(ranks)]
        )
        top = {k: 100 * fmean(rank <= k for rank in ranks.values()) for k in self.k}
        if self.json:
            show_json({"top": top, "overlap": overlap, "ranks": ranks})
        else:
            headings = ("k", "own embedding in the top k", "overlap of the k nearest")
            rows = [
                (str(k), f"{top[k]:.1f}%", f"{overlap[k]:.1f}%" if k in overlap else "")
                for k in top
            ]
            show(screens.text_table(headings, rows), f"Tasks in both tables: {len(ranks)}")


@dataclass(frozen=True, kw_only=True)
class Project:
    """Draw embeddings in a plane, coloured by label or by source."""

    embeddings: Annotated[tuple[str, ...], tyro.conf.Positional, _SOURCE]
    out: Annotated[Path | None, optional("A .png, .svg or .pdf to write.", "FILE")] = None
    method: Annotated[Projection, tyro.conf.arg(help="UMAP needs the [umap] extra.")] = "pca"
    labels: Labels = ()
    seed: Annotated[int, tyro.conf.arg(help="UMAP's seed.")] = 0
    json: Json = False

    def run(self) -> None:
        from rulevec.pictures import figures  # slow to import

        if not self.out and not self.json:
            raise RulevecError("give --out FILE for a picture, or --json for the points")
        tables, labels = list(map(_embeddings, self.embeddings)), merged_labels(self.labels)
        planes = rulevec.project(*tables, method=self.method, seed=self.seed)
        warn_of_unmatched(labels, [id for table in tables for id in table])
        groups, rows = defaultdict(list), []
        for source, table, points in zip(self.embeddings, tables, planes, strict=True):
            for id, point in zip(table.ids, points, strict=True):
                groups[str(labels.get(id, source))].append(point)
                rows.append({"source": source, "id": id, "x": point[0], "y": point[1]})
        if self.out:
            figures.save(figures.scatter(groups, self.method.upper()), self.out)
        if self.json:
            show_json(rows)
        else:
            show(plain(f"Drew {len(rows)} embeddings in {self.out}"))


@dataclass(frozen=True, kw_only=True)
class Export:
    """Write embeddings for other tools."""

    embeddings: Source
    out: Annotated[Path, tyro.conf.arg(metavar="FILE", help="A .npz or .csv to write.")]

    def run(self) -> None:
        table = _embeddings(self.embeddings)
        rulevec.export_embeddings(table, self.out)
        show(plain(f"Wrote {len(table)} embeddings to {self.out}"))

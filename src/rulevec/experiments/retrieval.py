"""Retrieval (section 4.1, Figure 2): fitted anew, does a training task find its own embedding?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import rulevec
from rulevec import Embeddings
from rulevec.display.figures import panels
from rulevec.experiments.context import COMPARED, TITLES, Context
from rulevec.experiments.table import Measure, share, solved
from rulevec.tools.analysis.geometry import Projection

# The paper does not say for which k its two retrieval figures hold.
PAPER = {
    ("top1_solved", "embed"): 91.2,
    ("top1_failed", "embed"): 77.1,
    ("overlap10", "embed"): 33.0,
    ("overlap10", "full"): 4.0,
}


def run(context: Context) -> Iterator[Measure]:
    table, fitted = context.arc_model.embeddings, {}
    for method in COMPARED:
        done = context.arc_run("arc1/train", method)
        fitted[method] = done.embeddings
        ranks, right = rulevec.retrieval_ranks(done.embeddings, table), solved(done)
        outcomes = {
            "top1": [rank == 1 for rank in ranks.values()],
            "top5": [rank <= 5 for rank in ranks.values()],
            "top1_solved": [rank == 1 for id, rank in ranks.items() if right[id]],
            "top1_failed": [rank == 1 for id, rank in ranks.items() if not right[id]],
        }
        for metric, hits in outcomes.items():
            yield from share(metric, method, hits, PAPER.get((metric, method)))

    # Chance overlap grows as tasks get fewer, so the methods are compared on the same ones.
    compared = [("overlap10", method, fitted[method]) for method in COMPARED]
    if len(fitted["full"]) < len(fitted["embed"]):
        sample = fitted["full"].ids
        compared[1:] = [("overlap10_sample", m, fitted[m].subset(sample)) for m in COMPARED]
    curves = {}
    for metric, method, some in compared:
        curve = rulevec.neighbourhood_overlap(some, table, range(1, min(51, len(some))))
        curves[f"{TITLES[method]}, {len(some)} tasks"] = curve, len(some)
        if 10 in curve:
            yield Measure(metric, method, curve[10], len(some), PAPER.get((metric, method)))
    context.draw("map", partial(_picture, table, fitted, curves, context.scale.projection))


def _picture(
    table: Embeddings,
    fitted: dict[Any, Embeddings],
    curves: dict[str, tuple[dict[int, float], int]],
    projection: Projection,
) -> Figure:
    """Figure 2, and the overlap for k up to 50."""
    figure, ((*maps, overlap),) = panels(1, 3, (4.4, 3.6))
    for axes, (method, some) in zip(maps, fitted.items(), strict=True):
        known, points = rulevec.project(table, some, method=projection)
        ranks = list(rulevec.retrieval_ranks(some, table).values())
        axes.scatter(*known.T, c="0.8", s=22)
        dots = axes.scatter(*points.T, c=ranks, cmap="RdYlGn_r", norm=LogNorm(1, len(table)), s=8)
        axes.set(title=f"{TITLES[method]} among the table (grey)", xticks=[], yticks=[])
    figure.colorbar(dots, label="rank of its own embedding")
    for label, (curve, count) in curves.items():
        (line,) = overlap.plot(list(curve), list(curve.values()), label=label)
        overlap.plot(list(curve), [100 * k / (count - 1) for k in curve], ":", c=line.get_color())
    overlap.set(xlabel="k", ylabel="% shared with the table", title="Neighbours (dotted: chance)")
    overlap.legend(fontsize="small")
    return figure

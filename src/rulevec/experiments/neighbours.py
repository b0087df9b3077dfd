"""Neighbours (section 4.2, Figures 3 and 8): evaluation tasks beside their nearest known rules."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.stats import bootstrap

import rulevec
from rulevec import Neighbour
from rulevec.display import PALETTE
from rulevec.display.figures import panels
from rulevec.experiments.context import COMPARED, TITLES, Context
from rulevec.experiments.table import Measure, share, solved
from rulevec.seeds import stream

# Evaluation tasks, and the training tasks that the paper's figures show nearest to them.
PAPER_PAIRS = {
    "070dd51e": "40853293",
    "1d0a4b61": "0dfd9992",
    "e95e3d8e": "0dfd9992",
    "27f8ce4f": "c3e719e8",
    "0f63c0b9": "1bfc4729",
    "5b6cbef5": "007bbfb7",
    "ea9794b1": "75b8110e",
    "ca8f78db": "0dfd9992",
    "ad7e01d0": "c3e719e8",
    "551d5bf1": "d4f3cd78",
    "7039b2d7": "1190e5a7",
    "73182012": "2013d3e2",
    "c663677b": "29ec7d0e",
}
_SHOWN = 8

Numbers = NDArray[Any]


def run(context: Context) -> Iterator[Measure]:
    closest, scatter = {}, {}
    for method in COMPARED:
        # As in the paper, the training tasks are fitted in the same way as the evaluation tasks.
        known, unseen = (context.arc_run(source, method) for source in ("arc1/train", "arc1/eval"))
        nearest = {id: ns[0] for id, ns in unseen.neighbours(known.embeddings, 1).items() if ns}
        closest[method] = sorted(nearest.items(), key=lambda item: -item[1].similarity)
        ids = [id for id, _ in closest[method]]
        right = np.array(list(map(solved(unseen).get, ids)))
        similarity = np.array([neighbour.similarity for _, neighbour in closest[method]])
        scatter[method] = similarity, right
        yield from auroc("success_auroc", method, similarity, right)
        tenth = max(1, len(right) // 10)
        yield from share("solved_closest_tenth", method, right[:tenth])
        yield from share("solved_farthest_tenth", method, right[-tenth:])
        if PAPER_PAIRS.keys() <= nearest.keys():
            hits = [nearest[id].id == expected for id, expected in PAPER_PAIRS.items()]
            yield from share(
                "paper_pairs_first", method, hits, 100.0 if method == "embed" else None
            )
    context.draw("pairs", partial(_pairs, closest))
    context.draw("success", partial(_success, scatter))


def auroc(metric: str, method: str, signal: Numbers, right: Numbers) -> Iterator[Measure]:
    """Yields the AUROC with a 95% bootstrap interval, if some tasks are solved and some not."""

    def area(above: Numbers, below: Numbers) -> float:
        return float(np.sign(above[:, None] - below).mean() + 1) / 2

    groups = signal[right], signal[~right]
    if min(map(len, groups)) > 1:
        options = {
            "n_resamples": 500,
            "method": "percentile",
            "random_state": stream(0, "bootstrap"),
        }
        low, high = bootstrap(groups, area, **options).confidence_interval
        yield Measure(metric, method, area(*groups), len(right), interval=(low, high))


def _pairs(closest: dict[Any, list[tuple[str, Neighbour]]]) -> Figure:
    """Figures 3 and 8: the closest pairs of each method, a demonstration of each task."""
    known, unseen = rulevec.load_tasks("arc1/train"), rulevec.load_tasks("arc1/eval")
    figure = Figure(figsize=(11, 1.35 * _SHOWN), layout="constrained")
    (halves,) = figure.subfigures(1, 2, squeeze=False, wspace=0.1)
    for half, (method, pairs) in zip(halves, closest.items(), strict=True):
        half.suptitle(f"{TITLES[method]}: evaluation task, nearest training task")
        rows = half.subplots(min(_SHOWN, len(pairs)), 4, squeeze=False)
        for row, (id, neighbour) in zip(rows, pairs, strict=False):
            grids = unseen[id].train[0].grids + known[neighbour.id].train[0].grids
            titles = (id, "→", f"{neighbour.id} ({neighbour.similarity:.2f})", "→")
            for axes, grid, title in zip(row, grids, titles, strict=True):
                axes.imshow(grid, ListedColormap(PALETTE), vmin=0, vmax=9, interpolation="nearest")
                axes.set_axis_off()
                axes.set_title(title, fontsize="small")
    return figure


def _success(scatter: dict[Any, tuple[Any, Any]]) -> Figure:
    figure, (row,) = panels(1, 2, (4.5, 3))
    for axes, (method, (similarity, right)) in zip(row, scatter.items(), strict=True):
        parts, names = [similarity[right], similarity[~right]], ["solved", "not solved"]
        axes.hist(parts, 16, stacked=True, color=["tab:green", "0.75"], label=names)
        axes.set(
            title=TITLES[method], xlabel="similarity to the nearest known rule", ylabel="tasks"
        )
        axes.legend()
    return figure

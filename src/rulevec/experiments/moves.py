"""Moves (sections 4.1 and 4.4, Figures 4, 9 and 10): do embeddings lie as the moves do?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import rulevec
from rulevec import Embeddings, TaskSet
from rulevec.display.figures import panels
from rulevec.experiments.context import COMPARED, TITLES, Context
from rulevec.experiments.scales import PAPER_SIZE, SMALL, SMALL_FIT, TOY, TOY_FIT, Size
from rulevec.experiments.table import Measure, probed, share

PAPER = {("rmse_refit", "embed"): 0.44, ("rmse_refit", "full"): 1.27, ("atoms", "embed"): 94.0}

Points = NDArray[np.float64]  # (task, 2)
Moves = NDArray[np.int64]  # (task, right | up)

SIZES = {
    "paper": PAPER_SIZE,
    "cpu": Size(
        seeds=3,
        training=SMALL
        | {"steps": 3600, "batch": 24, "muon_rate": 0.004, "task_rate": 0.002}
        | {"task_noise": 0.05, "smoothing_from": 0.6},
        fit=SMALL_FIT | {"embed_steps": 60, "embed_rate": 0.05, "embed_noise": 0.1},
    ),
    "toy": Size(
        training=TOY | {"canvas": 6, "steps": 150, "muon_rate": 0.01, "rate": 0.005},
        fit=TOY_FIT,
        reach=2,
    ),
}


def rules_within(reach: int) -> dict[Any, Any]:
    """The Moves rules by (right, up), up to `reach` cells each way on a grid twice as wide."""
    every: dict[Any, Any] = rulevec.rule_family("moves")
    return {
        move: partial(rule, side=2 * reach)
        for move, rule in every.items()
        if max(map(abs, move)) <= reach
    }


def run(context: Context) -> Iterator[Measure]:
    rules = rules_within(context.size.reach)
    train = rulevec.generate(rules, seed=context.seed)
    test = rulevec.generate(rules, split="test", tasks=context.size.tasks, seed=context.seed)
    labels = train.labels | test.labels
    model = context.pretrain(train)
    refitted, mapped = {}, {}
    for method in COMPARED:
        fitted = context.embed(model, [*train, *test], method)
        refitted[method] = fitted.subset(train.ids)
        for metric, table in (("rmse_table", model.embeddings), ("rmse_refit", refitted[method])):
            result = rulevec.probe(fitted.subset(test.ids), labels, regression=True, fit_on=table)
            yield from probed(metric, method, result, PAPER.get((metric, method)))
        mapped[method] = np.array(list(result.predictions.values()))
        hits = atoms(refitted[method], train)
        yield from share("atoms", method, hits, PAPER.get(("atoms", method)))
        fit = _plane_fit(rulevec.project(refitted[method])[0], _moves(train))
        yield Measure("pca_r2", method, fit, len(train))
    plane = rulevec.project(refitted["embed"], method=context.scale.projection)[0]
    context.draw("geometry", partial(_geometry, plane, mapped, _moves(train), _moves(test)))
    context.draw("pca", partial(_components, refitted, _moves(train)))


def _moves(tasks: TaskSet) -> Moves:
    return np.array([tasks.labels[id] for id in tasks.ids])


def atoms(table: Embeddings, tasks: TaskSet) -> list[bool]:
    """For each diagonal move, whether both of its parts are near it.

    Its horizontal part must be among the two nearest horizontal moves, and likewise its vertical.
    """
    moves = _moves(tasks)
    hits = []
    for move, similarities in zip(moves, table.similarities(table), strict=True):
        if move.all():
            order = moves[np.argsort(-similarities)]
            atoms = [order[(order[:, 1 - n] == 0) & (order[:, n] != 0), n] for n in (0, 1)]
            hits.append(move[0] in atoms[0][:2] and move[1] in atoms[1][:2])
    return hits


def _plane_fit(points: Points, moves: Moves) -> float:
    """R² of the best affine map from the plane to the moves: 1 for a perfect grid."""
    design = np.column_stack([points, np.ones(len(points))])
    errors = design @ np.linalg.lstsq(design, moves)[0] - moves
    return float(1 - errors.var(axis=0).sum() / moves.var(axis=0).sum())


def _geometry(plane: Points, mapped: dict[Any, Points], moves: Moves, tested: Moves) -> Figure:
    """Figure 4."""
    x, y = ((moves - moves.min()) / np.ptp(moves)).T
    colours = np.column_stack([x, y, 1 - (x + y) / 2])
    figure, ((truth, umap, *maps),) = panels(1, 4)
    truth.scatter(*moves.T, c=colours, marker="s")
    truth.set(title="The moves", xlabel="right", ylabel="up")
    umap.scatter(*plane.T, c=colours)
    umap.set(title="In a plane, Embed-TTT", xticks=[], yticks=[])
    for axes, (method, points) in zip(maps, mapped.items(), strict=True):
        errors = np.linalg.norm(points - tested, axis=1)
        axes.scatter(*moves.T, c="0.85", marker="s")
        dots = axes.scatter(*points.T, c=errors, cmap="RdYlGn_r", vmin=0, vmax=3, s=14)
        axes.set(title=f"Linear map, {TITLES[method]}")
    figure.colorbar(dots, label="error in cells", extend="max")
    return figure


def _components(tables: dict[Any, Embeddings], moves: Moves) -> Figure:
    """Figures 9 and 10."""
    figure, rows = panels(2, 4, (3.4, 2.8))
    for row, (method, table) in zip(rows, tables.items(), strict=True):
        (points,) = rulevec.project(table)
        for axis, name in enumerate(("right", "up")):
            dots = row[axis].scatter(*points.T, c=moves[:, axis], cmap="coolwarm", s=18)
            figure.colorbar(dots, label=name)
            row[axis].set(title=f"{TITLES[method]}: PCA", xticks=[], yticks=[])
            row[2 + axis].scatter(*moves.T, c=points[:, axis], cmap="PuOr", marker="s", s=170)
            row[2 + axis].set(
                title=f"component {axis + 1} of each move", xlabel="right", ylabel="up"
            )
    return figure

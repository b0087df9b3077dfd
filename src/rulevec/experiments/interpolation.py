"""Interpolation (section 4.4, Figure 5): which unseen moves can a frozen backbone carry out?"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import rulevec
from rulevec import Model, TaskSet
from rulevec.display.figures import panels
from rulevec.experiments.context import COMPARED, Context
from rulevec.experiments.moves import rules_within
from rulevec.experiments.scales import PAPER_SIZE, SMALL, SMALL_FIT, TOY_FIT, Size
from rulevec.experiments.table import Measure, pairs_right, share

Move = tuple[int, int]

SIZES = {
    "paper": PAPER_SIZE,
    "cpu": Size(
        training=SMALL
        | {"steps": 2200, "canvas": 24, "max_scale": 2, "task_rate": 0.003, "task_dropout": 0.1},
        fit=SMALL_FIT
        | {"views": 6, "embed_steps": 120, "embed_batch": 2, "embed_rate": 0.15}
        | {"embed_decay": 0.02, "embed_noise": 0.1, "embed_scale": 2, "backbone_scale": 2},
        control_every=5,
    ),
    "toy": Size(
        training={"canvas": 6, "mlp": 64, "batch": 12, "steps": 200}
        | {"rate": 0.002, "muon_rate": 0.01, "task_rate": 0.005},
        fit=TOY_FIT
        | {"embed_steps": 40, "embed_rate": 0.15, "embed_noise": 0.0, "embed_decay": 0.0},
        reach=2,
        control_every=5,
    ),
}
LONGER = {("cpu", "three"): {"steps": 4400}, ("toy", "three"): {"steps": 300}}
"""More steps for some (scale, split), as the model with the most moves learns them slowly."""


def splits(reach: int, seed: int) -> dict[str, set[Move]]:
    """The training moves of the four panels. With a reach of 5 they number 24, 21, 30 and 33."""
    rng, side = np.random.default_rng(seed), 2 * reach + 1
    moves = [(x, y) for x, y in product(range(-reach, reach + 1), repeat=2)]
    rows, columns = ((rng.permutation(side) - reach).tolist() for _ in range(2))
    shifts = rng.choice(side, 3, replace=False)
    return {
        "ring": {move for move in moves if _radius(move) == _ring(reach)},
        "axes": {move for move in moves if 0 in move},
        "random": {moves[index] for index in rng.permutation(len(moves))[: len(moves) // 4]},
        "three": {(columns[i], rows[(i + shift) % side]) for i in range(side) for shift in shifts},
    }


def _ring(reach: int) -> int:
    return (reach + 1) // 2


def _radius(move: Any) -> int:
    return int(max(map(abs, move)))


def run(context: Context) -> Iterator[Measure]:
    rules, ring = rules_within(context.size.reach), _ring(context.size.reach)
    seen, outcomes = splits(context.size.reach, context.seed), {}
    for split, moves in seen.items():
        train = rulevec.generate({m: rules[m] for m in rules if m in moves}, seed=context.seed)
        unseen = {move: rule for move, rule in rules.items() if move not in moves}
        test = rulevec.generate(unseen, split="test", tasks=context.size.tasks, seed=context.seed)
        model = context.pretrain(train, split, **LONGER.get((context.scale_name, split), {}))
        for method in COMPARED:
            tasks = test if method == "embed" else test[:: 2 * context.size.control_every]
            by_move: dict[Any, list[float]] = defaultdict(list)
            for id, right in pairs_right(context.solve(model, tasks, method, split)).items():
                by_move[test.labels[id]].append(right)
            solved = {move: fmean(rights) for move, rights in by_move.items()}
            if split == "ring":
                for name, side in (("ring_inside", -1), ("ring_outside", 1)):
                    some = [
                        x for move, x in solved.items() if np.sign(_radius(move) - ring) == side
                    ]
                    yield from share(name, method, some)
            else:
                yield from share(split, method, solved.values())
            if method == "embed":
                outcomes[split] = solved
        if split == "ring":
            yield from _adding(context, model, train, test, ring)
    context.draw("splits", partial(_picture, seen, outcomes))


def _adding(
    context: Context, model: Model, train: TaskSet, test: TaskSet, ring: int
) -> Iterator[Measure]:
    """Tries to reach a move just outside the ring by adding vectors, and by a chain of two."""
    known = {train.labels[id]: embedding for id, embedding in model.embeddings.items()}
    tasks = {move: test[id] for id, move in test.labels.items()}
    beyond, sums, fit = [], [], context.size.fit
    views = {"views": fit.get("views", 8), "scale": fit.get("embed_scale", 0)}
    for x, y, turn in product((1, -1), (ring, -ring), (1, -1)):
        edge, step, none, goal = ((x * length, y)[::turn] for length in (ring, 1, 0, ring + 1))
        added = known[edge] + known[step] - known[none]
        answers = [rulevec.apply(model, added, pair.input, **views) for pair in tasks[goal].test]
        pairs = zip(answers, tasks[goal].test, strict=True)
        sums.append(fmean(bool(ranked) and ranked[0].grid == pair.output for ranked, pair in pairs))
        beyond.append(tasks[goal])
    yield from share("added_vectors", "embed", sums, 0.0)
    in_sequence = context.solve(model, beyond, "embed", "ring-depth2", depth=2)
    yield from share("added_in_sequence", "embed", pairs_right(in_sequence).values(), 0.0)


def _aligned(move: Move, seen: set[Move]) -> tuple[int, bool]:
    """Counts the training moves in a move's row and in its column, and returns the lower count.

    The second value says whether the move lies between two of them.
    """
    lines = [[m[axis] for m in seen if m[1 - axis] == move[1 - axis]] for axis in (0, 1)]
    inside = any(line and min(line) < move[axis] < max(line) for axis, line in enumerate(lines))
    return min(map(len, lines)), inside


def _picture(seen: dict[str, set[Move]], outcomes: dict[str, dict[Move, float]]) -> Figure:
    """Figure 5."""
    figure, ((*maps, violins),) = panels(1, 5, (3.0, 3.2))
    groups: dict[tuple[int, bool], list[float]] = defaultdict(list)
    for axes, (split, solved) in zip(maps, outcomes.items(), strict=True):
        axes.scatter(*np.transpose(list(seen[split])), c="0.6", marker="s", s=110)
        percents = [100 * value for value in solved.values()]
        x, y = np.transpose(list(solved))
        dots = axes.scatter(x, y, c=percents, cmap="RdYlGn", vmin=0, vmax=100, s=80)
        axes.set(title=f"{split}: {len(seen[split])} training moves", xlabel="right", ylabel="up")
        axes.locator_params(integer=True)
        for move, percent in zip(solved, percents, strict=True):
            groups[_aligned(move, seen[split])].append(percent)
    figure.colorbar(dots, label="% solved by Embed-TTT")
    colours = {True: "tab:blue", False: "tab:orange"}
    style = {"widths": 0.9, "showextrema": False, "showmeans": True}
    for (count, inside), values in groups.items():
        parts = violins.violinplot([values], [count], side="low" if inside else "high", **style)
        parts["bodies"][0].set(facecolor=colours[inside], alpha=0.5)
        parts["cmeans"].set(color=colours[inside])
    counts = sorted({count for count, _ in groups})
    violins.set(xlabel="aligned training moves", ylim=(-5, 105), xticks=counts)
    handles = [Patch(color=c, label="inside" if key else "outside") for key, c in colours.items()]
    violins.legend(
        handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False
    )
    return figure

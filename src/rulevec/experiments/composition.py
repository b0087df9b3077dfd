"""Move + colour switch (Appendix E, Table 3): a rule can be found that cannot be carried out."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import rulevec
from rulevec.display.figures import panels
from rulevec.experiments.context import COMPARED, TITLES, Context
from rulevec.experiments.scales import PAPER_SIZE, SMALL, SMALL_FIT, TOY, TOY_FIT, Size
from rulevec.experiments.table import Measure, pairs_right, share

BLUE = 1
PAPER = {
    "solved": {"embed": 0.0, "full": 99.95},
    "both_top10": {"embed": 100.0, "full": 0.0},  # "near zero"
    "nearest_switch": {"embed": 100.0, "full": 13.3},
    "nearest_move": {"embed": 99.5, "full": 40.0},
}

SIZES = {
    "paper": PAPER_SIZE,
    "cpu": Size(
        seeds=3,
        # Without the width and the dropout, a fit finds the move and loses the switch.
        training=SMALL
        | {"width": 128, "heads": 4, "dropout": 0.15, "foreground": 1.0}
        | {"steps": 2000, "batch": 48, "muon_rate": 0.002, "decay": 0.0, "task_decay": 0.0},
        fit=SMALL_FIT
        | {"embed_steps": 80, "embed_batch": 2, "embed_decay": 0.4}
        | {"foreground": 1.0, "backbone_steps": 150, "views": 3},
        every=3,
        control_every=5,
    ),
    "toy": Size(
        training=TOY
        | {"patch": 2, "steps": 250, "smoothing": 0.0, "foreground": 40.0}
        | {"rate": 0.005, "muon_rate": 0.01, "task_rate": 0.01},
        fit=TOY_FIT | {"embed_steps": 20, "embed_rate": 0.1, "foreground": 100.0},
        every=23,
        control_every=5,
    ),
}


def run(context: Context) -> Iterator[Measure]:
    train = rulevec.generate(rulevec.rule_family("move-colour"), seed=context.seed)
    composed = rulevec.rule_family("move-colour", "test")
    test = rulevec.generate(composed, split="test", seed=context.seed)[:: context.size.every]
    labels: dict[str, Any] = train.labels | test.labels
    model = context.pretrain(train)
    depths: dict[str, list[int]] = {}
    for method in COMPARED:
        tasks = test if method == "embed" else test[:: context.size.control_every]
        fitted = context.solve(model, tasks, method, "test")
        depths[method], switches, moves = [], [], []
        for id, neighbours in fitted.neighbours(model.embeddings, len(train)).items():
            right, up, colour = labels[id]
            move, switch = (right, up, BLUE), (0, 0, colour)
            order = [labels[neighbour.id] for neighbour in neighbours]
            depths[method].append(1 + max(order.index(move), order.index(switch)))
            moves.append(next(rule for rule in order if rule.colour == BLUE) == move)
            switches.append(next(rule for rule in order if rule.colour != BLUE) == switch)
        outcomes: dict[str, Sequence[float]] = {
            "solved": list(pairs_right(fitted).values()),
            "both_top10": [depth <= 10 for depth in depths[method]],
            "nearest_switch": switches,
            "nearest_move": moves,
        }
        for metric, hits in outcomes.items():
            yield from share(metric, method, hits, PAPER[metric][method])
    context.draw("top-k", partial(_picture, depths, len(train)))


def _picture(depths: dict[Any, list[int]], count: int) -> Figure:
    """Table 3, for every k."""
    figure, ((axes,),) = panels(1, 1, (5, 3.2))
    ks = np.arange(1, count + 1)
    for method, values in depths.items():
        axes.plot(ks, 100 * (np.array(values)[:, None] <= ks).mean(axis=0), label=TITLES[method])
    axes.set(xlabel="k", ylabel="% with both parts in the top k")
    axes.legend()
    return figure

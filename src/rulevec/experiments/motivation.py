"""The case for the method (section 3.1): Full-TTT's backbone does without its embedding."""

from collections.abc import Iterator

import numpy as np

from rulevec import BackboneStage, Embeddings, Run
from rulevec.experiments.context import Context
from rulevec.experiments.scales import Size
from rulevec.experiments.table import Measure, gain, mean, share, solved
from rulevec.model.embeddings import unit

SOURCE = "arc1/eval"
SIZES = {"cpu": Size(control_every=2)}


def run(context: Context) -> Iterator[Measure]:
    table, tasks = context.arc_model.embeddings, context.arc_tasks(SOURCE, sample=True)
    full = context.arc_run(SOURCE, "full", tasks)
    to_others = unit(table.vectors) @ unit(table.vectors).T - 2 * np.eye(len(table))
    yield mean("cosine_to_nearest_training", "pretraining", to_others.max(axis=1))
    for done in (context.arc_run(SOURCE, "embed", tasks), full):
        yield from _geometry(done, table)

    yield from share("pass@2", "full", solved(full).values())
    fewer = tasks[:: context.size.control_every]
    frozen = context.arc_run(
        SOURCE, "full", fewer, "frozen-random", stages=[BackboneStage()], start="random"
    )
    yield from share("pass@2", "frozen at random", solved(frozen).values())
    yield gain("pass@2 over full", "frozen at random", frozen, full)


def _geometry(run: Run, table: Embeddings) -> Iterator[Measure]:
    """Lengths and cosines are taken from the origin, where a random start lies."""
    paths = [result.path for result in run.results.values() if result.path is not None]
    starts, ends = (np.array([path[place] for path in paths]) for place in (0, -1))
    usual, method = np.linalg.norm(table.vectors, axis=1).mean(), run.settings["method"]
    yield mean("length_over_training", method, np.linalg.norm(ends, axis=1) / usual)
    yield mean("length_moved_over_training", method, np.linalg.norm(ends - starts, axis=1) / usual)
    cosines = unit(ends) @ unit(table.vectors).T
    yield mean("cosine_to_nearest_training", method, cosines.max(axis=1))
    yield mean("cosine_to_start", method, (unit(ends) * unit(starts)).sum(axis=1))

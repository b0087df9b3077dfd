"""Not in the paper: does `similar` follow the rule, find a task's original, and hold steady?"""

from collections.abc import Iterable, Iterator
from itertools import islice

import rulevec
from rulevec import Neighbour, Task, TaskSet
from rulevec.experiments.context import Context, smallest
from rulevec.experiments.crossed import RULES, crossed_tasks
from rulevec.experiments.table import Measure, share
from rulevec.model.neighbours import By

RANKINGS: tuple[By, ...] = ("embedding", "statistics")
"""The grid statistics are the control."""

_GENERATED_PAIRS = 3


def run(context: Context) -> Iterator[Measure]:
    yield from _threshold(context)
    yield from _crossed(context)
    if context.generated:
        yield from _originals(context, rulevec.load_tasks(context.generated))
    yield from _seeds(context)


def _threshold(context: Context) -> Iterator[Measure]:
    """Fitted anew, a training task should be related to its own rule, and seldom to another."""
    model = context.arc_model
    fits = context.fits(context.arc_tasks("arc1/train"), "training")
    found = rulevec.similar(model, fits, among=model.embeddings, top=len(model.embeddings))
    own = [n for id, each in found.items() for n in each if n.id == id]
    others = [[n for n in each if n.id != id] for id, each in found.items()]
    yield from _related("related_own_rule", own)
    yield from _related("related_any_other_rule", (n for each in others for n in each))
    yield from _related("related_nearest_other_rule", (each[0] for each in others if each))


def _related(metric: str, neighbours: Iterable[Neighbour]) -> Iterator[Measure]:
    return share(metric, "embedding", [n.relation == "related" for n in neighbours])


def _crossed(context: Context) -> Iterator[Measure]:
    """All rules have the same inputs, so the nearest task should be one with the same rule."""
    tasks = crossed_tasks(context.seed, dict(islice(RULES.items(), context.scale.smallest)))
    fits, rules = context.fits(tasks, "crossed"), tasks.labels
    assert isinstance(fits, rulevec.Run)  # No library holds these tasks.
    for by in RANKINGS:
        found = rulevec.similar(context.arc_model, fits, among=fits, top=len(tasks), by=by)
        others = {id: [n for n in each if n.id != id] for id, each in found.items()}
        hits = [rules[each[0].id] == rules[id] for id, each in others.items()]
        yield from share("nearest_shares_rule", by, hits)
    pairs = [(rules[n.id] == rules[id], n) for id, each in others.items() for n in each]
    yield from share("nearest_shares_rule", "chance", [same for same, _ in pairs])
    yield from _related("related_same_rule", (n for same, n in pairs if same))
    yield from _related("related_other_rule", (n for same, n in pairs if not same))


def _originals(context: Context, generated: TaskSet) -> Iterator[Measure]:
    """A few generated pairs of every fourth rule should find that rule's public task."""
    ids = sorted(generated.ids)[::4]
    tasks = TaskSet(Task(id, generated[id].train[:_GENERATED_PAIRS]) for id in ids)
    fits = context.fits(tasks, "generated")
    for by in RANKINGS:
        found = rulevec.similar(context.arc_model, fits, among="all", top=5, by=by)
        yield from share("original_in_top_5", by, [id in [n.id for n in found[id]] for id in ids])


def _seeds(context: Context) -> Iterator[Measure]:
    """Two seeds should name the same training task, for every fourth evaluation task."""
    tasks = smallest(rulevec.load_tasks("arc1/eval")[2::4], context.scale.smallest)
    runs = [context.fits(tasks, "arc1-eval", context.seed + n) for n in (0, 1)]
    for by in RANKINGS:
        one, other = (rulevec.similar(context.arc_model, each, top=1, by=by) for each in runs)
        two = [(a, b) for id in tasks.ids for a, b in zip(one[id], other[id], strict=False)]
        yield from share("same_neighbour", by, [a.id == b.id for a, b in two])
        # A ranking that names one task for all would be steady too.
        yield Measure("distinct_neighbours", by, len({a.id for a, _ in two}), len(two))

"""Not in the paper: does `similar` follow the rule, find a task's original, and hold steady?"""

from collections.abc import Iterator
from itertools import islice
from typing import get_args

import rulevec
from rulevec import Task, TaskSet
from rulevec.experiments.context import Context, smallest
from rulevec.experiments.crossed import RULES, crossed_tasks
from rulevec.experiments.table import Measure, share
from rulevec.model.neighbours import By

_MEASURES = [by for by in get_args(By) if by != "both"]
_PAIRS, _TOP = 3, 5


def run(context: Context) -> Iterator[Measure]:
    yield from _crossed(context)
    if context.generated:
        yield from _originals(context, rulevec.load_tasks(context.generated))
    yield from _seeds(context)


def _crossed(context: Context) -> Iterator[Measure]:
    tasks = crossed_tasks(context.seed, dict(islice(RULES.items(), context.scale.smallest)))
    fits, rules = context.fits(tasks, "crossed"), tasks.labels
    assert isinstance(fits, rulevec.Run)  # no library has them
    for by in _MEASURES:
        found = rulevec.similar(context.arc_model, fits, among=fits, top=len(tasks), by=by)
        others = {id: [n for n in each if n.id != id] for id, each in found.items()}
        hits = [rules[each[0].id] == rules[id] for id, each in others.items()]
        yield from share("nearest_shares_rule", by, hits)
    pairs = [(rules[n.id] == rules[id], n.relation) for id, each in others.items() for n in each]
    yield from share("nearest_shares_rule", "chance", [same for same, _ in pairs])
    for metric, kind in (("related_same_rule", True), ("related_other_rule", False)):
        yield from share(metric, "rule", [x == "related" for same, x in pairs if same == kind])


def _originals(context: Context, generated: TaskSet) -> Iterator[Measure]:
    """Every fourth rule is held out. A few of its generated pairs must find its public task."""
    ids = sorted(generated.ids)[::4]
    fits = context.fits(TaskSet(Task(id, generated[id].train[:_PAIRS]) for id in ids), "generated")
    for by in _MEASURES:
        found = rulevec.similar(context.arc_model, fits, among="all", top=_TOP, by=by)
        yield from share("original_in_top_5", by, [id in [n.id for n in found[id]] for id in ids])
        for relation in ("related", "distant") if by == "rule" else ():
            firsts = [n.id == id for id in ids for n in found[id][:1] if n.relation == relation]
            yield from share(f"original_first_if_{relation}", by, firsts)


def _seeds(context: Context) -> Iterator[Measure]:
    """On the part of the even half on which the measure was not chosen."""
    tasks = smallest(rulevec.load_tasks("arc1/eval")[2::4], context.scale.smallest)
    runs = [context.fits(tasks, "arc1-eval", context.seed + n) for n in (0, 1)]
    for by in _MEASURES:
        one, other = (rulevec.similar(context.arc_model, each, top=1, by=by) for each in runs)
        two = [(a, b) for id in tasks.ids for a, b in zip(one[id], other[id], strict=False)]
        yield from share("same_neighbour", by, [a.id == b.id for a, b in two])
        # A measure that names one task for all would be steady too.
        yield Measure("distinct_neighbours", by, len({a.id for a, _ in two}), len(two))
        for relation in ("related", "distant") if by == "rule" else ():
            same = [a.id == b.id for a, b in two if a.relation == relation]
            yield from share(f"same_neighbour_if_{relation}", by, same)

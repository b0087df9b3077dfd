"""Not in the paper: is a task's nearest training task one that people gave the same label?"""

from collections.abc import Iterator, Mapping
from statistics import fmean

import rulevec
from rulevec import Neighbour, TaskSet
from rulevec.experiments.context import Context, smallest
from rulevec.experiments.relatedness import RANKINGS
from rulevec.experiments.table import Measure, share
from rulevec.tasks.task import names_in

Names = Mapping[str, set[str]]


def run(context: Context) -> Iterator[Measure]:
    categories, tags = (
        {id: set(names_in(label)) for id, label in rulevec.load_labels(name).items()}
        for name in ("categories", "tags")
    )
    even = smallest(rulevec.load_tasks("arc1/eval")[::2], context.scale.smallest)
    yield from _measures(context, even, "even", {"category": categories})
    training = context.arc_tasks("arc1/train")
    yield from _measures(context, training, "training", {"category": categories, "tag": tags})


def _measures(
    context: Context, tasks: TaskSet, part: str, kinds: Mapping[str, Names]
) -> Iterator[Measure]:
    fits = context.fits(tasks, part)
    for kind, names in kinds.items():
        yield from share(f"{kind}_{part}", "chance", _chances(tasks, names))
        for by in RANKINGS:
            found = rulevec.similar(context.arc_model, fits, top=2, by=by)
            nearest = {id: next(n for n in two if n.id != id) for id, two in found.items() if two}
            yield from _shared(f"{kind}_{part}", by, nearest, names)


def _shared(
    metric: str, by: str, found: Mapping[str, Neighbour], names: Names
) -> Iterator[Measure]:
    """The share among all tasks, and among those whose neighbour is related, or distant."""
    hits = {id: bool(names[id] & names.get(found[id].id, set())) for id in found if id in names}
    yield from share(metric, by, hits.values())
    for relation in ("related", "distant"):
        some = [hit for id, hit in hits.items() if found[id].relation == relation]
        yield from share(f"{metric}_{relation}", by, some)


def _chances(tasks: TaskSet, names: Names) -> list[float]:
    """For each labelled task, the share of the other training tasks that have one of its labels."""
    known = rulevec.load_tasks("arc1/train").ids
    return [
        fmean(bool(names[id] & names.get(other, set())) for other in known if other != id)
        for id in tasks.ids
        if id in names
    ]

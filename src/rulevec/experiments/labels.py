"""Not in the paper: is a task's nearest training task one that people gave the same label?"""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import get_args

import rulevec
from rulevec import Neighbour, TaskSet
from rulevec.experiments.context import Context
from rulevec.experiments.table import Measure, share
from rulevec.model.neighbours import By
from rulevec.tasks.task import names_in

Names = Mapping[str, set[str]]


def run(context: Context) -> Iterator[Measure]:
    categories, tags = (
        {id: set(names_in(label)) for id, label in rulevec.load_labels(name).items()}
        for name in ("categories", "tags")
    )
    evaluation, training = context.arc_tasks("arc1/eval"), context.arc_tasks("arc1/train")
    ids = rulevec.load_tasks("arc1/eval").ids
    for half, name in enumerate(("even", "odd")):
        labelled = set(ids[half::2]) & categories.keys()
        if not (tasks := TaskSet(task for task in evaluation if task.id in labelled)):
            continue
        yield _chance(f"category_{name}", tasks, categories)
        for by in get_args(By):
            found = _nearest(context, tasks, by, name)
            yield from _shared(f"category_{name}", by, found, categories)
    yield _chance("category_training", training, categories)
    yield _chance("tag_training", training, tags)
    for by in get_args(By):
        found = _nearest(context, training, by, "training")
        yield from _shared("category_training", by, found, categories)
        yield from _shared("tag_training", by, found, tags)


def _nearest(context: Context, tasks: TaskSet, by: By, part: str) -> dict[str, Neighbour]:
    """Each task's nearest training task other than itself."""
    found = rulevec.similar(context.arc_model, context.fits(tasks, part), top=2, by=by)
    return {id: next(n for n in two if n.id != id) for id, two in found.items() if two}


def _shared(metric: str, by: By, found: Mapping[str, Neighbour], names: Names) -> Iterator[Measure]:
    """Among all tasks, and apart for those whose neighbour is called related and distant."""
    hits = {id: bool(names[id] & names.get(found[id].id, set())) for id in found if id in names}
    yield from share(metric, by, hits.values())
    for relation in ("related", "distant"):
        some = [hit for id, hit in hits.items() if found[id].relation == relation]
        yield from share(f"{metric}_{relation}", by, some)


def _chance(metric: str, tasks: TaskSet, names: Names) -> Measure:
    known = rulevec.load_tasks("arc1/train").ids
    rates = [
        fmean(bool(names[id] & names.get(other, set())) for other in known if other != id)
        for id in tasks.ids
        if id in names
    ]
    return Measure(metric, "chance", 100 * fmean(rates), len(rates))

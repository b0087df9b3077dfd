"""ConceptARC (sections 4.1 and 4.3): do embeddings know a task's concept?"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

import rulevec
from rulevec import Embeddings, Probe, RulevecError, TaskSet
from rulevec.experiments.context import COMPARED, Context
from rulevec.experiments.scales import PAPER_SIZE, SMALL_FIT, TOY, TOY_FIT, Size
from rulevec.experiments.table import Measure, probed, share
from rulevec.storage.tables import write_csv

PAPER = {"embed": 60.6, "full": 6.2}  # "near chance"
PAPER_AGREEMENT = {"arc1/train": 35.0, "arc1/eval": 36.3}
PAPER_CLOSEST = {"arc1/train": 50.0, "arc1/eval": 60.0}  # in the nearest quartile

SIZES = {
    "paper": PAPER_SIZE,
    "cpu": Size(
        training={"patch": 2, "steps": 1500, "task_rate": 0.005, "foreground": 1.0},
        fit=SMALL_FIT | {"foreground": 1.0, "backbone_batch": 2},
        finetuning={"steps": 600, "rate": 7e-5},
    ),
    "toy": Size(
        training=TOY | {"steps": 80, "patch": 2, "canvas": 32},
        fit=TOY_FIT,
        finetuning={"steps": 2, "batch": 2, "held_out": 1},
    ),
}


def run(context: Context) -> Iterator[Measure]:
    tasks = rulevec.load_tasks("conceptarc")
    given = _given_concepts(context, tasks)
    model = context.pretrain(tasks)
    for method in COMPARED:
        fitted = context.embed(model, tasks, method)
        ranks = rulevec.retrieval_ranks(fitted, model.embeddings).values()
        yield from share("top1", method, [rank == 1 for rank in ranks])
        yield from probed("probe", method, _probed(fitted, tasks, context.seed), PAPER[method])

    if context.size.finetuning is not None:  # the paper pre-trains, which takes a GPU
        tuned = context.finetune(tasks, **context.size.finetuning)
        fitted = context.embed(tuned, tasks, "embed", "finetuned")
        found = _probed(fitted, tasks, context.seed)
        yield from probed("probe_finetuned", "embed", found, PAPER["embed"])

    concepts = context.arc_run("conceptarc", "embed").embeddings
    if min(Counter(tasks.labels[id] for id in concepts).values()) >= 5:
        yield from probed("probe_arc_model", "embed", _probed(concepts, tasks, context.seed))
    rows = []
    for source, paper in PAPER_AGREEMENT.items():
        near = context.arc_run(source, "embed").neighbours(concepts, 1)
        nearest = {id: (str(tasks.labels[ns[0].id]), ns[0]) for id, ns in near.items() if ns}
        rows += [(id, concept, n.id, n.similarity) for id, (concept, n) in nearest.items()]
        ranked = sorted(nearest.items(), key=lambda item: -item[1][1].similarity)
        hits = [_key(concept) in given[id] for id, (concept, _) in ranked if id in given]
        yield from share(f"agreement {source}", "embed", hits, paper)
        for number, part in enumerate(np.array_split(hits, 4), 1):
            published = PAPER_CLOSEST[source] if number == 1 else None
            yield from share(f"agreement {source} quartile {number}", "embed", part, published)
    if context.pictures:
        headings = ["id", "concept", "task", "similarity"]
        write_csv(context.pictures / "concepts-nearest.csv", headings, rows)


def _probed(fitted: Embeddings, tasks: TaskSet, seed: int) -> Probe:
    return rulevec.probe(fitted, tasks.labels, folds=5, seed=seed)


def _given_concepts(context: Context, tasks: TaskSet) -> dict[str, set[str]]:
    """The user's concepts for ARC-AGI-1 tasks. The authors' own are not public."""
    if context.labels is None:
        return {}
    known = {_key(concept) for concept in tasks.labels.values()}
    ids = {id for source in PAPER_AGREEMENT for id in rulevec.load_tasks(source).ids}
    given = {}
    for id, label in rulevec.load_labels(context.labels).items():
        parts = label if isinstance(label, tuple) else (label,)
        if id not in ids:
            raise RulevecError(f"{context.labels}: {id!r} is not an ARC-AGI-1 task")
        if unknown := [part for part in parts if _key(part) not in known]:
            raise RulevecError(
                f"{context.labels}: {unknown[0]!r}, for {id}, is no ConceptARC concept"
            )
        given[id] = set(map(_key, parts))
    return given


def _key(concept: object) -> str:
    """`AboveBelow` and `above below` are one concept."""
    return "".join(filter(str.isalnum, str(concept).lower()))

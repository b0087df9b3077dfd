"""ConceptARC (sections 4.1 and 4.3): do embeddings know a task's concept?"""

from collections import Counter
from collections.abc import Iterator

import rulevec
from rulevec import Embeddings, Probe, TaskSet
from rulevec.experiments.context import COMPARED, Context
from rulevec.experiments.scales import PAPER_SIZE, SMALL_FIT, TOY, TOY_FIT, Size
from rulevec.experiments.table import Measure, probed, share
from rulevec.storage.tables import write_csv

PAPER = {"embed": 60.6, "full": 6.2}  # "near chance"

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
    for source in ("arc1/train", "arc1/eval"):
        for id, near in context.arc_run(source, "embed").neighbours(concepts, 1).items():
            rows += [(id, str(tasks.labels[n.id]), n.id, n.similarity) for n in near]
    if context.pictures:
        headings = ["id", "concept", "task", "similarity"]
        write_csv(context.pictures / "concepts-nearest.csv", headings, rows)


def _probed(fitted: Embeddings, tasks: TaskSet, seed: int) -> Probe:
    return rulevec.probe(fitted, tasks.labels, folds=5, seed=seed)

"""LUCD (section 4.1): can a linear probe name a task's rule from its embedding?"""

from collections.abc import Iterator

import rulevec
from rulevec.experiments.context import COMPARED, Context
from rulevec.experiments.scales import PAPER_SIZE, SMALL, SMALL_FIT, TOY, TOY_FIT, Size
from rulevec.experiments.table import Measure, probed

PAPER = {
    "probe_table": {"embed": 100.0, "full": 6.7},  # "at chance"
    "probe_refit": {"embed": 100.0, "full": 39.2},
}

SIZES = {
    "paper": PAPER_SIZE,
    "cpu": Size(
        seeds=3, training=SMALL | {"steps": 1200, "task_noise": 0.05}, fit=SMALL_FIT, tasks=10
    ),
    "toy": Size(training=TOY | {"steps": 80, "patch": 2}, fit=TOY_FIT, tasks=1),
}


def run(context: Context) -> Iterator[Measure]:
    rules = rulevec.rule_family("lucd")
    train = rulevec.generate(rules, seed=context.seed)
    test = rulevec.generate(rules, split="test", tasks=context.size.tasks, seed=context.seed)
    labels = train.labels | test.labels
    model = context.pretrain(train)
    for method in COMPARED:
        fitted = context.embed(model, [*train, *test], method)
        tables = {"probe_table": model.embeddings, "probe_refit": fitted.subset(train.ids)}
        for metric, table in tables.items():
            found = rulevec.probe(fitted.subset(test.ids), labels, fit_on=table)
            yield from probed(metric, method, found, PAPER[metric][method])

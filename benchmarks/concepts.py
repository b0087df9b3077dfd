"""Does a probe read ConceptARC's concepts better from embeddings than from grid statistics?

It takes the vectors in each bundled model's library, and fits no task. See docs/experiments.md.
"""

from collections.abc import Iterator

import tyro
from harness import difference, percent

import rulevec
from rulevec import TaskSet
from rulevec.model.tables import Rows
from rulevec.tools.analysis.controls import grid_features
from rulevec.tools.similar.files import shipped_library


def hits(rows: Rows, tasks: TaskSet) -> list[bool]:
    """The folds depend only on the labels, so they are the same for any rows."""
    predictions = rulevec.probe(rows, tasks.labels).predictions
    return [predictions[id] == tasks.labels[id] for id in tasks.ids]


def table(tasks: TaskSet) -> Iterator[str]:
    features = grid_features(tasks.ids, {task.id: task for task in tasks})
    assert features is not None
    control = hits(dict(zip(tasks.ids, features, strict=True)), tasks)
    yield f"| grid statistics, without any model | {percent(control)} | |"
    for model in ("arc1-10m", "taught-10m"):
        own = hits(shipped_library(model).embeddings.subset(tasks.ids), tasks)
        gaps = [a - b for a, b in zip(own, control, strict=True)]
        yield f"| `{model}` | {percent(own)} | {difference(gaps)} |"


def main() -> None:
    """Print each probe's accuracy, and its paired difference from the control."""
    print(*table(rulevec.load_tasks("conceptarc")), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)

"""The figures of docs/similar.md: known only by its test pairs, does a task find its original?

    python scripts/held_out.py [--every N] [--out DIR] [--model M]

The library is built from demonstrations, so it has seen none of these pairs.
"""

import argparse
from pathlib import Path
from typing import get_args

import numpy as np

import rulevec
from rulevec import Task
from rulevec.analysis.scores import wilson
from rulevec.results.embeddings import By
from rulevec.tasks.sets import PUBLIC


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=7)
    parser.add_argument("--out", type=Path, default=Path("runs/held-out"))
    parser.add_argument("--model")
    given = parser.parse_args()
    model, distinct = rulevec.load_model(given.model), {}
    for name in PUBLIC:
        for task in rulevec.load_tasks(name):
            distinct.setdefault(task.id, Task(task.id, task.test))
    tasks = list(distinct.values())[:: given.every]
    for by in get_args(By):
        found = rulevec.similar(model, tasks, among="all", by=by, preset="quick", out=given.out)
        for k in (1, 5):
            hits = [id in [n.id for n in nearest[:k]] for id, nearest in found.items()]
            e = wilson(np.mean(hits), len(hits))
            print(f"{by}, top {k}: {e.value:.1f} ({e.low:.1f}-{e.high:.1f}) of {len(hits)}")


if __name__ == "__main__":
    main()

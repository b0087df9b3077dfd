"""Do derived rules help Embed-TTT on rules that were never trained on? See docs/pretraining.md.

    python scripts/derived.py [--seeds 0 1 2] [--derived 0 12]

Small models learn three quarters of the RE-ARC rules that have small pairs, for equal steps. They
are tested on the other quarter and on Mini-ARC. The work is kept under `runs/`, and resumes.
"""

import argparse
import json
from itertools import product
from pathlib import Path
from statistics import fmean

import rulevec
from rulevec import Task, TaskSet

SIDE, LEAST_PAIRS = 8, 30
RECIPE = {"canvas": 16, "width": 96, "heads": 3, "depth": 4, "mlp": 192, "batch": 32, "variants": 6}
RECIPE |= {"foreground": 1.0, "task_rate": 0.01, "variant_rate": 0.01, "check_every": 500}


def small_rules() -> list[Task]:
    rules = []
    for task in rulevec.load_tasks("re-arc"):
        pairs = [p for p in task.train if max(*p.input.shape, *p.output.shape) <= SIDE]
        if len(pairs) >= LEAST_PAIRS:
            rules.append(Task(task.id, pairs[4:], pairs[:4]))
    return rules


def figures(model: rulevec.Model, tasks: TaskSet, out: Path, seed: int) -> dict[str, float]:
    run = rulevec.solve(
        model, tasks, method="embed", preset="quick", out=out, seed=seed, order="given"
    )
    fitted = run.embeddings
    return {
        "tasks": len(tasks),
        "pairs right": rulevec.score(run, tasks).pass_at_2.pair.value,
        "test loss": fmean(float(rulevec.loss(model, fitted[t.id], t.test)) for t in tasks),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--derived", type=int, nargs="+", default=[0, 12])
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    given = parser.parse_args()
    rules = small_rules()
    training = TaskSet(task for number, task in enumerate(rules) if number % 4)
    unseen = {
        "re-arc": TaskSet(Task(task.id, task.train[:4], task.test) for task in rules[::4]),
        "mini-arc": rulevec.load_tasks("mini-arc"),
    }
    for seed, derived in product(given.seeds, given.derived):
        folder = given.runs / f"derived{derived}-steps{given.steps}-seed{seed}"
        options = RECIPE | {"seed": seed, "derived": derived, "steps": given.steps}
        model = rulevec.pretrain("small", training, out=folder / "model", **options)
        last = json.loads((folder / "model/metrics.jsonl").read_text().splitlines()[-1])
        found = {name: figures(model, tasks, folder / name, seed) for name, tasks in unseen.items()}
        known = {"rules": len(training), "pairs right": last["held_out_accuracy"]}
        print(json.dumps({"seed": seed, "derived": derived, "known": known, **found}), flush=True)


if __name__ == "__main__":
    main()

"""The accuracy figures of docs/results.md, with the bundled model, `quick` and seed 0.

    python scripts/accuracy.py NAME

Each measurement is a run under `runs/`, so it resumes, and prints at once when it is finished.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import rulevec
from rulevec.experiments.neighbours import PAPER_PAIRS

# name: (set, method, the tasks to run, the prototype's samples among them)
MEASUREMENTS = {
    "train-embed": ("arc1/train", "embed", slice(None), [slice(0, None, 8)]),
    "eval-embed": ("arc1/eval", "embed", slice(None), [slice(1, None, 4), slice(1, 120, 4)]),
    "eval-two-step": ("arc1/eval", "two-step", slice(1, None, 4), [slice(1, 120, 4)]),
    "even-two-step": ("arc1/eval", "two-step", slice(0, None, 4), []),
    "train-two-step": ("arc1/train", "two-step", slice(0, None, 8), []),
    "mini-embed": ("mini-arc", "embed", slice(None), [slice(0, None, 3), slice(0, 72, 3)]),
    "mini-two-step": ("mini-arc", "two-step", slice(None), [slice(0, 72, 3)]),
}


def ranks(run: rulevec.Run, model: rulevec.Model, expected: dict[str, str]) -> dict[str, Any]:
    found = {id: [n.id for n in near] for id, near in run.neighbours(model.embeddings, 5).items()}
    hits = {f"top {k}": sum(to in found[id][:k] for id, to in expected.items()) for k in (1, 3, 5)}
    return {"of": len(expected), **hits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MEASUREMENTS)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--voters", choices=("both", "last"), default="both")
    arguments = parser.parse_args()
    source, method, chosen, samples = MEASUREMENTS[arguments.name]
    tasks = rulevec.load_tasks(source)
    model = rulevec.load_model(device="cpu")
    run = rulevec.solve(
        model,
        tasks[chosen],
        method=method,
        preset="quick",
        voters=arguments.voters,
        out=arguments.runs / (arguments.name + "-last" * (arguments.voters == "last")),
        progress=lambda done, total: print(f"{done:.1f} of {total}", end="\r", file=sys.stderr),
    )
    for part in (chosen, *samples):
        row = {"sample": str(part), **rulevec.score(run, tasks[part]).to_json()}
        if source == "arc1/train":
            row["own embedding"] = ranks(run, model, {id: id for id in tasks[part].ids})
        print(json.dumps(row))
    if arguments.name == "eval-embed":
        print(json.dumps({"the paper's pairs": ranks(run, model, PAPER_PAIRS)}))


if __name__ == "__main__":
    main()

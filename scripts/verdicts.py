"""The verdicts of `explain` where the truth is known.

rulevec reproduce interpolation --out runs/paper
rulevec reproduce composition --out runs/paper
python scripts/verdicts.py runs/paper
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import rulevec
from rulevec.experiments import interpolation

FIT = interpolation.SIZES["cpu"].fit | {"embed_steps": 80, "embed_batch": 1, "views": 4}
TASKS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    work = parser.parse_args().out / "work" / "cpu-seed0"
    moves, trained = rulevec.rule_family("moves"), interpolation.splits(5, seed=0)["three"]
    cases = {
        "held-out moves": ("interpolation/three", moves, lambda move: move not in trained),
        "outside the range": ("interpolation/ring", moves, lambda move: max(map(abs, move)) > 3),
        "move + colour": ("composition/model", rulevec.rule_family("move-colour", "test"), bool),
    }
    for name, (folder, rules, wanted) in cases.items():
        model = rulevec.load_model(work / folder)
        # The thresholds were chosen on other tasks, of seed 0.
        tasks = rulevec.generate(
            {k: r for k, r in rules.items() if wanted(k)}, split="test", seed=1
        )
        sample = tasks[1 :: len(tasks) // TASKS][:TASKS]
        verdicts = Counter(
            rulevec.explain(model, task, order="given", **FIT).verdict for task in sample
        )
        print(json.dumps({name: verdicts}), flush=True)


if __name__ == "__main__":
    main()

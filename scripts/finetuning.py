"""The figures of docs/finetuning.md: teach the bundled model four rules that it lacks.

    python scripts/finetuning.py tuning|fresh|unseen --out DIR [--pairs N] [--old SET…]

The defaults of `finetune` were chosen on the `tuning` rules, and its rate and steps with `fresh`
in view too. Nothing was chosen on `unseen`.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np

import rulevec

Change = Callable[[np.ndarray], np.ndarray]
GREY, YELLOW, AZURE = 5, 4, 8


def moved(grid: np.ndarray, down: int, right: int) -> np.ndarray:
    """What leaves the grid is lost."""
    return np.roll(np.pad(grid, 2), (down, right), (0, 1))[2:-2, 2:-2]


RULES: dict[str, dict[str, Change]] = {
    "tuning": {
        "next colour": lambda g: np.where(g, g % 9 + 1, 0),
        "knight's move": lambda g: moved(g, -1, 2),
        "shadow": lambda g: np.where(g, g, GREY * (moved(g, 1, 1) > 0)),
        "frame": lambda g: np.pad(g, 1, constant_values=AZURE),
    },
    "fresh": {
        "negative": lambda g: np.where(g, 0, YELLOW),
        "trim": lambda g: g[1:, 1:],
        "echo": lambda g: np.where(g, g, moved(g, 0, -2)),
        "reversed colours": lambda g: np.where(g, 10 - g, 0),
    },
    "unseen": {
        "plinth": lambda g: np.pad(g, ((0, 2), (0, 0)), constant_values=YELLOW),
        "odd colours": lambda g: np.where(g % 2, g, 0),
        "grey slide": lambda g: GREY * (moved(g, 2, -1) > 0),
        "doubled colours": lambda g: np.where(g, 2 * g % 9 + 1, 0),
    },
}


def pair(change: Change, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A grid of 4 to 10 cells a side, a fifth of them coloured."""
    shape = rng.integers(4, 11, 2)
    grid = rng.integers(1, 10, shape) * (rng.random(shape) < 0.2)
    return grid, change(grid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", choices=RULES)
    parser.add_argument("--out", required=True)
    parser.add_argument("--pairs", type=int, default=100, help="demonstrations of each rule")
    parser.add_argument("--old", nargs="+", default=["arc1/train"])
    given = parser.parse_args()
    rules = {name: partial(pair, change) for name, change in RULES[given.rules].items()}
    tasks = rulevec.generate(rules, pairs=100)
    tasks = [rulevec.Task(t.id, t.train[: given.pairs], t.test) for t in tasks]
    old = [rulevec.load_tasks(name) for name in given.old]
    start = time.perf_counter()
    tuned = rulevec.finetune(rulevec.load_model(), tasks, out=given.out, old=old)
    for when, figures in (("before", tuned.before), ("after", tuned.after)):
        print(when, json.dumps({kind: asdict(each) for kind, each in figures.items()}))
    print(f"{(time.perf_counter() - start) / 60:.1f} minutes")


if __name__ == "__main__":
    main()

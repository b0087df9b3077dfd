"""The ViT beside the looped backbone of examples/, for docs/extending.md."""

import json
import runpy
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, Literal

import torch
import tyro
from harness import RUNS, Outcomes, Row, file_for

import rulevec
from rulevec import Task, TaskSet
from rulevec.experiments import lucd, moves
from rulevec.experiments.scales import SMALL
from rulevec.storage.files import write_bytes

Test = Literal["lucd", "moves", "re-arc"]

LOOPED = runpy.run_path(str(Path(__file__).parents[1] / "examples/looped.py"))["Looped"]
SIDE, HELD_OUT = 10, 5  # of RE-ARC's small pairs; those of each rule


def probed(test: Test, options: dict[str, Any], scale: Any) -> Row:
    """As in `reproduce`, by Embed-TTT, with the probe fitted on the refitted training tasks."""
    size, seed = (lucd if test == "lucd" else moves).SIZES[scale], options["seed"]
    rules = rulevec.rule_family("lucd") if test == "lucd" else moves.rules_within(size.reach)
    train = rulevec.generate(rules, seed=seed)
    new = rulevec.generate(rules, split="test", tasks=size.tasks, seed=seed)
    model = rulevec.pretrain("small", train, **size.training | options)
    fitted = rulevec.embed(model, [*train, *new], order="given", seed=seed, **size.fit).embeddings
    labels, known = train.labels | new.labels, fitted.subset(train.ids)
    found = rulevec.probe(fitted.subset(new.ids), labels, regression=test == "moves", fit_on=known)
    controls = {name: getattr(found, name) for name in ("chance", "statistics", "p_value")}
    return {found.metric: found.value, **controls, "tasks": len(new)}


def small_pairs(source: str) -> Iterator[Task]:
    for task in rulevec.load_tasks(source):
        pairs = [p for p in task.train if all(max(grid.shape) <= SIDE for grid in p.grids)]
        if len(pairs) >= 4 * HELD_OUT:
            yield Task(task.id, pairs[HELD_OUT:], pairs[:HELD_OUT])


def trained(tasks: TaskSet, options: dict[str, Any], minutes: float) -> Row:
    options |= SMALL | {"steps": 10**5, "check_every": 10**5, "held_out": 10**4, "foreground": 1.0}
    rulevec.pretrain("small", tasks, minutes=minutes, finish=True, **options)
    last = json.loads((options["out"] / "metrics.jsonl").read_bytes().splitlines()[-1])
    figures = {name: last[name] for name in ("steps", "held_out_loss", "held_out_accuracy")}
    return figures | {"tasks": len(tasks)}


def main(
    tests: list[Test],
    /,
    seeds: tuple[int, ...] = (0, 1, 2),
    minutes: float = 2,
    re_arc: str = "re-arc",
    scale: Literal["cpu", "toy"] = "cpu",
    outcomes_in: Outcomes = RUNS,
) -> None:
    """Train both backbones in turns, and print the median and the range over the seeds."""
    for test in tests:
        found: dict[str, list[Row]] = {"vit": [], "looped": []}
        for seed, name in ((seed, name) for seed in seeds for name in found):
            if not (path := file_for(outcomes_in, "backbones", test, name, seed)).exists():
                shape = (moves if test == "moves" else lucd).SIZES[scale].training
                shape = {"width": 64} | (SMALL if test == "re-arc" else shape)
                torch.manual_seed(seed)
                own = LOOPED(shape["canvas"], shape["width"]) if name == "looped" else None
                with TemporaryDirectory() as folder:
                    options = {"backbone": own, "seed": seed, "out": Path(folder)}
                    if test == "re-arc":
                        row = trained(TaskSet(small_pairs(re_arc)), options, minutes)
                    else:
                        row = probed(test, options, scale)
                write_bytes(path, json.dumps(row).encode() + b"\n")
            found[name].append(json.loads(path.read_bytes()))
        for name, rows in found.items():
            for key in rows[0]:
                values = [row[key] for row in rows]
                spread = f"{min(values):.3g}-{max(values):.3g}"
                print(f"{test}, {name}, {key}: {median(values):.3g} ({spread})")


if __name__ == "__main__":
    tyro.cli(main)

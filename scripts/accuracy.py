"""The accuracy figures of docs/results.md, with seed 0.

    python scripts/accuracy.py SET METHOD [--tasks START:STEP] [--preset P] [--threads N]

Each measurement is kept under `runs/`, so it resumes, and prints at once when it is finished.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import rulevec
from rulevec.analysis.scores import marks
from rulevec.experiments.neighbours import PAPER_PAIRS
from rulevec.results.exports import write_csv


def solve(
    model: rulevec.Model, tasks: rulevec.TaskSet, folder: Path, threads: int, **options: Any
) -> rulevec.Run:
    """One backbone stage cannot fill a large GPU, so each thread takes a share and a stream."""

    def share(number: int) -> rulevec.Run:
        on_cuda = model.device.type == "cuda"
        with (
            torch.cuda.stream(torch.cuda.Stream(device=model.device)) if on_cuda else nullcontext()
        ):
            out = folder / str(number) if threads > 1 else folder
            return rulevec.solve(model, tasks[number::threads], out=out, **options)

    with ThreadPoolExecutor(threads) as pool:
        runs = list(pool.map(share, range(threads))) if threads > 1 else [share(0)]
    return replace(runs[0], results={id: r for run in runs for id, r in run.results.items()})


def ranks(run: rulevec.Run, model: rulevec.Model, expected: dict[str, str]) -> dict[str, Any]:
    found = {id: [n.id for n in near] for id, near in run.neighbours(model.embeddings, 5).items()}
    hits = {f"top {k}": sum(to in found[id][:k] for id, to in expected.items()) for k in (1, 3, 5)}
    return {"of": len(expected), **hits}


def figures(run: rulevec.Run, model: rulevec.Model, source: str) -> dict[str, Any]:
    def scores(ids: tuple[str, ...]) -> dict[str, Any]:
        tasks = [run.results[id].task for id in ids if id in run.results]
        return {**rulevec.score(run, tasks).to_json(), "seen": None} if tasks else {}

    ids = rulevec.load_tasks(source).ids
    found = {"all": scores(ids)}
    if source == "arc1/eval":
        found |= {"even half": scores(ids[::2]), "odd half": scores(ids[1::2])}
    if source == "arc1/train":
        found["own embedding"] = ranks(run, model, {id: id for id in run.results})
    if PAPER_PAIRS.keys() <= run.results.keys():
        found["the paper's pairs"] = ranks(run, model, PAPER_PAIRS)
    return found


def outcomes(run: rulevec.Run) -> list[list[object]]:
    return [
        [id, *(int(all(marks(result.task, result.attempts(), k))) for k in (1, 2))]
        for id, result in run.results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("method")
    parser.add_argument("--tasks", default="0:1", help="every STEP-th task, from START")
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--voters", default="both")
    parser.add_argument("--order")
    parser.add_argument("--outcomes", type=Path, help="a .csv for each task's outcome")
    parser.add_argument("--backbone-stop", type=float)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    given = parser.parse_args()
    start, step = map(int, given.tasks.split(":"))
    model = rulevec.load_model(given.model, device=given.device)
    tasks = rulevec.load_tasks(given.set)[start::step]
    options = {name: getattr(given, name) for name in ("preset", "method", "voters")}
    for name in ("backbone_stop", "order"):
        if getattr(given, name) is not None:
            options[name] = getattr(given, name)
    name = "-".join([model.name, *given.set.split("/"), *map(str, options.values())])
    begin = time.perf_counter()
    run = solve(model, tasks, given.runs / name, given.threads, **options)
    seconds = round(time.perf_counter() - begin, 1)
    if given.outcomes:
        write_csv(given.outcomes, ("id", "pass@1", "pass@2"), outcomes(run))
    print(json.dumps({"run": name, "seconds": seconds, **figures(run, model, given.set)}))


if __name__ == "__main__":
    main()

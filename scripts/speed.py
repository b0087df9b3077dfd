"""What a user waits for, and the memory it takes: whole commands, as in docs/speed.md.

python scripts/speed.py commands    # with the bundled model, on single evaluation tasks
python scripts/speed.py search      # in the library, and among 100,000 embeddings
python scripts/speed.py scaling     # runs of 400 to 4,000 tasks
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import fmean

import numpy as np

import rulevec


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds and peak gigabytes of one command."""
    begin = time.perf_counter()
    command = [sys.executable, "-m", "rulevec", *arguments]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - begin, usage.ru_maxrss * unit / 1e9


def report(name: str, measures: list[tuple[float, float]]) -> None:
    seconds, memory = zip(*measures, strict=True)
    row = {"command": name, "mean": round(fmean(seconds), 2), "peak GB": round(max(memory), 2)}
    print(json.dumps(row | {"seconds": [round(value, 1) for value in seconds]}), flush=True)


def commands() -> None:
    ids = rulevec.load_tasks("arc1/eval").ids
    report("--help", [measure("--help") for _ in range(3)])
    for name in ("similar", "solve"):  # with a preset, `similar` fits a task that it has stored
        flags = ("--device=cpu", "--preset=quick")
        report(name, [measure(name, f"arc1/eval:{id}", *flags) for id in ids[::100]])
    model = rulevec.load_model(device="cpu")  # only now, as a child inherits this one's peak
    for source in ("arc1/train", "arc1/eval"):
        tasks = rulevec.load_tasks(source)[::40]
        report(f"similar, after imports, {source}", searches(model, tasks, preset="quick"))


def searches(
    model: rulevec.Model, tasks: rulevec.TaskSet, **options: object
) -> list[tuple[float, float]]:
    similar, measures = rulevec.similar, []
    for task in tasks:
        begin = time.perf_counter()
        similar(model, task, **options)
        measures.append((time.perf_counter() - begin, 0.0))
    return measures


def search() -> None:
    model, tasks = rulevec.load_model(device="cpu"), rulevec.load_tasks("arc1/eval")[::40]
    report("a stored task among all", searches(model, tasks, among="all"))
    vectors = np.random.default_rng(0).normal(size=(100_000, len(model.embeddings.centre)))
    about = {"backbone": model.embeddings.backbone, "method": "random"}
    with tempfile.TemporaryDirectory() as folder:
        many = rulevec.Embeddings(map(str, range(len(vectors))), vectors, **about)
        rulevec.export_embeddings(many, f"{folder}/many.npz")
        report("among a file of 100,000", searches(model, tasks, among=f"{folder}/many.npz"))


def scaling() -> None:
    """A small model and a brief fit, so that what the run itself costs stands out."""
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model"
        measure("pretrain", "small", "--data=lucd/train", "--patch=4", "--steps=1", "--out", model)
        for count in (400, 1000, 4000):
            rules = {"NN": rulevec.rule_family("lucd")["NN"]}
            rulevec.save_pack(rulevec.generate(rules, tasks=count, pairs=2), f"{folder}/t.pack")
            brief = ["--method=embed", "--embed-steps=4", "--views=2", "--json"]
            where = ["--model", model, "--out", f"{folder}/{count}"]
            report(f"solve, {count} tasks", [measure("solve", f"{folder}/t.pack", *brief, *where)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"commands": commands, "search": search, "scaling": scaling}
    parser.add_argument("name", choices=parts)
    parts[parser.parse_args().name]()

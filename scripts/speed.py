"""What a user waits for, and the memory it takes: whole commands, as in docs/speed.md.

python scripts/speed.py commands    # with the bundled model, on single evaluation tasks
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
    for name in ("similar", "solve"):
        report(name, [measure(name, f"arc1/eval:{id}", "--device", "cpu") for id in ids[::100]])
    model = rulevec.load_model(device="cpu")  # only now, as a child inherits this one's peak
    for source in ("arc1/train", "arc1/eval"):
        measures = []
        for task in rulevec.load_tasks(source)[::40]:
            begin = time.perf_counter()
            rulevec.similar(model, task)
            measures.append((time.perf_counter() - begin, 0.0))
        report(f"similar, after imports, {source}", measures)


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
    parser.add_argument("name", choices=("commands", "scaling"))
    {"commands": commands, "scaling": scaling}[parser.parse_args().name]()

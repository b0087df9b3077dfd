"""Time and memory of the commands on this machine's CPU: the figures of docs/results.md.

    python benchmarks/speed.py

Each task is a command of its own, as a user would type it. It needs an idle Linux or macOS machine.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from statistics import fmean

import rulevec


def measure(*arguments: str) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one command."""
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=5, help="spread evenly over arc1/eval")
    count = parser.parse_args().tasks
    ids = rulevec.load_tasks("arc1/eval").ids[:: 400 // count][:count]
    report("--help", [measure("--help") for _ in range(3)])
    for name in ("similar", "solve"):
        report(name, [measure(name, f"arc1/eval:{id}", "--device", "cpu") for id in ids])
    # The same work without the imports and the loading of the model.
    model, tasks = (
        rulevec.load_model(device="cpu"),
        rulevec.load_tasks(f"arc1/eval:{','.join(ids)}"),
    )
    begin = time.perf_counter()
    rulevec.similar(model, tasks)
    print(
        json.dumps(
            {"command": "similar, batched", "mean": round((time.perf_counter() - begin) / count, 2)}
        )
    )


if __name__ == "__main__":
    main()

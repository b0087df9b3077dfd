"""What a user waits for, and the memory that it takes: whole commands, as in docs/results.md."""

import os
import subprocess
import sys
import time
from functools import partial
from statistics import fmean

import tyro
from harness import RUNS, Outcomes, Row, chosen, file_for, outcomes

from rulevec import TaskSet


def timed(*arguments: str) -> Row:
    begin, command = time.perf_counter(), [sys.executable, "-m", "rulevec", *arguments]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return {"seconds": round(time.perf_counter() - begin, 1), "GB": round(gigabytes, 2)}


def main(source: str = "arc1/eval", tasks: str = "0:50", outcomes_in: Outcomes = RUNS) -> None:
    def measure(command: str, group: TaskSet) -> list[Row]:
        """With a preset, `similar` fits a task although its library has it."""
        return [timed(command, f"{source}:{group[0].id}", "--device=cpu", "--preset=quick")]

    for command in ("similar", "solve"):
        path = file_for(outcomes_in, "speed", command, source)
        rows = outcomes(path, chosen(source, tasks), partial(measure, command))
        seconds, peak = [row["seconds"] for row in rows], max(row["GB"] for row in rows)
        print(f"{command}: {fmean(seconds):.1f} s ({min(seconds)}-{max(seconds)}), {peak} GB")


if __name__ == "__main__":
    tyro.cli(main)

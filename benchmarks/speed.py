"""Time whole commands, start-up included, and measure their peak memory."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import tyro
from harness import RUNS, Outcomes, Row, chosen, file_for, outcomes

import rulevec
from rulevec import TaskSet

THIS = Path(rulevec.__file__).parents[1]


def variables(package: Path, cores: int) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(package.resolve()), "OMP_NUM_THREADS": str(cores)}


def timed(
    arguments: list[str], package: Path, cores: int, folder: Path | None = None
) -> tuple[float, float, float]:
    """Run a command, and return its seconds on the clock, its processor seconds and its GB."""
    begin, command = time.perf_counter(), [sys.executable, "-m", "rulevec", *arguments]
    quiet, env = subprocess.DEVNULL, variables(package, cores)
    child = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=env, cwd=folder)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, shlex.join(command))
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return time.perf_counter() - begin, usage.ru_utime + usage.ru_stime, gigabytes


def main(
    command: str,
    /,
    source: str = "arc1/eval",
    tasks: str = "0:50",
    together: int = 1,
    cores: int = 2,
    against: Path | None = None,
    outcomes_in: Outcomes = RUNS,
) -> None:
    """Time a command on a CPU.

    Args:
        command: With its flags, such as "solve --preset thorough".
        source: A set of tasks.
        tasks: START:STEP, for every STEP-th task from START.
        together: How many tasks each command is given.
        against: The src folder of another version, which runs in turns with this one.
    """
    packages = {"this": THIS} | ({"other": against} if against else {})
    order = list(packages)

    def measure(group: TaskSet) -> list[Row]:
        name, *flags = shlex.split(command)
        arguments, row = [name, f"{source}:{','.join(group.ids)}", *flags, "--device=cpu"], {}
        order.reverse()
        for version in order:
            with tempfile.TemporaryDirectory() as out:
                *times, peak = timed([*arguments, f"--out={out}"], packages[version], cores)
            seconds, used = (round(each / len(group), 2) for each in times)
            row[version] = {"seconds": seconds, "processor": used, "GB": round(peak, 2)}
        return [row] * len(group)

    path = file_for(outcomes_in, "speed", command, source, together, "together", cores, "cores")
    rows = outcomes(path, chosen(source, tasks), measure, together)
    for version in sorted(rows[0].keys() - {"id"}, reverse=True):
        seconds, peaks = ([row[version][name] for row in rows] for name in ("seconds", "GB"))
        print(f"{version}: {fmean(seconds):.1f} s a task, and at most {max(peaks)} GB")
        if used := [row[version]["processor"] for row in rows if "processor" in row[version]]:
            print(f"  {fmean(used):.1f} s of the processor")


if __name__ == "__main__":
    tyro.cli(main)

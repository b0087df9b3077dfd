"""Check, train and score on a GPU that is rented for minutes, as docs/gpus.md describes.

At home:     python scripts/rental.py prepare [--pairs TASKS] [--new-rules TASKS]
On the GPU:  python scripts/rental.py train | finish | score --minutes M --out DIR
At home:     python scripts/rental.py adopt DIR      (after train, and after finish)

That machine is offline and may forget everything between two commands. So each command starts from
this folder alone, ends within its minutes, and leaves a few small files in DIR.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KIT = ROOT / "dist" / "rental"
KEPT = Path(tempfile.gettempdir()) / "rulevec-rental"
"""The last model that was trained, for as long as the machine lasts."""
ROOM, PART = 63 * 2**20, 15 * 2**20  # bytes that travel there, and of a file that comes back
PURE = "arckit docstring_parser drawsvg lazy_loader platformdirs pooch typeguard tyro"
BASE, PUBLIC = "arc1-10m", ("conceptarc", "mini-arc")
REPEATS = {"re-arc": 1, "new-rules": 1, "pairs": 2, "demonstrations": 10}
RECIPE = {
    "batch": 440,
    "family-share": 0.46,
    "rate": 4e-4,  # the base was cut off at 3.2e-4, and goes on from near there
    "muon-rate": 4e-4,
    "task-rate": 4e-3,  # the new rules and the words begin at the centre
    "task-decay": 0.05,
    "smoothing": 0.2,
    "check-every": 4000,
    "steps": 100_000,
}
LEGS = {
    "train": ["--seed=1", "--warmup=0.003", "--cooldown=0"],
    "finish": ["--seed=2", "--warmup=0.004", "--cooldown=1", "--finish", "--muon-rate=7e-4"],
}
MARGIN = 16.0  # seconds, to write a model, and again to pack it


def fetch_wheels(folder: Path, *more: Path) -> None:
    """Of the small packages that rulevec needs beside those of a machine for torch."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"--wheel-dir={folder}"]
    subprocess.run([*pip, f"--constraint={ROOT}/constraints.txt", *PURE.split(), *more], check=True)


def prepare(new_rules: str | None, pairs: str | None) -> None:
    """Fetch the wheels and write the packs. Every fourth new rule is left out of all of them."""
    import rulevec

    fetch_wheels(KIT)
    for name in ("re-arc", *PUBLIC):
        rulevec.save_pack(rulevec.load_tasks(name), KIT / f"{name}.pack")
    # Generators exist for evaluation tasks too, which must never be trained on.
    allowed = {t.id: t for name in ("arc2/clean", "arc1/train") for t in rulevec.load_tasks(name)}
    given = {"new-rules": new_rules, "pairs": pairs}
    sets = {name: list(rulevec.load_tasks(source)) for name, source in given.items() if source}
    for id in sorted(task.id for task in sets.get("new-rules", ()) if task.id in allowed)[::4]:
        del allowed[id]
    for name in given:
        (KIT / f"{name}.pack").unlink(missing_ok=True)
    for name, tasks in (sets | {"demonstrations": list(allowed.values())}).items():
        rulevec.save_pack([task for task in tasks if task.id in allowed], KIT / f"{name}.pack")
    fit_in_room()


def coarseness(name: str) -> float:
    """The step in which a matrix's difference from the base is rounded, or 0 to keep it exact."""
    if name in ("symbols", "positions", "head.weight"):
        return 0.0
    if name == "patch_weight" or name.startswith(("blocks.0.query", "blocks.0.key")):
        return 0.03  # the first block's attention is very sharp
    return 0.4 if name == "variant_offsets" else 0.13


def adopt(folder: Path) -> None:
    """Put the model that came back into the kit, as a difference, for which there is room."""
    import rulevec
    from rulevec.checkpoints.folder import write_difference

    data = b"".join(part.read_bytes() for part in sorted(folder.glob("model.zip.*")))
    with tempfile.TemporaryDirectory() as scratch:
        zipfile.ZipFile(io.BytesIO(data)).extractall(scratch)
        model = rulevec.load_model(scratch, device="cpu")
    shutil.rmtree(KIT / "model", ignore_errors=True)
    write_difference(model, BASE, KIT / "model", coarseness)
    fit_in_room()


def fit_in_room() -> None:
    """Leave out RE-ARC's last pairs, as far as needed."""
    import rulevec

    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(listing, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    files = [*(ROOT / name for name in names.split("\0")), *KIT.rglob("*")]
    pack = KIT / "re-arc.pack"
    while (size := sum(path.stat().st_size for path in files if path.is_file())) > ROOM:
        share = 0.98 - (size - ROOM) / pack.stat().st_size
        tasks = rulevec.load_tasks(pack)
        fewer = [rulevec.Task(t.id, t.train[: int(share * len(t.train))]) for t in tasks]
        rulevec.save_pack(fewer, pack)
        print(f"RE-ARC keeps {sum(len(task.train) for task in fewer):,} pairs.")
    print(f"This folder and {KIT.relative_to(ROOT)} take {size / 2**20:.1f} MiB.")


class Rental:
    """Runs commands with the kit's packages. Every line of their logs is written as it comes."""

    def __init__(self, out: Path, minutes: float, scratch: Path, device: str) -> None:
        self.out, self.scratch, self.device = out, scratch, device
        self.end = time.monotonic() + 60 * minutes - MARGIN
        out.mkdir(parents=True, exist_ok=True)
        for wheel in KIT.glob("*.whl"):
            zipfile.ZipFile(wheel).extractall(scratch / "site")
        sys.path[:0] = paths = [str(ROOT / "src"), str(scratch / "site")]
        os.environ.update(PYTHONPATH=os.pathsep.join(paths), PYTHONUNBUFFERED="1")
        os.environ["OMP_NUM_THREADS"] = "1"  # the cores are busy making batches

    @property
    def seconds(self) -> float:
        return max(0.0, self.end - time.monotonic())

    @property
    def newest(self) -> str:
        """The model to go on from."""
        return str(next((path for path in (KEPT, KIT / "model") if path.exists()), BASE))

    def start(self, log: str, *arguments: object) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-m", *map(str, arguments)]
        with (self.out / log).open("a") as file:
            print("$", *command[2:], file=file, flush=True)
            return subprocess.Popen(command, cwd=ROOT, stdout=file, stderr=file)

    def wait(self, child: "subprocess.Popen[bytes]") -> bool:
        """Whether it succeeded before the time was up."""
        try:
            child.wait(self.seconds)
        except subprocess.TimeoutExpired:
            child.kill()  # all files are written whole or not at all
        return child.wait() == 0

    def train(self, leg: str, flags: Sequence[str]) -> bool:
        """One schedule over both legs: a plateau, and then a fall to 0 that ends on time.

        The tests run beside the first leg, since it begins by reading its data and compiling.
        """
        checking = "pytest", "tests", "-m", "cuda", "-v", "--tb=short", "-p", "no:cacheprovider"
        tests = self.start("tests.txt", *checking) if leg == "train" else None
        packs = {p: n for name, n in REPEATS.items() if (p := KIT / f"{name}.pack").exists()}
        folder = self.scratch / "taught-10m"
        training = self.start(
            "log.txt",
            *("rulevec", "pretrain", BASE, "--model", self.newest, "--out", folder),
            *("--data", *packs, "family", "--repeats", *packs.values(), "--device", self.device),
            *(f"--{name}={value}" for name, value in RECIPE.items()),
            *(f"--minutes={(self.seconds - MARGIN) / 60}", *LEGS[leg], *flags),
        )
        trained = self.wait(training)
        self.hand_back(folder)
        if tests:
            self.wait(tests)
        return trained

    def hand_back(self, folder: Path) -> None:
        """The model in float16, or else the weights of its last checkpoint, in parts."""
        import numpy as np
        import safetensors.numpy

        import rulevec

        small = self.scratch / "float16"
        if (folder / "metrics.jsonl").exists():
            shutil.copy(folder / "metrics.jsonl", self.out)
        if (folder / "model.json").exists():
            model = rulevec.load_model(folder, device="cpu")
            model.backbone.half().float()
            rows = model.variant_rows
            rows = rows and replace(rows, vectors=rows.vectors.astype(np.float16))
            rulevec.save_model(replace(model, variant_rows=rows), small)
            shutil.rmtree(KEPT, ignore_errors=True)
            shutil.copytree(small, KEPT)
        elif (folder / "checkpoint.safetensors").exists():
            state = safetensors.numpy.load_file(folder / "checkpoint.safetensors")
            weights = {k: x.astype(np.float16) for k, x in state.items() if "optimiser" not in k}
            small.mkdir()
            safetensors.numpy.save_file(weights, small / "checkpoint.safetensors")
        else:
            return
        data = Path(shutil.make_archive(str(small), "zip", small)).read_bytes()
        for number, first in enumerate(range(0, len(data), PART)):
            (self.out / f"model.zip.{number}").write_bytes(data[first : first + PART])

    def score(self, flags: Sequence[str]) -> bool:
        """Time the steps, and then score in one process until the time is up."""
        timing = "rulevec", "bench", "--models=default", "--seconds=1", "--device", self.device
        timed = self.wait(self.start("log.txt", *timing, *flags))
        scoring = "rental", "scoring", "--out", self.out, "--model", self.newest
        os.environ["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).parent}"
        self.wait(self.start("log.txt", *scoring, "--device", self.device))
        return timed and (self.out / "scores.jsonl").exists()


def scoring(out: Path, source: str, device: str) -> None:
    """`embed` on every set, then `two-step` and `full` in turns, each task stored as it ends."""
    import rulevec

    model = rulevec.load_model(source, device=device)
    sets = {name: rulevec.load_tasks(KIT / f"{name}.pack") for name in PUBLIC}
    sets["arc1/eval"] = rulevec.load_tasks("arc1/eval")[::2]  # the odd half is held out
    size = 50 if model.on_cuda else 1
    work = [
        (name, tasks[n : n + size], "embed")
        for name, tasks in sets.items()
        for n in range(0, len(tasks), size)
    ]
    for number in range(max(map(len, sets.values()))):
        for name, tasks in sets.items():
            work += [(name, tasks[number : number + 1], method) for method in ("two-step", "full")]
    for name, tasks, method in (each for each in work if each[1]):
        run = rulevec.solve(model, tasks, method=method, preset="quick")  # type: ignore[arg-type]
        with (out / "scores.jsonl").open("a") as file:
            for id, result in run.results.items():
                row = {"set": name, "method": method, "id": id, "solved": result.solved}
                print(json.dumps(row), file=file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    home = commands.add_parser("prepare")
    home.add_argument("--new-rules", help="generated pairs of arc2/clean's rules")
    home.add_argument("--pairs", help="further pairs of any rules that are trained on")
    commands.add_parser("adopt").add_argument("folder", type=Path)
    for name in (*LEGS, "score", "scoring"):
        there = commands.add_parser(name, allow_abbrev=False)
        there.add_argument("--model" if name == "scoring" else "--minutes", required=True)
        there.add_argument("--out", type=Path, required=True)
        there.add_argument("--device", default="cuda")  # auto would hide a GPU that does not work
    given, flags = parser.parse_known_args()  # the others are rulevec's own
    if given.command == "prepare":
        prepare(given.new_rules, given.pairs)
    elif given.command == "adopt":
        adopt(given.folder)
    elif given.command == "scoring":
        scoring(given.out, given.model, given.device)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            rental = Rental(given.out.resolve(), float(given.minutes), Path(scratch), given.device)
            is_leg = given.command in LEGS
            worked = rental.train(given.command, flags) if is_leg else rental.score(flags)
        print(*(given.out / "log.txt").read_text().splitlines()[-25:], sep="\n")
        return not worked
    return 0


if __name__ == "__main__":
    raise SystemExit(main())

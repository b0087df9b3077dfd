"""Check, train and score on a GPU that is rented for minutes, as docs/gpus.md describes.

At home:     python scripts/rental.py prepare [--new-rules TASKS]
On the GPU:  python scripts/rental.py check | train | finish | score --minutes M --out DIR
At home:     python scripts/rental.py adopt DIR      (after train, and after finish)

That machine is offline and forgets everything between two commands. So each command starts from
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
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KIT, BUNDLED = ROOT / "dist" / "rental", ROOT / "src" / "rulevec" / "model" / "default"
ROOM, PART = 63 * 2**20, 15 * 2**20  # bytes that travel there, and of a file that comes back
PURE = "arckit docstring_parser drawsvg lazy_loader platformdirs pooch typeguard tyro"
PUBLIC = ("conceptarc", "mini-arc")
REPEATS = {"re-arc": 1, "new-rules": 1, "demonstrations": 10}
# The bundled model was cut off at 32% of its peak rates, and goes on from there.
RATES = {"rate": 3.2e-4, "muon-rate": 3.2e-4, "task-rate": 9.6e-4, "variant-rate": 6.4e-4}
LEGS = {
    "train": ["--seed=1", "--warmup=0.001", "--cooldown=0"],
    "finish": ["--seed=2", "--warmup=0.01", "--cooldown=1", "--finish"],
}
MARGIN = 25.0  # seconds, to end a command and to pack what it made


def fetch_wheels(folder: Path, *more: Path) -> None:
    """Of the small packages that rulevec needs beside those of a machine for torch."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"--wheel-dir={folder}"]
    subprocess.run([*pip, f"--constraint={ROOT}/constraints.txt", *PURE.split(), *more], check=True)


def prepare(new_rules: str | None) -> None:
    """Wheels and packs. Every fourth new rule is held out, with its demonstrations."""
    import rulevec

    fetch_wheels(KIT)
    for name in ("re-arc", *PUBLIC):
        rulevec.save_pack(rulevec.load_tasks(name), KIT / f"{name}.pack")
    clean, held_out = rulevec.load_tasks("arc2/clean"), set[str]()
    (KIT / "new-rules.pack").unlink(missing_ok=True)
    if new_rules:  # generators exist for evaluation tasks too, which must never be trained on
        rules = [task for task in rulevec.load_tasks(new_rules) if task.id in clean]
        held_out = set(sorted(task.id for task in rules)[::4])
        rulevec.save_pack([t for t in rules if t.id not in held_out], KIT / "new-rules.pack")
    shown = {t.id: t for t in (*clean, *rulevec.load_tasks("arc1/train")) if t.id not in held_out}
    rulevec.save_pack(shown.values(), KIT / "demonstrations.pack")
    fit_in_room()


def adopt(folder: Path) -> None:
    """Put the model that came back in place of the bundled one, as there is no room for both."""
    import rulevec

    data = b"".join(part.read_bytes() for part in sorted(folder.glob("model.zip.*")))
    with tempfile.TemporaryDirectory() as scratch:
        zipfile.ZipFile(io.BytesIO(data)).extractall(scratch)
        rulevec.load_model(scratch, device="cpu")  # it is whole
        shutil.copytree(scratch, BUNDLED, dirs_exist_ok=True)
    fit_in_room()
    print(f"`git restore {BUNDLED.relative_to(ROOT)}` brings the bundled model back.")


def fit_in_room() -> None:
    """Leave out RE-ARC's last pairs, as far as needed."""
    import rulevec

    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(listing, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    files = [*(ROOT / name for name in names.split("\0")), *KIT.iterdir()]
    pack = KIT / "re-arc.pack"
    while (size := sum(path.stat().st_size for path in files if path.is_file())) > ROOM:
        share = 0.98 - (size - ROOM) / pack.stat().st_size
        tasks = rulevec.load_tasks(pack)
        fewer = [rulevec.Task(t.id, t.train[: int(share * len(t.train))]) for t in tasks]
        rulevec.save_pack(fewer, pack)
        print(f"RE-ARC keeps {sum(len(task.train) for task in fewer):,} pairs.")
    print(f"This folder and {KIT.relative_to(ROOT)} take {size / 2**20:.1f} MiB.")


class Rental:
    """Runs commands with the kit's packages, and interrupts them when their time is up."""

    def __init__(self, out: Path, minutes: float, scratch: Path) -> None:
        self.out, self.scratch = out, scratch
        self.end = time.monotonic() + 60 * minutes - MARGIN
        out.mkdir(parents=True, exist_ok=True)
        for wheel in KIT.glob("*.whl"):
            zipfile.ZipFile(wheel).extractall(scratch / "site")
        sys.path[:0] = paths = [str(ROOT / "src"), str(scratch / "site")]
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)

    @property
    def seconds(self) -> float:
        return max(0.0, self.end - time.monotonic())

    def run(self, *arguments: object, share: float = 1.0) -> bool:
        command = [sys.executable, "-m", *map(str, arguments)]
        with (self.out / "log.txt").open("a") as log:
            print("$", *command[2:], file=log, flush=True)
            child = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)
            try:
                child.wait(share * self.seconds)
            except subprocess.TimeoutExpired:
                child.kill()  # all files are written whole or not at all
                print("stopped, as its time was up", file=log)
        return child.wait() == 0

    def check(self, flags: Sequence[str]) -> bool:
        tested = self.run("pytest", "tests", "-m", "cuda", "-q", "--tb=short", share=0.6)
        return self.run("rulevec", "bench", "--models=default", "--seconds=1", *flags) and tested

    def train(self, leg: str, flags: Sequence[str]) -> bool:
        """One schedule over both legs: a plateau, and then a fall to 0 that ends on time."""
        packs = {p: n for name, n in REPEATS.items() if (p := KIT / f"{name}.pack").exists()}
        folder = self.scratch / "continued"
        trained = self.run(
            *("rulevec", "pretrain", "arc1-10m", "--model=default", "--out", folder),
            *("--data", *packs, "--repeats", *packs.values(), "--steps=100000"),
            *(f"--{name}={rate}" for name, rate in RATES.items()),
            *(f"--minutes={(self.seconds - MARGIN) / 60}", *LEGS[leg], *flags),
        )
        if trained:
            shutil.copy(folder / "metrics.jsonl", self.out)
            self.hand_back(folder)
        return trained

    def hand_back(self, folder: Path) -> None:
        """In float16, without the optimizer's state, and in parts."""
        import numpy as np

        import rulevec

        model, small = rulevec.load_model(folder, device="cpu"), self.scratch / "float16"
        table, rows = model.embeddings, model.variant_rows
        model.backbone.half().float()
        vectors = table.vectors.astype(np.float16).astype(np.float32)
        table = rulevec.Embeddings(table.ids, vectors, method=table.method, centre=vectors.mean(0))
        rows = rows and replace(rows, vectors=rows.vectors.astype(np.float16))
        rulevec.save_model(replace(model, embeddings=table, variant_rows=rows), small)
        data = Path(shutil.make_archive(str(small), "zip", small)).read_bytes()
        for number, first in enumerate(range(0, len(data), PART)):
            (self.out / f"model.zip.{number}").write_bytes(data[first : first + PART])

    def score(self, flags: Sequence[str]) -> bool:
        """Each run gets an even share of the time left, and is scored on the tasks that it did."""

        import rulevec

        sets = {"arc1/eval": "arc1/eval"} | {name: KIT / f"{name}.pack" for name in PUBLIC}
        work, found = list(product(("embed", "two-step", "full"), sets)), {}
        for number, (method, name) in enumerate(work):
            folder, share = self.scratch / f"run-{number}", 1 / (len(work) - number)
            command = ("rulevec", "solve", sets[name], f"--method={method}", "--out", folder)
            self.run(*command, "--top=1", *flags, share=share)
            results = rulevec.load_run(folder).results if (folder / "run.json").exists() else {}
            outcomes = {id: result.solved for id, result in results.items()}
            tasks = [result.task for result in results.values()]
            scores = rulevec.score(folder, tasks).to_json() if tasks else None
            found[f"{name} {method}"] = {"scores": scores, "solved": outcomes}
            (self.out / "scores.json").write_text(json.dumps(found))
            print(name, method, f"solved {sum(map(bool, outcomes.values()))} of {len(outcomes)}")
        return all(each["scores"] for each in found.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("prepare").add_argument("--new-rules", help="pairs of arc2/clean's rules")
    commands.add_parser("adopt").add_argument("folder", type=Path)
    for name in ("check", *LEGS, "score"):
        there = commands.add_parser(name, allow_abbrev=False)
        there.add_argument("--minutes", type=float, required=True)
        there.add_argument("--out", type=Path, required=True)
    given, flags = parser.parse_known_args()  # the others are rulevec's own
    if given.command in ("prepare", "adopt"):
        prepare(given.new_rules) if given.command == "prepare" else adopt(given.folder)
        return 0
    flags = ["--device=cuda", *flags]  # or a GPU that does not work would go unnoticed
    with tempfile.TemporaryDirectory() as scratch:
        rental = Rental(given.out.resolve(), given.minutes, Path(scratch))
        if given.command in LEGS:
            worked = rental.train(given.command, flags)
        else:
            worked = rental.check(flags) if given.command == "check" else rental.score(flags)
    print(*(given.out / "log.txt").read_text().splitlines()[-25:], sep="\n")
    return not worked


if __name__ == "__main__":
    raise SystemExit(main())

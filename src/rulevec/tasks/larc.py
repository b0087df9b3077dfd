"""Rules in words: people's descriptions of the ARC-AGI-1 training tasks, from LARC."""

import csv
import hashlib
import io
import json
import os
import re
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from rulevec.errors import RulevecError, warn
from rulevec.storage.cache import cache_folder, download
from rulevec.storage.files import decode, read_bytes
from rulevec.storage.formats import Format

NAME, DESCRIPTIONS = "larc", Format("rulevec-descriptions", 1, "run rulevec data larc again")
CREDIT = "LARC (Acquaviva et al.), CC BY 4.0"
URL = (
    "https://github.com/samacqua/LARC/raw/068abeaa4563c2ff56cd5276e09fd99e8c17cfec/dataset/summary"
)
CHECKSUM = "35af4be3a495ebdc2d2d100f41603c28662934f6997fe0bef69870e8720adb7a"
"""The hash of the chosen descriptions, which is the same for any line ending."""

_TABLES = ("task", "description", "build", "join")
_PARTS = ("description_input", "description_output_grid_size", "description_output")


def cached() -> Path:
    return cache_folder() / f"{NAME}.json"


def descriptions() -> dict[str, str]:
    """Return the descriptions by task id. There are none until the user fetches LARC."""
    try:
        with DESCRIPTIONS.read(cached()) as stored:
            return dict(stored["descriptions"])
    except RulevecError as error:
        if os.path.exists(cached()):  # damage to this file must not cost the user an answer
            warn(str(error))
        return {}


def fetch() -> dict[str, str]:
    remedy = f"get it another way, then run: rulevec data {NAME} --source FOLDER"
    with TemporaryDirectory() as folder:
        for name in _TABLES:
            download(f"{URL}/{name}.csv", Path(folder, f"{name}.csv"), remedy)
        return register(Path(folder))


def register(source: Path) -> dict[str, str]:
    """Read a checkout of LARC, or its folder `dataset/summary`, into the cache."""
    summary = source / "dataset" / "summary"
    try:
        best = _best(summary if os.path.isdir(summary) else source)
    except (KeyError, TypeError, csv.Error):
        best = {}
    if checksum(best) != CHECKSUM:
        raise RulevecError(f"{source}: these tables are not the published LARC's")
    DESCRIPTIONS.write(cached(), {"credit": CREDIT, "descriptions": best}, indent=1)
    return best


def checksum(best: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(best, sort_keys=True).encode()).hexdigest()


def _best(folder: Path) -> dict[str, str]:
    """Choose for each task the description from which most people built the right answer."""
    tasks, texts, builds, links = (_rows(folder / f"{name}.csv") for name in _TABLES)
    ids = {row["task_id"]: row["task_name"].removesuffix(".json") for row in tasks}
    words = {row["description_id"]: " ".join(_sentence(row[p]) for p in _PARTS) for row in texts}
    built = {row["build_id"]: row["is_success"].lower() == "true" for row in builds}
    outcomes = defaultdict(list)
    for link in links:
        if link["build_id"] in built:
            outcomes[ids[link["task_id"]], link["description_id"]].append(built[link["build_id"]])
    worst_first = sorted(outcomes, key=lambda k: (sum(outcomes[k]), -len(outcomes[k]), k))
    return {id: words[text] for id, text in worst_first if any(outcomes[id, text])}


def _sentence(answer: str) -> str:
    """Join LARC's prompt, which ends in dots, and a person's answer into one sentence."""
    return " ".join(re.sub(r"\.{3,}", " ", answer, count=1).split()).rstrip(".") + "."


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(decode(read_bytes(path), str(path)), newline="")))

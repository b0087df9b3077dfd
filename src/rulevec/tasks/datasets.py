"""Public sets that are fetched once, checked, and kept in the cache as packs."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rulevec.errors import RulevecError
from rulevec.storage.cache import cache_folder, download
from rulevec.tasks.files import read_tasks
from rulevec.tasks.packs import SUFFIX, read_pack, write_pack
from rulevec.tasks.task import TaskSet


@dataclass(frozen=True, kw_only=True)
class Dataset:
    url: str
    folder: str
    """The folder of the archive that holds the tasks."""
    checksum: str
    credit: str


DATASETS = {
    "conceptarc": Dataset(
        url="https://github.com/victorvikram/ConceptARC/archive/"
        "b22ef526b4656679816b7811e78f55cc24d736d7.zip",
        folder="corpus",
        checksum="97e384dc00c7d28366e571ac16614faee34eede141277280a5cc1b66f21a67ab",
        credit="Moskvichev, Odouard and Mitchell; MIT",
    ),
    "mini-arc": Dataset(
        url="https://github.com/KSB21ST/MINI-ARC/archive/"
        "792d082c40d496f2f106f63fa7125bb115c8230b.zip",
        folder="MiniARC",
        checksum="abf1d45df418f3ae553125af3a9007bf3c79cbd38f6e04c3d3d025b9fb0c4945",
        credit="Kim, Phunyaphibarn, Ahn and Kim; Apache-2.0",
    ),
    "re-arc": Dataset(
        url="https://github.com/michaelhodel/re-arc/raw/"
        "e5b7f1d06362a76f9d3b8c25154ff1fafca897ce/re_arc.zip",
        folder="tasks",
        checksum="6dcf7f851d824abbab30f0810e5a007be892883ef1a7742e9accaa1891669a08",
        credit="Hodel; MIT",
    ),
}


def cached(name: str) -> Path:
    return cache_folder() / f"{name}{SUFFIX}"


def load_dataset(name: str) -> TaskSet:
    with suppress(RulevecError):  # a copy that is absent or damaged is fetched
        return read_pack(cached(name))
    remedy = f"get it another way, then run: rulevec data {name} --source PATH"
    archive = download(DATASETS[name].url, cache_folder() / f"{name}.zip", remedy)
    try:
        return register(name, archive)
    finally:
        archive.unlink(missing_ok=True)


def register(name: str, source: Path) -> TaskSet:
    """Check that a folder, zip or pack holds the published set, and put it in the cache."""
    tasks = read_tasks(source, within=DATASETS[name].folder)
    if checksum(tasks) != DATASETS[name].checksum:
        raise RulevecError(
            f"{source}: these {len(tasks)} tasks are not the published {name} (the checksum "
            "differs); to use them as they are, give their path in place of the name"
        )
    tasks = TaskSet(sorted(tasks, key=lambda task: task.id), tasks.labels)
    write_pack(tasks, cached(name))
    return tasks


def checksum(tasks: TaskSet) -> str:
    """Hash the tasks' content, which is the same for any archive, checkout or line ending.

    Pairs larger than ARC's 30×30 are left out. RE-ARC has 129, which copies of it often drop.
    """
    digest = hashlib.sha256()
    for id in sorted(tasks.ids):
        digest.update(ascii((id, tasks.labels.get(id))).encode())
        for part in (tasks[id].train, tasks[id].test):
            grids = (pair.grids for pair in part)
            rows = [
                [(g.shape, g.cells) for g in two]
                for two in grids
                if all(max(g.shape) <= 30 for g in two)
            ]
            for pair in sorted(rows):
                digest.update(b";".join(bytes(shape) + cells for shape, cells in pair))
            digest.update(b"|")
    return digest.hexdigest()

"""The commands that prepare task sets: `data` and `pack`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

import rulevec
from rulevec.cli.flags import ExtraPairs, Json, Tasks, optional
from rulevec.cli.output import show, show_json, tell
from rulevec.errors import RulevecError
from rulevec.pictures import screens
from rulevec.pictures.terminal import plain
from rulevec.storage.outputs import check_not_input
from rulevec.tasks import datasets, label_sets, larc
from rulevec.tasks.sets import BUILT_IN, split_source
from rulevec.tasks.task import TaskSet

_FETCHED = (*datasets.DATASETS, larc.NAME, *label_sets.LABEL_SETS)


@dataclass(frozen=True, kw_only=True)
class Data:
    """List the named sets; or fetch one into the cache, or register a copy of it."""

    name: Annotated[str | None, tyro.conf.Positional, optional(", ".join(_FETCHED), "NAME")] = None
    source: Annotated[Path | None, optional("A copy to use in place of the download.", "PATH")] = (
        None
    )
    json: Json = False

    def run(self) -> None:
        if self.name is not None or self.source is not None:
            self._install()
        rows: list[dict[str, Any]] = [
            {"name": name, "ready": True, "source": "built in"} for name in BUILT_IN
        ]
        rows += [
            {"name": name, "ready": os.path.exists(datasets.cached(name)), "source": dataset.credit}
            for name, dataset in datasets.DATASETS.items()
        ]
        rows += [{"name": larc.NAME, "ready": os.path.exists(larc.cached()), "source": larc.CREDIT}]
        rows += [
            {"name": name, "ready": os.path.exists(label_sets.cached(name)), "source": each.credit}
            for name, each in label_sets.LABEL_SETS.items()
        ]
        rows = [row for row in rows if self.name in (None, row["name"])]
        if self.json:
            show_json(rows)
        else:
            cells = [
                (r["name"], "ready" if r["ready"] else "not fetched", r["source"]) for r in rows
            ]
            show(screens.text_table(("set", "state", "source"), cells))

    def _install(self) -> None:
        if self.name == larc.NAME:
            found = larc.fetch() if self.source is None else larc.register(self.source)
            tell(f"descriptions of {len(found)} tasks in {larc.cached()}")
            return
        if self.name in label_sets.LABEL_SETS:
            if self.source is not None:
                label_sets.register(self.name, rulevec.load_labels(self.source))
            labels = label_sets.load_label_set(self.name)
            tell(f"labels of {len(labels)} tasks in {label_sets.cached(self.name)}")
            return
        if self.name not in datasets.DATASETS:
            raise RulevecError(f"name one of the sets to fetch: {', '.join(_FETCHED)}")
        if self.source is None:
            tasks = datasets.load_dataset(self.name)
        else:
            tasks = datasets.register(self.name, self.source)
        tell(_described(tasks, datasets.cached(self.name)))


@dataclass(frozen=True, kw_only=True)
class Pack:
    """Convert tasks to one compact file that loads fast."""

    tasks: Tasks
    out: Annotated[Path, tyro.conf.arg(metavar="FILE", help="The .pack to write.")]
    extra_pairs: ExtraPairs = False

    def run(self) -> None:
        tasks = rulevec.load_tasks(self.tasks, extra_pairs=self.extra_pairs)
        check_not_input(self.out, split_source(self.tasks)[:1])
        rulevec.save_pack(tasks, self.out)
        show(plain(_described(tasks, self.out)))


def _described(tasks: TaskSet, pack: Path) -> str:
    pairs = sum(len(task.train) + len(task.test) for task in tasks)
    return f"{len(tasks):,} tasks, {pairs:,} pairs, {pack.stat().st_size / 1e6:.1f} MB in {pack}"

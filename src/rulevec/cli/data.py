"""The commands that prepare task sets: `data`, `pack` and `generate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import rulevec
from rulevec.cli.flags import ExtraPairs, Json, Positional, Tasks, flag
from rulevec.cli.output import show, show_json, tell
from rulevec.display import Table
from rulevec.errors import RulevecError
from rulevec.storage.files import check_not_input, check_replaceable, head, write_json
from rulevec.tasks import datasets, label_sets, larc
from rulevec.tasks.packs import SUFFIX
from rulevec.tasks.sets import BUILT_IN, split_source
from rulevec.tasks.task import TaskSet

_FETCHED = (*datasets.DATASETS, larc.NAME, *label_sets.LABEL_SETS)


@dataclass(frozen=True, kw_only=True)
class Data:
    """List the named sets of tasks and labels, or fetch one."""

    name: Annotated[Positional[str | None], flag(", ".join(_FETCHED), "NAME")] = None
    source: Annotated[Path | None, flag("A copy to use in place of the download.", "PATH")] = None
    json: Json = False

    def run(self) -> None:
        if self.name is not None or self.source is not None:
            self._install()
        rows = [(name, True, "built in") for name in BUILT_IN]
        rows += [(n, datasets.cached(n).exists(), x.credit) for n, x in datasets.DATASETS.items()]
        rows += [(larc.NAME, larc.cached().exists(), larc.CREDIT)]
        labels = label_sets.LABEL_SETS.items()
        rows += [(name, label_sets.cached(name).exists(), each.credit) for name, each in labels]
        rows = [row for row in rows if self.name in (None, row[0])]
        if self.json:
            show_json([dict(zip(("name", "ready", "source"), row, strict=True)) for row in rows])
        else:
            cells = [(name, "ready" if ready else "not fetched", by) for name, ready, by in rows]
            show(Table(("set", "state", "source"), cells))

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
    out: Annotated[Path, flag("The .pack to write.", "FILE")]
    extra_pairs: ExtraPairs = False

    def run(self) -> None:
        tasks = rulevec.load_tasks(self.tasks, extra_pairs=self.extra_pairs)
        check_not_input(self.out, split_source(self.tasks)[:1])
        rulevec.save_pack(tasks, self.out)
        show(_described(tasks, self.out))


@dataclass(frozen=True, kw_only=True)
class Generate:
    """Write tasks of elementary rules, with each rule's sentence as the label."""

    rules: Annotated[
        Positional[tuple[str, ...]], flag("Sentences in quotes, or a number of rules.", "RULE…")
    ]
    out: Annotated[Path, flag("The .json or .pack to write.", "FILE")]
    each: Annotated[int, flag("Number of tasks for each rule.", "N", default=True)] = 1
    pairs: Annotated[int, flag("Number of demonstrations in a task.", "N", default=True)] = 4
    seed: Annotated[int, flag("Another seed gives other rules and grids.", default=True)] = 0

    def run(self) -> None:
        out, text = self.out.expanduser(), " ".join(self.rules)
        if out.suffix not in (".json", SUFFIX) or not text:
            raise RulevecError(f"give at least one rule, and --out a .json or {SUFFIX} file")
        rules = int(text) if text.isdecimal() else self.rules
        tasks = rulevec.Family().tasks(rules, each=self.each, pairs=self.pairs, seed=self.seed)
        if out.suffix == SUFFIX:
            rulevec.save_pack(tasks, out)
        else:
            check_replaceable(out, "a file from generate", _is_generated)
            write_json(out, {t.id: {"label": tasks.labels[t.id]} | t.to_json() for t in tasks})
        show(_described(tasks, out))


def _is_generated(path: Path) -> bool:
    return head(path).startswith(b'{"rule-0000-0": {"label": ')


def _described(tasks: TaskSet, file: Path) -> str:
    pairs = sum(len(task.train) + len(task.test) for task in tasks)
    return f"{len(tasks):,} tasks, {pairs:,} pairs, {file.stat().st_size / 1e6:.1f} MB in {file}"

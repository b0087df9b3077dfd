"""The commands around the library of known rules: `similar` and `library`."""

import os
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import rulevec
from rulevec.cli.fitting import Fitting, OnTasks
from rulevec.cli.flags import Cluster, MethodFlag, Out, Shards, flag, given
from rulevec.cli.output import described, near, progress_bar, show, show_json, show_words, tell
from rulevec.display import PICTURED, Table
from rulevec.errors import RulevecError
from rulevec.model.neighbours import By
from rulevec.runner.folder import is_run
from rulevec.tasks.sets import PUBLIC, tasks_at_hand
from rulevec.tasks.task import TaskSet

if TYPE_CHECKING:
    from rulevec.tools.similar.search import Similar as Found

_AMONG = "Search these, and not the training tasks: all, public sets, runs, audits or .npz."


@dataclass(frozen=True, kw_only=True)
class Similar(OnTasks):
    """Find the known rules that are nearest to each task's rule."""

    among: Annotated[tuple[str, ...], flag(_AMONG, "WHERE…")] = ()
    top: Annotated[int | None, flag("Number to show. Default: 5, or 20 pairs.", "K")] = None
    pairs: Annotated[bool, flag("List the closest pairs of tasks.")] = False
    by: Annotated[By, flag("Rank by the rules, or by how the grids look.", default=True)] = "rule"
    out: Out = None
    method: MethodFlag = "embed"
    cluster: Shards = field(default_factory=Shards)

    def run(self) -> None:
        own: dict[str, Any] = {"among": self.among or None, "by": self.by}
        own |= {} if self.top is None else {"top": self.top}
        search = rulevec.similar_pairs if self.pairs else rulevec.similar
        if self._is_fitted():
            found: Any = rulevec.similar(self.load_model(self.tasks), self.tasks, **own)
            tasks = TaskSet(task for task, _ in found.fits.values())
        else:
            with self.working("searching", PICTURED, method=self.method) as (model, tasks, options):
                found = search(model, tasks, **options, **own)
        if not isinstance(found, list):
            self._show(found, tasks)
        elif self.json:
            show_json(list(map(asdict, found)))
        else:
            headings = "task", "other", "similarity", "relation", "looks alike"
            show(Table((*headings, "set" if self.among else ""), list(map(_row, found))))

    def _is_fitted(self) -> bool:
        """Whether the tasks are an audit's folder, and no flag asks for other fits than its own."""
        asks = self.out or self.pairs or self.preset or self.method != "embed"
        is_audit = os.path.isfile(Path(self.tasks, "audit.json").expanduser())
        return is_audit and not asks and not given(self.settings, self.cluster)

    def _show(self, found: "Found", tasks: TaskSet) -> None:
        if len(tasks) > PICTURED:
            tell("looking for each task's rule in words")
        if self.json:
            words = {id: asdict(each) for id, each in found.descriptions.items()}
            show_json({id: [n | words[id] for n in each] for id, each in described(found).items()})
        elif len(tasks) > PICTURED:
            show(*found.display())
        else:
            for id, nearest in found.items():
                show(*tasks[id].display(), *found.words_display(id))
                show(*nearest.display(f"Nearest to {id}", cache(_tasks_of)))
                show_words(near(nearest))
        if found and not any(found.values()):
            raise RulevecError("no task was embedded, or there was none to search")


def _row(pair: "rulevec.SimilarPair") -> tuple[str, ...]:
    looks = "" if pair.looks_alike is None else f"{pair.looks_alike:.2f}"
    return pair.a, pair.b, f"{pair.similarity:.2f}", pair.relation or "", looks, pair.set or ""


def _tasks_of(source: str | None) -> TaskSet:
    if source and is_run(source):
        return TaskSet(result.task for result in rulevec.load_run(source).results.values())
    return tasks_at_hand(source)


@dataclass(frozen=True, kw_only=True)
class Library(Fitting):
    """Embed the public tasks with your model, for similar and audit."""

    sets: Annotated[tuple[str, ...], flag("Sets to embed. Default: all.", "SET…")] = PUBLIC
    cluster: Cluster = field(default_factory=Cluster)

    def run(self) -> None:
        model = self.load_model()
        with progress_bar("embedding") as progress:
            path = rulevec.build_library(model, **self.options(sets=self.sets, progress=progress))
        show(f"The library of {model.name} is {path}, {path.stat().st_size / 1e6:.1f} MB.")

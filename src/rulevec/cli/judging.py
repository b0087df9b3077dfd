"""The commands that work on answers: `score`, `compare`, `merge` and `rerank`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

import rulevec
from rulevec.cli.flags import (
    Device,
    Json,
    Labels,
    MethodFlag,
    ModelSource,
    PresetFlag,
    SettingsFlags,
    Tasks,
    given,
    merged_labels,
    optional,
)
from rulevec.cli.output import progress_bar, show, show_json
from rulevec.errors import counted
from rulevec.pictures import screens
from rulevec.pictures.terminal import plain
from rulevec.storage.outputs import check_not_input
from rulevec.tasks.sets import split_source

_SOURCE = "A run folder, a submission file, or a folder with a file for each task."
_Tasks = Annotated[str, tyro.conf.arg(metavar="TASKS", help="The tasks that were answered.")]


@dataclass(frozen=True, kw_only=True)
class Score:
    """Score a submission or a run. Tasks that it leaves out count as wrong."""

    submission: Annotated[
        Path, tyro.conf.Positional, tyro.conf.arg(metavar="SUBMISSION_OR_RUN", help=_SOURCE)
    ]
    tasks: Tasks
    attempted: Annotated[bool, optional("Score only the tasks that it tried.")] = False
    labels: Labels = ()
    json: Json = False

    def run(self) -> None:
        tasks, labels = rulevec.load_tasks(self.tasks), merged_labels(self.labels) or None
        scores = rulevec.score(self.submission, tasks, attempted=self.attempted, labels=labels)
        if self.json:
            show_json(scores.to_json())
        else:
            show(screens.scores_table(scores))


@dataclass(frozen=True, kw_only=True)
class Compare:
    """Test whether one run or submission solves more than another. A missing task is wrong."""

    a: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="A", help=_SOURCE)]
    b: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="B", help="Another.")]
    tasks: _Tasks
    k: Annotated[int, tyro.conf.arg(help="The attempts that count: 1 or 2.")] = 2
    attempted: Annotated[bool, optional("Score only the tasks that both tried.")] = False
    json: Json = False

    def run(self) -> None:
        tasks = rulevec.load_tasks(self.tasks)
        found = rulevec.compare(self.a, self.b, tasks, k=self.k, attempted=self.attempted)
        if self.json:
            show_json(found.to_json())
        else:
            show(screens.comparison_screen(found, str(self.a), str(self.b)))


@dataclass(frozen=True, kw_only=True)
class Merge:
    """Join runs with the same model and settings, such as the shards of a job array."""

    runs: Annotated[
        tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="RUN…", help="Run folders.")
    ]
    out: Annotated[Path, tyro.conf.arg(metavar="RUN", help="The run to make or add to.")]

    def run(self) -> None:
        merged = rulevec.merge(*self.runs, out=self.out)
        total = counted(len(merged.asked | merged.results.keys()), "task")
        show(plain(f"{self.out} holds {len(merged.results):,} of {total}."))


@dataclass(frozen=True, kw_only=True)
class Rerank:
    """Pool other solvers' attempts, and keep the two that are most likely right."""

    submissions: Annotated[
        tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="SUBMISSION…", help=_SOURCE)
    ]
    tasks: _Tasks
    out: Annotated[Path, tyro.conf.arg(metavar="FILE", help="The submission to write.")] = Path(
        "reranked.json"
    )
    replace: Annotated[bool, optional("Replace an earlier submission of that name.")] = False
    method: MethodFlag = "two-step"
    preset: PresetFlag = None
    model: ModelSource = None
    device: Device = "auto"
    settings: SettingsFlags = field(default_factory=SettingsFlags)

    def run(self) -> None:
        check_not_input(self.out.expanduser(), split_source(self.tasks)[:1])
        tasks = rulevec.load_tasks(self.tasks)
        model = rulevec.load_model(self.model, device=self.device)
        options = {name: getattr(self, name) for name in ("out", "replace", "method", "preset")}
        with progress_bar("reranking") as progress:
            rulevec.rerank(
                model, self.submissions, tasks, progress=progress, **options, **given(self.settings)
            )
        show(plain(f"Wrote the best two attempts at {counted(len(tasks), 'task')} to {self.out}."))

"""The commands that need no model, and so no torch: `score` and `show`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import rulevec
from rulevec.cli.flags import Json, Tasks
from rulevec.cli.output import show, show_json
from rulevec.pictures import screens


@dataclass(frozen=True, kw_only=True)
class Score:
    """Score a submission or a run. Tasks that it leaves out count as wrong."""

    submission: Annotated[
        Path,
        tyro.conf.Positional,
        tyro.conf.arg(
            metavar="SUBMISSION_OR_RUN", help="A Kaggle submission file or a run folder."
        ),
    ]
    tasks: Tasks
    json: Json = False

    def run(self) -> None:
        scores = rulevec.score(self.submission, rulevec.load_tasks(self.tasks))
        if self.json:
            show_json(scores.to_json())
        else:
            show(screens.scores_table(scores))


@dataclass(frozen=True, kw_only=True)
class Show:
    """Draw tasks in the terminal."""

    tasks: Tasks
    json: Json = False

    def run(self) -> None:
        tasks = rulevec.load_tasks(self.tasks)
        if self.json:
            show_json({task.id: task.to_json() for task in tasks})
        else:
            show(*map(screens.task_screen, tasks))

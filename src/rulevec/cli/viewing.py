"""The `show` command."""

from dataclasses import dataclass

import rulevec
from rulevec.cli.flags import Json, Tasks
from rulevec.cli.output import show, show_json
from rulevec.pictures import screens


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

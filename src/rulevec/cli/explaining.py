"""The `explain` command."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import rulevec
from rulevec.analysis.verdicts import Explanation
from rulevec.cli.flags import Fitting, given
from rulevec.cli.output import progress_bar, show, show_json, show_words, tell
from rulevec.config.settings import resolve
from rulevec.errors import RulevecError
from rulevec.pictures import screens
from rulevec.tasks.sets import training_tasks
from rulevec.tasks.task import TaskSet

if TYPE_CHECKING:
    from rulevec.model.model import Model


@dataclass(frozen=True, kw_only=True)
class Explain(Fitting):
    """Tell finding a task's rule from carrying it out, and look for rival rules and slips."""

    def run(self) -> None:
        resolve(self.preset, "cpu", **given(self.settings))  # a wrong flag is no task's fault
        tasks = rulevec.load_tasks(self.tasks)
        model = rulevec.load_model(self.model, device=self.device)
        found: dict[str, Explanation] = {}
        try:
            self._explain(model, tasks, found)
        finally:  # what is finished is shown, however the others end
            if found:
                self._show(found, model, tasks)

    def _explain(self, model: "Model", tasks: TaskSet, found: dict[str, Explanation]) -> None:
        errors: list[RulevecError] = []
        with progress_bar("explaining") as bar:
            for number, task in enumerate(tasks):
                done = float(number)

                def advance(share: float) -> None:
                    nonlocal done
                    done += share
                    bar(done, len(tasks))

                try:
                    found[task.id] = rulevec.explain(
                        model, task, preset=self.preset, progress=advance, **given(self.settings)
                    )
                except RulevecError as error:
                    errors.append(error)
        if not found:
            raise RulevecError(f"{self.tasks}: {errors[0]}")
        for failure in errors:
            tell(f"warning: {failure}")

    def _show(self, found: dict[str, Explanation], model: "Model", tasks: TaskSet) -> None:
        if self.json:
            show_json({id: found[id].to_json() if id in found else None for id in tasks.ids})
            return
        known = training_tasks(model.embeddings.ids)
        for id, explanation in found.items():
            show(screens.explanation_screen(id, explanation, known))
            show_words(explanation.parts)

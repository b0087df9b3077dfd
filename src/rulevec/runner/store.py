"""Where a job's results are kept: one atomically written file for each task."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from rulevec.runner.results import Result
from rulevec.storage.formats import Content, Format
from rulevec.tasks.layouts import Parser
from rulevec.tasks.task import Task

RESULTS = "tasks"


@dataclass
class Store:
    """A job's results by task id. Without a folder, they are kept only in memory."""

    folder: Path | None
    format: Format
    results: dict[str, Result] = field(default_factory=dict)

    def keep(self, result: Result) -> None:
        if self.folder:
            self.format.write(self.folder / RESULTS / file_name(result.task.id), result.to_json())
        self.results[result.task.id] = result

    def read(self, parse: Callable[[Task, Content], Result]) -> "Store":
        """Read the results in the order of their ids. `parse` reads those that did not fail."""
        if not self.folder:
            return replace(self, results={})
        found = []
        for path in (self.folder / RESULTS).glob("[!.]*.json"):
            with self.format.read(path) as data:
                task, error = Parser().task(data["task"], data["id"]), data.get("error")
                found.append(Result(task=task, error=error) if error else parse(task, data))
        return replace(self, results={r.task.id: r for r in sorted(found, key=lambda r: r.task.id)})


def file_name(id: str) -> str:
    """Make a readable name that is safe and distinct for any id, even if case is ignored."""
    digest = hashlib.sha256(id.encode(errors="surrogatepass")).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9]', '_', id)[:40]}-{digest[:16]}.json"

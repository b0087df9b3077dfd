"""Work that is long, or is not printed, is kept in the cache when no folder is named for it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rulevec
from rulevec.cli.output import progress_bar, tell
from rulevec.storage.downloads import cache_folder
from rulevec.tasks.task import TaskSet

if TYPE_CHECKING:
    from rulevec.model.model import Model

PICTURED = 3  # up to this many tasks are drawn; more are listed

_CHANGE_NO_RESULT = {"out", "workers", "scheduler", "token_budget", "top"}


def spare_folder(command: str, model: "Model", tasks: TaskSet, options: Mapping[str, Any]) -> Path:
    """The same for the same work, so that the same command resumes it."""
    chosen = sorted(item for item in options.items() if item[0] not in _CHANGE_NO_RESULT)
    about = (rulevec.__version__, model.embeddings.backbone, model.device.type, model.defaults)
    digest = hashlib.sha256(ascii((about, chosen)).encode() + model.embeddings.vectors.tobytes())
    for task in tasks:
        grids = [g for pair in task.train + task.test for g in (pair.input, pair.output) if g]
        content = (task.id, len(task.train), [(grid.shape, grid.cells) for grid in grids])
        digest.update(ascii(content).encode())
    return cache_folder() / "runs" / f"{command}-{digest.hexdigest()[:12]}"


@contextmanager
def progress_in(label: str, spare: Path | None) -> Iterator[Callable[[float, int], None]]:
    """A progress bar. A spare folder is named as the work begins, as it may never end."""
    with progress_bar(label) as bar:

        def progress(done: float, total: int) -> None:
            nonlocal spare
            if spare:
                tell(f"keeping the work in {spare}; the same command resumes it")
                spare = None
            bar(done, total)

        yield progress

"""Labels of tasks: from a CSV, from folder names, or those of a named set."""

import csv
import io
import os
from pathlib import Path
from unicodedata import normalize

from rulevec.arguments import public
from rulevec.errors import RulevecError
from rulevec.storage.files import decode, read_bytes
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Label

_ID_HEADINGS = {"id", "task", "taskid"}


@public
def load_labels(source: str | os.PathLike[str]) -> dict[str, Label]:
    """Labels by task id, from a `.csv` or `.tsv`, or from any tasks that have labels.

    A table has a heading `id`, and the label is in the column `label`, or else in all the others.
    """
    if Path(source).suffix.lower() in (".csv", ".tsv"):
        labels = _read_table(Path(source).expanduser())
    else:
        labels = load_tasks(source).labels
    if not labels:
        raise RulevecError(f"{source} has no labels; give a CSV, or a folder for each label")
    return labels


def _read_table(path: Path) -> dict[str, Label]:
    text = decode(read_bytes(path), str(path))
    # The heading settles both the separator and where the table begins, below any title.
    for separator in ",;\t|":
        try:
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
            )
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise RulevecError(f"{path}: not a CSV table ({error})") from error
        for number, row in enumerate(rows):
            headings = ["".join(filter(str.isalnum, cell.lower())) for cell in row]
            if sum(map(bool, headings)) > 1 and (found := _ID_HEADINGS & set(headings)):
                return _labels(path, rows, number, headings, min(found))
    raise RulevecError(f'{path}: no row of headings; it needs "id" and a column for the label')


def _labels(
    path: Path, rows: list[list[str]], heading: int, names: list[str], id_name: str
) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    column = names.index(id_name)
    others = [index for index, name in enumerate(names) if name and index != column]
    named = [names.index("label")] if "label" in names else others
    for number, row in enumerate(rows[heading + 1 :], heading + 2):
        parts = tuple(
            normalize("NFC", cell) for index, cell in enumerate(row) if cell and index in named
        )
        if any(row[len(rows[heading]) :]):
            raise RulevecError(f"{path}: row {number} has more cells than there are headings")
        if not parts or row == rows[heading]:
            continue
        if column >= len(row) or not row[column]:
            raise RulevecError(f"{path}: row {number} has a label but no id")
        label = parts[0] if len(parts) == 1 else parts
        if labels.setdefault(row[column], label) != label:
            raise RulevecError(f"{path}: row {number} gives {row[column]!r} a second label")
    return labels

"""People's labels for ARC-AGI-1, which are fetched once and kept in the cache."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from rulevec.errors import RulevecError
from rulevec.storage.cache import cache_folder, download
from rulevec.storage.files import decode, read_bytes
from rulevec.storage.formats import Format
from rulevec.tasks.sets import load_tasks
from rulevec.tasks.task import Label, Tags, names_in

LABELS = Format("rulevec-labels", 1, "delete it")
URL = (
    "https://github.com/neoneye/ARC-Interactive/raw/"
    "96ed4b237021864511e7780a06ab9910aaa6b3b7/webroot"
)


@dataclass(frozen=True, kw_only=True)
class LabelSet:
    file: str
    covers: tuple[str, ...]
    credit: str


LABEL_SETS = {
    "categories": LabelSet(
        file="meta-category.js",
        covers=("arc1/train", "arc1/eval"),
        credit="Jack Cole, in Simon Strandgaard's ARC-Interactive; MIT",
    ),
    "tags": LabelSet(
        file="meta-tags.js",
        covers=("arc1/train",),
        credit="Davide Bonin, in Simon Strandgaard's ARC-Interactive; MIT",
    ),
}


def cached(name: str) -> Path:
    return cache_folder() / f"{name}.json"


def load_label_set(name: str) -> dict[str, Label]:
    with suppress(RulevecError):  # a copy that is absent or damaged is fetched
        return _read(name)
    file = LABEL_SETS[name].file
    remedy = f"get it another way, then run: rulevec data {name} --source FILE"
    with TemporaryDirectory() as folder:
        register(name, read_script(download(f"{URL}/{file}", Path(folder, file), remedy)))
    return _read(name)


def _read(name: str) -> dict[str, Label]:
    with LABELS.read(cached(name)) as stored:
        return {id: Tags(x) if len(x) > 1 else x[0] for id, x in stored["labels"].items()}


def read_script(path: Path) -> dict[str, Label]:
    """Read labels in their published form, which is JavaScript: `const NAME = {label: [ids]};`.

    The object has a trailing comma, so it is parsed as a Python literal and not as JSON.
    """
    text = re.sub(r"(?<!\S)//[^\r\n]*", "", decode(read_bytes(path), str(path)))
    try:
        content = dict(ast.literal_eval(text[text.find("{") : text.rfind("}") + 1]))
    except (SyntaxError, TypeError, ValueError, RecursionError) as error:
        raise RulevecError(f"{path}: expected const NAME = {{label: [ids]}};") from error
    found = defaultdict(list)
    for label, ids in content.items():
        if isinstance(ids, list):
            for id in ids:
                found[str(id)].append(str(label))
    return {id: Tags(names) for id, names in found.items()}


def register(name: str, labels: Mapping[str, Label]) -> None:
    """Cache the labels of the tasks that the set covers. A corrected task's id ends like `_v2`."""
    about, found = LABEL_SETS[name], defaultdict[str, set[str]](set)
    covered = {id for source in about.covers for id in load_tasks(source).ids}
    for id, label in labels.items():
        if (id := re.sub(r"_v\d+$", "", id)) in covered:
            found[id].update(names_in(label))
    if 2 * len(found) < len(covered):
        raise RulevecError(f"these are not the {name}: they label {len(found)} of its tasks")
    # A tag that nearly all tasks have names their set, and says nothing of their rules.
    counts = Counter(label for names in found.values() for label in names)
    telling = {name for name, count in counts.items() if count < 0.9 * len(found)}
    kept = {id: sorted(found[id] & telling) for id in sorted(found)}
    content = {"credit": about.credit, "labels": {id: names for id, names in kept.items() if names}}
    LABELS.write(cached(name), content)

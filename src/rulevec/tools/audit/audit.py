"""All that can be said of a set of tasks before it is published or trained on."""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rulevec.arguments import bounded, public
from rulevec.display import Part, Table, Text
from rulevec.errors import RulevecError, UnusableTasksError
from rulevec.model.model import Model
from rulevec.model.neighbours import Neighbour
from rulevec.runner.driver import Progress
from rulevec.runner.plan import Plan
from rulevec.runner.results import Result
from rulevec.runner.store import Store
from rulevec.storage.files import check_replaceable, head
from rulevec.storage.formats import Format
from rulevec.storage.tables import write_csv
from rulevec.tasks.overlap import Overlap, digests, leak, overlap
from rulevec.tasks.sets import PUBLIC, tasks_at_hand
from rulevec.tasks.task import Task, TaskSet, as_tasks
from rulevec.tools.audit.explain import AUDIT, AUDIT_FILE, FINDING, Finding, explain_tasks
from rulevec.tools.audit.explanation import Explanation
from rulevec.tools.similar.library import Library, Summary
from rulevec.tools.similar.public import public_sets, shipped_library
from rulevec.tools.similar.search import as_queries, nearest
from rulevec.ttt.settings import Preset

AUDITED, AUDITED_FILE = Format("rulevec-audited", 1, "resume the audit"), "audited.json"

HEADINGS = (
    *("id", "public_copies", "copies_within"),
    *("nearest", "set", "similarity", "relation"),
    *("verdict", "ambiguous", "suspect_cells", "error"),
)


class Copies(NamedTuple):
    """Those of one task. They are found with its test answers, which an audit does not keep."""

    public: tuple[str, ...]
    within: tuple[Overlap, ...]


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Of one task. One that failed has an `error`, and of the rest only its copies."""

    public_copies: tuple[str, ...]
    """Each as `SET:ID`."""
    copies_within: tuple[Overlap, ...]
    """With the other audited tasks. This one is `a`."""
    nearest: tuple[Neighbour, ...]
    explanation: Explanation | None
    error: str | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"explanation": self.explanation and self.explanation.to_json()}

    def within(self) -> str:
        return ", ".join(
            "a test repeats a demonstration" if each.kind == "leak" else f"{each.b} ({each.kind})"
            for each in self.copies_within
        )

    def flaws(self) -> Iterator[tuple[str, str]]:
        """Each with its kind."""
        if self.public_copies:
            yield "public copy", f"a copy of {', '.join(self.public_copies)}"
        if self.copies_within:
            yield "repeat", f"within the set, {self.within()}"
        if (found := self.explanation) and found.ambiguous:
            counts = Counter(rival.test for rival in found.rivals).items()
            each = ", ".join(f"test[{test}] has {count} answers" for test, count in counts)
            yield "ambiguous", f"{each} that fit the demonstrations; `rulevec explain` draws them"
        for suspect in found.suspects if found else ():
            yield "suspect cells", str(suspect)


@public
def audit(
    model: Model,
    tasks: Task | Iterable[Task],
    *,
    top: int = 3,
    preset: Preset | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    workers: int = 0,
    scheduler: Any = None,
    **settings: Any,
) -> dict[str, Audit]:
    """Each task's copies, its `top` nearest public rules, and what `explain` finds in it.

    Test answers serve only to find copies. With `out`, the work is kept there, and the same call
    examines only the tasks that are new or changed.
    """
    bounded("top", top, 1)
    plan, tasks = Plan(workers=workers, scheduler=scheduler), as_tasks(tasks)
    if not tasks:
        raise UnusableTasksError("no tasks given")
    library = public_sets(model, ["all"])
    like_library = model if preset else replace(model, defaults=library.settings)
    copies = copies_of(tasks, library)
    settings |= {"out": out, "progress": progress}
    write_set = partial(_write_set, tasks, copies)
    found = explain_tasks(like_library, tasks, preset, plan, write_set, **settings)
    return _audits(model, library, found, copies, top)


def copies_of(tasks: TaskSet, library: Library) -> dict[str, Copies]:
    """By all answered pairs. A library knows only demonstrations, so sets at hand are read too."""
    public: dict[str, dict[str, str]] = {task.id: {} for task in tasks}  # each copy's set, by id
    for task in tasks:
        marks = digests(task) | Summary.of(task).digests
        for each in (shipped_library(), library):
            for row in each.copies(marks):
                public[task.id].setdefault(each.embeddings.ids[row], each.sets[row][0])
    for name in PUBLIC:
        for found in overlap(tasks, tasks_at_hand(name)):
            public[found.a].setdefault(found.b, name)

    within = defaultdict(list)
    for found in overlap(tasks, tasks):
        if found.kind != "leak":
            within[found.a].append(found)
            within[found.b].append(replace(found, a=found.b, b=found.a))
    for found in (leak(task.without_answers()) for task in tasks):
        if found.pairs:
            within[found.a].append(found)
    return {
        id: Copies(tuple(f"{name}:{other}" for other, name in sets.items()), tuple(within[id]))
        for id, sets in public.items()
    }


def _audits(
    model: Model, library: Library, found: dict[str, Result], copies: dict[str, Copies], top: int
) -> dict[str, Audit]:
    tasks = TaskSet(result.task for result in found.values())
    vectors = {id: r.vectors[0, -1] for id, r in found.items() if r.vectors is not None}
    neighbours = nearest(as_queries(model, tasks, vectors), [library], top, "embedding")
    return {
        id: Audit(
            public_copies=copies[id].public,
            copies_within=copies[id].within,
            nearest=tuple(neighbours.get(id, ())),
            explanation=result.explanation if isinstance(result, Finding) else None,
            error=result.error,
        )
        for id, result in found.items()
    }


def _write_set(tasks: TaskSet, copies: Mapping[str, Copies], folder: Path) -> None:
    """Say which tasks the audit is now of. The findings of others stay, in case they come back."""
    entries = {
        task.id: {
            "sha256": _digest(task.without_answers()),
            "public_copies": copies[task.id].public,
            "copies_within": list(map(asdict, copies[task.id].within)),
        }
        for task in tasks
    }
    AUDITED.write(folder / AUDITED_FILE, {"tasks": entries})


def _digest(task: Task) -> str:
    return hashlib.sha256(json.dumps(task.to_json()).encode()).hexdigest()


def load_audit(folder: Path, model: Model, top: int) -> tuple[dict[str, Result], dict[str, Audit]]:
    """The examined tasks of the folder's latest set. An older folder does not say which that is."""
    with AUDIT.read(folder / AUDIT_FILE) as manifest:
        backbone = manifest["backbone"]
    if backbone != model.embeddings.backbone[:12]:
        raise RulevecError(f"{folder} was audited with another model; name it with --model")
    stored = Store(folder, FINDING).read(Finding.from_json).results
    found, copies = {id: each for id, each in stored.items() if not each.error}, {}
    if os.path.exists(folder / AUDITED_FILE):
        with AUDITED.read(folder / AUDITED_FILE) as audited:
            current = {(id, entry["sha256"]) for id, entry in audited["tasks"].items()}
            found = {id: each for id, each in found.items() if (id, _digest(each.task)) in current}
            for id, entry in audited["tasks"].items():
                within = tuple(map(Overlap.from_json, entry["copies_within"]))
                copies[id] = Copies(tuple(entry["public_copies"]), within)
    if not found:
        raise RulevecError(f"{folder} holds no examined task yet; resume the audit")
    library = public_sets(model, ["all"])
    copies = copies or copies_of(TaskSet(each.task for each in found.values()), library)
    return found, _audits(model, library, found, copies, top)


def audit_display(audits: Mapping[str, Audit]) -> Iterator[Part]:
    """A line for each task, and below them whatever needs a look."""
    rows = []
    for id, each in audits.items():
        near = "".join(f"{n.set}:{n.id}  {n.similarity:.2f} {n.relation}" for n in each.nearest[:1])
        verdict = each.explanation.verdict if each.explanation else "failed"
        rows.append((id, near, verdict, ", ".join(dict(each.flaws()))))
    yield Table(("task", "nearest public rule", "verdict", "needs a look"), rows)
    yield from (f"{id}: {flaw}" for id, each in audits.items() for _, flaw in each.flaws())
    yield Text(f"Tasks that need a look: {sum(bool(r[-1]) for r in rows)} of {len(rows)}.", "dim")


def check_table(path: Path) -> None:
    """Whether the table may be written there, which is better known before the audit."""
    if path.suffix.lower() != ".csv" or os.path.isdir(path):
        raise RulevecError(f"csv must be a file whose name ends in .csv, not {path}")
    headings = ",".join(HEADINGS).encode()
    check_replaceable(path, "an audit's table", lambda p: head(p).splitlines()[0] == headings)


def write_table(audits: Mapping[str, Audit], path: Path) -> None:
    def row(id: str, audit: Audit) -> list[object]:
        found: list[object] = [""] * 7
        if (e := audit.explanation) and audit.nearest:
            n, suspects = audit.nearest[0], "; ".join(map(str, e.suspects))
            found = [n.id, n.set, round(n.similarity, 3), n.relation]
            found += [e.verdict, e.ambiguous, suspects]
        return [id, ", ".join(audit.public_copies), audit.within(), *found, audit.error or ""]

    write_csv(path, HEADINGS, (row(id, audit) for id, audit in audits.items()))

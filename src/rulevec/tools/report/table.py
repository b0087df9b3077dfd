"""What the report's table and its task panel show of each task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from rulevec.family.search import Description
from rulevec.runner.results import Result, Run, marks
from rulevec.storage.formats import Content
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Labels, Task, names_in
from rulevec.tools.audit.audit import Audit
from rulevec.tools.audit.checks import overall
from rulevec.tools.audit.explanation import MEANINGS
from rulevec.tools.judging.scores import UNLABELLED
from rulevec.tools.report.copies import how_copied
from rulevec.tools.report.sources import DRAWN_PAIRS, Row, Source

_CURVE_POINTS = 50


def table(
    rows: Sequence[Row],
    sources: Sequence[Source],
    sets: Mapping[Row, Sequence[str]],
    labels: Labels,
    words: Mapping[Row, str],
    rules: Mapping[Row, Description],
) -> list[Content]:
    return [
        {
            "id": row.id,
            "key": key,
            "sets": sets[row],
            "labels": names_in(labels.get(row.id, UNLABELLED)),
            "words": words.get(row),
            "rule": asdict(rules.get(row, Description())),
            "grids": row.task and _grids(row.task),
            "originals": [how_copied(row, original) for original in row.originals],
            "results": {sources.index(source): _result(row, source) for source in row.sources},
        }
        for row, key in zip(rows, _keys(rows), strict=True)
    ]


def _keys(rows: Sequence[Row]) -> Iterator[str]:
    """A distinct name for each row that an address can hold. It is the id wherever it can be."""
    taken: set[str] = set()
    for row in rows:
        key = row.id.encode(errors="replace").decode()
        while not key or key in taken:
            key += "~"
        taken.add(key)
        yield key


def _result(row: Row, source: Source) -> Content:
    result, task = source.results[row.id], row.task
    assert task is not None
    found: Content = {"error": result.error, "outcome": "not scored"}
    if source.answers:
        attempts = source.answers.attempts[row.id]
        if task.has_answers:
            found["outcome"] = "solved" if all(marks(task, attempts, 2)) else "not solved"
        found["attempts"] = [
            [grid and {"grid": _grid(grid)} for grid in tried[:2]]
            for tried in attempts[:DRAWN_PAIRS]
        ]
    if source.run:
        found |= _of_run(result, source.run)
    if row.id in source.audits:
        found["audit"] = _audit(source.audits[row.id])
    return found


def _of_run(result: Result, run: Run) -> Content:
    found: Content = {
        "seen": result.task in run.exposure,
        "views": run.views(result),
        "losses": [_thinned(stage, curve) for stage, curve in result.losses.items() if curve],
    }
    if result.candidates:
        best = [ranked[0].confidence if ranked else 0 for ranked in result.candidates]
        if None not in best:
            found["confidence"] = min(each or 0 for each in best)
        found["attempts"] = [
            [
                {"grid": _grid(c.grid), "votes": c.votes, "confidence": c.confidence}
                for c in ranked[:2]
            ]
            for ranked in result.candidates[:DRAWN_PAIRS]
        ]
    return found


def _audit(audit: Audit) -> Content:
    found = audit.explanation
    assert found is not None
    return {
        "verdict": found.verdict,
        "rules": list(map(str, found.rules)),
        "meaning": MEANINGS[found.verdict],
        "reproduced": [sum(found.demonstrations), len(found.demonstrations)],
        "margin": found.margin,
        "status": overall(audit.checks),
        "checks": [{"name": name, **asdict(each)} for name, each in audit.checks.items()],
        "rivals": [
            {"test": r.test, "grid": _grid(r.grid), "votes": r.votes, "nearest": r.nearest.id}
            for r in found.rivals
        ],
        "suspects": list(map(asdict, found.suspects)),
    }


def _thinned(stage: str, curve: Sequence[float]) -> Content:
    parts = np.array_split(curve, min(len(curve), _CURVE_POINTS))
    values = [float(f"{part.mean():.3g}") for part in parts]
    return {"stage": stage, "steps": len(curve), "values": values}


def _grids(task: Task) -> Content:
    return {
        part: [[_grid(p.input), p.output and _grid(p.output)] for p in pairs[:DRAWN_PAIRS]]
        for part, pairs in (("train", task.train), ("test", task.test))
    } | {"more": max(0, len(task.train) - DRAWN_PAIRS) + max(0, len(task.test) - DRAWN_PAIRS)}


def _grid(grid: Grid) -> str:
    return "|".join("".join(map(str, row)) for row in grid)

"""Everything that the HTML report shows, as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulevec.analysis.scores import has_answers, score, solved
from rulevec.results.embeddings import Embeddings, unit
from rulevec.results.run import Result, Run
from rulevec.tasks.grid import Grid
from rulevec.tasks.task import Label, Task, TaskSet

_NEAREST = 5
_PAIRS = 10  # of a task that are drawn
_CURVE = 100  # points of a loss curve

Data = dict[str, Any]


def atlas(
    runs: Mapping[str, Run],
    known: Embeddings,
    training: TaskSet,
    labels: Mapping[str, Label],
    words: Mapping[str, str],
) -> Data:
    """`known` is a model's table and `training` its tasks, as far as they are at hand.

    Each backbone gets a map, since embeddings of different backbones cannot be compared.
    """
    tasks: dict[Task, int] = {}
    pictured = {task.id: task for task in training}

    def point(id: str, task: Task | None) -> Data:
        label = labels.get(id)
        number = None if task is None else tasks.setdefault(task, len(tasks))
        return {"id": id, "task": number, "label": label if label is None else str(label)}

    maps = []
    for backbone in dict.fromkeys([run.backbone for run in runs.values()] or [known.backbone]):
        own = {n: run for n, run in enumerate(runs.values()) if run.backbone == backbone}
        table = known if backbone == known.backbone else None
        points = [point(id, pictured.get(id)) | {"words": words.get(id)} for id in table or ()]
        rows = dict(enumerate(table.vectors - table.centre)) if table else {}
        for number, run in own.items():
            for id, result in run.results.items():
                if result.vectors is not None:
                    rows[len(points)] = result.vectors[0, -1] - run.centre
                points.append(point(id, result.task) | {"run": number} | _result(result, run))
        _place(points, rows, len(table or ()))
        name = next((run.model for run in own.values()), "")
        maps.append({"name": f"{name} {backbone[:8]}", "known": len(table or ()), "points": points})
    shared = (
        [
            result.task
            for result in next(iter(runs.values())).results.values()
            if all(_holds(run, result.task) for run in runs.values())
        ]
        if len(runs) > 1
        else []
    )
    return {
        "runs": [_run(name, run, shared) for name, run in runs.items()],
        "maps": maps,
        "tasks": list(map(_task, tasks)),
    }


def _holds(run: Run, task: Task) -> bool:
    return task.id in run.results and run.results[task.id].task == task


def _run(name: str, run: Run, shared: Sequence[Task]) -> Data:
    def scored(tasks: Sequence[Task]) -> Data | None:
        return score(run, tasks).to_json() if run.answers and any(map(has_answers, tasks)) else None

    tasks = [result.task for result in run.results.values()]
    return {
        "name": name,
        "model": run.model,
        "tasks": len(run.results),
        "settings": run.settings,
        "seen": sum(task in run.exposure for task in tasks) if run.exposure.ids else None,
        "scores": scored(tasks),
        "shared": scored(shared),
    }


def _result(result: Result, run: Run) -> Data:
    attempts = [
        [c.to_json() | {"grid": _grid(c.grid)} for c in ranked[:2]] for ranked in result.candidates
    ]
    return {
        "error": result.error,
        "solved": solved(result) if run.answers else None,
        "seen": result.task in run.exposure,
        "attempts": attempts,
        "views": run.views(result),
        "losses": {stage: _thinned(curve) for stage, curve in result.losses.items() if curve},
    }


def _thinned(curve: Sequence[float]) -> Data:
    parts = np.array_split(curve, min(len(curve), _CURVE))
    return {"steps": len(curve), "values": [float(f"{part.mean():.3g}") for part in parts]}


def _task(task: Task) -> Data:
    return {
        part: [[_grid(p.input), p.output and _grid(p.output)] for p in pairs[:_PAIRS]]
        for part, pairs in (("train", task.train), ("test", task.test))
    } | {"more": max(0, len(task.train) - _PAIRS) + max(0, len(task.test) - _PAIRS)}


def _grid(grid: Grid) -> str:
    return "|".join("".join(map(str, row)) for row in grid)


def _place(points: list[Data], rows: Mapping[int, NDArray[np.float32]], known: int) -> None:
    """Give each embedding its place, and its nearest among the known rules or else the rest."""
    if not rows:
        return
    numbers, vectors = np.array(list(rows)), unit(np.array(list(rows.values())))
    distinct, which = np.unique(vectors, axis=0, return_inverse=True)
    among = slice(known or None)
    for row, place in enumerate(_layout(distinct)[which].round(4).tolist()):
        similarities = vectors[among] @ vectors[row]
        order = [other for other in np.argsort(-similarities)[: _NEAREST + 1] if other != row]
        near = [(int(numbers[n]), round(float(similarities[n]), 2)) for n in order[:_NEAREST]]
        points[numbers[row]] |= {"place": place, "near": near}


def _layout(vectors: NDArray[np.float32]) -> NDArray[np.float64]:
    """t-SNE, which keeps neighbours together and needs no extra package, in the unit square."""
    from sklearn.manifold import TSNE  # slow to import

    if len(vectors) < 4:
        return np.array([(0.3, 0.3), (0.7, 0.3), (0.5, 0.7)])[: len(vectors)]
    perplexity = min(15, (len(vectors) - 1) / 3)
    places = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(vectors)
    # A few outliers would leave the rest in one corner, so distances from the middle are eased.
    places = places.astype(float) - np.median(places, axis=0)
    places = np.arcsinh(places / (2 * places.std()))
    scaled: NDArray[np.float64] = (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
    return scaled

"""The scores of a report's solvers, and their paired comparisons."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from rulevec.runner.results import Run
from rulevec.runner.shortfall import cut_short, not_reached, shortfall_notes
from rulevec.storage.formats import Content
from rulevec.tasks.task import Labels, Task
from rulevec.tools.judging.comparisons import paired
from rulevec.tools.judging.scores import UNLABELLED, by_label, scores_of
from rulevec.tools.report.sources import Rows, Source

_MAX_SOLVERS_FOR_ALL_PAIRS = 4  # With more, each is compared with the first only.


def scores(sources: Sequence[Source], rows: Rows, labels: Labels) -> Content:
    solvers = [source for source in sources if source.answers and rows.scored_by([source])]
    few = len(solvers) <= _MAX_SOLVERS_FOR_ALL_PAIRS
    pairs = [(a, b) for a, b in combinations(solvers, 2) if few or a is solvers[0]]
    return {
        "sources": [_about(source, rows) for source in sources],
        "comparisons": [each for a, b in pairs for each in _compared(a, b, rows, sources)],
        "byLabel": _by_label(solvers, rows, labels, sources),
    }


def _about(source: Source, rows: Rows) -> Content:
    run, tasks = source.run, [result.task for result in source.results.values()]
    return {
        "name": source.name,
        "kind": "run" if run else "submission" if source.answers else "audit",
        "model": run and run.model,
        "calibrated": run and run.calibrated,
        "settings": run and {"model": run.model} | run.settings | _own_parts(run),
        "tasks": len(tasks),
        "seen": sum(task in run.exposure for task in tasks) if run and run.exposure.ids else None,
        "notes": shortfall_notes(cut_short(run), not_reached(run)),
        "scores": _scores(source, rows.scored_by([source])),
    }


def _own_parts(run: Run) -> Content:
    """Describes a user's own code, apart from `on_step`, which changes no result."""
    return {name: about for name, about in run.custom.items() if name != "on_step"}


def _scores(source: Source, tasks: Sequence[Task]) -> Content | None:
    return scores_of(tasks, source.answers).to_json() if source.answers and tasks else None


def _compared(a: Source, b: Source, rows: Rows, sources: Sequence[Source]) -> Iterator[Content]:
    """Compares them on the tasks that both tried and then, if there are more, on all."""
    assert a.answers
    assert b.answers
    about, shared = {"sources": [sources.index(a), sources.index(b)]}, rows.scored_by([a, b])
    if not shared:
        yield about | {"tasks": 0}
        return
    yield about | paired(a.answers, b.answers, shared, attempted=True).to_json()
    either = list(dict.fromkeys(rows.scored_by([a]) + rows.scored_by([b])))
    if len(either) > len(shared):
        yield about | paired(a.answers, b.answers, either).to_json()


def _by_label(
    solvers: Sequence[Source], rows: Rows, labels: Labels, sources: Sequence[Source]
) -> Content | None:
    """Scores each label on the tasks that all solvers share, or else on each solver's own."""
    shared = rows.scored_by(solvers)
    found: dict[str, dict[int, Content | None]] = defaultdict(dict)
    for solver in solvers:
        for name, tasks in by_label(shared or rows.scored_by([solver]), labels).items():
            found[name][sources.index(solver)] = _scores(solver, tasks)
    if found.keys() <= {UNLABELLED}:
        return None
    return {"shared": len(shared), "scores": list(found.items())}

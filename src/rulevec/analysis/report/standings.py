"""The scores of a report's solvers, and each against each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from rulevec.analysis.comparisons import paired
from rulevec.analysis.report.roster import Data, Roster, Source
from rulevec.analysis.scores import UNLABELLED, scores_of
from rulevec.results.confidence import is_calibrated
from rulevec.tasks.task import Label, Task, names_in

_ALL_PAIRS = 4  # solvers; any more are each held against the first only


def standings(sources: Sequence[Source], roster: Roster, labels: Mapping[str, Label]) -> Data:
    solvers = [source for source in sources if source.answers and roster.scored_by([source])]
    pairs = [
        (a, b) for a, b in combinations(solvers, 2) if len(solvers) <= _ALL_PAIRS or a is solvers[0]
    ]
    return {
        "sources": [_about(source, roster) for source in sources],
        "comparisons": [each for a, b in pairs for each in _compared(a, b, roster, sources)],
        "byLabel": _by_label(solvers, roster, labels, sources),
    }


def _about(source: Source, roster: Roster) -> Data:
    run, tasks = source.run, [result.task for result in source.results.values()]
    return {
        "name": source.name,
        "kind": "run" if run else "submission" if source.answers else "audit",
        "model": run and run.model,
        "calibrated": run and is_calibrated(run.backbone),
        "settings": run and run.settings,
        "tasks": len(tasks),
        "seen": sum(task in run.exposure for task in tasks) if run and run.exposure.ids else None,
        "scores": _scores(source, roster.scored_by([source])),
    }


def _scores(source: Source, tasks: Sequence[Task]) -> Data | None:
    return scores_of(tasks, source.answers).to_json() if source.answers and tasks else None


def _compared(a: Source, b: Source, roster: Roster, sources: Sequence[Source]) -> Iterator[Data]:
    """On all tasks that either tried, and if those are not the same, on the shared ones too."""
    assert a.answers
    assert b.answers
    about, shared = {"sources": [sources.index(a), sources.index(b)]}, roster.scored_by([a, b])
    if not shared:
        yield about | {"tasks": 0}
        return
    either = list(dict.fromkeys(roster.scored_by([a]) + roster.scored_by([b])))
    if len(either) > len(shared):
        yield about | paired(a.answers, b.answers, either).to_json()
    yield about | paired(a.answers, b.answers, shared, attempted=True).to_json()


def _by_label(
    solvers: Sequence[Source],
    roster: Roster,
    labels: Mapping[str, Label],
    sources: Sequence[Source],
) -> Data | None:
    """On the tasks that all solvers share. If there are none, each has its own."""
    shared = roster.scored_by(solvers)
    found: dict[str, dict[int, Data | None]] = defaultdict(dict)
    for solver in solvers:
        groups = defaultdict(list)
        for task in shared or roster.scored_by([solver]):
            for name in names_in(labels.get(task.id, UNLABELLED)):
                groups[name].append(task)
        for name, tasks in groups.items():
            found[name][sources.index(solver)] = _scores(solver, tasks)
    if found.keys() <= {UNLABELLED}:
        return None
    return {"shared": len(shared), "scores": list(found.items())}

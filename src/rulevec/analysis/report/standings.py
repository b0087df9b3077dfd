"""The scores of a report's solvers, and each against each on the tasks that the two share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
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
        "comparisons": [_compared(a, b, roster, sources) for a, b in pairs],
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


def _compared(a: Source, b: Source, roster: Roster, sources: Sequence[Source]) -> Data:
    assert a.answers
    assert b.answers
    shared = roster.scored_by([a, b])
    found = paired(a.answers.attempts, b.answers.attempts, shared).to_json() if shared else {}
    return {"sources": [sources.index(a), sources.index(b)], "tasks": 0} | found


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

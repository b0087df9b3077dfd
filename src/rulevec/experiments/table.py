"""What an experiment measures, and its rows over all seeds as `results.json` and `results.md`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

import rulevec
from rulevec.experiments.scales import Name
from rulevec.runner.results import Run, marks
from rulevec.storage.files import check_replaceable, head, write_bytes
from rulevec.storage.formats import Format
from rulevec.tools.analysis.probes import Probe
from rulevec.tools.judging.estimates import Estimate, wilson

EXPERIMENTS = Format("rulevec-results", 1, "delete it, and run the same command")
RESULTS, TABLE = "results.json", "results.md"
HEADINGS = ("experiment", "metric", "method", "ours", "spread", "paper", "tasks", "seeds", "scale")

Row = dict[str, Any]


class Measure(NamedTuple):
    """One figure from one seed."""

    metric: str
    method: str
    value: float
    tasks: int
    paper: float | None = None
    interval: tuple[float, float] | None = None

    @classmethod
    def of(cls, metric: str, method: str, e: Estimate, tasks: int, paper: float | None) -> Self:
        return cls(metric, method, e.value, tasks, paper, (e.low, e.high))


def share(
    metric: str, method: str, hits: Collection[float], paper: float | None = None
) -> Iterator[Measure]:
    """Yields the mean of outcomes from 0 to 1 in percent, with its 95% interval, if any exist."""
    if len(hits):
        yield Measure.of(metric, method, wilson(fmean(hits), len(hits)), len(hits), paper)


def mean(metric: str, method: str, values: ArrayLike) -> Measure:
    """The mean of one number for each task, with its 95% interval."""
    numbers = np.asarray(values, float)
    value, margin = float(numbers.mean()), 1.96 * float(numbers.std()) / len(numbers) ** 0.5
    return Measure(metric, method, value, len(numbers), interval=(value - margin, value + margin))


def gain(metric: str, method: str, run: Run, base: Run, paper: float | None = None) -> Measure:
    """How many points of pass@2 `run` has over `base`, on its tasks, with a paired interval."""
    found = rulevec.compare(run, base, [r.task for r in run.results.values()], attempted=True)
    return Measure.of(metric, method, found.difference, found.tasks, paper)


def pairs_right(run: Run, k: int = 1) -> dict[str, float]:
    """Each task's share of test inputs that one of `k` attempts gets right."""
    return {id: fmean(marks(r.task, r.attempts(), k)) for id, r in run.results.items()}


def solved(run: Run, k: int = 2) -> dict[str, bool]:
    return {id: right == 1 for id, right in pairs_right(run, k).items()}


def gather(experiment: str, scale: str, measures: Iterable[tuple[int, Measure]]) -> list[Row]:
    """The median over seeds. The spread is their range, or for one seed a 95% interval."""
    groups: dict[tuple[str, str], dict[int, Measure]] = defaultdict(dict)
    for seed, measure in measures:
        groups[measure.metric, measure.method][seed] = measure
    rows = []
    for (metric, method), by_seed in groups.items():
        values = [float(measure.value) for measure in by_seed.values()]
        first = next(iter(by_seed.values()))
        spread = (min(values), max(values)) if len(values) > 1 else first.interval
        rows.append(
            {
                "experiment": experiment,
                "metric": metric,
                "method": method,
                "value": median(values),
                "paper": first.paper,
                "spread": spread and list(spread),
                "values": values,
                "seeds": list(by_seed),
                "tasks": first.tasks,
                "scale": scale,
            }
        )
    return rows


def store(folder: Path, rows: list[Row]) -> None:
    """Add `rows`, in place of any earlier ones of the same experiments."""
    path, fresh = folder / RESULTS, {row["experiment"] for row in rows}
    if path.exists():
        with EXPERIMENTS.read(path) as earlier:
            rows = [row for row in earlier["rows"] if row["experiment"] not in fresh] + rows
    order = {name: place for place, name in enumerate(get_args(Name))}
    rows.sort(key=lambda row: order.get(row["experiment"], len(order)))
    EXPERIMENTS.write(path, {"rows": rows}, indent=1)
    lines = [HEADINGS, ["---"] * len(HEADINGS), *map(cells, rows)]
    check_replaceable(folder / TABLE, "a table of results", lambda p: b"| experiment |" in head(p))
    write_bytes(folder / TABLE, "".join(f"| {' | '.join(line)} |\n" for line in lines).encode())


def cells(row: Row) -> list[str]:
    digits = 2 if row["metric"].startswith(("rmse", "pca", "success", "cosine", "length")) else 1
    digits = 3 if row["metric"].startswith("p ") else digits

    def numbers(*values: float) -> str:
        joint = " to " if min(values, default=0) < 0 else "-"
        return joint.join(f"{value:.{digits}f}" for value in values)

    return [
        *(row[key] for key in ("experiment", "metric", "method")),
        numbers(row["value"]),
        numbers(*row["spread"] or ()),
        "" if row["paper"] is None else f"{row['paper']:.4g}",
        str(row["tasks"]),
        ",".join(map(str, row["seeds"])),
        row["scale"],
    ]


def probed(metric: str, method: str, probe: Probe, paper: float | None = None) -> Iterator[Measure]:
    """Yields a probe's figure and its controls: the p-value, chance and the grid statistics."""
    tasks = len(probe.predictions)
    yield Measure(metric, method, probe.value, tasks, paper, probe.interval)
    yield Measure(f"p {metric}", method, probe.p_value, tasks)
    yield Measure(metric, "chance", probe.chance, tasks)
    if probe.statistics is not None:
        yield Measure(metric, "statistics", probe.statistics, tasks)
